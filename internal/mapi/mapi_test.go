package mapi_test

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
)

func TestIsControlPlane(t *testing.T) {
	type labels = map[string]string
	for name, c := range map[string]struct {
		machine, spec, node labels
		want                bool
	}{
		"a worker":                {machine: labels{mapi.RoleLabel: "worker"}},
		"role master":             {machine: labels{mapi.RoleLabel: "master"}, want: true},
		"role control-plane":      {machine: labels{mapi.RoleLabel: "control-plane"}, want: true},
		"the second role label":   {machine: labels{mapi.MachineTypeLabel: "control-plane"}, want: true},
		"a label for its Node":    {spec: labels{"node-role.kubernetes.io/master": ""}, want: true},
		"a label on its Node":     {node: labels{"node-role.kubernetes.io/control-plane": ""}, want: true},
		"a Node's label, misused": {machine: labels{"node-role.kubernetes.io/master": ""}},
	} {
		m, node := &machinev1.Machine{}, &corev1.Node{}
		m.Labels, m.Spec.Labels, node.Labels = c.machine, c.spec, c.node
		if got := mapi.IsControlPlane(m, node); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if apart := mapi.IsControlPlane(m, nil) || mapi.IsControlPlane(nil, node); apart != c.want {
			t.Errorf("%s, asked of the Machine and the Node apart: got %v, want %v", name, apart, c.want)
		}
	}
}

func TestNodeOf(t *testing.T) {
	node := func(name string, uid types.UID, providerID string, created int64) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid,
				CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
			Spec: corev1.NodeSpec{ProviderID: providerID},
		}
	}
	type nodes = []*corev1.Node
	for name, c := range map[string]struct {
		nodes nodes
		want  types.UID
	}{
		"the referenced Node":           {nodes{node("b", "2", "x://i", 2), node("a", "1", "x://i", 1)}, "1"},
		"registered again":              {nodes{node("a", "2", "x://i", 2)}, "2"},
		"again, with no providerID yet": {nodes{node("a", "2", "", 2)}, "2"},
		"another instance has the name": {nodes{node("a", "2", "x://other", 2)}, ""},
		"a providerID in another case":  {nodes{node("b", "2", "X://I", 2)}, "2"},
		"the newest of two":             {nodes{node("c", "3", "x://i", 3), node("b", "2", "x://i", 2)}, "3"},
	} {
		m := &machinev1.Machine{}
		m.Spec.ProviderID, m.Status.NodeRef = new("x://i"), &corev1.ObjectReference{Name: "a", UID: "1"}
		var got types.UID
		if found := mapi.IndexNodes(c.nodes...).NodeOf(m); found != nil {
			got = found.UID
		}
		if got != c.want {
			t.Errorf("%s: got the Node with UID %q, want %q", name, got, c.want)
		}
	}
	if found := mapi.IndexNodes(node("a", "1", "", 1)).NodeOf(&machinev1.Machine{}); found != nil {
		t.Errorf("a Machine with neither a reference nor a providerID got Node %s", found.Name)
	}
}
