package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
)

// ReplacedAnnotation says why a policy deleted a Machine. Its value is a disruption.Cause.
const ReplacedAnnotation = "muster.dev/replaced"

// holdPoll stands in for a watch on the ledger, the health checks and the other sets' Nodes.
const holdPoll = 30 * time.Second

// replace deletes a Machine so that another can take its place, and reports whether the
// gate allows that.
func (s *steward) replace(m *member, cause disruptionrules.Cause, why string) bool {
	if w := s.openGate().Ask(disruptionrules.Request{Machine: healthrules.Describe(m.Machine, m.Node),
		Cause: cause}); w != nil {
		message := fmt.Sprintf("Machine %s is due for replacement, and stays because %s", m.Machine.Name, w.Message)
		s.refused = cmp.Or(s.refused, &refusal{cause, message})
		s.due(s.Now.Add(holdPoll))
		s.due(s.Now.Add(s.gate.Recheck()))
		return false
	}
	to := m.Machine.DeepCopy()
	metav1.SetMetaDataAnnotation(&to.ObjectMeta, ReplacedAnnotation, string(cause))
	s.plan.Step.Replace = append(s.plan.Step.Replace,
		Edit{m.Machine, to, "Replacing", "Deleting Machine " + m.Machine.Name + ": " + why})
	s.dismiss(m)
	s.countCause(cause)
	return true
}

// openGate opens the gate when a rule first needs it, for most passes replace nothing.
func (s *steward) openGate() *disruptionrules.Gate {
	if s.gate != nil {
		return s.gate
	}
	in, seen := disruptionrules.Input{Brake: s.Config.Brake, Now: s.Now, Stored: s.Ledger}, map[types.UID]bool{}
	for _, m := range slices.Concat(s.Members, s.Neighbours) {
		if !seen[m.Machine.UID] {
			seen[m.Machine.UID] = true
			in.Machines = append(in.Machines, healthrules.Describe(m.Machine, m.Node))
		}
	}
	s.gate = disruptionrules.New(in)
	// The health checks' pass may not have moved their record into the ledger yet.
	s.gate.TakeOver(healthrules.ByName(s.Checks))
	return s.gate
}

// A refusal is the first replacement that the gate has held in a pass.
type refusal struct {
	cause   disruptionrules.Cause
	message string
}

// concerns reports whether there is a refusal, and it has one of the causes.
func (r *refusal) concerns(causes ...disruptionrules.Cause) bool {
	return r != nil && slices.Contains(causes, r.cause)
}

func (r *refusal) condition(kind string) metav1.Condition {
	return unmet(kind, v1alpha1.ReasonHeld, r.message)
}
