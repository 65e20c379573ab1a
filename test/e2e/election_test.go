package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestStopsActingWhenItLosesALease(t *testing.T) {
	w := newWorld(t)
	replica := w.startReplica("--leader-elect")
	w.running(w.Machine(cloudsim.AWS, "a"))
	leader := w.holderOf(w.Namespace, election.OwnLease)
	for _, key := range originalsLeases(w.Namespace) {
		if holder := w.holderOf(key.Namespace, key.Name); holder != leader {
			t.Errorf("%s is held by %q, want %q", key, holder, leader)
		}
	}

	replica.MayExit()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "cluster-api-provider-nodelink-leader"},
	}
	w.Update(lease, func() { lease.Spec.HolderIdentity = new("original") })
	replica.awaitLog("the holder of Lease " + w.Namespace + "/" + lease.Name + " is now")
	// The process outlives the loss by some seconds, in which it must do nothing.
	late := w.Machine(cloudsim.AWS, "late")
	w.Create(late)
	replica.awaitLog("muster: leader election lost")
	if w.Get(late); phase(late) != "" {
		t.Errorf("a Machine created after the loss is %s", phase(late))
	}
}

func TestDefaultFlagsLaunchNothingBesideTheOriginal(t *testing.T) {
	w := newWorld(t)
	lease := w.originalsLease(w.Namespace, "cluster-api-provider-aws-leader")
	w.Update(lease, func() { lease.Spec.LeaseDurationSeconds = new(int32(1)) })
	m := w.Machine(cloudsim.AWS, "a")
	w.Create(m)
	muster := w.StartMusterAsShipped()
	w.Eventually("Muster to wait", func() error { return logged(muster, "original holds Lease", 1) })
	// The Lease runs out meanwhile, as when the original's pod is evicted.
	w.Consistently("Muster to do nothing", 6*time.Second, func() error {
		if w.Get(m); len(w.Instances()) > 0 || phase(m) != "" {
			return fmt.Errorf("the phase is %q, and the calls are %v", phase(m), w.Calls())
		}
		return nil
	})
}

func TestOneMusterLeadsWhereTheNamespaceOfTheLeasesDoesNotExist(t *testing.T) {
	w := newWorld(t)
	absent := w.Name("absent")
	flags := []string{w.AsAdministrator(), "--leader-elect", "--leader-elect-resource-namespace=" + absent}
	w.StartMuster(flags...)
	w.running(w.Machine(cloudsim.AWS, "a"))
	second := w.StartMuster(flags...)
	spare := election.BackupLease(absent)
	w.Eventually("the second to wait", func() error { return logged(second, "holds Lease "+spare.String(), 1) })

	// An original that is installed there later finds its Leases taken.
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: absent}})
	leader := w.holderOf(spare.Namespace, spare.Name)
	for _, key := range originalsLeases(absent) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		w.Await(lease, "to be the leader's", func() bool { return *lease.Spec.HolderIdentity == leader })
	}
}

func TestAStandbyLeadsAfterACrashAndAfterAStop(t *testing.T) {
	w := newWorld(t)
	first := w.startReplica("--leader-elect")
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	w.Create(set)
	w.AwaitRunning(1)
	second := w.startReplica("--leader-elect")
	second.awaitLog("holds Lease " + w.Namespace + "/" + election.OwnLease)
	second.awaitStandby()

	first.Kill()
	killed := time.Now()
	w.scale(set, 2)
	second.awaitMetrics("muster_leader 1")
	t.Logf("the standby led %s after SIGKILL", time.Since(killed))
	w.AwaitRunning(2)

	first.Start()
	first.awaitStandby()
	resigned := w.holderOf(w.Namespace, election.OwnLease)
	stopped := time.Now()
	second.Stop()
	if w.holderOf(w.Namespace, election.OwnLease) == resigned {
		t.Error("a leader that stopped cleanly still holds the Lease")
	}
	first.awaitMetrics("muster_leader 1", "mapi_machine_items 2")
	t.Logf("the standby led %s after SIGTERM", time.Since(stopped))
	w.requireLaunches(2)
}

// awaitStandby waits until the replica is live and ready without leading.
func (r replica) awaitStandby() {
	r.w.t.Helper()
	r.awaitPage(r.probes+"/healthz", "ok")
	r.awaitPage(r.probes+"/readyz", "ok")
	r.awaitMetrics("muster_leader 0")
	if text, _ := fetchPage(r.metrics); strings.Contains(text, "mapi_machine_items") {
		r.w.t.Error("a standby counts Machines too, which doubles every sum")
	}
}

func (r replica) awaitLog(text string) {
	r.w.t.Helper()
	r.w.Eventually("the log to say "+text, func() error {
		if !strings.Contains(r.Log(), text) {
			return errors.New("it does not")
		}
		return nil
	})
}

// originalsLease creates a Lease as the original leaves it. Its timestamp is from
// a clock that is a day behind, which must not make it look expired.
func (w world) originalsLease(namespace, name string) *coordinationv1.Lease {
	w.t.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("original"), LeaseDurationSeconds: new(int32(120)),
			RenewTime: &metav1.MicroTime{Time: time.Now().Add(-24 * time.Hour)},
		}}
	w.Create(lease)
	return lease
}

func (w world) holderOf(namespace, name string) string {
	w.t.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	w.Get(lease)
	return *lease.Spec.HolderIdentity
}

// originalsLeases are spelt out here, so that these tests need not link the providers.
func originalsLeases(namespace string) (keys []types.NamespacedName) {
	for _, controller := range []string{"aws", "azure", "gcp", "machineset", "healthcheck", "nodelink"} {
		name := "cluster-api-provider-" + controller + "-leader"
		keys = append(keys, types.NamespacedName{Namespace: namespace, Name: name})
	}
	return keys
}
