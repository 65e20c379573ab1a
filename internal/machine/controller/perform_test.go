package controller

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/rules"
)

// nodePatcher answers every patch of a Node with one error.
type nodePatcher struct {
	API
	err error
}

func (n nodePatcher) PatchNode(context.Context, *corev1.Node, *corev1.Node) error { return n.err }

func TestANodePatchThatLosesARaceSaysSo(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", ResourceVersion: "7"}}
	for answer, want := range map[error]string{
		nil: "",
		apierrors.NewConflict(corev1.Resource("nodes"), node.Name, nil): "7",
		apierrors.NewNotFound(corev1.Resource("nodes"), node.Name):      "7",
	} {
		r := &Reconciler{}
		r.API = nodePatcher{err: answer}
		var o rules.Outcome
		err := r.change(t.Context(), rules.Call{Op: rules.PatchNode, Node: node, WantNode: node}, &o)
		if err != nil || o.StaleNodeVersion != want {
			t.Errorf("after %v: got error %v and stale version %q, want %q", answer, err, o.StaleNodeVersion, want)
		}
	}
}
