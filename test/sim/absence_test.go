package sim

import (
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func expectLive(want int) action {
	return act(func(w *world) {
		var live int
		for _, i := range w.cloud.ledger() {
			if w.cloud.live(&i) {
				live++
			}
		}
		if live != want {
			w.violate("The story", fmt.Sprintf("%d instances live", live))
		}
	}, "%d instances must live", want)
}

func expectMissing(name string) action {
	return expect(name, machinev1.PhaseRunning, conditions.InstanceMissing)
}

func TestALivingKubeletOutweighsAnyAbsence(t *testing.T) {
	t.Parallel()
	for _, role := range []action{act(func(*world) {}, "Muster may read Leases"), forbidLeases} {
		story(t, flavours,
			at(0, role),
			at(0, create("a")),
			at(0, create("witness")),
			at(10*sec, loseSight("a", 10*time.Minute)),
			at(5*time.Minute, crash(sec)),
			at(10*time.Minute, expectMissing("a")),
			at(12*time.Minute, expectRunning("a")),
		)
	}
}

func TestAMissedInstanceIsDrainedAndTerminatedByItsID(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, loseSight("a", 5*time.Minute)),
		at(30*sec, forbidEvictions),
		at(30*sec, deleteMachine("a")),
		at(90*sec, expect("a", machinev1.PhaseDeleting, conditions.DrainBlocked)),
		at(90*sec, relent),
		at(140*sec, expectGone("a")),
		at(140*sec, expectLive(0)),
	)
}

func TestAStoppedInstanceThatReadsMissIsStillTerminated(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, inConsole(stopInstance, "a")),
		at(20*sec, loseSight("a", 5*time.Minute)),
		at(40*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
		at(40*sec, deleteMachine("a")),
		at(70*sec, expectGone("a")),
		at(70*sec, expectLive(0)),
	)
}

func TestAFailedMachineWhoseKubeletReturnsIsDrained(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, inConsole(stopInstance, "a")),
		at(20*sec, loseSight("a", 5*time.Minute)),
		at(40*sec, inConsole(startInstance, "a")),
		at(60*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceReappeared)),
		at(60*sec, forbidEvictions),
		at(60*sec, deleteMachine("a")),
		at(100*sec, expect("a", machinev1.PhaseDeleting, conditions.DrainBlocked)),
	)
}

func TestTheWrongAccountFailsAndLaunchesNothing(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(0, create("stopped")),
		at(0, create("deleted")),
		at(10*sec, inConsole(stopInstance, "stopped")),
		at(20*sec, swapKeys(10*time.Minute)),
		at(30*sec, create("new")),
		at(30*sec, deleteMachine("deleted")),
		at(5*time.Minute, crash(sec)),
		at(10*time.Minute, expectMissing("a")),
		at(10*time.Minute, expectMissing("stopped")),
		at(10*time.Minute, expect("new", machinev1.PhaseProvisioning, conditions.AccountLooksEmpty)),
		at(10*time.Minute, expect("deleted", machinev1.PhaseDeleting, conditions.InstanceMissing)),
		at(11*time.Minute, expectGone("deleted")),
		at(11*time.Minute, expectRunning("new")),
		at(11*time.Minute, expectLive(3)),
	)
}

func TestADeletionWaitsForAnAcceptedLaunchToBecomeReadable(t *testing.T) {
	t.Parallel()
	story(t, on(aws),
		at(0, create("witness")),
		at(10*sec, lagReads(cloudsim.Lag, 2*periods.SettlePeriod, sec)),
		at(10*sec, create("a")),
		at(20*sec, deleteMachine("a")),
		at(50*sec, expect("a", machinev1.PhaseDeleting, conditions.InstanceMissing)),
		at(120*sec, expectGone("a")),
		at(120*sec, expectLive(1)),
	)
}

func TestAnAcceptedLaunchThatStaysUnreadableIsTerminated(t *testing.T) {
	t.Parallel()
	story(t, on(aws),
		at(0, create("witness")),
		at(10*sec, hideByName("a", 20*time.Minute)),
		at(10*sec, create("a")),
		at(20*sec, inConsole(stopInstance, "a")),
		at(6*time.Minute, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
		at(6*time.Minute, expectLive(2)),
		at(6*time.Minute, deleteMachine("a")),
		at(7*time.Minute, expectGone("a")),
		at(7*time.Minute, expectLive(1)),
	)
}

func TestAFleetThatVanishesWholeIsReplacedAfterTheShortWait(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, create("a")),
		at(0, create("b")),
		at(10*sec, inConsole(terminateInstance, "a")),
		at(10*sec, inConsole(terminateInstance, "b")),
		at(15*sec, create("new")),
		at(25*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
		at(32*sec, expectRunning("new")),
	)
}

func TestALoneInstanceThatNoCredentialsShowedWaitsForAPerson(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, crash(10*sec)),
		at(0, inherit("a", legacyRunning)),
		at(5*sec, inConsole(terminateInstance, "a")),
		at(10*time.Minute, expect("a", machinev1.PhaseProvisioned, conditions.InstanceMissing)),
		at(10*time.Minute, confirmAccount("a")),
		at(11*time.Minute, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
	)
}

func TestADeletionThatOvertakesTheFinalizerFindsNothingLaunched(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, createBare("a")),
		at(0, deleteSlowly("a", periods.DeleteWindow-sec)),
		at(2*sec, crash(0)),
		at(20*sec, expectGone("a")),
		at(20*sec, expectLaunches(0)),
		at(20*sec, createBare("a")),
		at(32*sec, expectRunning("a")),
	)
}

// hideByName has reads miss every instance of a name, recorded or not.
func hideByName(name string, d time.Duration) action {
	return act(func(w *world) { w.mislead(misleading{name: name}, d) }, "reads miss every instance called %s for %s",
		name, d)
}

func TestAMissedInstanceAndItsMissedDuplicateBothEnd(t *testing.T) {
	t.Parallel()
	story(t, on(aws),
		at(0, create("witness")),
		at(0, inherit("a", legacyDuplicate)),
		at(20*sec, hideByName("a", 5*time.Minute)),
		at(40*sec, deleteMachine("a")),
		at(200*sec, expectGone("a")),
		at(200*sec, expectLive(1)),
	)
}

func TestAnInheritedInstanceThatNoReadShowedIsStillTerminated(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("witness")),
		at(10*sec, crash(20*sec)),
		at(11*sec, inherit("a", legacyRunning)),
		at(20*sec, inConsole(stopInstance, "a")),
		at(25*sec, hideByName("a", 5*time.Minute)),
		at(90*sec, deleteMachine("a")),
		at(150*sec, expectGone("a")),
		at(150*sec, expectLive(1)),
	)
}

func TestAMachineThatNamesAnotherAccountHoldsNoLaunchBackThere(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, editSpec("a", emigrate)),
		at(20*sec, copyManifest("a", false)),
		at(40*sec, expectRunning("copy")),
	)
}

func TestAContestedCopyOfAGoneInstanceHoldsNoLaunchBack(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, create("a")),
		at(10*sec, copyManifest("a", true)),
		at(12*sec, inConsole(terminateInstance, "a")),
		at(60*sec, create("new")),
		at(75*sec, expectRunning("new")),
	)
}
