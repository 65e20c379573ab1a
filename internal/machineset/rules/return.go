package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// This file says when a Machine that fell back is due to return to the template's type and market. A rollout would
// take any new Machine for its replacement, and would stall on one that fails. So trial.go replaces it instead.

// minReturnAfter outlasts shortageLifetime, so that a try does not just meet the memory of the last refusal.
const minReturnAfter v1alpha1.Duration = "5m"

func (p *policyPass) raiseShortReturnAfter() []string {
	if after := p.fallback().ReturnAfter; after == "" || after.Value() >= minReturnAfter.Value() {
		return nil
	}
	p.spec.Fallback.ReturnAfter = minReturnAfter
	return []string{
		fmt.Sprintf("spec.fallback.returnAfter: must be at least %s, which is used instead", minReturnAfter),
	}
}

// readLastReturn works out how long the last try holds the next. It runs before any Machine is found due.
func (p *policyPass) readLastReturn() {
	last := p.plan.Status.Return
	fellBack := func(m *member) bool { return IsFallback(m.Machine) }
	noReturns := p.fallback().ReturnAfter == "" || !slices.ContainsFunc(p.all, fellBack)
	obsolete := noReturns && !p.trialAbandoned()
	if last == nil || obsolete {
		p.plan.Status.Return = nil
		return
	}
	if fromAnotherClock := last.LastTry.After(p.Now.Add(minReturnAfter.Value())); fromAnotherClock {
		last.LastTry = asStored(p.Now)
	}
	last.NextTry = asStored(last.LastTry.Add(p.fallback().ReturnAfter.Value()))
	underWay := func(m *member) bool { return m.isTrial() && m.Machine.Name != last.Machine }
	if !slices.ContainsFunc(p.all, underWay) {
		p.returnsFrom = last.NextTry.Time
	}
}

// recordTry makes the next try wait. It is also called before a trial Machine is created, so that the wait holds
// however that Machine ends, and whether or not a pass sees it end.
func (p *policyPass) recordTry(failedMachine, message string) {
	p.plan.Status.Return = &v1alpha1.ReturnStatus{
		LastTry: asStored(p.Now), NextTry: asStored(p.Now.Add(p.fallback().ReturnAfter.Value())),
		Machine: failedMachine, Message: conditions.Clip(message),
	}
}

// postponeReturns records a failed try, which covers every Machine of the set. machine is "" if none was created.
func (p *policyPass) postponeReturns(machine, why string) {
	due := filter(p.all, (*member).awaitsReturn)
	last := p.plan.Status.Return
	if recorded := machine != "" && last != nil && last.Machine == machine; recorded || len(due) == 0 {
		return
	}
	p.recordTry(machine, why)
	p.updateDueReturns()
}

// updateDueReturns works out again which Machines are due to return, after a change to the record of the last try.
func (p *policyPass) updateDueReturns() {
	p.returnsFrom = p.plan.Status.Return.NextTry.Time
	for _, m := range p.all {
		if !m.isDue() || m.awaitsReturn() {
			m.due = fellBackLongAgo(p, m)
		}
	}
	p.anyDue = slices.ContainsFunc(p.all, (*member).isDue)
}

// returnTime returns when a Machine is due to return, and whether it ever is.
func (p *policyPass) returnTime(m *member) (at time.Time, returns bool) {
	after := p.fallback().ReturnAfter
	if after == "" || p.trialAbandoned() || !m.assigned.IsFallback() || !m.joined() || m.failed() || m.exempt() {
		return time.Time{}, false
	}
	// The template may have come to ask for what the Machine has.
	requested := p.template.Requested()
	onDemand := m.offering.market == v1alpha1.OnDemand
	preferred := m.offering.instanceType == requested.InstanceType && onDemand == requested.OnDemand
	return sched.Later(m.assigned.At.Add(after.Value()), p.returnsFrom), !preferred
}

func fellBackLongAgo(p *policyPass, m *member) Due {
	at, returns := p.returnTime(m)
	if !returns {
		return Due{}
	}
	if !p.reached(at) {
		p.requeueAt(at)
		return Due{}
	}
	return Due{disruptionrules.Return, fmt.Sprintf("it fell back to %s at %s, and returnAfter is %s",
		m.offering, conditions.Time(m.assigned.At), p.fallback().ReturnAfter)}
}

func (m *member) awaitsReturn() bool { return m.due.Cause == disruptionrules.Return }

// withNextReturn adds the time of the next try to a condition's message, unless a try is due already.
func (p *policyPass) withNextReturn(c metav1.Condition) metav1.Condition {
	var next time.Time
	for _, m := range p.all {
		at, returns := p.returnTime(m)
		if sooner := next.IsZero() || at.Before(next); returns && sooner {
			next = at
		}
	}
	if p.reached(next) {
		return c
	}
	if c.Message != "" {
		c.Message += "; "
	}
	c.Message += "the template's own type and market are tried again at " + conditions.Time(next)
	if last := p.plan.Status.Return; last != nil {
		c.Message += "; at the last try " + cmp.Or(last.Message, "no Machine was replaced")
	}
	return c
}
