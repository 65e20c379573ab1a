package sim

import (
	"flag"
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var healthSeeds = flag.Uint64("health-seeds", 150, "how many seeds to run with health checks")

func TestHealthSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *healthSeeds, func(seed uint64) script {
		return generateFleet(seed, 1+int32(seed%6), func(*dice) []step { return nil }, healthMoves, healthMoves,
			faultMoves)
	})
}

var outageSeeds = flag.Uint64("outage-seeds", 40, "how many seeds to run with Nodes that are cut off")

func TestOutageSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *outageSeeds, generateOutage)
}

func expectLosses(atLeast, atMost int) action {
	return act(func(w *world) {
		if lost := len(w.health.losses); lost < atLeast || lost > atMost {
			w.violate("The story", fmt.Sprintf("%d working Machines were remediated", lost))
		}
	}, "from %d to %d working Machines must have been remediated", atLeast, atMost)
}

func TestHealthBlackoutCostsAtMostTwoMachinesWhateverElseFails(t *testing.T) {
	t.Parallel()
	runSeeds(t, *healthSeeds/25, func(seed uint64) script {
		return generateFleet(seed, 10+10*int32(seed%2), func(d *dice) []step {
			return []step{
				at(fleetReady, blackout(d.upTo(time.Second), time.Minute)),
				at(fleetReady, addCheck("another", d.timeout())),
				at(2*time.Minute, expectLosses(0, 2)),
			}
		}, faultMoves)
	})
}

func TestHealthFewSickMachinesAreReplacedAtTheBrakesPace(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(8)), at(0, addCheck("check", 0)),
		at(fleetReady, darken("set-1")), at(fleetReady, darken("set-2")), at(fleetReady, darken("set-3")),
		after(opDeleteMachine, 0, crash(0)),
		at(30*sec, expectLosses(2, 2)), at(50*sec, expectLosses(3, 3)), at(50*sec, expectLaunches(11)))
}

func TestHealthSlowOutageCostsTwoMachinesUntilAReplacementJoins(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(8)), at(0, addOtherSet(4)), at(0, addCheck("check", 0)),
		at(fleetReady, refuseJoins(150*sec)), at(fleetReady, cutOffSlowly(25*sec, 150*sec)),
		at(160*sec, expectLosses(2, 2)))
}

func TestHealthReplacementsLeaveAZoneThatIsCutOff(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, applyPolicy(policySpec{Zones: threeZones})), at(0, scale(6)),
		at(0, addCheck("check", 2*sec)),
		at(20*sec, cutOffZone("west", 2*time.Minute)),
		at(60*sec, expectLosses(2, 2)), at(60*sec, expectFleet(map[string]int{"small east": 3, "small south": 3})))
}

func TestHealthNodesThatReturnWithTheCloudAreKept(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(6)), at(0, addCheck("check", 10*sec)),
		at(fleetReady, refuseCalls(cloudsim.Outage, time.Minute)), at(20*sec, cutOff("set-1", 65*sec)),
		at(20*sec, cutOff("set-2", 65*sec)),
		at(120*sec, expectLosses(0, 0)))
}

func TestHealthHandOverDuringAPassSavesTheMachine(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(1)), at(0, addCheck("check", 0)), at(fleetReady, darken("set-1")),
		before(opDeleteMachine, 0, handOver(it, machinev1.MachineAuthorityClusterAPI)), at(40*sec, expectLosses(0, 0)))
}
