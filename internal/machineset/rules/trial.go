package rules

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A trial Machine has the template's own type and market, and replaces a Machine that is due to return if it works.
// Until then it is not among the staying members. So no other rule deletes a Machine on the strength of it, makes it
// fall back, gives it up to the autoscaler or repairs it.

func (m *member) isTrial() bool {
	return metav1.HasAnnotation(m.Machine.ObjectMeta, TrialAnnotation) && !mapi.IsKept(m.Machine)
}

// setTrialsAside makes a trial Machine an ordinary member if the set has a place for it: that of the Machine that it
// has replaced, a new replica, or a rollout's surge. So the annotation goes only after the old Machine has gone.
func setTrialsAside(p *policyPass) {
	// A Machine that Cluster API runs keeps the annotation after its trial, so it is the first to get a place. If no
	// try is on record, it also counts when the set shrinks.
	shrinks := p.plan.Status.Return == nil && int(p.Policy.Status.Desired) > p.replicas
	onTrial := func(m *member) bool {
		counts := shrinks && !m.hasAuthority()
		return m.isTrial() && !counts
	}
	trials := filter(p.staying, onTrial)
	if len(trials) == 0 {
		return
	}
	slices.SortStableFunc(trials, first((*member).isAvailable))
	slices.SortStableFunc(trials, first((*member).exempt))
	p.staying = slices.DeleteFunc(p.staying, onTrial)
	p.cachedLoads = nil
	places := p.replicas + p.surgeToStart()
	for _, m := range trials {
		ends := m.failed() || p.markedForDeletion(m)
		fit := m.exempt() || !ends
		if len(p.staying) < places && fit {
			m.removeAnnotation(TrialAnnotation)
			p.staying = append(p.staying, m)
		} else {
			p.trials = append(p.trials, m)
		}
	}
}

// returnFromFallback replaces the Machines that are due to return, one trial Machine at a time.
func returnFromFallback(p *policyPass) {
	for _, m := range filter(p.staying, (*member).awaitsReturn) {
		m.lastingWait = p.gate().LastingWait(m.request(disruptionrules.Return))
	}
	if len(p.trials) == 0 {
		p.startTrial()
		return
	}
	for _, m := range slices.Clone(p.trials) {
		p.advanceTrial(m)
		// A trial that fails is an answer, and no trouble of the set's.
		m.trouble = ""
	}
}

func (m *member) mayReturnSoon() bool { return m.awaitsReturn() && m.lastingWait == nil }

func (p *policyPass) startTrial() {
	due := filter(p.staying, (*member).awaitsReturn)
	if len(due) == 0 || p.returnYields() {
		return
	}
	soon := filter(due, (*member).mayReturnSoon)
	if len(soon) == 0 {
		p.recordHold(due[0], disruptionrules.Return, due[0].lastingWait)
		return
	}
	if starting := filter(p.staying, func(m *member) bool { return !m.joined() && !m.inTrouble() }); len(starting) > 0 {
		p.returnWaitsFor(example(starting, readyMessage(starting[0].Machine, "it has no Node yet")))
		return
	}
	if p.leaving >= max(p.maxSurge(), 1) {
		// rolloutState names the Machine that takes up the surge.
		return
	}
	o, found := p.trialOption(soon)
	if !found {
		p.postponeReturns("", "no zone was worth trying, for a recent shortage or because it looked cut off")
		return
	}
	if old := p.replaceableFrom(o.offering.zone, soon); len(filter(old, (*member).podsUnread)) == len(old) {
		p.relyOnPods(old[0])
	}
	m := p.newMember(o)
	m.Machine.Annotations[TrialAnnotation] = "true"
	p.trials = append(p.trials, m)
	p.plan.Step.Create = append(p.plan.Step.Create, m.Machine)
	p.recordTry("", "")
	p.returnWaitsFor("a trial Machine of " + o.offering.String())
}

// returnYields reports whether a pause, a rollout or scaling comes before any return.
func (p *policyPass) returnYields() bool {
	switch {
	case p.paused():
		p.returnWait = &Wait{Reason: v1alpha1.ReasonRolloutPaused, Message: "spec.rollout.paused holds the rest"}
	case len(p.staying) != p.replicas || len(p.warned) > 0:
		p.returnWaitsFor("the set to have just its replicas")
	default:
		return slices.ContainsFunc(p.staying, (*member).mayRollSoon) || p.abandoned() || p.plan.Status.Canary != ""
	}
	return true
}

func (p *policyPass) returnWaitsFor(what string) {
	p.returnWait = &Wait{Reason: v1alpha1.ReasonRollingOut, Message: "the return from a fallback waits for " + what}
}

// replaceableFrom returns the old Machines that a trial Machine in a zone would improve on: those in the same zone, if
// there are any. As in options, another zone is worth it to leave on-demand, but not to regain the instance type.
func (p *policyPass) replaceableFrom(zone string, old []*member) []*member {
	if same := filter(old, func(m *member) bool { return m.zone == zone }); len(same) > 0 {
		return same
	}
	return filter(old, func(m *member) bool { return m.assigned.OnDemand || !p.hasZone(m.zone) })
}

// trialOption returns the best option without a fallback that could replace one of the old Machines, if any is likely
// to work. The old Machines' own zones come first, so that the zones stay as even as they are.
func (p *policyPass) trialOption(old []*member) (best option, found bool) {
	for o := range p.options(nil) {
		zone := o.offering.zone
		if o.variant.IsFallback() || p.shortage(o.offering) != nil || p.cutOffZones()[zone] {
			continue
		}
		switch replaceable := p.replaceableFrom(zone, old); {
		case len(replaceable) == 0:
		case replaceable[0].zone == zone:
			return o, true
		case !found:
			best, found = o, true
		}
	}
	return best, found
}

func (p *policyPass) advanceTrial(m *member) {
	if p.moveTrial(m) {
		return
	}
	if why := p.trialFailure(m); why != "" {
		p.postponeReturns(
			m.Machine.Name,
			fmt.Sprintf("Machine %s (%s) did not work: %s", m.Machine.Name, m.offering, why),
		)
		p.endTrial(m, "its trial has failed: "+why)
		return
	}
	due := filter(p.staying, (*member).awaitsReturn)
	switch {
	case m.outdated() || len(p.replaceableFrom(m.zone, due)) == 0:
		p.endTrial(m, "its trial is no longer needed")
	case p.returnYields():
	//plant:trial-works
	case !m.inService() || !m.works(true):
		p.returnWaitsFor(p.describeTrial(m))
	default:
		p.replaceWithTrial(m, due)
	}
}

// moveTrial sends a trial Machine that cannot launch where it is to another zone, and reports whether there is one.
func (p *policyPass) moveTrial(m *member) bool {
	otherError := m.refusal != nil && !m.refusedByOffering()
	short := p.shortage(m.offering) != nil && !otherError
	if stays := p.allows(m) && !short; stays || !m.movable || m.exempt() || p.markedForDeletion(m) {
		return false
	}
	o, found := p.trialOption(filter(p.staying, (*member).mayReturnSoon))
	if !found {
		return false
	}
	if p.mayMove(m) {
		p.assign(m, m.startEdit(), o)
		m.setEvent("Returning", fmt.Sprintf("Trial Machine %s tries %s", m.Machine.Name, o.offering))
	}
	p.returnWaitsFor(p.describeTrial(m))
	return true
}

// trialFailure returns why a trial Machine is not worth waiting for, or "".
func (p *policyPass) trialFailure(m *member) string {
	deadline := m.downSince().Add(p.progressDeadline())
	switch {
	case p.markedForDeletion(m):
		return "it has the delete annotation"
	case m.refusal != nil && m.refusal.Class != cloud.Throttled:
		return m.refusal.Message
	case m.inTrouble():
		return m.trouble
	case m.movable && !p.allows(m):
		return "the policy no longer allows its zone"
	case m.works(true):
		return ""
	case p.reached(deadline) && m.joined():
		return fmt.Sprintf("it was not ready for %s", p.progressDeadline())
	case p.reached(deadline):
		return fmt.Sprintf("it did not join within %s", p.progressDeadline())
	}
	p.requeueAt(deadline)
	return ""
}

func (p *policyPass) describeTrial(m *member) string {
	name := "trial Machine " + m.Machine.Name
	switch {
	case m.maintenance() != "":
		return name + ": " + m.maintenance()
	case m.works(true):
		return name + " to be available at " + conditions.Time(p.availableFrom(m))
	}
	return fmt.Sprintf("%s, until %s: %s", name, conditions.Time(m.downSince().Add(p.progressDeadline())),
		readyMessage(m.Machine, "it has no ready Node"))
}

// replaceWithTrial deletes the old Machine whose place a trial Machine takes.
func (p *policyPass) replaceWithTrial(trial *member, due []*member) {
	allowed := func(m *member) bool { return p.gate().Check(m.request(disruptionrules.Return)) == nil }
	// The last list makes the gate give its reason, and not for a protected Machine if a budget is what holds the rest.
	for _, among := range [][]*member{filter(due, allowed), filter(due, (*member).mayReturnSoon), due} {
		old := p.replaceableFrom(trial.zone, among)
		if len(old) == 0 {
			continue
		}
		if m := p.pickFirstToGo(old); p.mayDelete() && p.tryReplace(m, disruptionrules.Return, m.due.Why) {
			p.trials, p.staying = drop(p.trials, trial), append(p.staying, trial)
			p.cachedLoads, p.plan.Status.Return = nil, nil
		}
		return
	}
}

// endTrial deletes a trial Machine. One that has joined may run pods by now, so its deletion is planned work.
func (p *policyPass) endTrial(m *member, why string) {
	cause := disruptionrules.FailedTrial
	if m.joined() {
		cause = disruptionrules.Return
	}
	// The autoscaler would lower the replicas again for as long as the Machine that it has removed stays.
	lowered := int(p.Policy.Status.Desired) > p.replicas || p.keepsOldMachineAsSurge()
	switch {
	case !p.mayDelete():
		return
	case p.replicas == 0, lowered && p.markedForDeletion(m):
		p.remove(m)
	case !p.tryReplace(m, cause, why):
		if hold, held := p.firstHold(
			func(c disruptionrules.Cause) bool { return c == disruptionrules.FailedTrial },
		); held {
			p.returnWait = &Wait{Reason: v1alpha1.ReasonRolloutHeld, Message: hold.String()}
		}
		return
	}
	p.trials, p.cachedLoads = drop(p.trials, m), nil
}

// returnsWithSurge reports whether a return gives the set a Node beyond its replicas, or is about to.
func (p *policyPass) returnsWithSurge() bool {
	return slices.ContainsFunc(p.trials, (*member).hasProviderID) || p.leavingByCause[disruptionrules.Return] > 0
}
