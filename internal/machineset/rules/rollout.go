package rules

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
)

// Bounds returns a rollout's maxSurge and maxUnavailable for a number of replicas.
// Where both round to zero, one Machine may be unavailable, as in a Deployment.
func Bounds(r *v1alpha1.Rollout, replicas int) (surge, unavailable int) {
	// The schema admits only counts and percentages.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(r.MaxSurge, intstr.FromInt32(1)), replicas,
		true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(r.MaxUnavailable, intstr.FromInt32(0)),
		replicas, false)
	if surge <= 0 && unavailable <= 0 {
		unavailable = 1
	}
	return min(max(surge, 0), replicas), min(max(unavailable, 0), replicas)
}

func (s *steward) maxSurge() int {
	if s.spec.Rollout == nil {
		return 0
	}
	surge, _ := Bounds(s.spec.Rollout, s.replicas)
	return surge
}

func (s *steward) paused() bool { return s.spec.Rollout != nil && s.spec.Rollout.Paused }

// spare is how many Machines there may be beyond the replicas: one for each that
// has yet to be replaced, within maxSurge. A pause keeps what there is, and no more.
func (s *steward) spare() int {
	surge := s.maxSurge()
	if s.abandoned() && s.replicas > 0 {
		// A percentage has shrunk with the replicas.
		surge = max(surge, int(s.Policy.Status.Surge))
	}
	spare := min(surge, count(s.staying, (*member).replaceable))
	if s.paused() {
		return min(spare, int(s.Policy.Status.Surge))
	}
	return spare
}

// honourScaleDown removes the Machines that the autoscaler annotated before it
// lowered the replicas. Otherwise one that it has drained could pass for the surge.
func honourScaleDown(s *steward) {
	keep := max(len(s.staying)-(int(s.Policy.Status.Desired)-s.replicas), s.replicas)
	s.removeSurplus(func() int { return len(s.staying) - keep }, func(m *member) bool { return annotated(m.Machine) })
}

// rollOut deletes as many old Machines as availability allows.
//
// An old Machine that is merely not ready counts as if it were. It goes first, but
// only as fast as any other, so Nodes that are cut off are not all deleted at once.
func rollOut(s *steward) {
	if s.paused() || s.abandoned() || !slices.ContainsFunc(s.staying, (*member).replaceable) {
		return
	}
	if len(s.staying) > s.replicas+s.maxSurge() &&
		slices.ContainsFunc(s.candidates(s.staying), func(c *Candidate) bool { return c.standIn }) {
		// The surplus comes of a restore. The stand-ins go, and then the rollout keeps its bounds.
		return
	}
	isOld := func(m *member) bool { return m.replaceable() || s.chosen(m) }
	for _, m := range those(s.staying, (*member).replaceable) {
		if m.worthless() && s.mayDelete() {
			s.retire(m)
		}
	}
	floor := s.replicas - s.slack()
	for s.mayDelete() && slices.ContainsFunc(s.staying, (*member).replaceable) &&
		count(s.staying, func(m *member) bool { return isOld(m) || m.available }) > floor {
		m := s.firstToGo(those(s.staying, isOld))
		if m.available && !s.chosen(m) && count(s.staying, isAvailable) <= floor {
			return
		}
		if !s.retire(m) {
			return
		}
	}
}

// chosen reports whether somebody has singled the Machine out to go first.
func (s *steward) chosen(m *member) bool {
	everyone := s.Set.Spec.Template.Annotations
	return m.pinned == "" && annotated(m.Machine) &&
		everyone[mapi.DeleteAnnotation]+everyone[mapi.OldDeleteAnnotation] == ""
}

// retire reports whether the Machine goes.
func (s *steward) retire(m *member) bool {
	switch {
	case len(s.staying) > s.replicas+s.maxSurge():
		// The set is shrinking, so nothing waits for this drain.
		s.remove(m)
		return true
	case m.outdated == "":
		return s.replace(m, disruptionrules.Rollout, "it has the delete annotation")
	}
	return s.replace(m, disruptionrules.Rollout, m.outdated)
}

// slack is as much of maxUnavailable as may be used now. That is none until a new
// Machine has proved the template, and none while one is in trouble. Without any
// surge, one old Machine has to make way for the proof.
func (s *steward) slack() int {
	surge, unavailable := Bounds(s.spec.Rollout, s.replicas)
	updated := those(s.staying, func(m *member) bool { return m.outdated == "" })
	switch {
	case slices.ContainsFunc(updated, func(m *member) bool { return m.trouble != "" }):
		return 0
	case slices.ContainsFunc(updated, isAvailable):
		return unavailable
		//plant:unproved-template
	case surge == 0 && len(updated) == 0:
		return min(unavailable, 1)
	}
	return 0
}

// shrink removes the Machines that neither the replicas nor a rollout call for.
func shrink(s *steward) {
	s.removeSurplus(func() int { return len(s.staying) - s.replicas - s.spare() }, func(*member) bool { return true })
}

// wanted is how many Machines to create. A Machine that is still draining takes up
// room in the surge. Up to the replicas only the rollout's own do, so what anybody
// else deletes is replaced at once, as in any set.
func (s *steward) wanted() int {
	missing := s.replicas - len(s.staying)
	if s.spec.Rollout == nil {
		return missing
	}
	room := missing + s.maxSurge()
	refill := min(missing, room-s.rolled-s.misled)
	if s.paused() || s.abandoned() {
		return refill
	}
	//plant:surge-room
	return max(refill, min(missing+s.spare(), room-s.leaving-len(s.warned)))
}

func grow(s *steward) {
	wanted := s.wanted()
	atRisk, sent, scouted := s.atRisk(), map[offer]int{}, map[offer]bool{}
	for range min(wanted, burstFor(len(s.all))) {
		o, plentiful := s.safest(atRisk)
		m := s.newMember(o)
		// Only the first that is sent can change the answer.
		if sent[o.offer]++; sent[o.offer] <= 2 {
			scouted[o.offer] = plentiful && wanted > fewMachines && s.scouting(o.offer)
		}
		if scouted[o.offer] {
			// It keeps its place, so that the others still spread evenly.
			s.held++
		} else {
			s.plan.Step.Create = append(s.plan.Step.Create, m.Machine)
		}
		s.staying = append(s.staying, m)
		s.weigh(s.load, m, 1)
	}
	surge := min(max(len(s.staying)-s.held-s.replicas, 0), s.spare())
	s.plan.Status.Surge, s.plan.Spare = int32(surge), surge+len(s.warned)
}
