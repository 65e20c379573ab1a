package rules

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// LaunchDefaults stores whatever was chosen as the field "firmware".
func (provider) LaunchDefaults(_ cloud.Machine, choices json.RawMessage) (d cloud.Defaults) {
	d.Set("firmware", choices)
	return d
}

func TestLaunchDefaultsAreStoredOnceAndOnlyWhenTheInstanceRuns(t *testing.T) {
	r := newMachine(t).pass()
	written := r.m.Spec.ProviderSpec.DeepCopy()
	wantStored := func(when string, want bool) {
		t.Helper()
		if spec := string(r.m.Spec.ProviderSpec.Value.Raw); strings.Contains(spec, `"firmware":"bios"`) != want {
			t.Fatalf("%s, the providerSpec is %s", when, spec)
		}
	}
	launch := launchrecord.Launch{Token: launchrecord.Token(r.m.UID, 1), Count: 1, Choices: []byte(`"bios"`)}
	r.answer(Resolve, Outcome{Launch: launch})
	wantStored("while the request may be sent again", false)

	r.Memory = &Memory{} // The controller restarts.
	r.shows(cloud.Starting)
	r.pass()
	wantStored("while the launch may still fail", false)

	r.Memory = &Memory{}
	r.shows(cloud.Running)
	r.pass()
	wantStored("once the instance runs", true)
	if launched := LaunchedSpec(r.m); !cloud.SameJSON(launched, written.Value.Raw) {
		t.Errorf("the launched spec is %s", launched)
	}

	r.m.Spec.ProviderSpec = *written
	r.pass()
	wantStored("after its owner took them out", false)
}

// The ControlPlaneMachineSet operator would replace a Machine that differs from its template.
func TestLaunchDefaultsStayOutOfOpenShiftsControlPlane(t *testing.T) {
	for role, wantStored := range map[string]bool{"master": false, "worker": true} {
		r := newMachine(t)
		r.platform.InfrastructureName, r.m.Labels[mapi.RoleLabel] = "cluster", role
		launch := launchrecord.Launch{Token: launchrecord.Token(r.m.UID, 1), Count: 1, Choices: []byte(`"bios"`)}
		r.pass().answer(Resolve, Outcome{Launch: launch}).shows(cloud.Running)
		if spec := string(r.pass().m.Spec.ProviderSpec.Value.Raw); strings.Contains(spec, "bios") != wantStored {
			t.Errorf("a %s has the providerSpec %s", role, spec)
		}
	}
}
