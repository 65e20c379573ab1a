package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestWhichMachinesAreKeptInsteadOfDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture, *machinev1.Machine)
		want   Method
	}{
		"with a place":      {func(*fixture, *machinev1.Machine) {}, ByKeeping},
		"without a place":   {func(_ *fixture, m *machinev1.Machine) { m.Annotations = nil }, ByDeletion},
		"with no instance":  {func(_ *fixture, m *machinev1.Machine) { m.Spec.ProviderID = nil }, ByDeletion},
		"with a lost one":   {func(f *fixture, _ *machinev1.Machine) { f.fail(3) }, ByDeletion},
		"outside a set":     {func(_ *fixture, m *machinev1.Machine) { m.OwnerReferences[0].Kind = "Job" }, ByDeletion},
		"with a controller": {func(f *fixture, _ *machinev1.Machine) { f.useTemplate() }, ByRequest},
	} {
		f := newFixture(t, 3)
		m := f.unjoined(time.Hour)
		m.Annotations[mapi.KeepForAnnotation] = "2d"
		c.change(f, m)
		remedies := Decide(f.Input).Remedies
		if len(remedies) != 1 || remedies[0].Method != c.want {
			t.Errorf("%s: the remedies are %+v", name, remedies)
		} else if c.want == ByKeeping && !remedies[0].KeepUntil.Equal(f.Now.Add(48*time.Hour)) {
			t.Errorf("%s: it is kept until %s", name, remedies[0].KeepUntil)
		}
	}
}

func TestAKeptMachineIsLeftAloneAndCountsAgainstNothing(t *testing.T) {
	f := newFixture(t, 3)
	f.check.Spec.MaxUnhealthy = new(intstr.FromInt32(1))
	mapi.Keep(f.unjoined(time.Hour), f.Now.Add(time.Hour))
	f.silenceNodes(1)
	f.pass()
	if !slices.Equal(f.deleted, []string{"m0"}) || *f.check.Status.ExpectedMachines != 3 {
		t.Errorf("%v are remediated, and the status is %+v", f.deleted, f.check.Status)
	}
	f.wantCondition(f.check.Status.Conditions, conditions.RemediationHeld, conditions.Kept,
		"m3: it did not join in time, and is kept for inspection until 2030-01-02T01:00:00Z")
}

func TestAKeptMachineThatHasJoinedIsCheckedAgain(t *testing.T) {
	f := newFixture(t, 3)
	mapi.Keep(f.Machines[0], f.Now.Add(time.Hour))
	f.silenceNodes(1)
	f.wantRemedy()
}

func TestKeepingBacksOffAsDeletingDoes(t *testing.T) {
	remedyTimes := func(keepFor string) []time.Time {
		f := newFixture(t, 0)
		f.set.Spec.Replicas, f.keepFor = new(int32(1)), keepFor
		f.unjoined(0)
		f.run(3 * time.Hour)
		if kept := len(f.Machines) - 1; keepFor != "" && kept != len(f.deleted) {
			t.Errorf("%d of %d are kept", kept, len(f.deleted))
		}
		return f.deletedAt
	}
	if deleting, keeping := remedyTimes(""), remedyTimes("1d"); len(deleting) < 5 || !slices.Equal(deleting, keeping) {
		t.Errorf("Machines are deleted at %v, and kept at %v", deleting, keeping)
	}
}
