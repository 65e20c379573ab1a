package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// This file tests returns and keepFailed together with budgets, windows and a freeze.

func (f *fixture) onlyBudget(spec v1alpha1.MachineDisruptionBudgetSpec) {
	f.Budgets.Items = []*v1alpha1.MachineDisruptionBudget{{Spec: spec}}
	f.Sets = []*machinev1.MachineSet{f.Set}
}

// atNoon is closed when a fixture's set has fallen back, or has kept a Machine.
var atNoon = v1alpha1.MachineDisruptionBudgetSpec{Windows: []v1alpha1.Window{{Schedule: "0 12 * * *", Duration: "1h"}}}

func (f *fixture) waitForNoon() {
	f.Now = f.Now.Add(12 * time.Hour).Truncate(24 * time.Hour).Add(12 * time.Hour)
}

func TestReturnKeepsToAWindow(t *testing.T) {
	f := fallenBack(t, 2, policySpec{})
	f.onlyBudget(atNoon)
	f.rest()
	f.wantCreated(2)
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "until 2030-01-02T12:00:00Z")

	f.waitForNoon()
	f.wait(59 * time.Minute)
	f.rest()
	f.wait(2 * time.Minute)
	f.run(f.join)
	f.wantCreated(3)
	f.wantDeleted()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "until 2030-01-03T12:00:00Z")

	f.waitForNoon()
	f.run(f.join)
	f.wantDeleted("m0", "m1")
	f.wantOfferings(map[string]int{spotInZoneA: 2})
}

func TestFailedTrialWaitsForNoWindow(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.rest()
	f.onlyBudget(atNoon)
	f.launchWithoutNode("m1")
	f.rest()
	f.wantDeleted("m1")
}

func TestReturnWaitsForAPlaceInABudget(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.onlyBudget(v1alpha1.MachineDisruptionBudgetSpec{MaxDisrupted: new(intstr.FromInt32(1))})
	other := newFixture(t, 1, policySpec{}).Members[0]
	other.Machine.Name, other.Machine.UID, other.Machine.OwnerReferences = "other", "other", nil
	other.Node.Spec.Unschedulable = true
	f.Neighbours = []Member{other}
	f.run(f.join)
	f.wantDeleted()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "other")
	other.Node.Spec.Unschedulable = false
	f.run(f.join)
	f.wantDeleted("m0")
	f.wantCreated(2)
}

func TestFreezeThatOutlastsReturnAfterIsWhatTheReturnWaitsFor(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.rest()
	f.freeze(incident)
	f.refuse("m1", cloud.NoCapacity)
	f.rest()
	f.wait(2 * time.Hour)
	f.rest()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "incident")
	f.freeze(nil)
	f.rest()
	f.wantDeleted("m1")
}

func TestOnlyAKeptMachineThatHasJoinedWaitsForAWindow(t *testing.T) {
	for name, joins := range map[string]bool{"it has joined": true, "it never joined": false} {
		t.Run(name, func(t *testing.T) {
			f := withKeptMachine(t)
			f.onlyBudget(atNoon)
			f.join("m2")
			if joins {
				f.join("m1")
			}
			f.wait(time.Hour)
			f.rest()
			if joins {
				f.wantDeleted()
				f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonHeld, "no window open")
				f.waitForNoon()
				f.rest()
			}
			f.wantDeleted("m1")
		})
	}
}

func TestKeptMachineTakesNoPlaceInABudget(t *testing.T) {
	f := withKeptMachine(t)
	f.onlyBudget(v1alpha1.MachineDisruptionBudgetSpec{MaxDisrupted: new(intstr.FromInt32(1))})
	f.join("m2")
	f.annotate("m0", mapi.ReplaceAnnotation, "")
	f.rest()
	f.join("m3")
	f.rest()
	f.wantDeleted("m0")
}

func TestKeptMachineThatJoinsInAFreezeCostsNoMachineUntilItEnds(t *testing.T) {
	f := withKeptMachine(t)
	f.freeze(incident)
	f.join("m1")
	f.wait(2 * time.Hour)
	f.rest()
	f.wantDeleted()
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonHeld, "incident")
	f.freeze(nil)
	f.rest()
	f.wantDeleted("m2")
	f.wantAnnotated(mapi.KeptUntilAnnotation)
}
