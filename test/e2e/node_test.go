package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestNodeGetsTheMachinesMetadataAndKeepsOthers(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	ours := corev1.Taint{Key: "example.com/a", Effect: corev1.TaintEffectNoSchedule}
	theirs := corev1.Taint{Key: "example.com/b", Effect: corev1.TaintEffectNoSchedule}
	m := w.Machine(cloudsim.AWS, "a")
	m.Spec.Taints = []corev1.Taint{ours}
	m.Spec.Labels, m.Spec.Annotations = map[string]string{
		"example.com/pool": "blue",
	}, map[string]string{
		"example.com/note": "hello",
	}
	w.running(m)
	node := harness.Node(m.Status.NodeRef.Name)
	has := func(taints ...corev1.Taint) func() bool {
		return func() bool {
			return node.Labels["example.com/pool"] == "blue" && node.Annotations["example.com/note"] == "hello" &&
				node.Annotations[mapi.MachineAnnotation] == m.Namespace+"/"+m.Name &&
				!slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !slices.Contains(node.Spec.Taints, t) })
		}
	}
	w.Await(node, "to get the Machine's metadata", has(ours))

	w.Update(node, func() {
		node.Spec.Taints = []corev1.Taint{theirs}
		delete(node.Labels, "example.com/pool")
	})
	w.Await(node, "to get it back and keep the other taint", has(ours, theirs))
}

func TestAddressLinksOnlyWhereProviderIDsAllow(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.NeverJoin(&m.Spec)
	w.Create(m)
	w.awaitReason(m, conditions.WaitingForNode)
	register := func(short, providerID string) *corev1.Node {
		node := harness.Node(w.Name(short))
		node.Spec.ProviderID = providerID
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP,
			Address: w.Instance(m.Name).PrivateIP}}
		w.Create(node)
		return node
	}

	other := register("other", "aws:///us-east-1a/i-0ther")
	w.awaitReads()
	if w.Get(m); m.Status.NodeRef != nil {
		t.Fatalf("it was linked to %s", m.Status.NodeRef.Name)
	}
	plain := register("plain", "")
	w.Await(m, "to link", func() bool { return m.Status.NodeRef != nil && m.Status.NodeRef.UID == plain.UID })

	w.deleteAndAwait(m)
	w.AwaitGone(plain)
	w.Delete(other)
}
