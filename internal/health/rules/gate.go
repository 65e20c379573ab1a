package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
)

// Describe returns what the gate needs to know of a Machine that no check covers. node may be nil.
func Describe(m *machinev1.Machine, node *corev1.Node) disruptionrules.Machine {
	return (&patient{machine: m, node: node}).facts()
}

// InstanceLost reports whether the cloud says that the Machine's instance is gone or going.
func InstanceLost(m *machinev1.Machine, node *corev1.Node) bool {
	return (&patient{machine: m, node: node}).doomed()
}

// facts is what the gate needs to know of a Machine.
func (p *patient) facts() disruptionrules.Machine {
	m := p.machine
	return disruptionrules.Machine{
		Machine: m, Node: p.node, Lost: p.doomed(), Healthy: p.well() && !mapi.IsFailed(m), Checked: len(p.checks) > 0,
		ControlPlane: mapi.IsControlPlane(m, p.node),
	}
}

// ByName returns the checks' objects in order of name.
func ByName(checks []Check) []*machinev1.MachineHealthCheck {
	objects := make([]*machinev1.MachineHealthCheck, len(checks))
	for n, c := range checks {
		objects[n] = c.MachineHealthCheck
	}
	slices.SortFunc(objects, func(a, b *machinev1.MachineHealthCheck) int { return cmp.Compare(a.Name, b.Name) })
	return objects
}

// reviewLedger opens the gate, and brings its ledger up to date with the namespace. Only
// this pass does that, for it alone sees all of it.
func (t *triage) reviewLedger(machines []disruptionrules.Machine) {
	t.gate = disruptionrules.New(disruptionrules.Input{Brake: t.Config.Brake, Now: t.Now, Stored: t.Ledger,
		Machines: machines, Nodes: t.Nodes})
	for _, holder := range t.gate.TakeOver(ByName(t.Checks)) {
		n := slices.IndexFunc(t.checks, func(c *check) bool { return c.MachineHealthCheck == holder })
		t.plan.TakenOver = append(t.plan.TakenOver, &t.checks[n].report)
	}
	t.gate.Review(t.Sets)
	t.streaks = t.gate.Streaks()
	t.endStreaks()
}
