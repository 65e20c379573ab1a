package sim

import (
	"flag"
	"testing"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

var setSeeds = flag.Uint64("set-seeds", 200, "how many seeds to run with labels that drift, and restores")

func TestSetSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *setSeeds, generateSet)
}

func TestSetWhoseSelectorHoldsTheInstanceTypeKeepsCount(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, judgeSets),
		at(0, createSelecting(1, "", map[string]string{mapi.InstanceTypeLabel: "small"})),
		at(fleetReady, editTemplate(resize)), at(fleetReady, setReplicas(2)),
		at(60*sec, expectLaunches(2)), at(60*sec, setReplicas(0)), at(80*sec, expectGone("set-2")))
}

func TestSetRestoredBeforeItsMachinesKeepsTheirInstances(t *testing.T) {
	t.Parallel()
	for _, deletePolicy := range []string{"", "Newest", "Oldest"} {
		for _, nodesLost := range []bool{false, true} {
			story(t, flavours, at(0, judgeSets), at(0, createSelecting(3, deletePolicy, nil)),
				at(fleetReady, loseAndRestore(recovery{set: sec, machines: []time.Duration{2 * sec, 11 * sec, 20 * sec},
					nodesLost: nodesLost})),
				at(60*sec, expectRunning("set-1")), at(60*sec, expectRunning("set-2")),
				at(60*sec, expectRunning("set-3")),
				at(60*sec, expectFleet(map[string]int{"small east": 3})))
		}
	}
}

func TestSetEndsEvenHoweverSoonItsPolicyFollows(t *testing.T) {
	t.Parallel()
	for delay := time.Duration(0); delay < bootTime; delay += 250 * time.Millisecond {
		story(t, flavours, at(0, scale(6)), at(delay, applyPolicy(policySpec{Zones: threeZones})),
			at(60*sec, expectFleet(map[string]int{"small east": 2, "small west": 2, "small south": 2})),
			at(60*sec, expectPolicy(v1alpha1.Ready, v1alpha1.ReasonSettled)))
	}
}
