package original

import (
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
)

const (
	waiting   = `muster_takeover_state{state="waiting"} 1`
	displaced = `muster_takeover_state{state="displaced"} 1`
	leading   = "muster_leader 1"
)

func TestFromShadowToHandback(t *testing.T) {
	w := newWorld(t, 3)

	shadow := w.startMuster("--shadow", "--orphan-interval=1s", "--orphan-grace=1s", "--shadow-grace=20s")
	w.scale(4)
	w.AwaitRunning(4)
	stray := w.LaunchStray(cloudsim.AWS, w.Name("stray"))
	shadow.awaitMetric(`muster_shadow_disagreements{kind="orphan"} 1`)
	w.Act(control.Terminate, stray)
	shadow.Stop()
	if slices.ContainsFunc(w.Machines(), func(m machinev1.Machine) bool {
		return m.Annotations["muster.dev/launch-intent"] != ""
	}) {
		t.Fatal("the shadow has written to a Machine")
	}

	batching := w.startReplica("--max-launch-batch=44")
	batching.awaitMetric(waiting)
	w.muster("preflight")
	w.muster("takeover", "--dry-run")
	w.muster("takeover")
	w.awaitReady(4)
	w.requireExits(1)
	w.awaitWebhooks()

	before := w.launchCalls()
	w.scale(24)
	w.awaitReady(24)
	if calls := w.launchCalls() - before; calls >= 10 {
		t.Errorf("20 instances took %d calls, so there was no batch", calls)
	}

	// An upgrade to the default flags, which launch alone beside the original.
	muster := w.startReplica()
	batching.Stop()
	muster.awaitMetric(leading)
	muster.killInMidLaunch(32)
	w.awaitLive(32)

	muster.Start()
	muster.awaitMetric(displaced)
	w.muster("takeover")
	w.awaitReady(32)
	w.requireExits(2)

	w.scale(36)
	w.muster("handback", "--dry-run")
	muster.MayExit()
	w.muster("handback")
	muster.AwaitExit()
	muster.Start()
	muster.awaitMetric(waiting)
	w.AwaitRunning(36)
	w.muster("audit", "--cloud")

	w.scale(0)
	w.AwaitRunning(0)
	w.awaitLive(0)
	if launched := len(w.Instances()); launched != 36+1 {
		t.Errorf("%d instances were launched for 36 Machines and a stray", launched)
	}
}

// The original cannot find the instances of a batch that was never answered, and launches others.
func TestTheNextTakeoverRemovesAnUnansweredBatch(t *testing.T) {
	w := newWorld(t, 1)
	muster := w.startReplica("--max-launch-batch=44")
	muster.awaitMetric(waiting)
	w.muster("takeover")
	muster.killInMidLaunch(17)
	live := len(w.LiveInstances())
	t.Logf("%d instances live for 17 Machines", live)
	if live == 17 {
		t.Fatal("no batch was unanswered, so this run shows nothing")
	}

	muster.Start()
	muster.awaitMetric(displaced)
	w.muster("takeover")
	w.awaitReady(17)
	w.awaitLive(17)
	muster.MayExit()
	w.muster("handback")
	w.muster("audit", "--cloud")
}

func (w *world) launchCalls() int {
	return len(slices.DeleteFunc(w.Calls("RunInstances"), func(c cloudsim.Call) bool { return c.DryRun }))
}
