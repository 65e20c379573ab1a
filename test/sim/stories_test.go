package sim

import (
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const sec = time.Second

// story runs a script on each of the given clouds. Every invariant applies, so most
// stories need no expectation of their own.
func story(t *testing.T, clouds []*flavour, steps ...step) {
	t.Helper()
	for _, f := range clouds {
		enact(t, script{flavour: f, steps: steps})
	}
}

func enact(t *testing.T, s script) {
	t.Helper()
	w := newWorld(s)
	w.tracing = true
	if v := w.run(); v != nil {
		t.Errorf("%v\n\n%s\n\n%s", v, w.script, w.shortTrace())
	}
}

func on(clouds ...*flavour) []*flavour { return clouds }

// expect requires a Machine's phase and the reason of its Ready condition.
func expect(name, phase, reason string) action {
	return act(func(w *world) {
		m := w.api.Machines.Find(name)
		if m == nil {
			w.violate("The story", name+" is gone")
		} else if ready := conditionOf(m, conditions.Ready); phaseOf(m) != phase || ready.Reason != reason {
			w.violate("The story", fmt.Sprintf("%s is %q with %s: %s", name, phaseOf(m), ready.Reason, ready.Message))
		}
	}, "%s must be %q with %s", name, phase, reason)
}

func expectRunning(name string) action {
	return expect(name, machinev1.PhaseRunning, conditions.NodeReady)
}

func expectGone(name string) action {
	return onMachine(name, func(w *world, _ *machinev1.Machine) { w.violate("The story", name+" is still there") },
		"%s must be gone")
}

func expectLaunches(want int) action {
	return act(func(w *world) {
		if got := len(w.cloud.ledger()); got != want {
			w.violate("The story", fmt.Sprintf("there were %d launches", got))
		}
	}, "there must have been %d launches", want)
}

func TestACrashBetweenTheTwoWritesIsRepaired(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		after(opPatch, 2*sec, crash(sec)),
		at(10*sec, forgeState("a")),
		at(25*sec, expectRunning("a")),
	)
}

func TestATerminatedInstanceFailsItsMachine(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(0, create("witness")),
		at(10*sec, inConsole(terminateInstance, "a")),
		at(25*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
		at(60*sec, expectLaunches(2)),
	)
}

func TestAStoppedInstanceShowsAsStopped(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, inConsole(stopInstance, "a")),
		at(25*sec, expect("a", machinev1.PhaseRunning, conditions.InstanceStopped)),
		at(25*sec, inConsole(startInstance, "a")),
		at(35*sec, expectRunning("a")),
	)
}

func TestACrashAsTheLaunchLandsCostsNoSecondInstance(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, lagReads(cloudsim.Lag, maxLag, 10*sec)),
		at(0, create("a")),
		after(opLaunch, 0, crash(0)),
		at(20*sec, expectRunning("a")),
		at(20*sec, expectLaunches(1)),
	)
}

func TestAMachineDeletedAsItsLaunchLandsTakesTheInstanceWithIt(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, lagReads(cloudsim.Lag, maxLag, 10*sec)),
		at(0, create("a")),
		after(opLaunch, 0, crash(sec)),
		at(sec/2, deleteMachine("a")),
		at(30*sec, expectGone("a")),
		at(30*sec, expectLaunches(1)),
	)
}

func TestAClusterAPIMachineGetsNoPhaseAndNoInstance(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, createForClusterAPI("a")),
		at(60*sec, expect("a", "", conditions.NotAuthoritative)),
		at(60*sec, expectLaunches(0)),
	)
}

func TestARestartIntoEmptyReadsFailsNobody(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, scale(3)),
		at(10*sec, emptyReads(maxEmptyReads)),
		at(10*sec, crash(0)),
		at(30*sec, expectRunning("set-1")),
		at(30*sec, expectLaunches(3)),
	)
}

func TestDeletingACopyLeavesTheInstance(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, copyManifest("a", true)),
		at(15*sec, expect("copy", "", conditions.InstanceContested)),
		at(15*sec, deleteMachine("copy")),
		at(20*sec, expectGone("copy")),
		at(20*sec, expectRunning("a")),
	)
}

func TestARestoredMachineFindsItsInstance(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		after(opPatch, 0, backUp("a")),
		at(10*sec, restore("a")),
		at(20*sec, expectRunning("a")),
		at(20*sec, expectLaunches(1)),
	)
}

func TestALaunchThatLandsAfterTheSettlePeriodIsTerminated(t *testing.T) {
	t.Parallel()
	breakAssumption := act(func(w *world) { w.waived = []string{oneInstance, doubt} },
		"the cloud breaks the assumption")
	story(t, on(aws),
		at(0, breakAssumption),
		at(0, refuseLaunches(cloudsim.NoCapacity, 50*sec)),
		at(0, create("a")),
		before(opLaunch, 0, landLate(150*sec)),
		at(160*sec, expectRunning("a")),
		at(160*sec, expectLaunches(2)),
		at(160*sec, act(func(w *world) {
			if late := &w.cloud.ledger()[1]; w.cloud.live(late) {
				w.violate("The story", late.ID+" lives on")
			}
		}, "the late instance must have ended")),
	)
}
