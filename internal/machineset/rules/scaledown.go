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

// controlPlanePoll stands in for a watch on the control plane outside a set.
const controlPlanePoll = 30 * time.Second

// A Wait says why a set does not go to its replicas yet. The zero value is no wait.
type Wait struct {
	// Reason and Message become the set's Ready condition.
	Reason, Message string
	// Recheck is how soon to look again.
	Recheck time.Duration
}

// A ControlPlane counts control-plane Machines, and control-plane Nodes without one.
type ControlPlane struct{ All, Working int }

func (c *ControlPlane) add(works bool, n int) {
	if c.All += n; works {
		c.Working += n
	}
}

// MakesControlPlane reports whether a set's template is that of control-plane Machines.
func MakesControlPlane(set *machinev1.MachineSet) bool {
	return mapi.IsControlPlane(mapi.NewMachine(set), nil)
}

// InControlPlane judges by the labels of the Machine and of its Node.
func (m Member) InControlPlane() bool {
	return mapi.IsControlPlane(m.Machine, m.Node)
}

// ControlPlaneOutside counts what the control plane keeps if a set loses all its members.
// A cordoned Node does not count as working: a deletion elsewhere may be draining it.
func ControlPlaneOutside(
	set *machinev1.MachineSet, machines []*machinev1.Machine, nodes []*corev1.Node,
) (outside ControlPlane) {
	inSet, counted := map[types.UID]bool{}, map[string]bool{}
	for _, m := range Members(set, machines) {
		inSet[m.UID] = true
	}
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

// A scaleDown keeps the Machines that a set must not lose, whatever its replicas say.
type scaleDown struct {
	now          time.Time
	controlPlane ControlPlane
	// unconfirmed are the restored Machines that it is too early to judge.
	unconfirmed []*Candidate
	wait        Wait
}

func newScaleDown(set *machinev1.MachineSet, candidates []*Candidate, outside ControlPlane, now time.Time) *scaleDown {
	d := &scaleDown{now: now, controlPlane: outside}
	for _, c := range candidates {
		if c.InControlPlane() {
			d.controlPlane.add(c.activity == working, 1)
		}
		if c.activity == restoreUnconfirmed && !c.annotated && mapi.Replicas(set) > 0 {
			d.unconfirmed = append(d.unconfirmed, c)
		}
	}
	return d
}

// awaitsRestore reports whether the rest of the surplus, from c on, must wait. Each
// unconfirmed Machine either works, and a stand-in goes, or does not, and goes itself.
func (d *scaleDown) awaitsRestore(c *Candidate, surplus int) bool {
	if surplus > len(d.unconfirmed) || c.annotated || c.activity == instanceLost {
		return false
	}
	next := slices.MinFunc(d.unconfirmed,
		func(a, b *Candidate) int { return oldestFirst(a.Machine, b.Machine) }).Machine
	until := next.CreationTimestamp.Add(restoreWait)
	d.wait = Wait{
		conditions.WaitingForRestore,
		fmt.Sprintf(
			"has more Machines than it wants, and waits until %s at the latest to see whether restored Machine %s works",
			conditions.Time(until),
			next.Name,
		),
		until.Sub(d.now),
	}
	return true
}

// release reports whether the control plane can do without c, and if so counts it as gone.
func (d *scaleDown) release(c *Candidate) bool {
	if !c.InControlPlane() {
		return true
	}
	left := d.controlPlane
	if left.add(c.activity == working, -1); left.All == 0 || left.Working == 0 && c.activity >= failedButAlive {
		d.wait = Wait{
			conditions.LastControlPlaneMachine,
			fmt.Sprintf(
				"keeps Machine %s, because the control plane would have no working Machine or Node without it; raise spec.replicas, or add another first",
				c.Machine.Name,
			),
			controlPlanePoll,
		}
		return false
	}
	d.controlPlane = left
	return true
}
