package rules

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// takeOnDemandPlace counts a member against fallback.maxOnDemand if it is assigned to on-demand. A member keeps its
// place until the pass ends, because the write that moves or deletes it may fail while another Machine's succeeds.
//
// A Machine that is being deleted is no member, and has no place. Its drain may be waiting for its replacement.
func (p *policyPass) takeOnDemandPlace(m *member) {
	if ended := m.failed() && m.instanceLost(); m.assigned.OnDemand && !ended && !m.hasOnDemandPlace {
		m.hasOnDemandPlace = true
		p.onDemandPlaces++
	}
}

// maxOnDemand returns fallback.maxOnDemand as a count, and whether there is one.
func (p *policyPass) maxOnDemand() (limit int, limited bool) {
	f := p.fallback()
	if !f.OnDemand || f.MaxOnDemand == nil {
		return 0, false
	}
	// This cannot fail, because the schema admits only counts and percentages.
	limit, _ = intstr.GetScaledValueFromIntOrPercent(f.MaxOnDemand, p.replicas, false)
	return limit, true
}

// onDemandFull reports whether maxOnDemand has no place for a Machine that moves or, if moving is nil, for a new one.
//
// An on-demand Machine that a rollout is about to replace shares its place with its replacement, within maxSurge.
// Otherwise a set that is at the limit could not roll. A Machine that only makes up the replicas lets no old Machine
// go, and so gets no shared place.
func (p *policyPass) onDemandFull(moving *member) bool {
	limit, limited := p.maxOnDemand()
	others := p.onDemandPlaces
	if moving != nil && moving.hasOnDemandPlace {
		others--
	}
	if !limited || others < limit {
		return false
	}
	makesUpReplicas := func(m *member) bool {
		hasOrGetsInstance := m.hasProviderID() || m.hasOnDemandPlace
		return m != moving && hasOrGetsInstance
	}
	if p.paused() || count(p.staying, makesUpReplicas) < p.replicas {
		return true
	}
	shared := count(p.all, func(m *member) bool { return m.hasOnDemandPlace && m.mayRollSoon() })
	return others >= limit+min(shared, p.maxSurge())
}

// triesOnDemand reports whether a Machine has a place under maxOnDemand, and an option left that the others lack.
func (p *policyPass) triesOnDemand(m *member) bool {
	if _, limited := p.maxOnDemand(); !limited || !m.hasOnDemandPlace {
		return false
	}
	_, hasCapacity := p.bestOption(p.options(m))
	return hasCapacity
}

// describeOnDemandLimit returns "" unless maxOnDemand keeps new Machines from on-demand.
func (p *policyPass) describeOnDemandLimit() string {
	if !p.onDemandFull(nil) {
		return ""
	}
	limit, _ := p.maxOnDemand()
	return fmt.Sprintf(" (spec.fallback.maxOnDemand allows %d on-demand, and the set has %d)", limit, p.onDemandPlaces)
}

// onDemandLimitProblems reports a limit that has nothing to limit.
func (p *policyPass) onDemandLimitProblems() []string {
	if f := p.Policy.Spec.Fallback; f == nil || f.MaxOnDemand == nil || f.OnDemand {
		return nil
	}
	return []string{"spec.fallback.maxOnDemand: needs onDemand, without which no Machine falls back to on-demand"}
}
