package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
)

// candidates appraises the members when a rule first needs that, for most passes remove nothing.
func (s *steward) candidates(of []*member) []*Candidate {
	if len(s.all) > 0 && s.all[0].candidate == nil {
		found := make([]Member, len(s.all))
		for n, m := range s.all {
			found[n] = m.Member
		}
		for n, c := range Candidates(found, s.Now) {
			s.all[n].candidate = c
		}
	}
	candidates := make([]*Candidate, len(of))
	for n, m := range of {
		candidates[n] = m.candidate
	}
	return candidates
}

// firstToGo gives RemovalOrder the policy's criteria, which change with every removal.
func (s *steward) firstToGo(from []*member) *member {
	replacing := s.Policy.Status.Surge > 0 || slices.ContainsFunc(s.all, func(m *member) bool {
		return m.replaceable() || m.warned
	})
	candidates, loads := s.candidates(from), s.loads(nil)
	for n, m := range from {
		criteria := policyCriteria{
			unavailable: replacing && !m.available,
			notReady:    replacing && conditions.ReadyOf(m.Machine).Status != corev1.ConditionTrue,
			replaced:    m.Machine.Annotations[ReplacedAnnotation] != "",
			outdated:    m.replaceable(),
		}
		if len(s.spec.Zones) > 0 {
			criteria.stuck, criteria.outsideZones, criteria.zone = m.worthless(), !s.spreadsOver(m.zone), loads[m.zone]
		}
		candidates[n].policy = criteria
	}
	return from[slices.Index(candidates, slices.MinFunc(candidates, RemovalOrder(s.Set)))]
}

// removeSurplus removes Machines, in the order of removal, for as long as there is a
// surplus and the next one is eligible.
func (s *steward) removeSurplus(surplus func() int, eligible func(*member) bool) {
	if surplus() <= 0 {
		return
	}
	from := slices.Clone(s.staying)
	down := newScaleDown(s.Set, s.candidates(from), s.OtherControlPlane, s.Now)
	for surplus() > 0 && len(from) > 0 && s.mayDelete() {
		m := s.firstToGo(from)
		if !eligible(m) || down.awaitsRestore(m.candidate, surplus()) {
			break
		}
		if down.release(m.candidate) {
			s.remove(m)
		}
		from = slices.DeleteFunc(from, func(other *member) bool { return other == m })
	}
	if surplus() > 0 {
		s.plan.Step.Wait = down.wait
	}
}
