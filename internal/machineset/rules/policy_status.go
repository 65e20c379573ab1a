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

// report describes the set as it was found, and what it waits for after this step.
func (s *steward) report() {
	status := &s.plan.Status
	s.countMachines()
	all := []metav1.Condition{s.accepted}
	if s.spec.Rollout != nil {
		all = append(all, s.upToDate())
	}
	if s.varies() {
		all = append(all, s.capacityAvailable())
	}
	if s.spec.ReplaceFailed || s.spec.ReplaceOnRebalance {
		all = append(all, s.healthy())
	}
	status.Conditions = append([]metav1.Condition{s.ready(all)}, all...)
	for n := range status.Conditions {
		c := &status.Conditions[n]
		c.Message, c.ObservedGeneration, c.LastTransitionTime = conditions.Clip(
			c.Message,
		), s.Policy.Generation, stored(
			s.Now,
		)
		if old := meta.FindStatusCondition(s.Policy.Status.Conditions, c.Type); old != nil && old.Status == c.Status &&
			old.Reason == c.Reason {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
}

func (s *steward) countMachines() {
	status, tally := &s.plan.Status, func(is func(*member) bool) int32 { return int32(count(s.all, is)) }
	status.ObservedGeneration, status.ObservedSetGeneration, status.Desired = s.Policy.Generation, 0, 0
	if s.Set == nil {
		// The next set of this name starts afresh.
		status.Surge, status.Shortages, status.LastFailure, status.NextRetry, status.Abandoned = 0, nil, nil, nil, nil
	} else {
		status.ObservedSetGeneration, status.Desired = s.Set.Generation, int32(mapi.Replicas(s.Set))
	}
	status.Replicas, status.Deleting = int32(len(s.all)), int32(len(s.Leaving))
	status.Updated = tally(func(m *member) bool { return m.outdated == "" })
	status.Outdated = status.Replicas - status.Updated
	status.Available = tally(isAvailable)
	status.UpdatedAvailable = tally(func(m *member) bool { return m.outdated == "" && m.available })
	status.Stuck = tally(inTrouble)
	status.Fallback = tally(func(m *member) bool { return IsFallback(m.Machine) })
	status.Zones = s.zoneCounts()
	if s.Set != nil && s.template == nil {
		// The policy is not in force, so only the set knows.
		status.Replicas, status.Available, status.Zones = s.Set.Status.Replicas, s.Set.Status.AvailableReplicas, nil
	}
}

func (s *steward) ready(others []metav1.Condition) metav1.Condition {
	// A field that is left out lasts, so it comes last and hides nothing.
	pressing := func(c metav1.Condition) bool {
		return c.Status == metav1.ConditionFalse && c.Reason != v1alpha1.ReasonUnsupported
	}
	if n := slices.IndexFunc(others, pressing); n >= 0 {
		return unmet(v1alpha1.Ready, others[n].Reason, others[n].Message)
	}
	status := s.plan.Status
	switch {
	case s.scalingFailure() != "":
		return unmet(v1alpha1.Ready, v1alpha1.ReasonScalingFailed, s.scalingFailure())
	case s.refused != nil:
		return s.refused.condition(v1alpha1.Ready)
	case s.plan.Step.Wait.Reason != "":
		return unmet(v1alpha1.Ready, v1alpha1.ReasonScaling, s.plan.Step.Wait.Message)
	case status.Replicas != status.Desired:
		return unmet(v1alpha1.Ready, v1alpha1.ReasonScaling,
			fmt.Sprintf("has %d Machines and wants %d%s", status.Replicas, status.Desired, s.heldForScout()))
	case status.Available < status.Desired:
		message := fmt.Sprintf("%d of %d Machines are available", status.Available, status.Desired)
		if troubled := those(s.all, inTrouble); len(troubled) > 0 {
			message += "; " + example(troubled, troubled[0].trouble)
		}
		return unmet(v1alpha1.Ready, v1alpha1.ReasonMachinesNotReady, message)
	case len(s.plan.Step.Patch) > 0:
		return unmet(v1alpha1.Ready, v1alpha1.ReasonSyncing,
			"updating the metadata of Machine "+s.plan.Step.Patch[0].From.Name)
	case s.accepted.Status == metav1.ConditionFalse:
		return unmet(v1alpha1.Ready, s.accepted.Reason, s.accepted.Message)
	}
	if misplaced := those(s.staying, s.misplaced); len(misplaced) > 0 {
		return met(v1alpha1.Ready, v1alpha1.ReasonZonesUneven,
			example(misplaced, "the policy did not place it, and "+misplaced[0].zone+
				" has more than its share; delete such Machines, or restart a rollout, to even out the zones"))
	}
	return met(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
}

// scalingFailure is why the last step failed, which only the set's status records.
func (s *steward) scalingFailure() string {
	if c := conditions.Get(s.Set.Status.Conditions, conditions.Ready); c.Reason == conditions.ScalingFailed &&
		s.Set.Status.ObservedGeneration == s.Set.Generation {
		return c.Message
	}
	return ""
}

func (s *steward) heldForScout() string {
	if s.held == 0 {
		return ""
	}
	return fmt.Sprintf("; the rest wait up to %s to see whether the first finds capacity", scoutWait)
}

func inTrouble(m *member) bool { return m.trouble != "" }

func example(of []*member, why string) string {
	if others := len(of) - 1; others > 0 {
		return fmt.Sprintf("Machine %s and %d more: %s", of[0].Machine.Name, others, why)
	}
	return fmt.Sprintf("Machine %s: %s", of[0].Machine.Name, why)
}

func (s *steward) upToDate() metav1.Condition {
	const kind = v1alpha1.UpToDate
	status := s.plan.Status
	// Scaling and failures do not reopen a rollout that was complete.
	finishing := meta.IsStatusConditionFalse(s.Policy.Status.Conditions, kind) &&
		status.UpdatedAvailable < status.Desired
	if status.Outdated == 0 && s.rolled == 0 && !finishing {
		return met(kind, v1alpha1.ReasonComplete, "every Machine matches the template")
	}
	progress := fmt.Sprintf("%d of %d Machines are updated and available", min(status.UpdatedAvailable, status.Desired),
		status.Desired)
	outdated := those(s.all, func(m *member) bool { return m.outdated != "" })
	troubled := those(s.all, func(m *member) bool { return m.outdated == "" && inTrouble(m) })
	starting := those(s.all, func(m *member) bool { return m.outdated == "" && !m.available && !inTrouble(m) })
	rolling := func(waiting string) metav1.Condition { return unmet(kind, v1alpha1.ReasonRollingOut, progress+waiting) }
	stalled := func(why string) metav1.Condition {
		return unmet(kind, v1alpha1.ReasonRolloutStalled, progress+"; "+why)
	}
	switch step := s.plan.Step; {
	case len(outdated) > 0 && !slices.ContainsFunc(outdated, (*member).replaceable):
		c := stalled("no other can be replaced: " + example(outdated, outdated[0].pinned))
		if outdated[0].pinned == ofControlPlane {
			c.Reason = v1alpha1.ReasonControlPlane
		}
		return c
	case s.paused() && len(outdated) > 0:
		return unmet(kind, v1alpha1.ReasonRolloutPaused, progress+"; spec.rollout.paused holds the rest")
	case s.abandoned():
		return stalled(fmt.Sprintf(
			"Machine %s was marked for deletion before it worked, so no other is tried until the template changes "+
				"or muster rollout restart is run: %s", status.Abandoned.Machine, status.Abandoned.Message))
	case s.scalingFailure() != "":
		return stalled(s.scalingFailure())
	case s.refused.concerns(disruptionrules.Rollout):
		return stalled(s.refused.message)
	case len(step.Replace) > 0:
		return rolling("; deleting Machine " + step.Replace[0].From.Name)
	case len(step.Delete) > 0:
		return rolling("; deleting Machine " + step.Delete[0].Name)
	case len(step.Create)+s.held > 0:
		return rolling(cmp.Or(s.heldForScout(), "; creating the next"))
	case len(starting) > 0:
		return rolling("; waiting for " +
			example(starting, waitOf(starting[0].Machine, "it has not been ready for long enough")))
	case len(troubled) > 0 && s.rolled == 0:
		return stalled(example(troubled, troubled[0].trouble))
	case len(s.Leaving) > 0:
		m := slices.MinFunc(s.Leaving, func(a, b *machinev1.Machine) int {
			return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		return rolling(fmt.Sprintf("; waiting for Machine %s to go: %s", m.Name,
			waitOf(m, "its deletion has just begun")))
	}
	if down := those(s.all, func(m *member) bool { return !m.available }); len(down) > 0 {
		return stalled("no Machine can be spared until others are available: " +
			example(down, waitOf(down[0].Machine, "its Node is not ready")))
	}
	return rolling("")
}

func waitOf(m *machinev1.Machine, otherwise string) string {
	ready := conditions.ReadyOf(m)
	if ready.Type == "" && m.DeletionTimestamp == nil {
		return "it has just been created"
	}
	return cmp.Or(ready.Message, otherwise)
}

func (s *steward) capacityAvailable() metav1.Condition {
	const kind = v1alpha1.CapacityAvailable
	known := s.plan.Status.Shortages
	switch {
	case len(known) == 0:
		return met(kind, v1alpha1.ReasonNoShortage, "")
	case !s.exhausted():
		return met(kind, v1alpha1.ReasonFallingBack,
			s.describeShortages()+"; new Machines launch what else the policy allows")
	case !slices.ContainsFunc(s.all, func(m *member) bool { return !m.born() && !mapi.IsFailed(m.Machine) }):
		return met(kind, v1alpha1.ReasonFallingBack, s.describeShortages()+"; no Machine is waiting")
	}
	return unmet(kind, v1alpha1.ReasonNoCapacity,
		fmt.Sprintf("%s, which is all that the policy allows; each is tried again, at least every %s: %s",
			s.describeShortages(), lastRetry, known[0].Message))
}

func (s *steward) healthy() metav1.Condition {
	const kind = v1alpha1.Healthy
	switch last := s.plan.Status.LastFailure; {
	case s.refused.concerns(disruptionrules.Failure, disruptionrules.Rebalance):
		return s.refused.condition(kind)
	case s.repair != nil:
		return unmet(kind, s.repair.reason, s.repair.message+"; the latest failure: "+last.Message)
	case last != nil:
		return unmet(kind, v1alpha1.ReasonReplacing,
			fmt.Sprintf("waiting for the replacement of Machine %s, which failed: %s", last.Machine, last.Message))
	case len(s.warned) > 0:
		return unmet(kind, v1alpha1.ReasonRebalancing,
			example(s.warned, "the cloud may soon reclaim it; it goes when its replacement is available"))
	}
	return met(kind, v1alpha1.ReasonNoFailures, "")
}
