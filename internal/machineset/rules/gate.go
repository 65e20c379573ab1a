package rules

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
)

// waitPoll is how often a replacement that waits is tried again. The controller does not watch
// what can end the wait: the ledger, the health checks and the other sets' Nodes.
const waitPoll = 30 * time.Second

// tryReplace deletes a Machine so that another can take its place, and returns true. If the gate
// makes the deletion wait, it records the wait and returns false.
func (p *policyPass) tryReplace(m *member, cause disruptionrules.Cause, why string) bool {
	p.openGate()
	request := disruptionrules.Request{Machine: disruptionrules.Describe(m.Machine, m.Node), Cause: cause}
	if wait := p.gate.TryClaim(request); wait != nil {
		if p.gateWait == nil {
			message := fmt.Sprintf("Machine %s is due for replacement, and stays because %s",
				m.Machine.Name, wait.Message)
			p.gateWait = &Wait{Reason: v1alpha1.ReasonHeld, Message: message}
			p.gateWaitCause = cause
		}
		p.requeueIn(waitPoll)
		p.requeueIn(wait.Requeue)
		return false
	}
	to := m.Machine.DeepCopy()
	metav1.SetMetaDataAnnotation(&to.ObjectMeta, ReplacedAnnotation, string(cause))
	p.plan.Step.Replace = append(p.plan.Step.Replace, Edit{
		From: m.Machine, To: to, Reason: "Replacing", Message: "Deleting Machine " + m.Machine.Name + ": " + why,
	})
	p.markLeaving(m)
	p.leavingByCause[cause]++
	return true
}

// openGate makes the gate when a rule first needs it, because most passes replace nothing.
func (p *policyPass) openGate() {
	if p.gate != nil {
		return
	}
	in := disruptionrules.Input{Brake: p.Config.Brake, Now: p.Now, Stored: p.Ledger}
	seen := map[types.UID]bool{}
	for _, m := range slices.Concat(p.Members, p.Neighbours) {
		if !seen[m.Machine.UID] {
			seen[m.Machine.UID] = true
			in.Machines = append(in.Machines, disruptionrules.Describe(m.Machine, m.Node))
		}
	}
	p.gate = disruptionrules.New(in)
	// The health checks' pass may not have moved their record into the ledger yet.
	p.gate.TakeOver(healthrules.Objects(p.Checks))
}

// gateDelays reports whether the first replacement that the gate made wait had one of the causes.
func (p *policyPass) gateDelays(causes ...disruptionrules.Cause) bool {
	return p.gateWait != nil && slices.Contains(causes, p.gateWaitCause)
}
