package rules

import (
	"cmp"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (p *policyPass) upToDateCondition() metav1.Condition {
	const kind = v1alpha1.UpToDate
	status := p.plan.Status
	// Scaling and failures do not reopen a rollout that was complete.
	finishing := meta.IsStatusConditionFalse(p.Policy.Status.Conditions, kind) &&
		status.UpdatedAvailable < status.Desired
	if !p.anyDue && p.leavingAsPlanned() == 0 && !finishing {
		return met(kind, v1alpha1.ReasonComplete, cmp.Or(p.describeOlderImages(), "every Machine matches the template"))
	}
	done := min(status.UpdatedAvailable, status.Desired)
	progress := fmt.Sprintf("%d of %d Machines are updated and available", done, status.Desired)
	reason, detail := p.rolloutState()
	return unmet(kind, reason, progress+detail)
}

// rolloutState returns the reason for an unfinished rollout's condition, and the end of its message. If
// that names a rule of the gate, it also puts the rule into the status.
func (p *policyPass) rolloutState() (reason, detail string) {
	const rolling, stalled = v1alpha1.ReasonRollingOut, v1alpha1.ReasonRolloutStalled
	step := p.plan.Step
	outdated := filter(p.all, func(m *member) bool { return m.isDue() && !m.awaitsReturn() })
	hold, held := p.firstHold(disruptionrules.Cause.IsPlanned)
	// Once the canaries are made, the rollout waits for its promotion before it waits for the gate.
	held = held && p.canaryLetsOneGo()
	blocked := p.drainBlockedTooLong()
	troubled := filter(p.all, func(m *member) bool { return m.upToDate() && m.inTrouble() })
	starting := filter(p.all, func(m *member) bool { return m.upToDate() && !m.available && !m.inTrouble() })
	switch failure, scalingFailed := p.scalingFailure(); {
	case len(outdated) > 0 && !slices.ContainsFunc(outdated, (*member).awaitsRollout):
		exemption := outdated[0].exemption
		detail = "; no other can be replaced: " + example(outdated, exemption.Message)
		if exemption.Reason == v1alpha1.ReasonControlPlane {
			return v1alpha1.ReasonControlPlane, detail
		}
		return stalled, detail
	case p.paused() && len(outdated) > 0:
		return v1alpha1.ReasonRolloutPaused, "; spec.rollout.paused holds the rest"
	case p.abandoned():
		last := p.plan.Status.Abandoned
		return stalled, fmt.Sprintf("; Machine %s was marked for deletion before it worked, so no other is tried "+
			"until the template changes or muster rollout restart is run: %s", last.Machine, last.Message)
	case scalingFailed:
		return stalled, "; " + failure
	case blocked != nil:
		return stalled, fmt.Sprintf("; Machine %s has not drained within %s: %s",
			blocked.Name, p.progressDeadline(), conditions.ReadyOf(blocked).Message)
	case held && !hold.Intended():
		p.plan.Status.HeldBy = hold.Reason
		return stalled, "; " + hold.String()
	case held && len(troubled) == 0, hold.Cause == disruptionrules.Return:
		p.plan.Status.HeldBy = hold.Reason
		return v1alpha1.ReasonRolloutHeld, "; " + hold.String()
	case len(step.Replace) > 0:
		return rolling, "; deleting Machine " + step.Replace[0].From.Name
	case len(step.Delete) > 0:
		return rolling, "; deleting Machine " + step.Delete[0].Name
	case p.returnWait != nil && len(outdated) == 0:
		return p.returnWait.Reason, "; " + p.returnWait.Message
	case len(step.Create)+p.deferredCreates > 0:
		return rolling, cmp.Or(p.describeDeferredCreates(), "; creating the next")
	case len(starting) > 0:
		why := readyMessage(starting[0].Machine, "it has not been ready for long enough")
		return rolling, "; waiting for " + example(starting, why)
	case len(troubled) > 0 && p.leavingAsPlanned() == 0:
		return stalled, "; " + example(troubled, troubled[0].trouble)
	case len(p.Leaving) > 0:
		m := slices.MinFunc(p.Leaving, func(a, b *machinev1.Machine) int {
			return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		why := readyMessage(m, "its deletion has just begun")
		return rolling, fmt.Sprintf("; waiting for Machine %s to go: %s", m.Name, why)
	case !p.canaryLetsOneGo():
		return v1alpha1.ReasonRolloutPaused, p.describeCanary()
	}
	if down := filter(p.all, func(m *member) bool { return !m.available && m.maintenance() == "" }); len(down) > 0 {
		why := readyMessage(down[0].Machine, "its Node is not ready")
		return stalled, "; no Machine can be spared until others are available: " + example(down, why)
	}
	// An old Machine under maintenance is the next to go, so it is not what the rollout waits for.
	busy := filter(p.all, func(m *member) bool { return !m.mayRollSoon() && m.maintenance() != "" })
	if len(busy) > 0 {
		return v1alpha1.ReasonWaitingForNodes, "; no Machine can be spared until others are back in service: " +
			example(busy, busy[0].maintenance())
	}
	return rolling, ""
}

// drainBlockedTooLong returns a Machine that planned work deleted, and whose drain is still blocked after the progress
// deadline. It returns nil if there is none.
func (p *policyPass) drainBlockedTooLong() (blocked *machinev1.Machine) {
	for _, m := range p.Leaving {
		planned := disruptionrules.Cause(m.Annotations[ReplacedAnnotation]).IsPlanned()
		if !planned || conditions.ReadyOf(m).Reason != conditions.DrainBlocked {
			continue
		}
		deadline := m.DeletionTimestamp.Add(p.progressDeadline())
		p.requeueAt(deadline)
		firstByName := blocked == nil || m.Name < blocked.Name
		if p.reached(deadline) && firstByName {
			blocked = m
		}
	}
	return blocked
}
