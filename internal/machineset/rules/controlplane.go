package rules

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// controlPlanePoll is how often a waiting set looks at the control plane outside it, which it does not watch.
const controlPlanePoll = 30 * time.Second

// A ControlPlane counts control-plane Machines, and control-plane Nodes that have no Machine.
type ControlPlane struct{ All, Working int }

func (c *ControlPlane) add(works bool, n int) {
	c.All += n
	if works {
		c.Working += n
	}
}

// InvolvesControlPlane reports whether a set's template, or any of its members, belongs to the control plane.
func InvolvesControlPlane(set *machinev1.MachineSet, members []Member) bool {
	return makesControlPlane(set) || slices.ContainsFunc(members, Member.InControlPlane)
}

// makesControlPlane reports whether a set's template makes control-plane Machines.
func makesControlPlane(set *machinev1.MachineSet) bool {
	return mapi.IsControlPlane(mapi.NewMachine(set), nil)
}

// InControlPlane reports whether the labels of the Machine or of its Node put it in the control plane.
func (m Member) InControlPlane() bool { return mapi.IsControlPlane(m.Machine, m.Node) }

// ControlPlaneOutside counts what the control plane keeps if a set loses all its members.
// A cordoned Node does not count as working, because a deletion elsewhere may be draining it.
func ControlPlaneOutside(set *machinev1.MachineSet, machines []*machinev1.Machine, nodes []*corev1.Node) ControlPlane {
	inSet := map[types.UID]bool{}
	for _, m := range Members(set, machines) {
		inSet[m.UID] = true
	}
	var outside ControlPlane
	counted := map[string]bool{}
	for _, m := range WithNodes(machines, nodes) {
		if m.Node != nil {
			counted[m.Node.Name] = true
		}
		if m.InControlPlane() && m.Machine.DeletionTimestamp == nil && !inSet[m.Machine.UID] {
			outside.add(m.activity() == working && !m.Node.Spec.Unschedulable, 1)
		}
	}
	for _, node := range nodes {
		if mapi.IsControlPlane(nil, node) && !counted[node.Name] && node.DeletionTimestamp == nil {
			counted[node.Name] = true
			outside.add(conditions.NodeIsReady(node) && !node.Spec.Unschedulable, 1)
		}
	}
	return outside
}

// with returns the control plane with the candidates that belong to it.
func (c ControlPlane) with(candidates []*Candidate) ControlPlane {
	for _, candidate := range candidates {
		if candidate.InControlPlane() {
			c.add(candidate.activity == working, 1)
		}
	}
	return c
}

// without returns what is left of the control plane once the candidate has gone.
func (c ControlPlane) without(candidate *Candidate) ControlPlane {
	if candidate.InControlPlane() {
		c.add(candidate.activity == working, -1)
	}
	return c
}

// needs reports whether the candidate is the control plane's last Machine, or its last that works.
func (c ControlPlane) needs(candidate *Candidate) bool {
	if !candidate.InControlPlane() {
		return false
	}
	left := c.without(candidate)
	lastWorking := left.Working == 0 && candidate.activity >= failedButAlive
	return left.All == 0 || lastWorking
}

func lastControlPlaneWait(m *machinev1.Machine) Wait {
	message := fmt.Sprintf("keeps Machine %s, because the control plane would have no working Machine or Node "+
		"without it; raise spec.replicas, or add another first", m.Name)
	return Wait{Reason: conditions.LastControlPlaneMachine, Message: message, Requeue: controlPlanePoll}
}
