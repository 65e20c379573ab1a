package sim

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var autoscalerSeeds = flag.Uint64("autoscaler-seeds", 100, "how many seeds to run with an autoscaler")

func TestAutoscalerSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *autoscalerSeeds, generateAutoscaled)
}

// expectAutoscaled requires the set's replicas, and how many failed Machines the autoscaler has removed. No pod may
// have lost its place.
func expectAutoscaled(replicas int32, failed int) action {
	return act(func(w *world) {
		a, got := w.autoscaler, *w.api.Sets.Find(setName).Spec.Replicas
		if got != replicas || a.failedRemoved != failed || a.displaced > 0 {
			w.violate(
				"The story",
				fmt.Sprintf("the set wants %d, %d failed Machines were removed, and %d pods displaced",
					got, a.failedRemoved, a.displaced),
			)
		}
	}, "the set must want %d Machines, after the autoscaler has removed %d that failed", replicas, failed)
}

var refusalKinds = []cloudsim.FaultKind{cloudsim.NoQuota, cloudsim.NoCapacity, cloudsim.LateFailure}

func TestAutoscalerHearsOfARefusal(t *testing.T) {
	t.Parallel()
	for _, kind := range refusalKinds {
		story(t, flavours, at(0, scale(1)), at(0, autoscale(0, 4)),
			at(fleetReady, refuseLaunches(kind, time.Minute)), at(fleetReady, scale(4)),
			at(fleetReady+25*sec, expectAutoscaled(1, 3)))
	}
}

func TestAutoscalerHearsOfARefusalDespiteRepairs(t *testing.T) {
	t.Parallel()
	for _, repair := range []action{addCheck("check", 0), applyPolicy(policySpec{ReplaceFailed: true})} {
		story(t, flavours, at(0, scale(3)), at(0, autoscale(0, 4)), at(0, repair),
			at(fleetReady, refuseLaunches(cloudsim.NoQuota, time.Minute)), at(fleetReady, scale(4)),
			at(fleetReady+15*sec, expectAutoscaled(3, 1)), at(fleetReady+15*sec, expectCreated(4)))
	}
}

func expectCreated(want int) action {
	return act(func(w *world) {
		if created := machinesCreated(w); created != want {
			w.violate("The story", fmt.Sprintf("%d Machines were created", created))
		}
	}, "%d Machines must have been created", want)
}

func TestAutoscalerHearsOfARefusalOnlyAfterEveryFallback(t *testing.T) {
	t.Parallel()
	for short, want := range map[string]action{"small": expectAutoscaled(1, 0), "": expectAutoscaled(0, 1)} {
		story(t, flavours, at(0, noCapacity(cloudsim.Fault{Type: short})),
			at(0, applyPolicy(policySpec{Fallback: orMedium})), at(0, scale(1)), at(0, autoscale(0, 1)),
			at(30*sec, want))
	}
}

func TestAutoscalersMinimumKeepsRetrying(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, refuseLaunches(cloudsim.NoQuota, 30*sec)), at(0, scale(3)), at(0, autoscale(2, 3)),
		at(25*sec, expectAutoscaled(2, 1)), at(100*sec, expectFleet(map[string]int{"small east": 2})))
}

func TestAutoscalerNeverHearsOfARefusedSurge(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(2)), at(0, autoscale(0, 2)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(fleetReady, refuseLaunches(cloudsim.NoQuota, 30*sec)), at(fleetReady, editTemplate(resize)),
		// The autoscaler's own scale-up is refused too, which must not end the rollout.
		at(fleetReady+5*sec, scale(3)),
		at(150*sec, expectAutoscaled(2, 1)), at(150*sec, expectFleet(map[string]int{"large east": 2})))
}

func TestAutoscalerAndARefusedRolloutWithoutSurgeCostOneMachine(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(3)), at(0, autoscale(0, 3)), at(0, applyPolicy(policySpec{Rollout: rolling(0, 1)})),
		at(fleetReady, refuseLaunches(cloudsim.NoQuota, 2*time.Minute)), at(fleetReady, editTemplate(resize)),
		at(100*sec, expectFleet(map[string]int{"small east": 2})), at(100*sec, editTemplate(revert)))
}

func TestAutoscalerCostsNoPodItsPlaceInARollout(t *testing.T) {
	t.Parallel()
	minReady := act(func(w *world) {
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) { set.Spec.MinReadySeconds = 30 })
	}, "a user sets minReadySeconds to 30")
	allowEvictions := act(func(w *world) { w.api.Budget = false }, "the budget allows evictions")
	for name, delays := range map[string][]step{
		"minReadySeconds": {at(0, minReady)},
		"a pause":         {at(41*sec, pauseRollout(true)), at(100*sec, pauseRollout(false))},
		"a blocked drain": {at(0, forbidEvictions), at(100*sec, allowEvictions)},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, flavours, append([]step{
				at(0, scale(3)), at(0, autoscale(0, 3)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
				at(40*sec, editTemplate(resize)),
				at(220*sec, expectAutoscaled(3, 0)), at(220*sec, expectCreated(6)),
				// Afterwards the autoscaler removes an empty Node again.
				at(220*sec, scale(4)), at(260*sec, expectFleet(map[string]int{"large east": 3})),
			}, delays...)...)
		})
	}
}

func TestAutoscalerCostsNoPodItsPlaceInARebalance(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(2)), at(0, editTemplate(goSpot)), at(0, autoscale(0, 2)),
		at(0, applyPolicy(policySpec{ReplaceOnRebalance: true})), at(0, forbidEvictions),
		at(fleetReady, warnEarly("set-1")), at(80*sec, expectAutoscaled(2, 0)))
}

// expectAtMost requires that no more of the writes to Machines so far are of one kind.
func expectAtMost(limit int, kind string, is func(old, m *machinev1.Machine) bool) action {
	return act(func(w *world) {
		got := 0
		for _, c := range w.api.Machines.History {
			if c.Old != nil && c.New != nil && is(c.Old, c.New) {
				got++
			}
		}
		if got > limit {
			w.violate("The story", fmt.Sprintf("there were %d %s", got, kind))
		}
	}, "there must have been at most %d %s", limit, kind)
}

func expectJoinedDeleted(limit int) action {
	return expectAtMost(limit, "deletions of Machines that had joined", func(old, m *machinev1.Machine) bool {
		return counts(old) && !counts(m) && m.Status.NodeRef != nil
	})
}

func TestAutoscalerAndARefusedRolloutKeepTheFloor(t *testing.T) {
	t.Parallel()
	for _, kind := range refusalKinds {
		story(t, flavours, at(0, scale(8)), at(0, autoscale(0, 8)),
			at(0, applyPolicy(policySpec{Rollout: rolling(1, 1)})),
			at(20*sec, editTemplate(resize)), at(22*sec, refuseLaunches(kind, 100*sec)),
			// One new Machine has taken an old one's place, and one more may be unavailable.
			at(115*sec, expectJoinedDeleted(2)))
	}
}

func TestAutoscalerIsNotToldAgainAtEachRetryOfARollout(t *testing.T) {
	t.Parallel()
	toggles := expectAtMost(2*4, "changes to no-scale-down", func(old, m *machinev1.Machine) bool {
		return old.Annotations[mapi.NoScaleDownAnnotation] != m.Annotations[mapi.NoScaleDownAnnotation]
	})
	story(
		t,
		flavours,
		at(0, scale(3)),
		at(0, autoscale(0, 3)),
		at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(
			20*sec,
			refuseLaunches(cloudsim.LateFailure, 100*sec),
		),
		at(20*sec, editTemplate(resize)),
		at(115*sec, toggles),
	)
}

func TestAutoscalerDoesNotHideFromRepairsThatNothingCanLaunch(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(12)), at(0, autoscale(0, 12)), at(0, addCheck("check", 5*sec)),
		at(20*sec, refuseLaunches(cloudsim.NoCapacity, 200*sec)),
		at(20*sec, cutOff("set-1", time.Minute)), at(110*sec, cutOff("set-2", time.Minute)),
		at(190*sec, expectJoinedDeleted(1)))
}

func TestAutoscalerMayRemoveTheNodeOfAMachineThatIsHandedOver(t *testing.T) {
	t.Parallel()
	disabled := func(want string) action {
		return onMachine("set-1", func(w *world, m *machinev1.Machine) {
			if got := w.api.Nodes.Find(nodeNameOf(m)).Annotations[mapi.ScaleDownDisabledAnnotation]; got != want {
				w.violate("The story", "it is "+strconv.Quote(got))
			}
		}, "scale-down-disabled on the Node of %s must be %q", want)
	}
	story(t, on(aws), at(0, scale(2)), at(0, autoscale(0, 2)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(20*sec, editTemplate(resize)), at(21*sec, disabled("true")),
		at(21*sec, handOver("set-1", machinev1.MachineAuthorityClusterAPI)), at(25*sec, disabled("")))
}
