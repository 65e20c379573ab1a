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
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func met(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func unmet(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// writeStatus fills in the policy's status. The counts describe the set as it was found, and the
// conditions say what the set waits for after this step.
func (p *policyPass) writeStatus() {
	p.writeCounts()
	others := []metav1.Condition{p.accepted}
	if p.spec.Rollout != nil {
		others = append(others, p.upToDateCondition())
	}
	if p.hasVariants() {
		others = append(others, p.capacityCondition())
	}
	if p.spec.ReplaceFailed || p.spec.ReplaceOnRebalance {
		others = append(others, p.healthyCondition())
	}
	all := append([]metav1.Condition{p.readyCondition(others)}, others...)
	for n := range all {
		c := &all[n]
		c.Message = conditions.Clip(c.Message)
		c.ObservedGeneration = p.Policy.Generation
		c.LastTransitionTime = asStored(p.Now)
		old := meta.FindStatusCondition(p.Policy.Status.Conditions, c.Type)
		if old != nil && old.Status == c.Status && old.Reason == c.Reason {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	p.plan.Status.Conditions = all
}

func (p *policyPass) writeCounts() {
	status := &p.plan.Status
	if p.Set == nil {
		// The next set of this name starts afresh.
		*status = v1alpha1.MachineSetPolicyStatus{}
	} else {
		status.ObservedSetGeneration = p.Set.Generation
		status.Desired = int32(mapi.Replicas(p.Set))
	}
	status.ObservedGeneration = p.Policy.Generation
	tally := func(is func(*member) bool) int32 { return int32(count(p.all, is)) }
	status.Replicas = int32(len(p.all))
	status.Deleting = int32(len(p.Leaving))
	status.Updated = tally((*member).upToDate)
	status.Outdated = status.Replicas - status.Updated
	status.OlderImage = tally(func(m *member) bool { return m.olderImage })
	status.Available = tally((*member).isAvailable)
	status.UpdatedAvailable = tally(func(m *member) bool { return m.upToDate() && m.available })
	status.Stuck = tally((*member).inTrouble)
	status.Fallback = tally(func(m *member) bool { return IsFallback(m.Machine) })
	status.Zones = p.zoneCounts()
	if p.Set != nil && p.obstacle != nil {
		// The policy is not in force and has no members, so the counts come from the set's status.
		status.Replicas, status.Available = p.Set.Status.Replicas, p.Set.Status.AvailableReplicas
		status.Zones = nil
	}
}

func (p *policyPass) readyCondition(others []metav1.Condition) metav1.Condition {
	const kind = v1alpha1.Ready
	// An unsupported field stays unsupported, so it is reported last, where it hides no other problem.
	urgent := func(c metav1.Condition) bool {
		return c.Status == metav1.ConditionFalse && c.Reason != v1alpha1.ReasonUnsupported
	}
	if n := slices.IndexFunc(others, urgent); n >= 0 {
		return unmet(kind, others[n].Reason, others[n].Message)
	}
	status, step := p.plan.Status, p.plan.Step
	switch failure, scalingFailed := p.scalingFailure(); {
	case scalingFailed:
		return unmet(kind, v1alpha1.ReasonScalingFailed, failure)
	case p.gateWait != nil:
		return unmet(kind, p.gateWait.Reason, p.gateWait.Message)
	case step.Wait.Reason != "":
		return unmet(kind, v1alpha1.ReasonScaling, step.Wait.Message)
	case status.Replicas != status.Desired:
		message := fmt.Sprintf("has %d Machines and wants %d", status.Replicas, status.Desired)
		return unmet(kind, v1alpha1.ReasonScaling, message+p.describeDeferredCreates())
	case status.Available < status.Desired:
		message := fmt.Sprintf("%d of %d Machines are available", status.Available, status.Desired)
		if troubled := filter(p.all, (*member).inTrouble); len(troubled) > 0 {
			message += "; " + example(troubled, troubled[0].trouble)
		}
		return unmet(kind, v1alpha1.ReasonMachinesNotReady, message)
	case len(step.Patch) > 0:
		return unmet(kind, v1alpha1.ReasonSyncing, "updating the metadata of Machine "+step.Patch[0].From.Name)
	case p.accepted.Status == metav1.ConditionFalse:
		return unmet(kind, p.accepted.Reason, p.accepted.Message)
	}
	if misplaced := filter(p.staying, p.misplaced); len(misplaced) > 0 {
		why := "the policy did not place it, and " + misplaced[0].zone +
			" has more than its share; delete such Machines, or restart a rollout, to even out the zones"
		return met(kind, v1alpha1.ReasonZonesUneven, example(misplaced, why))
	}
	return met(kind, v1alpha1.ReasonSettled, p.describeOlderImages())
}

// scalingFailure returns why the last step failed, which only the set's status records.
func (p *policyPass) scalingFailure() (message string, failed bool) {
	ready := conditions.Get(p.Set.Status.Conditions, conditions.Ready)
	current := p.Set.Status.ObservedGeneration == p.Set.Generation
	return ready.Message, current && ready.Reason == conditions.ScalingFailed
}

func (p *policyPass) describeDeferredCreates() string {
	if p.deferredCreates == 0 {
		return ""
	}
	return fmt.Sprintf("; the rest wait up to %s to see whether the first finds capacity", trialTimeout)
}

// example words a problem that several members share, and names the first of them.
func example(members []*member, why string) string {
	if others := len(members) - 1; others > 0 {
		return fmt.Sprintf("Machine %s and %d more: %s", members[0].Machine.Name, others, why)
	}
	return fmt.Sprintf("Machine %s: %s", members[0].Machine.Name, why)
}

func (p *policyPass) upToDateCondition() metav1.Condition {
	const kind = v1alpha1.UpToDate
	status := p.plan.Status
	// Scaling and failures do not reopen a rollout that was complete.
	finishing := meta.IsStatusConditionFalse(p.Policy.Status.Conditions, kind) &&
		status.UpdatedAvailable < status.Desired
	if status.Outdated == 0 && p.leavingByCause[disruptionrules.Rollout] == 0 && !finishing {
		return met(kind, v1alpha1.ReasonComplete, cmp.Or(p.describeOlderImages(), "every Machine matches the template"))
	}
	done := min(status.UpdatedAvailable, status.Desired)
	progress := fmt.Sprintf("%d of %d Machines are updated and available", done, status.Desired)
	reason, detail := p.rolloutState()
	return unmet(kind, reason, progress+detail)
}

// rolloutState returns the reason for an unfinished rollout's condition, and the end of its message.
func (p *policyPass) rolloutState() (reason, detail string) {
	const rolling, stalled = v1alpha1.ReasonRollingOut, v1alpha1.ReasonRolloutStalled
	step := p.plan.Step
	outdated := filter(p.all, (*member).outdated)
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
	case p.gateDelays(disruptionrules.Rollout):
		return stalled, "; " + p.gateWait.Message
	case len(step.Replace) > 0:
		return rolling, "; deleting Machine " + step.Replace[0].From.Name
	case len(step.Delete) > 0:
		return rolling, "; deleting Machine " + step.Delete[0].Name
	case len(step.Create)+p.deferredCreates > 0:
		return rolling, cmp.Or(p.describeDeferredCreates(), "; creating the next")
	case len(starting) > 0:
		why := readyMessage(starting[0].Machine, "it has not been ready for long enough")
		return rolling, "; waiting for " + example(starting, why)
	case len(troubled) > 0 && p.leavingByCause[disruptionrules.Rollout] == 0:
		return stalled, "; " + example(troubled, troubled[0].trouble)
	case len(p.Leaving) > 0:
		m := slices.MinFunc(p.Leaving, func(a, b *machinev1.Machine) int {
			return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		why := readyMessage(m, "its deletion has just begun")
		return rolling, fmt.Sprintf("; waiting for Machine %s to go: %s", m.Name, why)
	}
	if down := filter(p.all, func(m *member) bool { return !m.available && m.maintenance() == "" }); len(down) > 0 {
		why := readyMessage(down[0].Machine, "its Node is not ready")
		return stalled, "; no Machine can be spared until others are available: " + example(down, why)
	}
	// An old Machine under maintenance is the next to go, so it is not what the rollout waits for.
	if busy := filter(
		p.all,
		func(m *member) bool { return !m.awaitsRollout() && m.maintenance() != "" },
	); len(
		busy,
	) > 0 {
		return v1alpha1.ReasonWaitingForNodes, "; no Machine can be spared until others are back in service: " +
			example(busy, busy[0].maintenance())
	}
	return rolling, ""
}

// readyMessage returns what a Machine's Ready condition says that it waits for. If the condition
// has no message, it returns defaultMessage.
func readyMessage(m *machinev1.Machine, defaultMessage string) string {
	ready := conditions.ReadyOf(m)
	if ready.Type == "" && m.DeletionTimestamp == nil {
		return "it has just been created"
	}
	return cmp.Or(ready.Message, defaultMessage)
}

func (p *policyPass) capacityCondition() metav1.Condition {
	const kind = v1alpha1.CapacityAvailable
	known := p.plan.Status.Shortages
	if len(known) == 0 {
		return met(kind, v1alpha1.ReasonNoShortage, "")
	}
	shortages := describeShortages(known)
	switch {
	case !p.allOptionsShort():
		return met(kind, v1alpha1.ReasonFallingBack, shortages+"; new Machines launch what else the policy allows")
	case !slices.ContainsFunc(p.all, (*member).awaitsInstance):
		return met(kind, v1alpha1.ReasonFallingBack, shortages+"; no Machine is waiting")
	}
	message := fmt.Sprintf("%s, which is all that the policy allows; each is tried again, at least every %s: %s",
		shortages, maxRetryDelay, known[0].Message)
	return unmet(kind, v1alpha1.ReasonNoCapacity, message)
}

func (p *policyPass) healthyCondition() metav1.Condition {
	const kind = v1alpha1.Healthy
	switch last := p.plan.Status.LastFailure; {
	case p.gateDelays(disruptionrules.Failure, disruptionrules.Rebalance):
		return unmet(kind, p.gateWait.Reason, p.gateWait.Message)
	case p.repairWait != nil:
		return unmet(kind, p.repairWait.Reason, p.repairWait.Message+"; the latest failure: "+last.Message)
	case last != nil:
		message := fmt.Sprintf("waiting for the replacement of Machine %s, which failed: %s",
			last.Machine, last.Message)
		return unmet(kind, v1alpha1.ReasonReplacing, message)
	case len(p.warned) > 0:
		message := example(p.warned, "the cloud may soon reclaim it; it goes when its replacement is available")
		return unmet(kind, v1alpha1.ReasonRebalancing, message)
	}
	return met(kind, v1alpha1.ReasonNoFailures, "")
}
