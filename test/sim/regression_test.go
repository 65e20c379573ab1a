package sim

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// Each story here pins the fix of a bug, and most are the shrunk form of a failing run.

func TestMachinesHearOfAnOutageWhileReadsBackOff(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, create("a")),
		at(10*sec, refuseCalls(cloudsim.Throttle, 60*sec)),
		at(20*sec, expect("a", machinev1.PhaseRunning, conditions.CloudUnreadable)),
		at(35*sec, create("b")),
		at(45*sec, expect("b", machinev1.PhaseProvisioning, conditions.CloudUnreadable)),
	)
}

func TestThrottledLookupsDoNotBlindTheRestOfTheFleet(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, create("a")),
		at(0, create("b")),
		at(10*sec, throttleLookups(60*sec)),
		at(10*sec, inConsole(terminateInstance, "a")),
		at(30*sec, inConsole(stopInstance, "b")),
		at(38*sec, expect("a", machinev1.PhaseRunning, conditions.CloudUnreadable)),
		at(38*sec, expect("b", machinev1.PhaseRunning, conditions.InstanceStopped)),
	)
}

func TestARefusedMachineLeavesNoNICWhenItMovesToAnotherAccount(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, refuseLaunches(cloudsim.NoQuota, 10*sec)),
		at(0, create("a")),
		at(5*sec, editSpec("a", emigrate)),
		at(30*sec, expectRunning("a")),
	)
}

func TestARefusedMachineFollowsCredentialsThatReplaceRejectedOnes(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, refuseLaunches(cloudsim.NoQuota, 10*sec)),
		at(0, create("a")),
		at(5*sec, revoke("main")),
		at(15*sec, editSpec("a", rotate)),
		at(30*sec, expectRunning("a")),
	)
}

// revoke rejects one Secret's credentials for good.
func revoke(secret string) action {
	return act(func(w *world) { w.cloud.revoked = secret }, "the credentials in Secret %s are revoked", secret)
}

func TestALaunchReplyDoesNotVouchForAnInstanceForLong(t *testing.T) {
	t.Parallel()
	story(t, on(azure),
		at(0, create("a")),
		after(opLaunch, 0, inConsole(terminateInstance, "a")),
		after(opLaunch, 0, refuseCalls(cloudsim.Outage, 4*sec)),
		at(60*sec, expect("a", machinev1.PhaseProvisioning, conditions.InstanceMissing)),
		at(200*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
	)
}

func TestAFailedCopyLeavesTheNodeOfALaterNamesake(t *testing.T) {
	t.Parallel()
	story(t, on(azure, gcp),
		at(0, create("a")),
		at(10*sec, copyManifest("a", true)),
		at(11*sec, deleteMachine("a")),
		at(20*sec, confirmAccount("copy")),
		at(60*sec, create("a")),
		at(70*sec, emptyReads(3*sec)),
		at(72*sec, deleteMachine("copy")),
		at(80*sec, expectRunning("a")),
	)
}

func TestASetReplacesAMachineThatItsCacheNeverSaw(t *testing.T) {
	t.Parallel()
	story(t, on(aws),
		at(0, breakWatch("machines", 8*sec)),
		at(0, scale(1)),
		at(4*sec, deleteMachine("set-1")),
		at(30*sec, expectRunning("set-2")),
	)
}

func TestAJoinThatLandsDuringDeletionIsUndone(t *testing.T) {
	t.Parallel()
	story(t, on(gcp),
		at(0, create("a")),
		before(opJoin, 0, landLate(sec)),
		before(opJoin, 0, deleteMachine("a")),
		at(10*sec, expectGone("a")),
	)
}

// Some of these joins land after the cloud has accepted the termination, and before the instance is gone.
func TestAJoinThatLandsDuringTerminationIsUndone(t *testing.T) {
	t.Parallel()
	for delay := sec; delay <= 3*sec; delay += sec / 4 {
		t.Run(delay.String(), func(t *testing.T) {
			story(t, on(gcp),
				at(0, create("a")),
				before(opJoin, 0, landLate(delay)),
				before(opJoin, 0, deleteMachine("a")),
				at(15*sec, expectGone("a")),
			)
		})
	}
}

func TestAnUnreadableCloudDoesNotHandAnInstanceToAnOlderCopy(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, inherit("a", legacyRunning)),
		at(0, refuseCalls(cloudsim.Outage, 30*sec)),
		at(sec, copyManifest("a", true)),
		at(2*sec, backUp("a")),
		at(3*sec, restore("a")),
		at(4*sec, deleteMachine("a")),
		at(20*sec, expect("a", machinev1.PhaseDeleting, conditions.CloudUnreadable)),
	)
}

func TestARestoredMachineDoesNotAdoptAFailedLaunchFromALaggingList(t *testing.T) {
	t.Parallel()
	story(t, on(gcp),
		at(0, lagReads(cloudsim.SearchLag, maxLag, sec)),
		at(0, refuseLaunches(cloudsim.LateFailure, sec)),
		at(0, create("a")),
		after(opPatch, 0, backUp("a")),
		at(5500*time.Millisecond, restore("a")),
		at(20*sec, expectRunning("a")),
	)
}

func TestANewMachineDoesNotAdoptItsPredecessorFromALaggingList(t *testing.T) {
	t.Parallel()
	story(t, on(gcp),
		at(0, create("a")),
		at(10*sec, lagReads(cloudsim.SearchLag, maxLag, 10*sec)),
		at(10*sec, partialLists("a", 5*sec)),
		at(10*sec, deleteMachine("a")),
		at(15*sec, create("a")),
		at(40*sec, expectRunning("a")),
	)
}

func TestAReplayThatAnswersWithAnEndedInstanceIsNotShownAsStarting(t *testing.T) {
	t.Parallel()
	story(t, on(gcp),
		at(0, create("a")),
		after(opLaunch, 0, crash(10*sec)),
		at(3*sec, inConsole(terminateInstance, "a")),
		at(3*sec, throttleLookups(40*sec)),
		at(240*sec, expect("a", machinev1.PhaseFailed, conditions.InstanceGone)),
	)
}

func TestARestoredMachineIsNotPausedWhileItsPredecessorsCallIsInFlight(t *testing.T) {
	t.Parallel()
	story(t, on(gcp),
		at(0, create("a")),
		before(opReadFresh, 0, slowReply(10*sec)),
		after(opReadFresh, 0, handOver("a", machinev1.MachineAuthorityClusterAPI)),
		at(4*sec, backUp("a")),
		at(5*sec, restore("a")),
		at(15*sec, expect("a", "", conditions.NotAuthoritative)),
	)
}

func TestAnAbsenceEndsWhenAnotherLeaderSeesTheInstance(t *testing.T) {
	t.Parallel()
	story(t, on(aws),
		at(0, create("a")),
		before(opList, 0, emptyReads(maxEmptyReads)),
		at(5*sec, deleteMachine("a")),
		before(opPatchStatus, 5*sec, failOver(5*sec, 10*sec)),
		at(20*sec, expectGone("a")),
	)
}

func TestANodeThatTheCacheHasNeverShownIsStillDrained(t *testing.T) {
	t.Parallel()
	story(t, flavours,
		at(0, breakWatch("nodes", 30*sec)),
		at(0, create("a")),
		at(10*sec, deleteMachine("a")),
		at(60*sec, expectGone("a")),
	)
}

func TestAnOperationDoesNotVouchForAnEmptyRead(t *testing.T) {
	t.Parallel()
	enact(t, script{flavour: gcp, cacheLag: 200 * time.Millisecond, steps: []step{
		at(0, scale(2)),
		at(0, create("a")),
		before(opLookup, 0, slowReply(6200*time.Millisecond)),
		at(5800*time.Millisecond, scale(0)),
		at(9200*time.Millisecond, emptyReads(maxEmptyReads)),
		at(10300*time.Millisecond, backUp("set-2")),
		at(13800*time.Millisecond, restore("set-2")),
		at(40*sec, expectRunning("a")),
	}})
}

func TestAContestedCopyStillLeavesForItsGoneInstance(t *testing.T) {
	t.Parallel()
	enact(t, script{flavour: gcp, cacheLag: 200 * time.Millisecond, steps: []step{
		at(0, create("a")),
		before(opLookup, 0, slowReply(800*time.Millisecond)),
		at(18200*time.Millisecond, copyManifest("a", true)),
		at(18500*time.Millisecond, backUp("a")),
		at(21400*time.Millisecond, deleteMachine("a")),
		at(26500*time.Millisecond, restore("a")),
		at(40*sec, expect("copy", machinev1.PhaseFailed, conditions.InstanceContested)),
	}})
}

func TestARestoredMachineLeavesWhatItJoinedAfterTheBackup(t *testing.T) {
	t.Parallel()
	enact(t, script{flavour: gcp, jitter: 850, steps: []step{
		at(0, create("a")),
		before(opJoin, 0, inConsole(terminateInstance, "a")),
		at(2800*time.Millisecond, inConsole(stopInstance, "a")),
		at(5500*time.Millisecond, backUp("a")),
		at(5500*time.Millisecond, inConsole(startInstance, "a")),
		at(11300*time.Millisecond, restore("a")),
	}})
}
