package rules

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

const spotInZoneA = "spot " + inZoneA

func onDemandUpTo(limit string) *v1alpha1.Fallback {
	return &v1alpha1.Fallback{OnDemand: true, MaxOnDemand: new(intstr.Parse(limit))}
}

// runWithoutSpot is run for a cloud that has only on-demand capacity, where a set may never settle. It returns the most
// on-demand Machines that the set had.
func (f *fixture) runWithoutSpot() (most int) {
	launch := f.cloudWith(func(o offering) bool { return o.market == v1alpha1.OnDemand }, new(0))
	for range 12 {
		f.rest()
		var onDemand int
		for _, m := range f.Members {
			if f.offeringOf(m.Machine.Name).market == v1alpha1.OnDemand {
				onDemand++
			}
		}
		most = max(most, onDemand)
		for _, name := range f.starting() {
			launch(name)
		}
		f.Leaving = nil
		f.wait(time.Second)
	}
	f.rest()
	return most
}

func TestMaxOnDemandLeavesTheRestOnSpot(t *testing.T) {
	for limit, want := range map[string]int{"0": 0, "2": 2, "39%": 3, "9%": 0} {
		t.Run(limit, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo(limit)}, spot)
			f.scale(10)
			if most := f.runWithoutSpot(); most != want || int(f.Policy.Status.Available) != want {
				t.Errorf("%d Machines fell back, and the status is %+v", most, f.Policy.Status)
			}
			f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoCapacity, "spec.fallback.maxOnDemand allows")
			f.run(f.join)
			f.wantCreated(10)
		})
	}
}

func TestMaxOnDemandCountsTheMachinesOfOnePass(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("2")}, spot)
	f.scale(1)
	f.rest()
	f.refuse("m0", cloud.NoCapacity)
	f.scale(4)
	f.pass()
	f.wantOfferings(map[string]int{inZoneA: 2, spotInZoneA: 2})
}

func TestOnDemandPlaceIsNotGivenAwayBeforeItsMachineIsDeleted(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("1")}, spot)
	f.scale(2)
	f.runWithoutSpot()
	f.annotate("m0", mapi.DeleteAnnotation, "true")
	f.scale(1)
	f.pass()
	f.wantDeleted("m0")
	f.wantOfferings(map[string]int{spotInZoneA: 1})
	f.pass()
	f.wantOfferings(map[string]int{inZoneA: 1})
}

func TestLoweringMaxOnDemandDeletesNothing(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("3"), Rollout: rollout("1", "0")}, spot)
	f.scale(2)
	f.runWithoutSpot()
	f.scale(3)
	f.rest()
	f.wantOfferings(map[string]int{inZoneA: 3})
	f.Policy.Spec.Fallback = onDemandUpTo("1")
	f.runWithoutSpot()
	f.wantDeleted()
	f.wantOfferings(map[string]int{inZoneA: 2, spotInZoneA: 1})
}

func TestSetAtMaxOnDemandRolls(t *testing.T) {
	for surge, want := range map[string]int{"0": 3, "1": 4, "2": 5} {
		t.Run("maxSurge "+surge, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("3"), Rollout: rollout(surge, "0")}, spot)
			f.scale(3)
			f.runWithoutSpot()
			newImage(f)
			if most := f.runWithoutSpot(); most != want {
				t.Errorf("the set had %d on-demand Machines, want %d", most, want)
			}
			f.wantDeleted("m0", "m1", "m2")
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
		})
	}
}

func TestMachinesBeyondMaxOnDemandAreLeftToTheAutoscaler(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("1")}, spot, autoscaled("0", "9"))
	f.scale(3)
	f.rest()
	for _, name := range f.starting() {
		f.refuse(name, cloud.NoCapacity)
	}
	f.rest()
	f.wantAnnotated(mapi.GiveUpAnnotation, "m1", "m2")
	if stuck := f.Policy.Status.Stuck; stuck != 2 {
		t.Errorf("%d Machines are stuck", stuck)
	}
}

func TestMaxOnDemandWithoutOnDemandIsReported(t *testing.T) {
	f := newFixture(t, 1, policySpec{Fallback: onDemandUpTo("1")}, spot)
	f.Policy.Spec.Fallback.OnDemand = false
	f.rest()
	f.wantCondition(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "maxOnDemand: needs onDemand")
}

func TestOnlyASurgeSharesAnOnDemandPlace(t *testing.T) {
	t.Run("a set that is short of spot", func(t *testing.T) {
		f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("2"), Rollout: rollout("2", "0")}, spot)
		f.scale(5)
		f.runWithoutSpot()
		newImage(f)
		if most := f.runWithoutSpot(); most != 2 {
			t.Errorf("the set has %d on-demand Machines, and has deleted %v", most, f.deleted)
		}
	})
	t.Run("a scale-up while a canary waits", func(t *testing.T) {
		f := newFixture(t, 0, policySpec{Fallback: onDemandUpTo("2"), Rollout: &v1alpha1.Rollout{PauseAfter: 1}}, spot)
		f.scale(2)
		f.runWithoutSpot()
		newImage(f)
		f.runWithoutSpot()
		f.scale(3)
		f.runWithoutSpot()
		f.wantOfferings(map[string]int{inZoneA: 2, spotInZoneA: 1})
	})
}
