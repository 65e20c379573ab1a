package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// These tests move the clock only as far as each plan asks. A rule that waits for a time without asking for a pass
// would leave its Machine stuck.

// wake makes the pass that the last plan asked for.
func (r *rig) wake() *rig {
	r.t.Helper()
	if r.plan.Requeue <= 0 {
		r.t.Fatalf("it asks for no further pass, and reports %+v", r.condition(conditions.Ready))
	}
	return r.after(r.plan.Requeue)
}

// resolved has stored its first launch, and plans to send it.
func resolved(t *testing.T) *rig {
	launch := launchrecord.Launch{Token: launchrecord.Token("uid", 1), Count: 1}
	return newMachine(t).pass().answer(Resolve, Outcome{Launch: launch})
}

// drainedWithVolume has finished its drain, and its Node still has a volume attached.
func drainedWithVolume(t *testing.T) *rig {
	r := running(t)
	r.Nodes[0].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "driver^volume"}}
	return r.delete().answer(Drain, Outcome{Drain: DrainReport{Cordoned: true}})
}

func TestAMachineAtRestAsksForNoPass(t *testing.T) {
	if requeue := running(t).pass().plan.Requeue; requeue != 0 {
		t.Errorf("it asks for a pass after %s", requeue)
	}
}

func TestALateFinalizerWakesItsMachine(t *testing.T) {
	r := newMachine(t)
	r.m.Finalizers, r.m.Annotations = nil, nil
	r.pass().pass().wake().call(Resolve)
}

func TestEachBackoffWakesItsMachine(t *testing.T) {
	refusal := Outcome{Err: cloud.Errorf(cloud.NoCapacity, "none left")}
	newMachine(t).pass().answer(Resolve, refusal).wake().call(Resolve)
	resolved(t).answer(Launch, refusal).wake().call(Resolve)
	unanswered(t).wake().call(Launch)
}

func TestAReplyThatGrowsOldWakesItsMachine(t *testing.T) {
	r := resolved(t).answer(Launch, Outcome{Instance: cloud.Instance{ID: "i-1", RawState: "pending"}})
	fresh := r.m.Annotations[mapi.StateAnnotation]
	if old := r.wake().m.Annotations[mapi.StateAnnotation]; fresh != "pending" || old != mapi.UnknownState {
		t.Errorf("its state was %q, and then %q", fresh, old)
	}
}

func TestADrainsDeadlineWakesItsMachine(t *testing.T) {
	r := running(t)
	r.m.Annotations[mapi.DrainTimeoutAnnotation] = "2s"
	blocked := DrainReport{Cordoned: true, Pods: []PodReport{{Name: "ns/pod", Refusal: "budget b"}}}
	r.delete().answer(Drain, Outcome{Drain: blocked})
	if r.plan.Requeue != 2*time.Second {
		t.Fatalf("it asks for a pass after %s", r.plan.Requeue)
	}
	r.wake().call(Terminate)
}

func TestTheVolumesDeadlineWakesItsMachine(t *testing.T) {
	r := drainedWithVolume(t).wake()
	r.Memory.Start(r.call(Drain), r.Now) // This round never ends.
	r.pass().reports(conditions.WaitingForVolumes)
	r.wake().call(Terminate)
}

func TestASlowNodeDeletionWakesItsMachineToBeReported(t *testing.T) {
	r := running(t).delete()
	r.shows(cloud.Terminated)
	r.Memory.Start(r.pass().call(DeleteNode), r.Now)
	r.pass().wake().reports(conditions.RemovingNode)
	if phase := mapi.Phase(r.m); phase != machinev1.PhaseDeleting {
		t.Errorf("its phase is %s", phase)
	}
}
