//go:build linux

package realnodes

import (
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/election"
)

var musterPods = client.MatchingLabels{"app.kubernetes.io/name": "muster"}

// runMusterOnItsOwnNodes moves Muster to Nodes that it manages, and takes them away.
func (c *cluster) runMusterOnItsOwnNodes(t *testing.T) {
	const name = "system"
	// The new pod waits for a Node, and so starts the moment that one is ready, perhaps before kube-proxy has.
	c.upgradeChart(t, "replicas=1,nodeSelector."+poolLabel+"="+name)
	set := c.newSet(t, name, 1)
	c.awaitMuster(t, set)

	t.Run("LoneReplica", func(t *testing.T) { c.deleteTheLoneReplicasMachine(t, set) })
	t.Run("Leader", func(t *testing.T) { c.loseTheLeadersNode(t, set) })
}

// awaitMuster waits until Muster has as many pods as a set has Machines, on their Nodes. None may have restarted.
func (c *cluster) awaitMuster(t *testing.T, set *machinev1.MachineSet) ([]corev1.Pod, []machinev1.Machine) {
	t.Helper()
	machines := c.awaitReady(t, set)
	pods := c.awaitPods(t, musterPods, len(machines), machines...)
	for _, pod := range pods {
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount > 0 {
			t.Errorf("%s has restarted after %+v", pod.Name, status.LastTerminationState.Terminated)
		}
	}
	return pods, machines
}

// deleteTheLoneReplicasMachine asks Muster to drain the only Node that it can run on.
func (c *cluster) deleteTheLoneReplicasMachine(t *testing.T, set *machinev1.MachineSet) {
	old := &c.awaitReady(t, set)[0]
	must(t, c.Delete(t.Context(), old))
	c.awaitRemoved(t, old)
	c.awaitMuster(t, set)
}

func (c *cluster) loseTheLeadersNode(t *testing.T, set *machinev1.MachineSet) {
	c.patch(t, set, `{"spec": {"replicas": 2}}`)
	c.awaitReady(t, set)
	c.upgradeChart(t, "replicas=2")
	pods, machines := c.awaitMuster(t, set)
	if pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Fatalf("both replicas are on %s", pods[0].Spec.NodeName)
	}

	leader := c.awaitLeader(t, pods)
	lost := &machines[slices.IndexFunc(machines, func(m machinev1.Machine) bool {
		return nodeOf(&m) == leader.Spec.NodeName
	})]
	c.cutPower(t, lost)
	c.awaitLeader(t, slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.Name == leader.Name }))
	c.awaitReason(t, lost, conditions.InstanceStopped, "")
	// An earlier check could delete the Machine before the test has seen that reason.
	c.addHealthCheck(t, set)
	c.awaitRemoved(t, lost)
	c.awaitReady(t, set)
}

func (c *cluster) upgradeChart(t *testing.T, values string) {
	t.Helper()
	c.sh(t, "helm upgrade muster deploy/chart --namespace "+namespace+" --reuse-values --set "+values)
}

// awaitLeader waits until one of some pods holds Muster's Lease, and returns it.
func (c *cluster) awaitLeader(t *testing.T, pods []corev1.Pod) (leader corev1.Pod) {
	t.Helper()
	eventually(t, "a leader", func() error {
		var lease coordinationv1.Lease
		must(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: election.OwnLease}, &lease))
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		for _, leader = range pods {
			if strings.Contains(holder, leader.Name) {
				return nil
			}
		}
		return expect(false, "%q holds the Lease", holder)
	})
	return leader
}
