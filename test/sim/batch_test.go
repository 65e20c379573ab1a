package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func expectTokens(want int) action {
	return act(func(w *world) {
		tokens := map[string]bool{}
		for _, i := range w.cloud.ledger() {
			tokens[i.Token] = true
		}
		if len(tokens) != want {
			w.violate("The story", fmt.Sprintf("%d calls launched instances", len(tokens)))
		}
	}, "%d calls must have launched instances", want)
}

func TestIdenticalMachinesShareALaunchCall(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(2*maxBatch)), at(10*sec, expectLaunches(2*maxBatch)), at(10*sec, expectTokens(2)))
}

func TestALoneMachineDoesNotWaitForABatch(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, create("a")), at(sec/2, expectLaunches(1)))
}

func TestAPartlyFilledBatchLaunchesTheRestAgain(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), before(opLaunch, 0, fillOnly(1)),
		at(10*sec, expectRunning("set-3")), at(10*sec, expectLaunches(3)), at(10*sec, expectTokens(2)))
}

func TestMachinesThatBatchesKeepPassingOverLaunchAlone(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(12)),
		at(0, act(func(w *world) { w.cloud.stingy = true }, "every call gets one instance")),
		at(15*sec, expectLaunches(12)))
}

func TestAPartlyFilledBatchWhoseAnswerIsLostWaitsOutTheRest(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), before(opLaunch, 0, fillOnly(1)), before(opLaunch, 0, loseReply),
		at(20*sec, expectLaunches(1)), at(70*sec, expectLaunches(3)))
}

func TestABatchThatNeverArrivedIsSentAgainByTheNextLeader(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), before(opLaunch, 0, crash(0)),
		at(10*sec, expectLaunches(3)), at(10*sec, expectTokens(1)))
}

func TestACrashAsABatchLandsCostsNoSecondInstance(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, lagReads(cloudsim.Lag, maxLag, 10*sec)), at(0, scale(3)), after(opLaunch, 0, crash(0)),
		at(30*sec, expectRunning("set-2")), at(30*sec, expectLaunches(3)))
}

func TestACrashWhileMembersStoreTheirPlacesLaunchesNothingUnheld(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), after(opPatch, 0, crash(0)), at(10*sec, expectLaunches(2)),
		at(70*sec, expectLaunches(3)))
}

func TestAMemberDeletedBeforeItStoresItsPlaceHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), before(opPatch, 0, scale(2)), before(opPatch, 0, deleteMachine(it)),
		at(3*sec, expectLaunches(2)))
}

func TestAMachineDeletedWhileItQueuesHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, create("a")), at(0, create("b")), at(sec/6, deleteMachine("a")),
		at(2*sec, expectLaunches(1)))
}

func TestAMemberDeletedInMidBatchTakesOnlyItsOwnInstance(t *testing.T) {
	t.Parallel()
	story(t, on(aws), at(0, scale(3)), before(opLaunch, 0, deleteMachine("set-2")), after(opLaunch, 0, crash(sec)),
		at(30*sec, expectGone("set-2")), at(30*sec, expectRunning("set-1")), at(30*sec,
			expectRunning("set-3")), at(30*sec, expectLaunches(4)))
}

func TestALeaderThatFormsAnotherLeadersBatchAgainAnswersEveryMember(t *testing.T) {
	t.Parallel()
	enact(t, script{flavour: aws, cacheLag: 10 * time.Millisecond, steps: []step{
		after(opPatch, 0, failOver(5200*time.Millisecond, 2600*time.Millisecond)), at(400*time.Millisecond, scale(2)),
	}})
}
