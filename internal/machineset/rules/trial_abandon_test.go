package rules

import (
	"testing"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

// withAbandonedTrial returns a set of three whose replicas the autoscaler has lowered as it removed trial Machine m3.
func withAbandonedTrial(t *testing.T) *fixture {
	f := fallenBack(t, 3, policySpec{Rollout: rollout("0", "1")}, autoscaled("0", "9"))
	f.rest()
	f.annotate("m3", mapi.DeleteAnnotation, "now")
	f.scale(2)
	f.run(f.join)
	f.wait(48 * time.Hour)
	f.run(f.join)
	f.wantDeleted("m3")
	return f
}

func TestTrialThatTheAutoscalerRemovesCostsNoOldMachine(t *testing.T) {
	for name, c := range map[string]struct {
		size          int32
		before, after func(*fixture)
	}{
		"both writes are seen at once": {size: 2},
		"the only Machine":             {size: 1},
		"a freeze has held the trial": {size: 2, before: func(f *fixture) {
			f.freeze(incident)
			f.rest()
			f.wait(2 * time.Hour)
		}},
		"the trial is gone before the replicas fall": {size: 2, after: func(f *fixture) {
			f.rest()
			f.Leaving = nil
			f.rest()
		}},
		"the trial is deleted as it is marked": {size: 2, after: func(f *fixture) { f.remove("m2") }},
		"the trial's deletion fails": {size: 2, after: func(f *fixture) {
			f.scale(1)
			f.freeze(incident)
			f.Policy.Status = Decide(f.Input).Status
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t, c.size, policySpec{}, autoscaled("0", "9"))
			f.rest()
			trial := f.starting()[0]
			f.launchWithoutNode(trial)
			if c.before != nil {
				c.before(f)
			}
			f.annotate(trial, mapi.DeleteAnnotation, "now")
			if c.after != nil {
				c.after(f)
			}
			f.scale(c.size - 1)
			for range 2 {
				f.rest()
				f.wantOfferings(map[string]int{inZoneA: int(c.size)})
				f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonRolloutStalled, "the autoscaler lowered the replicas")
				f.Leaving = nil
				f.wait(2 * time.Hour)
			}
		})
	}
}

func TestWhatEndsTheSurgeOfAnAbandonedTrial(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture)
		want   map[string]int
	}{
		"a scale-up":      {func(f *fixture) { f.scale(3) }, map[string]int{spotInZoneA: 3}},
		"a scale to zero": {func(f *fixture) { f.scale(0) }, nil},
		"a deletion":      {func(f *fixture) { f.remove("m0") }, map[string]int{spotInZoneA: 2}},
		"a rollout":       {newImage, map[string]int{spotInZoneA: 2}},
		"no autoscaler":   {func(f *fixture) { f.Set.Annotations = nil }, map[string]int{spotInZoneA: 2}},
		"no returnAfter":  {func(f *fixture) { f.Policy.Spec.Fallback.ReturnAfter = "" }, map[string]int{inZoneA: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			f := withAbandonedTrial(t)
			c.change(f)
			f.run(f.join)
			f.wantOfferings(c.want)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
		})
	}
}

func TestSurgeOfAnAbandonedTrialGoesThroughTheGate(t *testing.T) {
	f := withAbandonedTrial(t)
	f.freeze(incident)
	f.Policy.Spec.Fallback.ReturnAfter = ""
	f.rest()
	f.wantDeleted("m3")
}

func TestScaleDownAfterAnAbandonedTrialTakesOnlyTheAutoscalersChoice(t *testing.T) {
	f := withAbandonedTrial(t)
	for n, name := range []string{"m2", "m1"} {
		f.annotate(name, mapi.DeleteAnnotation, "now")
		f.scale(int32(1 - n))
		f.run(f.join)
	}
	f.wantDeleted("m3", "m2", "m1")
}

func TestMarkOnATrialAbsorbsNoLaterScaleDown(t *testing.T) {
	f := fallenBack(t, 2, policySpec{}, autoscaled("0", "9"))
	f.rest()
	f.annotate("m2", mapi.DeleteAnnotation, "by hand")
	f.run(f.join)
	f.wait(f.pass().Requeue)
	f.rest()
	f.scale(1)
	f.rest()
	f.wantDeleted("m2", "m0")
}
