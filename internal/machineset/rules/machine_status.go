package rules

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file keeps the UpToDate condition of a set's Machines. No rule reads that condition, so a plan from the cache
// may write it. It therefore says nothing of pods, which only a plan from the API server knows. It says nothing of a
// budget's count either, which changes with every deletion.

// maxStatusBurst limits the conditions that one pass writes, so that the next decision does not wait long. The writes
// bring another pass.
const maxStatusBurst = 500

// staysBecause separates why a Machine is out of date from what holds its replacement.
const staysBecause = "; it stays because "

// planMachineStatus runs after the other rules, so that it can leave out the Machines that the step changes.
func (p *pass) planMachineStatus() {
	if p.obstacle != nil || p.Set.DeletionTimestamp != nil || len(p.plan.Step.Adopt) > 0 {
		return
	}
	rolls := p.policy != nil && p.policy.hasRollout()
	changing := p.plan.Step.changedMachines()
	for _, m := range p.all {
		switch {
		case changing[m.Machine.Name]:
		case !rolls:
			p.planUpToDate(m.Machine, machinev1.Condition{})
		case upToDateOf(m.Machine).Type != "" || !m.starting():
			p.planUpToDate(m.Machine, p.policy.machineCondition(m))
		}
	}
	if p.policy != nil {
		// A kept Machine fills none of the replicas, so no rollout concerns it.
		for _, m := range filter(p.policy.kept, func(m *member) bool { return !changing[m.Machine.Name] }) {
			p.planUpToDate(m.Machine, machinev1.Condition{})
		}
	}
	for _, m := range p.Leaving {
		c := upToDateOf(m)
		if why, _, held := strings.Cut(c.Message, staysBecause); held {
			c.Message = why
			p.planUpToDate(m, c)
		}
	}
}

func (s Step) changedMachines() map[string]bool {
	names := map[string]bool{}
	for _, e := range slices.Concat(s.Patch, s.Replace) {
		names[e.From.Name] = true
	}
	for _, m := range s.Delete {
		names[m.Name] = true
	}
	return names
}

func upToDateOf(m *machinev1.Machine) machinev1.Condition {
	return conditions.Get(m.Status.Conditions, conditions.UpToDate)
}

// starting reports whether the Machine controller is still launching the Machine, or linking its Node. Each of that
// controller's writes would conflict with one from here.
func (m *member) starting() bool {
	ready := conditions.ReadyOf(m.Machine)
	if ready.Status == corev1.ConditionTrue || m.inTrouble() {
		return false
	}
	return m.Machine.Status.NodeRef == nil || ready.Severity == machinev1.ConditionSeverityInfo
}

// planUpToDate has the plan store a Machine's condition, unless it is stored already. The zero condition removes it.
func (p *pass) planUpToDate(m *machinev1.Machine, want machinev1.Condition) {
	stored := upToDateOf(m)
	want.Message, want.LastTransitionTime = conditions.Clip(want.Message), stored.LastTransitionTime
	if want == stored || len(p.plan.MachineStatus) >= maxStatusBurst || !authority.OfMachine(m).Ours() {
		return
	}
	to := *m
	to.Status.Conditions = slices.Clone(m.Status.Conditions)
	if want.Type == "" {
		conditions.Remove(&to.Status.Conditions, conditions.UpToDate)
	} else {
		conditions.Set(&to.Status.Conditions, want, p.Now)
	}
	p.plan.MachineStatus = append(p.plan.MachineStatus, Edit{From: m, To: &to})
}

func (p *policyPass) machineCondition(m *member) machinev1.Condition {
	const kind = conditions.UpToDate
	switch {
	case m.olderImage && !m.isDue():
		return conditions.True(kind, conditions.OlderImage,
			"only its boot image differs from the template's, which on OpenShift starts no rollout")
	case m.upToDate():
		return conditions.True(kind, conditions.MatchesTemplate, "")
	case !m.isDue():
		return conditions.NotYet(kind, conditions.NoRollout, m.difference+staysBecause+"the policy has no rollout")
	}
	why := m.due.Why
	if m.difference != "" && m.difference != why {
		why += ", and " + m.difference
	}
	c := conditions.NotYet(kind, string(m.due.Cause), why)
	wait := m.exemption
	if wait == nil {
		wait = p.waitWithoutPods(m)
		if stored := upToDateOf(m.Machine); p.waitsInDoubt() && strings.HasPrefix(stored.Message, why) {
			// The policy's status reports the failed read, which is no reason to rewrite every Machine twice.
			return stored
		}
	}
	if wait != nil {
		c.Message += staysBecause + wait.Message
		p.requeueIn(wait.Requeue)
	}
	return c
}

func (p *policyPass) waitsInDoubt() bool { return p.Ledger.Err != nil || p.Budgets.Err != nil }

// waitWithoutPods returns the Machine's lasting wait as a pass from the cache would find it.
func (p *policyPass) waitWithoutPods(m *member) *Wait {
	node := m.Node
	if m.Machine.Status.NodeRef == nil {
		node = nil
	}
	return p.gate().LastingWait(disruptionrules.Request{
		Machine: disruptionrules.Describe(m.Machine, node), Cause: m.due.Cause,
	})
}
