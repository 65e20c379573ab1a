package rules

import (
	"testing"
	"time"
)

func TestTheCauseOfADeletionThatFailedDoesNotOutliveItsClaim(t *testing.T) {
	// The deletion of m0 fails after the annotation is written, and the rollout is paused before the retry.
	failDeletion := func() *fixture {
		f := newFixture(t, 2, policySpec{Rollout: rollout("0", "1")})
		f.readPods()
		newImage(f)
		plan := Decide(f.Input)
		f.Ledger = storedAfter(f.Ledger, plan.Ledger)
		f.member("m0").Machine = plan.Step.Replace[0].To
		f.Policy.Spec.Rollout.Paused = true
		return f
	}
	f := failDeletion()
	if plan := f.pass(); f.machine("m0").Annotations[ReplacedAnnotation] == "" || plan.Requeue != 2*time.Minute {
		t.Errorf("the cause goes while the deletion may be on its way, or is looked at after %s", plan.Requeue)
	}
	for name, then := range map[string]func(*fixture){
		"it stays":           func(*fixture) {},
		"it is scaled down":  func(f *fixture) { f.scale(1) },
		"the policy is gone": func(f *fixture) { f.Policy = nil },
	} {
		f := failDeletion()
		f.wait(2 * time.Minute)
		then(f)
		if patch := Decide(f.Input).Step.Patch; len(patch) != 1 || patch[0].To.Annotations[ReplacedAnnotation] != "" {
			t.Errorf("%s: the patches are %+v", name, patch)
		}
	}
}
