package sim

import (
	"flag"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

var disruptionSeeds = flag.Uint64("disruption-seeds", 30, "how many seeds to run with several sets under budgets")

func TestDisruptionSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *disruptionSeeds, generateDisruptions)
}

// fleetStory is story for several sets.
func fleetStory(t *testing.T, steps ...step) {
	t.Helper()
	enact(t, script{flavour: aws, fleet: true, steps: steps})
}

func rollingSet(name string, replicas int32, rollout *v1alpha1.Rollout) fleetSet {
	return fleetSet{name: name, replicas: replicas, zone: defaultZone, tier: name, policy: policySpec{Rollout: rollout}}
}

// expectTypes counts a set's Machines by their type.
func expectTypes(set string, want map[string]int) action {
	return act(func(w *world) {
		got := map[string]int{}
		for _, m := range w.disruptions.latest().members(set) {
			got[specOf(m).Type]++
		}
		if !maps.Equal(got, want) {
			w.violate("The story", fmt.Sprintf("%s has %v", set, got))
		}
	}, "%s must have %v", set, want)
}

var (
	oneAtOnce   = budgetSpec{MaxDisrupted: atMost("1")}
	afterTheRun = []v1alpha1.Window{windowEvery(30, 59, "1m")}
)

func TestDisruptionBeginsOnlyInsideWindows(t *testing.T) {
	t.Parallel()
	fleetStory(t, at(0, addSet(rollingSet("red", 2, rolling(1, 0)))),
		at(0, applyBudget("nightly", budgetSpec{Windows: []v1alpha1.Window{windowEvery(1, 2, "40s")}})),
		at(fleetReady, retype("large", "red")), at(59*sec, expectTypes("red", map[string]int{"small": 2})),
		at(100*sec, expectTypes("red", map[string]int{"large": 2})))
}

func TestDisruptionOfADeadInstanceWaitsForNoWindow(t *testing.T) {
	t.Parallel()
	for _, f := range flavours {
		spot := fleetSet{name: "red", replicas: 2, zone: defaultZone, spot: true}
		enact(t, script{flavour: f, fleet: true, steps: []step{
			at(0, addSet(spot)), at(0, addCheck("check", 0)),
			at(0, applyBudget("all", budgetSpec{
				MaxDisrupted: atMost("0"), Windows: afterTheRun, Reasons: []reason{v1alpha1.ForRepair},
			})),
			at(fleetReady, interruptSpot("red-1")), at(fleetReady, inConsole(terminateInstance, "red-2")),
			at(60*sec, expectGone("red-1")), at(60*sec, expectGone("red-2")),
		}})
	}
}

func TestDisruptionCountsANodeThatTheCacheShowsInService(t *testing.T) {
	t.Parallel()
	fleetStory(t, at(0, addSet(rollingSet("red", 2, rolling(0, 1)))), at(0, addSet(rollingSet("green", 1, nil))),
		at(0, applyBudget("all", oneAtOnce)), at(fleetReady, breakWatch("nodes", 20*sec)),
		at(fleetReady, onMember("green", 0, cordonFor(20*sec))), at(fleetReady+sec, retype("large", "red")))
}

func TestDisruptionTakesItsPercentageOfSetsThatTheCacheShowsLarger(t *testing.T) {
	t.Parallel()
	fleetStory(t, at(0, addSet(rollingSet("red", 2, rolling(0, 1)))), at(0, addSet(rollingSet("green", 2, nil))),
		at(0, applyBudget("all", budgetSpec{MaxDisrupted: atMost("50%")})),
		at(fleetReady, onMember("green", 0, slowDrain(30*sec))), at(fleetReady, breakWatch("machinesets", 30*sec)),
		at(fleetReady, scaleSet("green", 1)), at(fleetReady, onMember("green", 0, deleteMachine)),
		at(fleetReady+sec, onMember("red", 0, markForReplacement)))
}

func TestDisruptionIsNotSetOffByASleepingLeadersExtraMachine(t *testing.T) {
	t.Parallel()
	fleetStory(t, at(0, addSet(rollingSet("red", 2, rolling(1, 0)))), at(0, addSet(rollingSet("green", 1, nil))),
		at(0, applyBudget("all", oneAtOnce)), at(fleetReady, onMember("green", 0, cordonFor(time.Minute))),
		at(fleetReady, retype("large", "red")), before(opCreateMachine, fleetReady, failOver(20*sec, sec)),
		at(60*sec, expectTypes("red", map[string]int{"small": 2, "large": 1})))
}

// overlappingBudgets puts red under one budget, green under another, and a third set under both.
func overlappingBudgets(replicas int32) []step {
	red, green := rollingSet("red", replicas, rolling(0, 1)), rollingSet("green", replicas, rolling(0, 1))
	both := rollingSet("both", 1, rolling(0, 1))
	green.zone, both.zone, both.tier = "west", "west", "red"
	byTier, byZone := oneAtOnce, oneAtOnce
	byTier.Selector.MatchLabels = map[string]string{tierLabel: "red"}
	byZone.Selector.MatchLabels = map[string]string{mapi.ZoneLabel: "west"}
	return []step{at(0, addSet(red)), at(0, addSet(green)), at(0, addSet(both)),
		at(0, applyBudget("tier", byTier)), at(0, applyBudget("zone", byZone))}
}

func TestDisruptionGivesATurnToASetUnderTwoBusyBudgets(t *testing.T) {
	t.Parallel()
	fleetStory(t, append(overlappingBudgets(6), at(fleetReady, retype("large", "red")),
		at(fleetReady+3*sec, retype("large", "green")), at(fleetReady+4*sec, retype("large", "both")),
		at(45*sec, expectTypes("both", map[string]int{"large": 1})))...)
}

func TestDisruptionKeepsNoPlaceForASetThatAnotherBudgetHoldsForLong(t *testing.T) {
	t.Parallel()
	fleetStory(t, append(overlappingBudgets(2), at(fleetReady, onMember("green", 0, cordonFor(time.Minute))),
		at(fleetReady+sec, retype("large", "both")), at(fleetReady+2*sec, retype("large", "red")),
		at(45*sec, expectTypes("red", map[string]int{"large": 2})))...)
}

func TestDisruptionWaitsForNoTurnOfADeletedSet(t *testing.T) {
	t.Parallel()
	fleetStory(
		t,
		at(0, addSet(rollingSet("red", 3, rolling(0, 1)))),
		at(0, addSet(rollingSet("green", 1, rolling(0, 1)))),
		at(0, applyBudget("all", oneAtOnce)),
		at(fleetReady, retype("large", "red")),
		at(fleetReady+sec, retype("large", "green")),
		at(fleetReady+2*sec, removeSet("green")),
		at(60*sec, expectTypes("red", map[string]int{"large": 3})),
	)
}
