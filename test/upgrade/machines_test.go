package upgrade

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// lag hides an instance from reads until its controller has been killed.
const lag = 30 * time.Second

func (w world) injectIntoLaunches(kind cloudsim.FaultKind) {
	w.t.Helper()
	for _, action := range []string{"RunInstances", "VirtualMachines_CreateOrUpdate", "instances.insert"} {
		w.Inject(cloudsim.Fault{Kind: kind, Action: action})
	}
}

// approveRequestsOf lets stored instances join, as an administrator would. Muster approves
// only for two hours after a launch, and the fixture is older.
func (w world) approveRequestsOf(instances []cloudsim.Instance) {
	for _, i := range instances {
		for _, csr := range w.Requests(i, harness.ClientSigner) {
			if len(csr.Status.Conditions) == 0 {
				_ = harness.Approve(w.t.Context(), w.Client, &csr) // The next call tries again.
			}
		}
	}
}

// resumeLaunches requires Machines that were stored at a stage to become Ready, with that
// many launches before the upgrade and after it.
func (w world) resumeLaunches(stage launchrecord.Stage, before, after int, machines ...*machinev1.Machine) {
	w.t.Helper()
	w.requireStage(stage, machines...)
	w.requireLaunches(before)
	stored := w.Instances()
	w.start()
	for _, m := range machines {
		w.Await(m, "to be Ready", func() bool {
			w.approveRequestsOf(stored)
			return isReady(m)
		})
	}
	w.requireKept(machines...)
	if live := w.LiveInstances(); len(live) != len(machines) {
		w.t.Fatalf("%d instances live, for %d Machines", len(live), len(machines))
	}
	w.requireCleanEnd(machines...)
	w.requireLaunches(before + after)
}

// No controller has seen these Machines.
func beginUnseen(w world) { w.create(w.onEachCloud("a")...) }

func resumeUnseen(w world) { w.resumeLaunches(launchrecord.None, 0, 3, w.onEachCloud("a")...) }

// The clouds have launched, and neither a reply nor a read has said so.
func beginUnanswered(w world) {
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: lag})
	w.injectIntoLaunches(cloudsim.HoldReply)
	// Compute Engine's operations do not lag, so its launch comes last, just before the kill.
	w.start("--poll-interval=5s")
	for n, m := range w.onEachCloud("a") {
		w.Create(m)
		w.awaitLaunches(n + 1)
	}
	w.KillMusters()
	w.requireStage(launchrecord.Open, w.onEachCloud("a")...)
}

func resumeUnanswered(w world) { w.resumeLaunches(launchrecord.Open, 3, 0, w.onEachCloud("a")...) }

// The requests may have been sent, and never reached the clouds.
func beginUndelivered(w world) {
	w.injectIntoLaunches(cloudsim.Outage)
	w.start()
	w.awaitStage(launchrecord.Open, w.create(w.onEachCloud("a")...)...)
}

func resumeUndelivered(w world) { w.resumeLaunches(launchrecord.Open, 0, 3, w.onEachCloud("a")...) }

// The clouds have refused, and Azure holds a network interface for the next attempt.
func beginRefused(w world) {
	w.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota})
	w.start()
	machines := w.create(w.onEachCloud("a")...)
	w.Eventually("every launch to be between attempts", func() error {
		for _, m := range machines {
			if w.Get(m); w.record(m).Stage != launchrecord.Closed {
				return fmt.Errorf("%s is %q", m.Name, w.record(m).Stage)
			}
		}
		return nil
	})
}

func resumeRefused(w world) { w.resumeLaunches(launchrecord.Closed, 0, 3, w.onEachCloud("a")...) }

// The clouds have accepted, and no instance has been seen running.
func beginBooting(w world) {
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: lag})
	w.start()
	w.awaitStage(launchrecord.Launched, w.create(w.onEachCloud("a")...)...)
}

func resumeBooting(w world) { w.resumeLaunches(launchrecord.Launched, 3, 0, w.onEachCloud("a")...) }

// A launch has failed late. Only Azure leaves a VM behind, which must go before the next.
func beginFailing(w world) {
	w.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure})
	w.Inject(cloudsim.Fault{Kind: cloudsim.Outage, Action: "VirtualMachines_Delete"})
	w.start()
	w.awaitStage(launchrecord.Failing, w.create(w.Machine(cloudsim.Azure, "a"))...)
}

func resumeFailing(w world) {
	w.resumeLaunches(launchrecord.Failing, 1, 1, w.Machine(cloudsim.Azure, "a"))
}

const batchSize = 4

// One unanswered call has launched several instances, and none has its name yet.
func beginBatch(w world) {
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: lag})
	w.injectIntoLaunches(cloudsim.HoldReply)
	for n := range batchSize {
		w.Create(w.Machine(cloudsim.AWS, fmt.Sprint("m", n)))
	}
	w.start()
	w.awaitLaunches(batchSize)
}

func resumeBatch(w world) {
	machines := w.machines()
	if !slices.ContainsFunc(machines, func(m *machinev1.Machine) bool { return w.record(m).Launch.Count > 1 }) {
		w.t.Fatal("no Machine was stored as part of a batch")
	}
	w.resumeLaunches(launchrecord.Open, batchSize, 0, machines...)
}

// On each cloud one Machine runs, one has lost its instance, one is draining, and the
// cloud is ending the instance of one.
func beginGrown(w world) {
	born, lost, draining, ending := w.onEachCloud("born"), w.onEachCloud("lost"), w.onEachCloud(
		"draining"), w.onEachCloud("ending")
	w.start("--max-launch-batch=1")
	w.awaitReady(w.create(slices.Concat(born, lost, draining, ending)...)...)
	w.guard(draining...)
	for n := range lost {
		w.Act(control.Terminate, w.Instance(lost[n].Name))
		w.Delete(draining[n])
	}
	w.awaitStage(launchrecord.Lost, lost...)
	for _, m := range draining {
		w.Await(m, "to be draining", func() bool { return !w.record(m).DrainStarted.IsZero() })
	}
	for _, m := range ending {
		w.Delete(m)
	}
	for _, m := range ending {
		w.Await(m, "to have its instance's end accepted", func() bool {
			return w.record(m).Instance.End == launchrecord.Accepted
		})
	}
}

func resumeGrown(w world) {
	born, lost, draining, ending := w.onEachCloud("born"), w.onEachCloud("lost"), w.onEachCloud(
		"draining"), w.onEachCloud("ending")
	w.requireStage(launchrecord.Born, slices.Concat(born, draining, ending)...)
	w.requireStage(launchrecord.Lost, lost...)
	w.start()
	for _, m := range ending {
		w.AwaitGone(m)
	}
	w.requireKept(born...)
	w.awaitReady(born...)
	for _, m := range lost {
		if w.Get(m); ptr.Deref(m.Status.Phase, "") != machinev1.PhaseFailed {
			w.t.Errorf("%s is no longer Failed: %+v", m.Name, m.Status)
		}
	}
	for _, m := range draining {
		pod := w.Pod(m.Name, "")
		if w.Get(pod); pod.DeletionTimestamp != nil || w.Instance(m.Name).State(time.Now()) != cloudsim.Running {
			w.t.Fatalf("%s has lost its pod or its instance, against its budget", m.Name)
		}
		w.Delete(w.budgetOf(m))
	}
	for _, m := range draining {
		w.AwaitGone(m)
	}
	w.requireCleanEnd(slices.Concat(born, lost)...)
	w.requireLaunches(12)
}
