package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/conditions"
	"github.com/muster/muster/internal/disruption"
)

// holdPoll stands in for a watch on the health checks and the other sets' Nodes.
const holdPoll = 30 * time.Second

// ConsultsHealth reports whether the plan depends on Checks and Neighbours.
func (in PolicyInput) ConsultsHealth() bool {
	return in.Policy.Spec.ReplaceFailed && slices.ContainsFunc(in.Members, func(m Member) bool { return failed(m.Machine) })
}

// replaceFailed deletes Failed Machines in rounds, each further from the last,
// until the replacements join. One that worked and whose instance is gone says
// nothing against the template, so it goes at once.
func replaceFailed(s *steward) {
	status := &s.plan.Status
	failures := those(s.staying, func(m *member) bool { return failed(m.Machine) })
	if !s.spec.ReplaceFailed || len(failures) == 0 && s.whole() {
		status.LastFailure, status.NextRetry = nil, nil
		return
	}
	if last, template := status.LastFailure, s.recipe(); last != nil && last.Template != template {
		last.Template, last.Attempts, status.NextRetry = template, 0, nil
	}
	if len(failures) == 0 {
		return
	}
	s.noteFailure(slices.MaxFunc(failures, func(a, b *member) int { return oldestFirst(a.Machine, b.Machine) }))

	gate, waiting := s.openGate(), status.NextRetry != nil && !s.due(status.NextRetry.Time)
	var round, braked bool
	for _, m := range failures {
		c := candidate{patient: m.patient()}
		lost := c.hasJoined() && c.doomed()
		switch h := s.repairHold(m); {
		case h != nil:
			s.repair = cmp.Or(s.repair, &hold{v1alpha1.ReasonHeld, fmt.Sprintf("Machine %s has failed, and stays because %s", m.Machine.Name, h.message)})
			s.due(s.Now.Add(holdPoll))
		case waiting && !lost:
			s.repair = cmp.Or(s.repair, &hold{v1alpha1.ReasonBackingOff, fmt.Sprintf(
				"Machine %s failed like those before it, and stays until %s", m.Machine.Name, stamp(status.NextRetry.Time))})
		case s.mayDelete():
			if w := gate.Ask(disruption.Request{Machine: m.facts(), Cause: disruption.Failure}); w != nil {
				s.repair = cmp.Or(s.repair, &hold{v1alpha1.ReasonHeld, fmt.Sprintf("Machine %s has failed, and stays because %s", m.Machine.Name, w.Message)})
				s.due(s.Now.Add(holdPoll))
				continue
			}
			round, braked = round || !lost, braked || c.hasJoined() && !lost
			s.replace(m, byFailure, "it has failed: "+m.trouble)
		}
	}
	if round {
		status.LastFailure.Attempts++
		delay := s.Config.delay(int(status.LastFailure.Attempts))
		if braked {
			delay = max(delay, s.Config.Brake.Window)
		}
		status.NextRetry = new(stored(s.Now.Add(delay)))
	}
}

// recipe fingerprints all that decides what a new Machine launches.
func (s *steward) recipe() string {
	return digest([]string{digest(s.Set.Spec.Template), digest(s.spec.Fallback), digest(s.spec.Zones)})
}

// whole reports whether the set has its replicas, and each has joined. A set whose
// surge keeps failing has those all along, so it needs a new Machine to join too.
func (s *steward) whole() bool {
	last := s.plan.Status.LastFailure
	return len(s.staying) >= s.replicas && !slices.ContainsFunc(s.staying, func(m *member) bool { return !m.patient().hasJoined() }) &&
		(last == nil || s.spare() == 0 || slices.ContainsFunc(s.staying, func(m *member) bool { return !m.Machine.CreationTimestamp.Before(&last.Time) }))
}

func (s *steward) noteFailure(m *member) {
	last := ptr.Deref(s.plan.Status.LastFailure, v1alpha1.Failure{Template: s.recipe()})
	if last.Machine != m.Machine.Name {
		last.Machine, last.Time, last.Message = m.Machine.Name, stored(s.Now), conditions.Clip(m.trouble)
		last.Reason = cmp.Or(string(ptr.Deref(m.Machine.Status.ErrorReason, "")), readyOf(m.Machine).Reason, machinev1.PhaseFailed)
	}
	s.plan.Status.LastFailure = &last
}

func (s *steward) repairHold(m *member) *hold {
	if m.pinned != "" {
		return &hold{message: m.pinned}
	}
	// Its limits, its pause and its own back-off would otherwise count for nothing.
	for _, found := range s.Checks {
		if c := compile(found); c.invalid == nil && c.selector.Matches(labels.Set(m.Machine.Labels)) {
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
		!slices.ContainsFunc(s.staying, func(m *member) bool { return m.outdated == "" && m.patient().hasJoined() })
}

func (m Member) facts() disruption.Machine {
	return (&patient{machine: m.Machine, node: m.Node}).facts()
}

// openGate shows the gate the whole namespace.
func (s *steward) openGate() *disruption.Gate {
	in, seen := disruption.Input{Brake: s.Config.Brake, Now: s.Now}, map[types.UID]bool{}
	for _, m := range slices.Concat(s.Members, s.Neighbours) {
		if !seen[m.Machine.UID] {
			seen[m.Machine.UID], in.Machines = true, append(in.Machines, m.facts())
		}
	}
	return disruption.New(in)
}
