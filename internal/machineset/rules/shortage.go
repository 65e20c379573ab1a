package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// shortageMemory is how long a refusal keeps Machines away.
	shortageMemory = 3 * time.Minute
	// invalidMemory is longer, for each discovery costs a Machine. An edit cuts it short.
	invalidMemory = time.Hour
	// longestAttempt is how long one launch can keep the shortages before it in mind.
	longestAttempt = 30 * time.Minute
	// When everything is short, each offer is tried again after as long as it has
	// been short, within these limits. So the wait doubles.
	firstRetry, lastRetry = 10 * time.Second, 2 * time.Minute

	// scoutWait is the longest that Machines wait to hear how the first has fared.
	scoutWait = 20 * time.Second
	// fewMachines are created without waiting for that.
	fewMachines = 3
)

// An offer is what a cloud can be short of.
type offer struct {
	instanceType, zone string
	market             v1alpha1.Market
}

func (o offer) String() string {
	text := o.instanceType
	if o.market == v1alpha1.Spot {
		text = "spot " + text
	}
	if o.zone != "" {
		text += " in " + o.zone
	}
	return text
}

func lacking(x v1alpha1.Shortage) offer { return offer{x.InstanceType, x.Zone, x.Market} }

func (t *setTemplate) offerOf(spec json.RawMessage) offer {
	o, ok := t.offers[string(spec)]
	if !ok && t.varier != nil {
		v := cloud.DefaultedVariant(t.varier, t.with(spec))
		if o = (offer{v.InstanceType, v.Zone, v1alpha1.Spot}); v.OnDemand {
			o.market = v1alpha1.OnDemand
		}
		t.offers[string(spec)] = o
	}
	return o
}

// turnedAway reports whether the Machine has a refusal that another option may escape.
func (m *member) turnedAway() bool {
	return m.refusal != nil && (m.refusal.Class == cloud.NoCapacity || m.unusable)
}

// shortage returns what is remembered against an offer, or nil.
func (s *steward) shortage(o offer) *v1alpha1.Shortage {
	known := s.plan.Status.Shortages
	if n := slices.IndexFunc(known, func(x v1alpha1.Shortage) bool { return lacking(x) == o }); n >= 0 {
		return &known[n]
	}
	return nil
}

// testing reports whether the Machine was sent to an offer after its last refusal.
func (m *member) testing(x *v1alpha1.Shortage) bool {
	return m.offer == lacking(*x) && m.assigned.At.After(x.LastSeen.Time)
}

// recallShortages learns from the Machines' refusals, and forgets what has expired
// or been disproved.
func recallShortages(s *steward) {
	known, now := &s.plan.Status.Shortages, stored(s.Now)
	edited := s.Policy.Status.ObservedGeneration != s.Policy.Generation ||
		s.Policy.Status.ObservedSetGeneration != s.Set.Generation
	*known = slices.DeleteFunc(*known, func(x v1alpha1.Shortage) bool {
		// A time far ahead came from another clock.
		return !s.varies() || edited && x.Reason == string(cloud.Invalid) ||
			x.LastSeen.After(s.Now.Add(shortageMemory)) ||
			slices.ContainsFunc(s.all, func(m *member) bool { return m.born() && m.testing(&x) })
	})
	s.findUnusable()
	for _, m := range s.all {
		// Nothing retries a Machine without authority, so its refusal would never lapse.
		if !s.varies() || !m.turnedAway() || !m.ours() {
			continue
		}
		x := s.shortage(m.offer)
		if x == nil {
			*known = append(*known, v1alpha1.Shortage{InstanceType: m.offer.instanceType, Zone: m.offer.zone,
				Market: m.offer.market, Since: now})
			x = s.shortage(m.offer)
		}
		if !x.Until.After(s.Now) || m.testing(x) && now.After(x.LastSeen.Time) ||
			mapi.IsFailed(m.Machine) && !s.invalid(m.offer) {
			x.LastSeen, x.Until, x.Reason, x.Message = now, stored(
				s.Now.Add(shortageMemory),
			), "", conditions.Clip(
				m.refusal.Message,
			)
			if m.unusable {
				x.Reason = string(m.refusal.Class)
			}
			if s.invalid(m.offer) {
				x.Until = stored(s.Now.Add(invalidMemory))
			}
		}
	}
	for n, x := range *known {
		if !x.Until.After(s.Now) && slices.ContainsFunc(s.all, func(m *member) bool { return s.goingRound(m, x) }) {
			(*known)[n].Until = stored(s.Now.Add(shortageMemory))
		}
	}
	*known = slices.DeleteFunc(*known, func(x v1alpha1.Shortage) bool { return s.due(x.Until.Time) })

	if s.exhausted() {
		for _, m := range s.all {
			if ready := conditions.ReadyOf(m.Machine); m.trouble == "" && ready.Reason == string(cloud.NoCapacity) {
				m.trouble = ready.Message
			}
		}
	}
}

// goingRound reports whether a Machine that met a shortage is still trying the other
// options. To forget it then would send the Machine back to the start.
func (s *steward) goingRound(m *member, x v1alpha1.Shortage) bool {
	return !m.born() && !mapi.IsFailed(m.Machine) && m.ours() && (m.refusal == nil || m.turnedAway()) &&
		!m.Machine.CreationTimestamp.After(x.LastSeen.Time) && s.Now.Sub(m.assigned.At) < longestAttempt
}

// exhausted reports whether everything that the policy allows is short.
func (s *steward) exhausted() bool {
	if len(s.plan.Status.Shortages) == 0 {
		return false
	}
	_, plentiful := s.firstPlentiful(s.options(nil))
	return !plentiful
}

// retryDue reports whether it is time for one Machine to try a short offer again.
func (s *steward) retryDue(x *v1alpha1.Shortage) bool {
	at := x.LastSeen.Add(min(max(x.LastSeen.Sub(x.Since.Time), firstRetry), lastRetry))
	return s.due(at) && !slices.ContainsFunc(s.staying, func(m *member) bool {
		return m.testing(x) && m.refusal == nil && !mapi.IsFailed(m.Machine) && !s.due(m.assigned.At.Add(lastRetry))
	})
}

// scouting reports whether a Machine has just been sent to an offer of which
// nothing is known, so that others should wait for its answer.
func (s *steward) scouting(o offer) bool {
	var until time.Time
	for _, m := range s.staying {
		age := s.Now.Sub(m.assigned.At)
		if m.offer != o || m.assigned.At.IsZero() || age >= shortageMemory || age < -scoutWait {
			continue
		}
		if m.born() || m.refusal != nil || mapi.IsFailed(m.Machine) || age >= scoutWait {
			return false
		}
		if end := m.assigned.At.Add(scoutWait); until.IsZero() || end.Before(until) {
			until = end
		}
	}
	return !until.IsZero() && !s.due(until)
}

func (s *steward) describeShortages() string {
	known := s.plan.Status.Shortages
	name := func(x v1alpha1.Shortage) string {
		if x.Reason != "" {
			return fmt.Sprintf("%s (%s)", lacking(x), x.Reason)
		}
		return lacking(x).String()
	}
	text := "no capacity for " + name(known[0])
	if slices.ContainsFunc(known, func(x v1alpha1.Shortage) bool { return x.Reason != "" }) {
		text = "cannot launch " + name(known[0])
	}
	for n, x := range known[1:] {
		if n == 3 {
			return fmt.Sprintf("%s and %d more", text, len(known)-1-n)
		}
		text += ", " + name(x)
	}
	return text
}
