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
	p.plan.Status.HeldBy = ""
	others := []metav1.Condition{p.accepted}
	if p.hasRollout() {
		others = append(others, p.upToDateCondition())
	}
	if p.hasVariants() {
		others = append(others, p.withNextReturn(p.capacityCondition()))
	}
	if p.spec.ReplaceFailed || p.spec.ReplaceOnRebalance || p.spec.KeepFailed != nil {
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
	status.Kept = p.keptStatus()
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
	case len(p.plan.Holds) > 0:
		return p.plan.Holds[0].condition(kind)
	case step.Wait.Reason != "":
		return unmet(kind, v1alpha1.ReasonScaling, step.Wait.Message)
	case p.keepsOldMachineAsSurge():
		return unmet(kind, v1alpha1.ReasonRolloutStalled, p.describeAbandonedTrial())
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
	waits := func(m *member) bool { return m.awaitsInstance() && !m.isTrial() && !p.triesOnDemand(m) }
	switch {
	case !p.allOptionsShort():
		return met(kind, v1alpha1.ReasonFallingBack, shortages+"; new Machines launch what else the policy allows")
	case !slices.ContainsFunc(p.all, waits):
		return met(kind, v1alpha1.ReasonFallingBack, shortages+"; no Machine is waiting")
	}
	message := fmt.Sprintf("%s, which is all that the policy allows%s; each is tried again, at least every %s: %s",
		shortages, p.describeOnDemandLimit(), maxRetryDelay, known[0].Message)
	return unmet(kind, v1alpha1.ReasonNoCapacity, message)
}

func (p *policyPass) healthyCondition() metav1.Condition {
	const kind = v1alpha1.Healthy
	hold, held := p.firstHold(func(c disruptionrules.Cause) bool {
		return c == disruptionrules.Failure || c == disruptionrules.Rebalance
	})
	switch last := p.plan.Status.LastFailure; {
	case held:
		return hold.condition(kind)
	case p.repairWait != nil:
		return unmet(kind, p.repairWait.Reason, p.repairWait.Message+"; the latest failure: "+last.Message)
	case last != nil:
		message := fmt.Sprintf("waiting for the replacement of Machine %s, which failed: %s",
			last.Machine, last.Message)
		return unmet(kind, v1alpha1.ReasonReplacing, message)
	case len(p.warned) > 0:
		message := example(p.warned, "the cloud may soon reclaim it; it goes when its replacement is available")
		return unmet(kind, v1alpha1.ReasonRebalancing, message)
	case len(p.kept) > 0:
		return p.keepingCondition()
	}
	return met(kind, v1alpha1.ReasonNoFailures, "")
}
