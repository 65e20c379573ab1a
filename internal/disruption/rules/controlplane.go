package rules

import (
	"fmt"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// leaving reports whether the Machine is being deleted or repaired, or is about to be.
func (g *Gate) leaving(m Machine) bool {
	for _, c := range g.ledger.Claims {
		if c.UID == m.UID && c.Open {
			return true
		}
	}
	return m.deleting()
}

// A Machine that never joined is no member. It neither waits nor is waited for, because
// the member that it replaces may stay until a replacement works.
func controlPlaneMachineLeaving(g *Gate, r Request) *Wait {
	if !r.ControlPlane || !r.joined() {
		return nil
	}
	var first string
	for _, m := range g.in.Machines {
		if m.ControlPlane && m.joined() && m.UID != r.UID && g.leaving(m) && (first == "" || m.Name < first) {
			first = m.Name
		}
	}
	if first == "" {
		return nil
	}
	return &Wait{conditions.ControlPlaneAtRisk,
		"control-plane Machines go one at a time, and Machine " + first + " has yet to go or to recover"}
}

// A member may go if the others are a majority without it. If they are not, it is either
// part of the majority or the way back to one, unless it is gone already.
func controlPlaneMajorityAtRisk(g *Gate, r Request) *Wait {
	if !r.ControlPlane || r.Lost && !conditions.NodeIsReady(r.Node) {
		return nil
	}
	members, others := g.countControlPlane(r)
	if members == 0 || others*2 > members {
		return nil
	}
	return &Wait{conditions.ControlPlaneAtRisk,
		fmt.Sprintf("without it, %d of the control plane's %d Nodes are ready, which is no majority. "+
			"Bring the others back, or delete the Machine yourself", others, members)}
}

// countControlPlane returns the number of members, and of those besides the request's that
// can be relied on. Nodes without a Machine are members too.
func (g *Gate) countControlPlane(r Request) (members, others int) {
	counted := map[string]bool{}
	for _, m := range g.in.Machines {
		if !m.ControlPlane || !m.joined() {
			continue
		}
		if members++; m.Node != nil {
			counted[m.Node.Name] = true
		}
		if m.UID != r.UID && conditions.NodeIsReady(m.Node) && !m.Lost && !g.leaving(m) {
			others++
		}
	}
	for _, node := range g.in.Nodes {
		if mapi.IsControlPlane(nil, node) && !counted[node.Name] && !neverReady(node) {
			if members++; conditions.NodeIsReady(node) && node.DeletionTimestamp == nil {
				others++
			}
		}
	}
	return members, others
}
