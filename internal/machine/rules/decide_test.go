package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestReplaysStopSoThatTheSettlePeriodCanEnd(t *testing.T) {
	r := unanswered(t)
	for sends := 1; r.after(maxBackoff).plans(Launch); sends++ {
		if sends > 20 {
			t.Fatal("every replay restarts the settle period, and they never stop")
		}
		r.answer(Launch, Outcome{Err: cloud.Errorf(cloud.Unknown, "IdempotentInstanceTerminated")})
	}
	r.Observation.Absences[r.Parsed.ref(r.Parsed.Record)] = inventory.Absence{Missed: true,
		NotEmpty: DefaultConfig.settleTime(), InSameAccount: DefaultConfig.settleTime()}
	r.pass().reports(string(cloud.Blocked), "came to nothing")
}

func TestPauseWaitsForALaunchThatCanStillLand(t *testing.T) {
	r := unanswered(t)
	r.Memory = &Memory{}
	r.m.Status.AuthoritativeAPI = machinev1.MachineAuthorityMigrating
	r.after(time.Minute).reports(conditions.LaunchUnsettled)
	if r.condition(conditions.Paused).Status == corev1.ConditionTrue || len(r.plan.Calls) > 0 {
		t.Fatalf("Paused is %+v, with calls %v", r.condition(conditions.Paused), r.plan.Calls)
	}

	r.shows(cloud.Running)
	r.pass().reports(conditions.NotAuthoritative)
	if *r.m.Status.Phase != machinev1.PhaseProvisioning {
		t.Errorf("it got phase %s without authority", *r.m.Status.Phase)
	}
}

func TestTerminationThatFailedIsForgotten(t *testing.T) {
	r := running(t)
	r.shows(cloud.Terminating)
	r.pass().reports(conditions.InstanceTerminating)
	r.shows(cloud.Running)
	if q := r.pass().pass().Query(nil); q.Urgent || !q.Targets[0].Expected {
		t.Errorf("the query is %+v", q)
	}
}

func TestNodeThatTheOriginalLinkedByAddressIsDrained(t *testing.T) {
	r := running(t)
	r.Nodes[0].Spec.ProviderID = "aws:////i-1"
	r.pass().reports(conditions.NodeReady)
	if r.delete(); !r.plans(Drain) || r.plans(Terminate) {
		t.Errorf("the calls are %v", r.plan.Calls)
	}
}

func TestDeletionWaitsWhileItsNodeIsAmbiguous(t *testing.T) {
	r := running(t)
	r.Nodes = []*corev1.Node{nodeNamed("one", "aws:///z/i-1"), nodeNamed("two", "aws:///z/i-1")}
	r.delete().reports(conditions.NodeAmbiguous, "one, two")
	if r.plans(Terminate) {
		t.Error("it terminates the instance undrained")
	}
}

func TestDrainTimeoutBeginsWithTheCordon(t *testing.T) {
	r := running(t)
	r.m.Annotations[mapi.DrainTimeoutAnnotation] = "1m"
	r.delete().answer(Drain, Outcome{Err: cloud.Errorf(cloud.Unknown, "conflict")})
	r.after(time.Second).answer(Drain,
		Outcome{Drain: DrainReport{NodeAhead: "peer"}}).reports(conditions.WaitingForTurn,
		"peer")
	blocked := Outcome{Drain: DrainReport{Cordoned: true, Pods: []PodReport{{Name: "ns/pod", Refusal: "budget b"}}}}
	r.after(time.Hour).answer(Drain, blocked).reports(conditions.DrainBlocked, "ns/pod", "budget b")
	if r.after(59 * time.Second).plans(Terminate) {
		t.Fatal("it gave up early")
	}
	r.after(time.Second).reports(conditions.Terminating)
}

func TestDrainSendsTheOriginalsEvents(t *testing.T) {
	r := running(t).delete().answer(Drain, Outcome{Drain: DrainReport{Cordoned: true}})
	var reasons []string
	for _, e := range r.plan.Events {
		reasons = append(reasons, e.Reason)
	}
	if want := []string{"DrainProceeds", "Deleted", "DrainSucceeded", "Delete"}; !slices.Equal(reasons, want) {
		t.Errorf("the events are %v, want %v", reasons, want)
	}
}

func TestAFinishedDrainIsNotRepeatedByALatePass(t *testing.T) {
	r := running(t).delete()
	drain := r.call(Drain)
	r.Memory.Start(drain, r.Now)
	r.Memory.Finish(drain, Outcome{Drain: DrainReport{Cordoned: true}}, r.Now)
	if r.after(5 * time.Second); r.plans(Drain) || !r.plans(Terminate) {
		t.Error("it does not go straight on to the termination")
	}
}

func TestPodThatCameAfterTheCordonDoesNotDelayTheDrain(t *testing.T) {
	pod := func(uid types.UID) *corev1.Pod { return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}} }
	r := running(t).delete()
	if first := r.call(Drain); ActionFor(pod("old"), false, first) != Evict {
		t.Fatal("the first round spares a pod")
	}
	r.answer(Drain,
		Outcome{Drain: DrainReport{Cordoned: true, PodsAtCordon: []types.UID{"old"},
			Pods: []PodReport{{Name: "ns/old"}}}})
	if next := r.after(time.Second).call(Drain); ActionFor(pod("old"), false, next) != Evict ||
		ActionFor(pod("new"), false, next) != Keep {
		t.Error("the next round does not tell the old pod from its replacement")
	}
	ready := pod("new")
	ready.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if ActionFor(ready, false, r.call(Drain)) != EvictWithoutWaiting {
		t.Error("a pod that its budget counts goes without the budget's consent")
	}
}

func TestADuplicateThatHasJoinedIsDrainedBeforeItIsTerminated(t *testing.T) {
	r := running(t)
	duplicate := r.Observation.Instances[0]
	duplicate.ID, duplicate.ProviderID, duplicate.Token, duplicate.Addresses = "i-2", "aws:///z/i-2", "", nil
	r.Observation.Instances, r.Nodes = append(r.Observation.Instances, duplicate), append(r.Nodes,
		nodeNamed("second", duplicate.ProviderID))
	drained := Outcome{Drain: DrainReport{Cordoned: true}}
	r.pass().delete().answer(Drain, drained)
	if ended := r.call(Terminate).Instances; len(ended) != 1 || r.call(Drain).Node.Name != "second" {
		t.Fatalf("it terminates %+v, and drains %s", ended, r.call(Drain).Node.Name)
	}
	if ended := r.answer(Drain, drained).call(Terminate).Instances; len(ended) != 2 {
		t.Errorf("after the drain it terminates %+v", ended)
	}
}

func TestFailingLoadBalancerIsShownBeforeTheNodeItMayKeepAway(t *testing.T) {
	r := unanswered(t)
	r.provider.spec.Memberships = []string{"network/api"}
	r.shows(cloud.Running)
	r.pass().answer(Sync, Outcome{Err: cloud.Errorf(cloud.Blocked,
		"no such balancer")}).reports(conditions.InstanceSyncFailed, "no such balancer")
}

func TestAMachineIsNotReadyBeforeItIsInItsLoadBalancers(t *testing.T) {
	r := unanswered(t)
	r.provider.spec.Memberships = []string{"network/api"}
	r.shows(cloud.Running)
	r.Nodes = []*corev1.Node{nodeNamed("node", "aws:///z/i-1")}
	r.Nodes[0] = r.pass().call(PatchNode).WantNode
	r.pass().reports(conditions.JoiningLoadBalancers, "network/api")
	r.answer(Sync, Outcome{Err: cloud.Errorf(cloud.Blocked, "no such balancer")})
	r.Memory = &Memory{}
	r.pass().reports(conditions.InstanceSyncFailed, "no such balancer")
	r.answer(Sync, Outcome{}).reports(conditions.NodeReady)
	r.Memory = &Memory{}
	r.pass().reports(conditions.NodeReady)
}

func TestMisspeltKindStillReachesItsProvider(t *testing.T) {
	r := newMachine(t)
	r.m.Spec.ProviderSpec.Value.Raw = []byte(`{"kind":"AWSMachineProviderSpec","instanceType":"m5.large"}`)
	r.pass().reports(conditions.Launching)
}

func TestUnreadableRecordStopsEverything(t *testing.T) {
	r := running(t)
	r.m.Annotations[launchrecord.Annotation] = `{"v":2}`
	r.delete().reports(conditions.IntentUnreadable, "format 2")
	if len(r.plan.Calls) > 0 || !hasFinalizer(r.m) {
		t.Errorf("the calls are %v and the finalizers %v", r.plan.Calls, r.m.Finalizers)
	}
}

func TestABlockedDrainKeepsItsMessageAcrossARestart(t *testing.T) {
	r := running(t)
	r.m.Annotations[mapi.DrainTimeoutAnnotation] = "1m"
	blocked := DrainReport{Cordoned: true, Pods: []PodReport{{Name: "ns/pod", Refusal: "budget b"}}}
	r.delete().answer(Drain, Outcome{Drain: blocked}).reports(conditions.DrainBlocked, "giving up at")
	before := r.condition(conditions.Ready)
	r.Memory = &Memory{}
	if after := r.pass().pass().condition(conditions.Ready); after != before {
		t.Errorf("it reported %+v, and then %+v", before, after)
	}
}

func TestADrainThatTheOriginalSkippedIsMadeIfThereIsANode(t *testing.T) {
	r := running(t)
	conditions.Set(&r.m.Status.Conditions, conditions.True(machinev1.MachineDrained, "", "Node drain skipped"), r.Now)
	if r.delete(); !r.plans(Drain) || r.plans(Terminate) {
		t.Errorf("the calls are %v", r.plan.Calls)
	}
}

func TestAFinishedDrainWithoutAReasonIsCheckedOnceMore(t *testing.T) {
	r := running(t)
	r.Nodes[0].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "driver^volume"}}
	finished := conditions.True(machinev1.MachineDrained, "", "Drain finished successfully")
	conditions.Set(&r.m.Status.Conditions, finished, r.Now)
	r.delete().answer(Drain, Outcome{Drain: DrainReport{Cordoned: true}}).reports(conditions.WaitingForVolumes)
}
