package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// This test is not in test/sandbox because it waits for a minute, and here other tests use that time.
func TestTheSandboxsMusterLeadsAtOnceAfterACrashAndOutlastsItsNamespace(t *testing.T) {
	slow.enter(t)
	s := harness.New(t, "--no-controller=false")
	tn := s.Example(t)
	tn.Create(tn.MachineSet(cloudsim.AWS, "set", 2))
	tn.AwaitRunning(2)

	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: election.OwnLease}}
	tn.Get(lease)
	dead := *lease.Spec.HolderIdentity
	s.Kill()
	s.Start(t)
	tn.Await(lease, "to have a new holder", func() bool {
		return *lease.Spec.HolderIdentity != dead && *lease.Spec.HolderIdentity != ""
	})
	if log, err := os.ReadFile(s.Dir.Log("muster")); err != nil || strings.Contains(string(log), dead+" holds Lease") {
		t.Fatalf("Muster waited for its predecessor's Lease (%v):\n%s", err, log)
	}

	// The hook keeps one Machine's deletion under way across the restart.
	slow := tn.Machine(cloudsim.AWS, "slow")
	slow.Spec.LifecycleHooks.PreTerminate = []machinev1.LifecycleHook{{Name: "Backup", Owner: "backup-operator"}}
	tn.Create(slow)
	tn.AwaitRunning(3)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tn.Namespace}}
	tn.Delete(namespace)
	tn.Eventually("the set's instances to end", func() error {
		if len(tn.LiveInstances()) != 1 || len(tn.Machines()) != 1 {
			return errors.New("they have not")
		}
		return nil
	})
	s.Restart(t)
	tn.Update(slow, func() { slow.Spec.LifecycleHooks.PreTerminate = nil })
	tn.AwaitGone(namespace)
	if live := tn.LiveInstances(); len(live) > 0 {
		t.Errorf("%d instances outlive their namespace", len(live))
	}
}
