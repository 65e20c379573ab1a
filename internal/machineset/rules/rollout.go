package rules

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// Bounds returns a rollout's maxSurge and maxUnavailable for a number of replicas.
// Where both round to zero, one Machine may be unavailable, as in a Deployment.
func Bounds(r *v1alpha1.Rollout, replicas int) (surge, unavailable int) {
	maxSurge := intstr.ValueOrDefault(r.MaxSurge, intstr.FromInt32(1))
	maxUnavailable := intstr.ValueOrDefault(r.MaxUnavailable, intstr.FromInt32(0))
	// These cannot fail, because the schema admits only counts and percentages.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(maxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(maxUnavailable, replicas, false)
	if surge <= 0 && unavailable <= 0 {
		unavailable = 1
	}
	return min(max(surge, 0), replicas), min(max(unavailable, 0), replicas)
}

func (p *policyPass) maxSurge() int {
	if p.spec.Rollout == nil {
		return 0
	}
	surge, _ := Bounds(p.spec.Rollout, p.replicas)
	return surge
}

func (p *policyPass) paused() bool { return p.spec.Rollout != nil && p.spec.Rollout.Paused }

// restart returns the policy's rollout.restart, or "".
func (p *policyPass) restart() string { return ptr.Deref(p.spec.Rollout, v1alpha1.Rollout{}).Restart }

// rollingOut reports whether a rollout has Machines left to replace.
func (p *policyPass) rollingOut() bool {
	return slices.ContainsFunc(p.staying, (*member).awaitsRollout)
}

// beyondMaxSurge reports whether the set has more Machines than any rollout would give it.
func (p *policyPass) beyondMaxSurge() bool { return len(p.staying) > p.replicas+p.maxSurge() }

// rolloutSurge returns how many Machines there may be beyond the replicas: one for each Machine
// that has yet to be replaced, within maxSurge. A paused rollout keeps its surge, and adds none.
func (p *policyPass) rolloutSurge() int {
	limit := p.maxSurge()
	if p.abandoned() && p.replicas > 0 {
		// The autoscaler has lowered the replicas, so a maxSurge that is a percentage has shrunk too.
		limit = max(limit, int(p.Policy.Status.Surge))
	}
	surge := min(limit, count(p.staying, (*member).awaitsRollout))
	if p.paused() {
		return min(surge, int(p.Policy.Status.Surge))
	}
	return surge
}

// removeAutoscalersChoice deletes the Machines that the autoscaler annotated before it lowered
// the replicas. Otherwise a Machine that the autoscaler has drained could be kept as surge.
func removeAutoscalersChoice(p *policyPass) {
	lowered := int(p.Policy.Status.Desired) - p.replicas
	keep := max(len(p.staying)-lowered, p.replicas)
	surplus := func() int { return len(p.staying) - keep }
	p.scaleDown(surplus, func(m *member) bool { return hasDeleteAnnotation(m.Machine.Annotations) })
}

// rollOut deletes as many old Machines as availability allows.
//
// An old Machine whose Node is merely not ready, cordoned or being updated counts as if it were available. It goes
// first, but only as fast as any other, so Nodes that are cut off are not all deleted at once.
func rollOut(p *policyPass) {
	if p.paused() || p.abandoned() || !p.rollingOut() {
		return
	}
	isSubstitute := func(c *Candidate) bool { return c.substitute }
	if p.beyondMaxSurge() && slices.ContainsFunc(p.candidatesAmong(p.staying), isSubstitute) {
		// A restore caused the surplus. removeSurplus deletes the substitutes first, and then the
		// rollout can keep its bounds.
		return
	}
	for _, m := range filter(p.staying, (*member).awaitsRollout) {
		if m.willNotWork() && p.mayDelete() {
			p.tryDeleteOld(m)
		}
	}
	isOld := func(m *member) bool { return m.awaitsRollout() || p.markedForDeletion(m) }
	oldOrAvailable := func(m *member) bool { return isOld(m) || m.inService() }
	minAvailable := p.replicas - p.usableUnavailability()
	for p.mayDelete() && p.rollingOut() && count(p.staying, oldOrAvailable) > minAvailable {
		m := p.pickFirstToGo(filter(p.staying, isOld))
		needed := m.inService() && !p.markedForDeletion(m) && count(p.staying, (*member).inService) <= minAvailable
		if needed || !p.tryDeleteOld(m) {
			return
		}
	}
}

// markedForDeletion reports whether somebody has singled the Machine out with the delete
// annotation. An annotation that is in the template singles out no Machine.
func (p *policyPass) markedForDeletion(m *member) bool {
	return !m.exempt() && hasDeleteAnnotation(m.Machine.Annotations) &&
		!hasDeleteAnnotation(p.Set.Spec.Template.Annotations)
}

// tryDeleteOld deletes a Machine for the rollout, and returns false if the gate makes that wait.
func (p *policyPass) tryDeleteOld(m *member) bool {
	if p.beyondMaxSurge() {
		// The set is shrinking, so the Machine gets no replacement and nothing waits for its drain.
		p.remove(m)
		return true
	}
	return p.tryReplace(m, disruptionrules.Rollout, cmp.Or(m.difference, "it has the delete annotation"))
}

// usableUnavailability returns how much of maxUnavailable may be used now. That is none until a
// new Machine has proved the template, and none while a new Machine is in trouble. Without any
// surge, one old Machine has to make way for the first new Machine.
func (p *policyPass) usableUnavailability() int {
	surge, unavailable := Bounds(p.spec.Rollout, p.replicas)
	updated := filter(p.staying, (*member).upToDate)
	// A Machine with an older image proves nothing about the template's.
	exact := filter(updated, func(m *member) bool { return !m.olderImage })
	switch {
	case slices.ContainsFunc(updated, (*member).stallsRollout):
		return 0
	case slices.ContainsFunc(exact, (*member).isAvailable):
		return unavailable
	//plant:unproved-template
	case surge == 0 && len(exact) == 0:
		return min(unavailable, 1)
	}
	return 0
}

// roomToCreate returns how many Machines to create, given how many the set lacks of its replicas.
//
// Every Machine that is still draining takes up room in the surge. Only the policy's own deletions
// can delay a return to the replicas, so a Machine that anybody else deletes is replaced at once,
// as in any set.
func (p *policyPass) roomToCreate(missing int) int {
	if p.spec.Rollout == nil {
		return missing
	}
	room := missing + p.maxSurge()
	ownDeletions := p.leavingByCause[disruptionrules.Rollout] + p.leavingByCause[disruptionrules.Fallback]
	refill := min(missing, room-ownDeletions)
	if p.paused() || p.abandoned() {
		return refill
	}
	//plant:surge-room
	return max(refill, min(missing+p.rolloutSurge(), room-p.leaving-len(p.warned)))
}

// recordSurge records how many Machines the set has beyond its replicas once the plan is carried out.
func recordSurge(p *policyPass) {
	extra := max(len(p.staying)-p.deferredCreates-p.replicas, 0)
	surge := min(extra, p.rolloutSurge())
	p.plan.Status.Surge = int32(surge)
	p.plan.AllowedExtra = surge + len(p.warned)
}
