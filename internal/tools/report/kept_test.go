package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const inspectionEnd = "2026-01-02T05:00:00Z"

func keptForInspection(m *machinev1.Machine) {
	m.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: machinev1.GroupVersion.String(), Kind: "MachineSet", Name: "workers", UID: "set",
		Controller: new(true),
	}}
	mapi.Keep(m, epoch.Add(2*time.Hour))
}

func TestAKeptMachineIsShownAsKept(t *testing.T) {
	for name, edits := range map[string][]edit{
		"waiting":      {unjoined(machinev1.PhaseProvisioned), waiting(conditions.WaitingForNode)},
		"with a cause": {unjoined(machinev1.PhaseProvisioned), troubled(conditions.NoCertificateRequest, "silent")},
		"joined late":  {saysReady},
	} {
		s := reporter.Machine(machine(append(edits, keptForInspection)...), nil).At(epoch.Add(time.Hour))
		if s.Headline != "Kept for inspection" || strings.Count(s.Detail, inspectionEnd) != 1 {
			t.Errorf("%s: got %+v", name, s)
		}
	}
	if s := reporter.Machine(machine(state("terminated"), keptForInspection), nil); s.Level != Critical {
		t.Errorf("a lost instance is hidden: %+v", s)
	}
}

func TestScalingDoesNotWaitForAKeptMachine(t *testing.T) {
	machines := []*machinev1.Machine{
		machine(saysReady), machine(unjoined(machinev1.PhaseProvisioned), keptForInspection),
	}
	if p := reporter.ScalingProgress(set(1, 1, 1), machines, nil, epoch); !p.Done || len(p.Others) > 0 {
		t.Errorf("got %+v", p)
	}
}

func TestNoticesNameAKeptMachine(t *testing.T) {
	p := &v1alpha1.MachineSetPolicy{}
	p.Status.Kept = []v1alpha1.KeptMachine{{Machine: "a", Until: metav1.NewTime(epoch.Add(2 * time.Hour))}}
	want := []Fact{{Name: "Kept", Value: "a, for inspection until " + inspectionEnd}}
	if got := Notices(p, epoch); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
