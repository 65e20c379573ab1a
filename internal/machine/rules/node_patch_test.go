package rules

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestANodePatchThatLostARaceIsRepeatedBeforeTheMachineIsReady(t *testing.T) {
	r := unanswered(t)
	r.m.Spec.Labels = map[string]string{"team": "red"}
	r.shows(cloud.Running)
	r.pass().reports(conditions.WaitingForNode)
	r.Nodes = []*corev1.Node{nodeNamed("node", "aws:///z/i-1")}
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
