package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// missed has reads of the right account miss a running Machine's instance for a day.
func missed(t *testing.T) *rig {
	r := running(t)
	r.Observation.Instances, r.Observation.SameAccount = nil, true
	day := 24 * time.Hour
	r.Observation.Absences[r.Parsed.ref(r.Parsed.Record)] = inventory.Absence{Missed: true, Total: day, NotEmpty: day,
		InSameAccount: day}
	return r.pass()
}

// leaseReads answers each read of the Lease for a while.
func (r *rig) leaseReads(d time.Duration, outcome func() Outcome) *rig {
	for end := r.Now.Add(d); r.Now.Before(end); r.after(time.Second) {
		if r.plans(ReadLease) {
			r.answer(ReadLease, outcome())
		}
	}
	return r
}

func leaseAt(renewed time.Time) Outcome {
	return Outcome{Lease: LeaseReport{Renewed: renewed, Duration: 40 * time.Second}}
}

func (r *rig) renewing() Outcome { return leaseAt(r.Now.Truncate(10 * time.Second)) }

func stale() Outcome { return leaseAt(time.Unix(1, 0)) }

func TestAKubeletIsSilentAfterTwoMissedRenewals(t *testing.T) {
	r := missed(t)
	r.leaseReads(time.Hour, r.renewing).reports(conditions.InstanceMissing, "Node node", "Lease")
	r.leaseReads(19*time.Second, stale).reports(conditions.InstanceMissing)
	r.leaseReads(12*time.Second, stale).reports(conditions.InstanceGone)
}

func TestTimeWithoutTheAPIServerIsNoSilence(t *testing.T) {
	r := missed(t).leaseReads(15*time.Second, stale)
	r.leaseReads(time.Minute, func() Outcome { return Outcome{Err: cloud.Errorf(cloud.Unknown, "connection refused")} })
	r.after(maxBackoff).leaseReads(15*time.Second, stale).reports(conditions.InstanceMissing)
}

func TestWithoutALeaseTheNodeSpeaksForItsKubelet(t *testing.T) {
	r := missed(t)
	r.leaseReads(time.Hour,
		func() Outcome { return Outcome{Lease: LeaseReport{NodeReports: true}} }).reports(conditions.InstanceMissing)
	r.leaseReads(11*time.Second, func() Outcome { return Outcome{} }).reports(conditions.InstanceGone)
}

func TestTheFinalizerOutlastsATerminationOfTheRecordedID(t *testing.T) {
	r := missed(t).leaseReads(30*time.Second, stale)
	r.Nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
	if i := r.delete().call(Terminate).Instances; len(i) != 1 || i[0].ID != "i-1" || !i[0].Missed {
		t.Fatalf("it terminates %+v", i)
	}
	if r.answer(Terminate, Outcome{Accepted: []string{"i-1"}}); r.plans(DeleteNode) {
		t.Fatal("it goes on although the cloud had the instance")
	}
	r.leaseReads(confirmInterval, stale).answer(Terminate, Outcome{NotFound: []string{"i-1"}}).call(DeleteNode)
}

func TestAnUnreadableRecordWithdrawsTheState(t *testing.T) {
	r := running(t)
	record := r.m.Annotations["muster.dev/launch-intent"]
	r.m.Annotations["muster.dev/launch-intent"] = record[:len(record)/2]
	r.pass().pass().reports(conditions.IntentUnreadable)
	exists := r.condition(machinev1.InstanceExistsCondition)
	if r.m.Annotations[mapi.StateAnnotation] != mapi.UnknownState || r.Parsed.status.State != mapi.UnknownState ||
		exists.Status != corev1.ConditionUnknown {
		t.Errorf("it says %q and %q, with InstanceExists=%s", r.m.Annotations[mapi.StateAnnotation],
			r.Parsed.status.State, exists.Status)
	}
}

func TestAFailedMachineWithADeadNodeReadsNothing(t *testing.T) {
	r := missed(t).leaseReads(30*time.Second, stale)
	r.Nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
	if r.after(time.Hour).reports(conditions.InstanceGone); len(r.plan.Calls) > 0 {
		t.Errorf("it plans %v", r.plan.Calls)
	}
}

func TestOnlyAnOutageLeavesItsMarkOnInstanceExists(t *testing.T) {
	for length, want := range map[time.Duration]string{6 * time.Second: "", time.Minute: conditions.SeenAgain} {
		r := running(t)
		r.Observation.Err = cloud.Errorf(cloud.Throttled, "slow down")
		r.pass().after(length)
		r.Observation.Err = nil
		if c := r.pass().
			after(time.Hour).
			condition(machinev1.InstanceExistsCondition); c.Status != corev1.ConditionTrue ||
			c.Reason != want {
			t.Errorf("after %s without a read it is %+v", length, c)
		}
	}
}
