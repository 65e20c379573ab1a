package rules

import (
	"cmp"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// ConsultsHealth reports whether the plan depends on Checks and Neighbours.
func (in Input) ConsultsHealth() bool {
	return in.Policy.Spec.ReplaceFailed && slices.ContainsFunc(in.Members, func(m Member) bool {
		return mapi.IsFailed(m.Machine)
	})
}

// replaceFailed deletes Failed Machines in rounds, each further from the last,
// until the replacements join. One that worked and whose instance is gone says
// nothing against the template, so it goes at once.
func replaceFailed(s *steward) {
	status := &s.plan.Status
	failures := those(s.staying, func(m *member) bool { return mapi.IsFailed(m.Machine) })
	if !s.spec.ReplaceFailed || len(failures) == 0 && s.whole() {
		status.LastFailure, status.NextRetry = nil, nil
		return
	}
	if last, recipe := status.LastFailure, s.recipe(); last != nil && last.Template != recipe {
		last.Template, last.Attempts, status.NextRetry = recipe, 0, nil
	}
	if len(failures) == 0 {
		return
	}
	s.noteFailure(slices.MaxFunc(failures, func(a, b *member) int { return oldestFirst(a.Machine, b.Machine) }))

	waiting := status.NextRetry != nil && !s.due(status.NextRetry.Time)
	var round bool
	for _, m := range failures {
		lost := mapi.HasJoined(m.Machine, m.Node) && healthrules.InstanceLost(m.Machine, m.Node)
		switch h := s.repairHold(m); {
		case h != nil:
			s.repair = cmp.Or(s.repair, &hold{v1alpha1.ReasonHeld,
				fmt.Sprintf("Machine %s has failed, and stays because %s", m.Machine.Name, h.message)})
			s.due(s.Now.Add(holdPoll))
		case waiting && !lost:
			s.repair = cmp.Or(s.repair, &hold{
				v1alpha1.ReasonBackingOff,
				fmt.Sprintf(
					"Machine %s failed like those before it, and stays until %s",
					m.Machine.Name,
					conditions.Time(status.NextRetry.Time),
				),
			})
		case s.mayDelete() && s.replace(m, disruptionrules.Failure, "it has failed: "+m.trouble):
			round = round || !lost
		}
	}
	if round {
		status.LastFailure.Attempts++
		status.NextRetry = new(stored(s.Now.Add(s.Config.Delay(int(status.LastFailure.Attempts)))))
	}
}

// recipe fingerprints all that decides what a new Machine launches.
func (s *steward) recipe() string {
	return template.Fingerprint([]string{template.Fingerprint(s.Set.Spec.Template),
		template.Fingerprint(s.spec.Fallback), template.Fingerprint(s.spec.Zones)})
}

// whole reports whether the set has its replicas, and each has joined. A set whose
// surge keeps failing has those all along, so it needs a new Machine to join too.
func (s *steward) whole() bool {
	last := s.plan.Status.LastFailure
	return len(s.staying) >= s.replicas &&
		!slices.ContainsFunc(s.staying, func(m *member) bool { return !mapi.HasJoined(m.Machine, m.Node) }) &&
		(last == nil || s.spare() == 0 || slices.ContainsFunc(s.staying, func(m *member) bool {
			return !m.Machine.CreationTimestamp.Before(&last.Time)
		}))
}

func (s *steward) noteFailure(m *member) {
	last := ptr.Deref(s.plan.Status.LastFailure, v1alpha1.Failure{Template: s.recipe()})
	if last.Machine != m.Machine.Name {
		last.Machine, last.Time, last.Message = m.Machine.Name, stored(s.Now), conditions.Clip(m.trouble)
		last.Reason = cmp.Or(string(ptr.Deref(m.Machine.Status.ErrorReason, "")), conditions.ReadyOf(m.Machine).Reason,
			machinev1.PhaseFailed)
	}
	s.plan.Status.LastFailure = &last
}

func (s *steward) repairHold(m *member) *hold {
	if m.pinned != "" {
		return &hold{message: m.pinned}
	}
	// Its limits, its pause and its own back-off would otherwise count for nothing.
	for _, c := range s.Checks {
		if c.Covers(m.Machine) {
			return &hold{message: "MachineHealthCheck " + c.Name + " covers it, and decides when it goes"}
		}
	}
	if m.outdated == "" && errorReason(m.Machine) == machinev1.InvalidConfigurationMachineError && s.unproven() {
		return &hold{message: "the rollout has stalled on it; correct the template, or delete the Machine to try again"}
	}
	return nil
}

func errorReason(m *machinev1.Machine) machinev1.MachineStatusError {
	return ptr.Deref(m.Status.ErrorReason, "")
}

// unproven reports whether a rollout has yet to see its template work.
func (s *steward) unproven() bool {
	return slices.ContainsFunc(s.staying, (*member).replaceable) &&
		!slices.ContainsFunc(s.staying, func(m *member) bool {
			return m.outdated == "" && mapi.HasJoined(m.Machine, m.Node)
		})
}
