package rules

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

// justRegistered has a Node that no pass has seen yet, and a label for that Node.
func justRegistered(t *testing.T) *rig {
	r := unanswered(t)
	r.m.Spec.Labels = map[string]string{"team": "red"}
	r.shows(cloud.Running)
	r.pass().reports(conditions.WaitingForNode)
	r.Nodes = []*corev1.Node{nodeNamed("node", "aws:///z/i-1")}
	return r
}

func TestAMachineIsNotReadyBeforeItsNodeHasItsLabels(t *testing.T) {
	r := justRegistered(t)
	// A patch that is prompt costs no write of its own.
	r.pass().reports(conditions.WaitingForNode)
	r.answer(PatchNode, Outcome{Err: cloud.Errorf(cloud.Unknown, "no answer")})
	r.after(5*time.Second).reports(conditions.NodeSyncing, "no answer")
	r.answer(PatchNode, Outcome{}).reports(conditions.NodeReady)
}

func TestANodePatchThatLostARaceIsRepeatedBeforeTheMachineIsReady(t *testing.T) {
	r := justRegistered(t)
	r.Nodes[0].ResourceVersion = "1"
	r.pass().answer(PatchNode, Outcome{StaleNodeVersion: "1"}).reports(conditions.WaitingForNode)
	if r.after(10 * time.Millisecond).plans(PatchNode) {
		t.Fatal("it patches the stale Node again at once")
	}
	r.Nodes[0].ResourceVersion = "2"
	if !r.pass().plans(PatchNode) {
		t.Fatal("it does not patch the newer Node at once")
	}
	r.answer(PatchNode, Outcome{}).reports(conditions.NodeReady)
}
