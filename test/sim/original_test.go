package sim

import (
	"flag"
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var resumeSeeds = flag.Uint64("resume-seeds", 150, "how many seeds to run in which the original resumes")

func TestResumeSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *resumeSeeds, generateAlternation)
}

// These times suit a story in which Muster dies within 10 s, and the original leads for 10 s at most.
const (
	originalsTerm = 10 * sec
	musterIsBack  = 100 * sec
)

// expectInstances requires the IDs of the instances that are left for a Machine.
func expectInstances(name string, want ...string) action {
	return act(func(w *world) {
		var got []string
		for _, i := range w.remaining(name) {
			got = append(got, i.ID)
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			w.violate("The story", fmt.Sprintf("%s has %v", name, got))
		}
	}, "%s must have the instances %v", name, want)
}

// unlaunched has the ways in which Muster can die before Machine a has an instance.
var unlaunched = map[string][]step{
	"no record": {at(0, create("a")), before(opResolve, 0, goAway(originalsTerm))},
	"open":      {at(0, create("a")), before(opLaunch, 0, goAway(originalsTerm))},
	"closed": {
		at(0, refuseLaunches(cloudsim.NoCapacity, 5*sec)), at(0, create("a")), at(4*sec, goAway(originalsTerm)),
	},
}

// resumeStories runs a story after each way of leaving Machine a unlaunched, and each request that can be the
// original's last.
func resumeStories(t *testing.T, steps ...step) {
	t.Helper()
	for record, opening := range unlaunched {
		for _, last := range []op{{name: "its term"}, opCreateNIC, opLaunch, opJoin, opPatch, opPatchStatus} {
			t.Run(record+", stopped after "+last.name, func(t *testing.T) {
				t.Parallel()
				story(t, flavours, append(append([]step{at(0, stopOriginalAfter(last))}, opening...), steps...)...)
			})
		}
	}
}

func TestResumeKeepsTheOriginalsInstanceWhateverTheRecordSays(t *testing.T) {
	t.Parallel()
	resumeStories(t, at(musterIsBack, expectRunning("a")), at(musterIsBack, expectLaunches(1)))
}

func TestResumeLeaksNothingOfAMachineThatIsDeletedBeforeMusterReturns(t *testing.T) {
	t.Parallel()
	resumeStories(t, at(40*sec, deleteMachine("a")), at(musterIsBack, expectGone("a")))
}

func TestResumeReplacesABatchsNamelessInstancesWithTheOriginals(t *testing.T) {
	t.Parallel()
	for _, last := range []op{{name: "its term"}, opLaunch, opPatchStatus} {
		story(t, on(aws), at(0, stopOriginalAfter(last)), at(0, scale(2)), after(opLaunch, 0, goAway(originalsTerm)),
			at(musterIsBack, expectRunning("set-1")), at(musterIsBack, expectRunning("set-2")),
			at(musterIsBack, expectInstances("set-1", "i-3")))
	}
}

func TestResumeFindsABatchsInstancesThatWereLaunchedDuringAnOutage(t *testing.T) {
	t.Parallel()
	slowLaunch := slowReply(20 * sec)
	story(t, on(aws), at(0, scale(2)), before(opLaunch, 0, slowLaunch),
		after(opLaunch, 0, refuseCalls(cloudsim.Outage, 30*sec)), at(22*sec, goAway(originalsTerm)),
		at(musterIsBack, expectRunning("set-1")), at(musterIsBack, expectLaunches(2)))
}

func TestResumeFindsTheInstanceOfEveryProviderID(t *testing.T) {
	t.Parallel()
	// The restarted Muster first sees the nameless instances running, and dies between its two writes.
	story(t, on(aws), at(0, scale(2)), after(opLaunch, 0, crash(5*sec)), after(opPatch, 4*sec, goAway(originalsTerm)),
		at(musterIsBack, expectRunning("set-1")), at(musterIsBack, expectRunning("set-2")))
}

func TestResumeLaunchesAfterAFailedInstanceThatMusterRemoved(t *testing.T) {
	t.Parallel()
	story(t, on(azure), at(0, refuseLaunches(cloudsim.LateFailure, sec)), at(0, create("a")),
		after(opTerminate, 0, goAway(originalsTerm)),
		at(musterIsBack, expectRunning("a")), at(musterIsBack, expectInstances("a", "i-2")))
}

func TestResumeLaunchesAfterAnyWriteThatClosesALateFailure(t *testing.T) {
	t.Parallel()
	for from := sec; from < 5*sec; from += 500 * time.Millisecond {
		story(t, flavours, at(0, refuseLaunches(cloudsim.LateFailure, sec)), at(0, create("a")),
			after(opPatch, from, goAway(originalsTerm)))
	}
}

func TestResumeLaunchesNothingForAMachineThatTheOriginalFailed(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, create("a")), before(opLaunch, 0, goAway(originalsTerm)),
		at(sec, refuseLaunches(cloudsim.NoQuota, 35*sec)),
		at(120*sec, expect("a", machinev1.PhaseFailed, string(cloud.Invalid))), at(120*sec, expectLaunches(0)))
}

func TestResumeKeepsALateInstanceThatTheOriginalAdopted(t *testing.T) {
	t.Parallel()
	// The launch lands long after Muster has given it up, and just before the original resumes.
	story(t, on(aws), at(0, refuseLaunches(cloudsim.NoCapacity, 125*sec)), at(0, create("a")),
		before(opLaunch, 0, landLate(130*sec)), at(110*sec, goAway(originalsTerm)),
		at(200*sec, expectRunning("a")), at(200*sec, expectLaunches(1)))
}

func TestResumeReportsTheOriginalsDoubleLaunch(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, create("a")), before(opLaunch, 0, goAway(originalsTerm)),
		at(sec, loseOriginalsReply), at(sec, lagReads(cloudsim.SearchLag, maxLag, 30*sec)),
		at(musterIsBack, expect("a", machinev1.PhaseRunning, conditions.NodeReady)),
		at(musterIsBack, expectInstances("a", "i-1", "i-2")))
}

func TestResumeEndsARolloutWhoseSurgeTheOriginalRemoved(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(3)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(fleetReady, editTemplate(resize)), after(opLaunch, fleetReady, goAway(originalsTerm)),
		at(180*sec, expectFleet(map[string]int{"large east": 3})))
}

func TestResumeMovesNoMachineThatTheOriginalLaunchedFor(t *testing.T) {
	t.Parallel()
	// Every zone is short when Muster dies, so the policy has a move to make when it returns.
	story(t, on(aws), at(0, refuseLaunches(cloudsim.NoCapacity, 18*sec)), at(0, scale(3)),
		at(0, applyPolicy(policySpec{Zones: threeZones})), at(5*sec, goAway(700*time.Millisecond)))
}

func TestResumeEvensOutNoMachineThatTheOriginalLaunchedFor(t *testing.T) {
	t.Parallel()
	// The original's set creates set-1. Muster takes it up and dies, and the original launches for it.
	story(t, on(aws), at(0, scale(0)), at(0, applyPolicy(policySpec{Zones: threeZones})),
		at(sec, goAway(50*time.Millisecond)), at(2*sec, scale(1)),
		after(opPatchStatus, 2*sec, goAway(originalsTerm)), at(40*sec, stopOriginalAfter(opLaunch)),
		at(40*sec, scale(3)))
}

func TestAProviderIDOfAnotherMachineDoesNotOutrankALaunch(t *testing.T) {
	t.Parallel()
	pointAtA := act(func(w *world) {
		edit(
			w.api.Machines,
			"b",
			func(m *machinev1.Machine) { m.Spec.ProviderID = w.api.Machines.Find("a").Spec.ProviderID },
		)
	}, "a user gives b the providerID of a")
	story(t, flavours, at(0, create("a")), at(10*sec, create("b")), after(opLaunch, 10*sec, pointAtA),
		at(30*sec, expectRunning("a")), at(30*sec, expectRunning("b")), at(30*sec, expectLaunches(2)))
}
