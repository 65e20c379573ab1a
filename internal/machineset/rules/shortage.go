package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// shortageLifetime is how long a refusal keeps Machines away from an offering.
	shortageLifetime = 3 * time.Minute
	// invalidLifetime applies to an invalid offering. It is longer, because each discovery of
	// one costs a Machine. An edit to the set or the policy ends it early.
	invalidLifetime = time.Hour
	// longestAttempt is how long one launch can keep earlier shortages from expiring.
	longestAttempt = 30 * time.Minute
	// When every offering has a shortage, each is retried after a delay equal to its shortage's
	// age, within these limits. So the delay doubles.
	minRetryDelay, maxRetryDelay = 10 * time.Second, 2 * time.Minute

	// trialTimeout is the longest that Machines wait for the result of a trial launch, which is
	// the first launch of an offering of which nothing is known.
	trialTimeout = 20 * time.Second
	// maxWithoutTrial is how many Machines are created without waiting for a trial launch.
	maxWithoutTrial = 3
)

func shortOffering(s v1alpha1.Shortage) offering { return offering{s.InstanceType, s.Zone, s.Market} }

// shortage returns the offering's entry in the policy's status, or nil.
func (p *policyPass) shortage(o offering) *v1alpha1.Shortage {
	known := p.plan.Status.Shortages
	if n := slices.IndexFunc(known, func(s v1alpha1.Shortage) bool { return shortOffering(s) == o }); n >= 0 {
		return &known[n]
	}
	return nil
}

// refusedByOffering reports whether the Machine has a refusal that another offering may escape.
func (m *member) refusedByOffering() bool {
	if m.refusal == nil {
		return false
	}
	return m.refusal.Class == cloud.NoCapacity || m.choiceUnusable
}

// retries reports whether the Machine was assigned a shortage's offering after its last refusal.
func (m *member) retries(s *v1alpha1.Shortage) bool {
	return m.offering == shortOffering(*s) && m.assigned.At.After(s.LastSeen.Time)
}

// updateShortages learns from the Machines' refusals, and forgets the shortages that have expired
// or been disproved.
func updateShortages(p *policyPass) {
	status := &p.plan.Status
	status.Shortages = slices.DeleteFunc(status.Shortages, p.shortageObsolete)
	if !p.hasVariants() {
		return
	}
	p.markUnusableChoices()
	for _, m := range p.all {
		// Nothing retries a Machine without authority, so its refusal would never expire.
		if m.refusedByOffering() && m.hasAuthority() {
			p.recordRefusal(m)
		}
	}
	p.expireShortages()

	if p.allOptionsShort() {
		for _, m := range p.all {
			ready := conditions.ReadyOf(m.Machine)
			if !m.inTrouble() && ready.Reason == string(cloud.NoCapacity) && !p.triesOnDemand(m) {
				m.trouble = ready.Message
			}
		}
	}
}

// shortageObsolete reports whether a shortage should be forgotten before it expires.
func (p *policyPass) shortageObsolete(s v1alpha1.Shortage) bool {
	edited := p.Policy.Status.ObservedGeneration != p.Policy.Generation ||
		p.Policy.Status.ObservedSetGeneration != p.Set.Generation
	mayBeFixed := edited && s.Reason == string(cloud.Invalid)
	fromAnotherClock := s.LastSeen.After(p.Now.Add(shortageLifetime))
	disproves := func(m *member) bool { return m.hasProviderID() && m.retries(&s) }
	return !p.hasVariants() || mayBeFixed || fromAnotherClock || slices.ContainsFunc(p.all, disproves)
}

// recordRefusal starts or renews the shortage of a refused Machine's offering.
func (p *policyPass) recordRefusal(m *member) {
	now := asStored(p.Now)
	if p.shortage(m.offering) == nil {
		p.plan.Status.Shortages = append(p.plan.Status.Shortages, v1alpha1.Shortage{
			InstanceType: m.offering.instanceType, Zone: m.offering.zone, Market: m.offering.market, Since: now,
		})
	}
	s := p.shortage(m.offering)
	refusedAgain := m.retries(s) && now.After(s.LastSeen.Time)
	newlyInvalid := m.failed() && !p.invalid(m.offering)
	if !p.reached(s.Until.Time) && !refusedAgain && !newlyInvalid {
		return
	}
	s.LastSeen = now
	s.Message = conditions.Clip(m.refusal.Message)
	s.Reason = ""
	if m.choiceUnusable {
		s.Reason = string(m.refusal.Class)
	}
	s.Until = asStored(p.Now.Add(shortageLifetime))
	if p.invalid(m.offering) {
		s.Until = asStored(p.Now.Add(invalidLifetime))
	}
}

// expireShortages forgets the shortages that have expired, and asks for a pass when the next one
// does. A shortage is extended while a Machine that met it is still trying the other options,
// because forgetting it would send that Machine back to the first option.
func (p *policyPass) expireShortages() {
	status := &p.plan.Status
	for n := range status.Shortages {
		s := &status.Shortages[n]
		stillTrying := func(m *member) bool { return p.stillTrying(m, s) }
		if p.reached(s.Until.Time) && slices.ContainsFunc(p.all, stillTrying) {
			s.Until = asStored(p.Now.Add(shortageLifetime))
		}
		p.requeueAt(s.Until.Time)
	}
	expired := func(s v1alpha1.Shortage) bool { return p.reached(s.Until.Time) }
	status.Shortages = slices.DeleteFunc(status.Shortages, expired)
}

// stillTrying reports whether a Machine may have met the shortage, and is still trying other options.
func (p *policyPass) stillTrying(m *member, s *v1alpha1.Shortage) bool {
	mayMoveOn := m.refusal == nil || m.refusedByOffering()
	return m.awaitsInstance() && m.hasAuthority() && mayMoveOn &&
		!m.Machine.CreationTimestamp.After(s.LastSeen.Time) && p.Now.Sub(m.assigned.At) < longestAttempt
}

// allOptionsShort reports whether everything that the policy allows a new Machine has a shortage.
func (p *policyPass) allOptionsShort() bool {
	if len(p.plan.Status.Shortages) == 0 {
		return false
	}
	_, hasCapacity := p.bestOption(p.options(nil))
	return !hasCapacity
}

// retryTime returns the earliest time at which one Machine may try a shortage's offering again.
// While another Machine is trying it, that is when the other Machine has had long enough.
func (p *policyPass) retryTime(s *v1alpha1.Shortage) time.Time {
	lasted := s.LastSeen.Sub(s.Since.Time)
	at := s.LastSeen.Add(min(max(lasted, minRetryDelay), maxRetryDelay))
	if !p.reached(at) {
		return at
	}
	for _, m := range p.staying {
		timeout := m.assigned.At.Add(maxRetryDelay)
		if m.retries(s) && m.refusal == nil && !m.failed() && !p.reached(timeout) {
			return timeout
		}
	}
	return at
}

// trialLaunch reports whether a Machine has just been assigned an offering of which nothing is
// known, so that other Machines should wait for the result. ends is when they stop waiting.
func (p *policyPass) trialLaunch(o offering) (ends time.Time, onTrial bool) {
	for _, m := range p.staying {
		age := p.Now.Sub(m.assigned.At)
		if m.offering != o || m.assigned.At.IsZero() || age >= shortageLifetime || age < -trialTimeout {
			continue
		}
		if !m.awaitsInstance() || m.refusal != nil || age >= trialTimeout {
			return time.Time{}, false
		}
		if timeout := m.assigned.At.Add(trialTimeout); !onTrial || timeout.Before(ends) {
			ends, onTrial = timeout, true
		}
	}
	return ends, onTrial
}

// maxNamedShortages limits how many shortages a message names.
const maxNamedShortages = 4

// describeShortages needs at least one shortage.
func describeShortages(known []v1alpha1.Shortage) string {
	var names []string
	for _, s := range known[:min(len(known), maxNamedShortages)] {
		name := shortOffering(s).String()
		if s.Reason != "" {
			name += " (" + s.Reason + ")"
		}
		names = append(names, name)
	}
	list := strings.Join(names, ", ")
	if more := len(known) - maxNamedShortages; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	if slices.ContainsFunc(known, func(s v1alpha1.Shortage) bool { return s.Reason != "" }) {
		return "cannot launch " + list
	}
	return "no capacity for " + list
}
