package rules_test

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestAMissingSelectorIsFilledOnlyWithAuthority(t *testing.T) {
	for api, want := range map[machinev1.MachineAuthority]string{
		machinev1.MachineAuthorityMachineAPI: "pool=a",
		machinev1.MachineAuthorityClusterAPI: "",
	} {
		set := &machinev1.MachineSet{}
		set.Spec.Selector.MatchLabels = map[string]string{"pool": "a"}
		set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = api, api
		if status, _ := rules.Status(set, rules.StatusInput{}, time.Unix(1e9, 0)); status.LabelSelector != want {
			t.Errorf("under %s the selector is %q, want %q", api, status.LabelSelector, want)
		}
	}
}

func TestTemplateValidIsKeptOnlyWithAuthority(t *testing.T) {
	for api, want := range map[machinev1.MachineAuthority]string{
		machinev1.MachineAuthorityMachineAPI: conditions.TemplateBroken,
		machinev1.MachineAuthorityClusterAPI: "",
	} {
		set := &machinev1.MachineSet{Status: machinev1.MachineSetStatus{
			AuthoritativeAPI: api,
			Conditions: []machinev1.Condition{
				conditions.False(conditions.TemplateValid, conditions.TemplateBroken, ""),
			},
		}}
		status, _ := rules.Status(set, rules.StatusInput{}, time.Unix(1e9, 0))
		if got := conditions.Get(status.Conditions, conditions.TemplateValid).Reason; got != want {
			t.Errorf("under %s the reason is %q, want %q", api, got, want)
		}
	}
}
