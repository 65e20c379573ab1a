package rules

import disruptionrules "github.com/muster/muster/internal/disruption/rules"

// This file tells a scale-down from a surplus that nobody asked for: a surge that is no longer needed, a second
// leader's extra Machine, or the replacement of a Machine that may stay after all. The gate holds only such a surplus.

// findScaleDown works out how many Machines are left when the set has lost as many as it was asked to.
func findScaleDown(p *policyPass) {
	status, found := p.Policy.Status, len(p.staying)
	asked := int(status.Desired) - p.replicas
	if status.ScalingDownTo > 0 {
		asked += max(found-int(status.ScalingDownTo), 0)
	}
	// A new policy may have come with a scale-down, and cannot know.
	isNew := status.Desired == 0 && status.Replicas == 0
	if isNew || p.replicas == 0 {
		asked = found
	}
	p.askedToLose = max(min(asked, found-p.replicas), 0)
	p.scaleDownTo = found - p.askedToLose
}

// scalingDown reports whether the set has yet to lose a Machine because its replicas were lowered.
func (p *policyPass) scalingDown() bool { return p.askedToLose > 0 && len(p.staying) > p.scaleDownTo }

// recordScaleDown carries a scale-down over to the next pass, which finds the new replicas in the status. It records a
// size rather than a number to remove, because the status is stored before the deletions, and those may fail.
func recordScaleDown(p *policyPass) {
	p.plan.Status.ScalingDownTo = 0
	// A Machine that the rollout keeps as its surge is the rollout's from now on.
	unfinished := len(p.staying)-p.replicas > p.rolloutSurge()
	underWay := unfinished || len(p.plan.Step.Delete) > 0
	if p.askedToLose > 0 && p.replicas > 0 && underWay {
		p.plan.Status.ScalingDownTo = int32(p.scaleDownTo + len(p.plan.Step.Create))
	}
}

// postponeScaleDown is recordScaleDown for a pass that only adopts Machines.
func postponeScaleDown(p *policyPass) {
	findScaleDown(p)
	recordScaleDown(p)
}

func (p *policyPass) tryRemoveSurplus(m *member) bool {
	p.surgeHeld = !p.tryReplace(m, disruptionrules.Surge, "the set has more Machines than it needs")
	return !p.surgeHeld
}
