package rules

import (
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
)

func TestASetCountsWhatItOwnsAndWhatItIsToAdopt(t *testing.T) {
	f := newFixture(t, 0, policySpec{})
	f.Set.CreationTimestamp = metav1.NewTime(f.Now)
	formerOwner := func(m *machinev1.Machine) { m.OwnerReferences[0].UID, m.Spec.ProviderID = "former", new("id") }
	for name, c := range map[string]struct {
		edit            func(*machinev1.Machine)
		counts, adopted bool
	}{
		"owned":                              {func(*machinev1.Machine) {}, true, false},
		"owned, relabelled":                  {func(m *machinev1.Machine) { m.Labels = nil }, true, false},
		"unowned":                            {func(m *machinev1.Machine) { m.OwnerReferences = nil }, true, true},
		"released":                           {func(m *machinev1.Machine) { m.OwnerReferences, m.Labels = nil, nil }, false, false},
		"deleted":                            {func(m *machinev1.Machine) { m.DeletionTimestamp = &metav1.Time{} }, false, false},
		"another set's":                      {func(m *machinev1.Machine) { formerOwner(m); m.OwnerReferences[0].Name = "other" }, false, false},
		"restored with the set's former UID": {formerOwner, true, true},
		"of a deleted set of the same name": {func(m *machinev1.Machine) {
			formerOwner(m)
			m.CreationTimestamp.Time = f.Now.Add(-time.Second)
		}, false, false},
	} {
		m := mapi.NewMachine(f.Set)
		m.CreationTimestamp = metav1.NewTime(f.Now)
		c.edit(m)
		f.scale(1)
		members := WithNodes(Members(f.Set, []*machinev1.Machine{m}), nil)
		step := Decide(Input{Now: f.Now, Set: f.Set, Members: members}).Step
		if (len(step.Create) == 0) != c.counts || slices.Contains(step.Adopt, m) != c.adopted {
			t.Errorf("%s: the step is %+v", name, step)
		}
		adopted := Adopted(f.Set, m)
		ownedBySetAlone := len(adopted.OwnerReferences) == 1 && metav1.IsControlledBy(adopted, f.Set)
		if c.adopted && !ownedBySetAlone {
			t.Errorf("%s: its owners become %v", name, adopted.OwnerReferences)
		}
	}
}

func TestReplicasHaveAStatedLimit(t *testing.T) {
	f := newFixture(t, 0, policySpec{})
	f.scale(MaxReplicas)
	if _, err := Selector(f.Set); err != nil {
		t.Error(err)
	}
	f.scale(MaxReplicas + 1)
	if _, err := Selector(f.Set); err == nil || !strings.Contains(err.Error(), "spec.replicas: must be at most 10000") {
		t.Errorf("the error is %v", err)
	}
}

func TestOnlyASteepRiseIsALeap(t *testing.T) {
	for rise, want := range map[[2]int]bool{{4, 4000}: true, {0, 100}: true, {1, 50}: false, {1000, 2000}: false, {4000, 4}: false} {
		if IsSteepIncrease(rise[0], rise[1]) != want {
			t.Errorf("from %d to %d is a leap: %t", rise[0], rise[1], !want)
		}
	}
}
