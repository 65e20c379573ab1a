package sim

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var mirrorSeeds = flag.Uint64("mirror-seeds", 100, "how many seeds to run with Cluster API")

func TestMirrorSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *mirrorSeeds, generateMirrored)
}

func expectWith(api machinev1.MachineAuthority, count int) action {
	return act(func(w *world) {
		settled := w.api.Machines.Select(func(m *machinev1.Machine) bool {
			return m.Status.AuthoritativeAPI == api && phaseOf(m) == machinev1.PhaseRunning && w.working(m)
		})
		if len(settled) != count || len(w.api.Machines.Items) != count {
			w.violate("The story",
				fmt.Sprintf("%d of %d Machines run under %s", len(settled), len(w.api.Machines.Items), api))
		}
	}, "%d Machines must run under %s", count, api)
}

func TestMirrorASetOfMachinesForClusterAPIRunsWithoutALaunchOfOurs(t *testing.T) {
	t.Parallel()
	story(t, on(mirrored), at(0, createSet(5, machineAPI, theirAPI)), at(15*sec, expectWith(theirAPI, 5)),
		at(15*sec, expectLaunches(5)),
		at(15*sec, expect("set-1", machinev1.PhaseRunning, conditions.ClusterAPIReady)))
}

func TestMirrorASetGoesThereAndBackAndStillScales(t *testing.T) {
	t.Parallel()
	story(t, on(mirrored), at(0, createSet(2, machineAPI, machineAPI)),
		at(10*sec, askAll(theirAPI)), at(15*sec, expectWith(theirAPI, 2)), at(15*sec, rescale(3)),
		at(30*sec, expectWith(theirAPI, 3)),
		at(30*sec, askAll(machineAPI)), at(40*sec, expectWith(machineAPI, 3)), at(40*sec, expectRunning("set-c1")),
		at(40*sec, expectLaunches(3)),
		at(40*sec, rescale(1)), at(60*sec, expectWith(machineAPI, 1)))
}

func TestMirrorAnUnansweredLaunchIsSettledFirst(t *testing.T) {
	t.Parallel()
	story(t, on(mirrored), at(0, create("a")), before(opLaunch, 0, landLate(maxLateness)),
		before(opLaunch, 0, askAll(theirAPI)),
		at(20*sec, expectWith(theirAPI, 1)), at(20*sec, expectLaunches(1)))
}

func TestMirrorARefusedMachineIsLaunchedByClusterAPIAndAdoptedOnItsReturn(t *testing.T) {
	t.Parallel()
	story(t, on(mirrored), at(0, create("a")), at(0, refuseLaunches(cloudsim.NoCapacity, 6*sec)),
		at(2*sec, askAll(theirAPI)),
		at(20*sec, expectWith(theirAPI, 1)), at(20*sec, askAll(machineAPI)), at(25*sec, expectRunning("a")), at(25*sec,
			expectLaunches(1)))
}

func TestMirrorDeletingAMirrorSetSparesTheMachines(t *testing.T) {
	t.Parallel()
	for _, foreground := range []bool{false, true} {
		for _, api := range []machinev1.MachineAuthority{machineAPI, theirAPI} {
			story(t, on(mirrored), at(0, createSet(2, machineAPI, api)), at(15*sec, deleteSetIn(theirAPI, foreground)),
				at(30*sec, expectWith(api, 2)), at(30*sec, expectLaunches(2)))
		}
		story(t, on(mirrored), at(0, createSet(2, theirAPI, theirAPI)), at(15*sec, deleteSetIn(machineAPI, foreground)),
			at(30*sec, expectLaunches(2)))
	}
}

// Each departure is tried at every write of a hand-over, there and back.
func TestMirrorAHandOverSurvivesAnythingAtEveryStep(t *testing.T) {
	t.Parallel()
	for opening, first := range map[string]action{"a": create("a"), "set-1": createSet(1, machineAPI, machineAPI)} {
		orderly := script{flavour: mirrored,
			steps: []step{at(0, first), at(8*sec, askAll(theirAPI)), at(12*sec, askAll(machineAPI))}}
		// The points before the hand-over are those of a run that stops short of it.
		prelude := newWorld(script{flavour: mirrored})
		prelude.states = map[uint64]struct{}{}
		prelude.startProcess()
		first.do(prelude)
		prelude.runFor(8*sec - 1)
		prelude.close()

		w := newWorld(orderly)
		w.states = map[uint64]struct{}{}
		if v := w.run(); v != nil {
			t.Fatal(orderly.explain(v))
		}
		contrary := act(func(w *world) {
			if askAll(machineAPI).do(w); w.now >= 12*sec {
				askAll(theirAPI).do(w)
			}
		}, "the hand-over is cancelled")
		deposed := act(func(w *world) { failOver(2*sec, 4*sec).do(w); contrary.do(w) },
			"the leader freezes, and the hand-over is cancelled")
		departures := []action{crash(sec), deposed}
		if opening == "a" {
			// The seeds do the rest for sets.
			departures = append(departures, contrary, paint(opening, "red"), condemn(opening, machineAPI),
				condemn(opening, theirAPI))
		}
		var schedules []script
		for n := len(prelude.points); n < len(w.points); n++ {
			if !beforeChange(w.points[n]) {
				continue
			}
			for _, a := range departures {
				s := orderly
				s.steps = append(slices.Clip(s.steps), step{action: a, point: n + 1})
				schedules = append(schedules, s)
			}
		}
		for n, v := range runAll(schedules) {
			if v != nil {
				t.Fatal(schedules[n].explain(v))
			}
		}
		t.Logf("%s: %d schedules", opening, len(schedules))
	}
}

func TestMirrorANewMachineNeverMeetsTheTwinOfAnEarlierNamesake(t *testing.T) {
	t.Parallel()
	for _, api := range []machinev1.MachineAuthority{machineAPI, theirAPI} {
		story(t, on(mirrored), at(0, createForClusterAPI("a")), at(8*sec, replace("a", machineAPI, api)),
			at(40*sec, expectWith(api, 1)))
	}
}

func TestMirrorAnUnlaunchedMachineThatChangesHandsKeepsNoFinalizer(t *testing.T) {
	t.Parallel()
	const ms = sec / 1000
	story(t, on(mirrored), at(0, createSet(1, machineAPI, machineAPI)), at(0, refuseCalls(cloudsim.Outage, 200*ms)),
		after(opWriteTwin, 300*ms, rescale(0)), at(1300*ms, askAll(theirAPI)), at(30*sec, expectGone("set-1")))
}
