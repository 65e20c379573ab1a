package rules

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// unaskedSurpluses each give a set of three a fourth Machine that works, without lowering its replicas.
var unaskedSurpluses = map[string]func(*fixture){
	"a second leader's Machine": func(f *fixture) { f.join(f.add(mapi.NewMachine(f.Set))) },
	"replaceOnRebalance is turned off": func(f *fixture) {
		f.setNode("m0", conditions.RebalanceRecommended, corev1.ConditionTrue)
		f.run(f.join)
		f.Policy.Spec.ReplaceOnRebalance = false
	},
	"a mark is lifted": func(f *fixture) {
		f.freeze(nil)
		f.annotate("m0", mapi.ReplaceAnnotation, "noisy")
		f.rest()
		f.freeze(incident)
		f.join("m3")
		delete(f.machine("m0").Annotations, mapi.ReplaceAnnotation)
	},
}

func TestFreezeHoldsASurplusThatNobodyAskedForAndNoScaleDown(t *testing.T) {
	for name, addSurplus := range unaskedSurpluses {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3, policySpec{ReplaceOnRebalance: true}, spot)
			f.freeze(incident)
			f.rest()
			addSurplus(f)
			f.rest()
			f.wantDeleted()
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonHeld, "m0 is beyond the set's replicas")

			f.scale(2)
			f.run(f.join)
			f.wantDeleted("m0")

			f.freeze(nil)
			f.run(f.join)
			f.wantDeleted("m0", "m1")
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
		})
	}
}

func TestFreezeHoldsNoPartOfAScaleDown(t *testing.T) {
	for name, c := range map[string]struct {
		replicas int32
		first    func(*fixture)
	}{
		"it takes two passes": {2, (*fixture).rest},
		"the deletions fail":  {maxBurst, func(f *fixture) { f.Policy.Status = Decide(f.Input).Status }},
		"the policy is new":   {2, func(f *fixture) { f.Policy.Status = v1alpha1.MachineSetPolicyStatus{} }},
		"the set adopts first": {maxBurst, func(f *fixture) {
			owners := f.machine("m0").OwnerReferences
			f.machine("m0").OwnerReferences = nil
			f.pass()
			f.machine("m0").OwnerReferences = owners
		}},
		"it leaves no Machine": {0, func(f *fixture) { f.join(f.add(mapi.NewMachine(f.Set))) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, maxBurst+5, policySpec{})
			f.freeze(incident)
			f.rest()
			f.scale(c.replicas)
			c.first(f)
			f.rest()
			if len(f.Members) != int(c.replicas) || f.Policy.Status.ScalingDownTo != 0 {
				t.Fatalf("%d Machines are left, and the status is %+v", len(f.Members), f.Policy.Status)
			}
		})
	}
}

func TestScaleDownDuringAHeldRolloutTakesOnlyWhatWasAskedFor(t *testing.T) {
	f := newFixture(t, 4, policySpec{Rollout: rollout("100%", "0")})
	newImage(f)
	f.rest()
	f.freeze(incident)
	f.run(f.join)
	// A maxSurge that is a percentage shrinks with the replicas.
	f.scale(3)
	f.run(f.join)
	f.wantDeleted("m0")
	f.freeze(nil)
	f.run(f.join)
	f.wantDeleted("m0", "m1", "m2", "m3", "m4")
}
