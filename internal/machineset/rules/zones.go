package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
)

// A load is what one zone holds.
type load struct{ all, old int }

func (s *steward) loads(without *member) map[string]load {
	if s.load == nil {
		s.load = map[string]load{}
		for _, m := range s.staying {
			s.weigh(s.load, m, 1)
		}
	}
	loads := maps.Clone(s.load)
	if without != nil {
		s.weigh(loads, without, -1)
	}
	return loads
}

// weigh adds a Machine to its zone's load, or takes it away, if the loads are kept.
func (s *steward) weigh(loads map[string]load, m *member, n int) {
	if loads == nil {
		return
	}
	l := loads[m.zone]
	l.all += n
	if m.replaceable() && !s.paused() {
		l.old += n
	}
	loads[m.zone] = l
}

// emptiestZones orders the policy's zones for a new Machine, or one that moves. It
// counts first those that will outlast a rollout, so that the rollout ends even.
// Zones that are cut off come last.
func (s *steward) emptiestZones(moving *member) []v1alpha1.Zone {
	if len(s.spec.Zones) == 0 {
		return []v1alpha1.Zone{{}}
	}
	loads := s.loads(moving)
	home := first(func(z v1alpha1.Zone) bool { return moving != nil && moving.zone == z.Name })
	cutOff := s.cutOffZones()
	reachable := first(func(z v1alpha1.Zone) bool { return !cutOff[z.Name] })
	return slices.SortedStableFunc(slices.Values(s.spec.Zones), func(a, b v1alpha1.Zone) int {
		x, y := loads[a.Name], loads[b.Name]
		return cmp.Or(reachable(a, b), cmp.Compare(x.all-x.old, y.all-y.old), cmp.Compare(x.all, y.all), home(a, b))
	})
}

func (s *steward) spreadsOver(zone string) bool {
	return slices.ContainsFunc(s.spec.Zones, func(z v1alpha1.Zone) bool { return z.Name == zone })
}

// misplaced reports whether the policy did not choose the Machine's zone, and that zone
// is none of its own or has more than its share.
func (s *steward) misplaced(m *member) bool {
	if len(s.spec.Zones) == 0 || m.assigned.Zone != "" || m.zone == "" && !m.waiting {
		return false
	}
	share, l := (s.replicas+len(s.spec.Zones)-1)/len(s.spec.Zones), s.loads(nil)[m.zone]
	return !s.spreadsOver(m.zone) || l.all-l.old > share
}

// spreadUnplaced evens out the zones of a set that was created before its policy. Of the
// misplaced Machines it moves those without an instance, and then replaces those that are
// still starting, which have never held a pod.
func spreadUnplaced(s *steward) {
	unplaced := those(s.staying, func(m *member) bool {
		return s.misplaced(m) && m.pinned == "" && m.outdated == "" && m.Node == nil &&
			m.Machine.Status.NodeRef == nil && !mapi.IsFailed(m.Machine) && !m.restored()
	})
	for _, m := range those(unplaced, func(m *member) bool { return m.waiting }) {
		if o, plentiful := s.firstPlentiful(s.options(m)); s.misplaced(m) && plentiful && o.offer.zone != m.zone {
			s.move(m, o)
			m.edit.Reason, m.edit.Message = "Spreading", fmt.Sprintf("Machine %s moves to %s, to even out the zones",
				m.Machine.Name, m.zone)
		}
	}
	for _, m := range unplaced {
		starting := s.Now.Sub(m.Machine.CreationTimestamp.Time) < s.progressDeadline()
		if !m.waiting && starting && s.misplaced(m) && s.mayDelete() {
			s.replace(m, disruptionrules.Zones,
				fmt.Sprintf("it was launched in %s before the policy's zones applied, and has not joined yet", m.zone))
		}
	}
}

// zoneCounts lists the policy's zones, and then any other that has a Machine.
func (s *steward) zoneCounts() []v1alpha1.ZoneStatus {
	if len(s.Policy.Spec.Zones) == 0 {
		return nil
	}
	var counts []v1alpha1.ZoneStatus
	for _, z := range s.Policy.Spec.Zones {
		counts = append(counts, v1alpha1.ZoneStatus{Name: z.Name})
	}
	for _, m := range those(s.all, func(m *member) bool { return m.zone != "" }) {
		n := slices.IndexFunc(counts, func(z v1alpha1.ZoneStatus) bool { return z.Name == m.zone })
		if n < 0 {
			n, counts = len(counts), append(counts, v1alpha1.ZoneStatus{Name: m.zone})
		}
		counts[n].Replicas++
		if m.available {
			counts[n].Available++
		}
	}
	return counts
}
