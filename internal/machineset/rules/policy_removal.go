package rules

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
)

// inChangingOrder yields the staying members, starting with the first to go. It chooses each
// afresh, because the policy's criteria change with every removal.
func (p *policyPass) inChangingOrder() iter.Seq[*member] {
	return func(yield func(*member) bool) {
		for left := slices.Clone(p.staying); len(left) > 0; {
			m := p.pickFirstToGo(left)
			if !yield(m) {
				return
			}
			left = drop(left, m)
		}
	}
}

// pickFirstToGo updates the policy's criteria for some members, and returns the first of them in RemovalOrder.
func (p *policyPass) pickFirstToGo(from []*member) *member {
	replacing := p.Policy.Status.Surge > 0 || slices.ContainsFunc(p.all, func(m *member) bool {
		return m.awaitsRollout() || m.warned
	})
	candidates := p.candidatesAmong(from)
	loads, shrinking := p.zoneLoads(), p.shrinking()
	for n, m := range from {
		due := m.isDue() || m.warned
		criteria := policyCriteria{
			unavailable:    replacing && !m.inService(),
			notReady:       replacing && conditions.ReadyOf(m.Machine).Status != corev1.ConditionTrue,
			replaced:       m.Machine.Annotations[ReplacedAnnotation] != "",
			outdated:       m.awaitsRollout(),
			unevictable:    m.awaitsRollout() && m.Pods.Unevictable != "",
			replacedAnyway: due && !shrinking,
		}
		if len(p.spec.Zones) > 0 {
			criteria.stuck = m.willNotWork()
			criteria.outsideZones = !p.hasZone(m.zone)
			criteria.zone = loads[m.zone]
		}
		candidates[n].policy = criteria
	}
	return from[slices.Index(candidates, slices.MinFunc(candidates, RemovalOrder(p.Set)))]
}

// countLeaving updates the policy's counts for a member that the plan deletes.
func (p *policyPass) countLeaving(m *member) {
	if slices.Contains(p.kept, m) {
		p.kept = drop(p.kept, m)
		return
	}
	if m.warned {
		p.warned = drop(p.warned, m)
	} else {
		p.addLoad(p.cachedLoads, m, -1)
	}
	p.leaving++
}
