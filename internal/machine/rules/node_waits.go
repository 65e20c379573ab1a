package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file has the living rules that wait for a Machine's Node.

func nodeUnlinked(p *pass) *wait {
	switch {
	case p.match.node != nil:
		return nil
	case len(p.match.ambiguous) > 0:
		var names []string
		for _, n := range p.match.ambiguous {
			names = append(names, n.Name)
		}
		slices.Sort(names)
		return &wait{reason: conditions.NodeAmbiguous, message: fmt.Sprintf(
			"several Nodes match its instance (%s); delete those that are stale", strings.Join(names, ", "))}
	case p.m.Status.NodeRef != nil:
		return &wait{reason: conditions.NodeGone, message: fmt.Sprintf(
			"its Node %s is gone or another instance's, and the instance has not registered again", mapi.NodeName(p.m))}
	case p.Join.Reason != "":
		return &wait{reason: p.Join.Reason, message: p.Join.Message, routine: p.Join.Routine}
	}
	return &wait{reason: conditions.WaitingForNode, routine: true,
		message: "the instance runs, and has not registered a Node"}
}

func nodeNotReady(p *pass) *wait {
	node := p.match.node
	ready := conditions.Node(node, corev1.NodeReady)
	if ready.Status == corev1.ConditionTrue {
		return nil
	}
	why := cmp.Or(ready.Message, ready.Reason, "its kubelet has reported nothing")
	return &wait{reason: conditions.NodeNotReady, message: fmt.Sprintf("Node %s is not ready: %s", node.Name, why)}
}
