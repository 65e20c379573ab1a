package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file notes what holds a set during a forecast.

// waitFrom returns a wait that a rule has given just now.
func (f *forecast) waitFrom(w rules.Wait) Wait {
	wait := Wait{Rule: w.Reason, Message: w.Message}
	if w.Requeue > 0 {
		wait.Until = f.now.Add(w.Requeue).Round(time.Second)
	}
	return wait
}

// noteWaits records the waits of a set's latest plan.
func (f *forecast) noteWaits(s *set) {
	for _, hold := range s.last.Holds {
		wait := f.waitFrom(hold.Wait)
		switch hold.Reason {
		case conditions.Protected:
			// The protected Machines have this wait.
			continue
		case conditions.BudgetSpent, conditions.OtherZoneDisrupted:
			// The rest of the message names Machines, in an order that the forecast only guesses.
			wait.Message, _, _ = strings.Cut(wait.Message, ", ")
		}
		f.noteWait(s, wait)
	}
	if wait := s.last.Step.Wait; wait.Reason != "" {
		f.noteWait(s, f.waitFrom(wait))
	}
	if s.pausesForCanary() {
		f.passCanary(s)
	}
}

// noteWait records the first wait of each rule and budget, and so only the first of many closed windows.
func (f *forecast) noteWait(s *set, wait Wait) {
	subject := func(w Wait) string {
		if w.Rule == conditions.OutsideWindow {
			w.Message, _, _ = strings.Cut(w.Message, " until ")
		}
		return w.Rule + w.Message
	}
	if slices.ContainsFunc(s.waits, func(w Wait) bool { return subject(w) == subject(wait) }) {
		return
	}
	if f.now.After(f.start) {
		wait.From = f.now.Truncate(time.Second)
	}
	s.waits = append(s.waits, wait)
}

func (f *forecast) noteProtection(m *machine) {
	if protection := f.protection(m); protection != nil && m.standing.Due.Cause != "" {
		m.waits = append(
			m.waits,
			Wait{Rule: conditions.Protected, Message: protection.String(), Until: protection.Until},
		)
	}
}

func (s *set) condition(kind string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(s.last.Status.Conditions, kind), &metav1.Condition{})
}

func (s *set) paused() bool {
	return s.policy != nil && s.policy.Spec.Rollout != nil && s.policy.Spec.Rollout.Paused
}

func (s *set) pausesForCanary() bool {
	return s.last.Status.Canary != "" && !s.paused() &&
		s.condition(v1alpha1.UpToDate).Reason == v1alpha1.ReasonRolloutPaused
}

// passCanary notes a canary's pause, and resumes the rollout at once to see what follows.
func (f *forecast) passCanary(s *set) {
	var canary Canary
	for _, m := range f.found {
		switch {
		case m.set != s:
		case m.cause().IsPlanned() && m.cause() != disruptionrules.Surge:
			canary.Before++
		case !m.leaving() && m.standing.Due.Cause != "":
			canary.After++
		}
	}
	message := fmt.Sprintf("the rollout pauses with %d replaced and %d left, until: muster rollout resume %s",
		canary.Before, canary.After, s.Name)
	f.noteWait(s, Wait{Rule: CanaryRule, Message: message, Canary: &canary})
	metav1.SetMetaDataAnnotation(&s.policy.ObjectMeta, rules.PromotedAnnotation, s.last.Status.Canary)
	s.changed = true
}

// finalWait returns what holds a Machine that is still due when the forecast ends. own is true if the
// wait would hold this Machine whichever of the others had gone.
func (f *forecast) finalWait(m *machine, standing rules.Standing) (wait Wait, own bool) {
	s := m.set
	switch {
	case standing.Exemption != nil:
		return f.waitFrom(*standing.Exemption), true
	case s.paused():
		return Wait{Rule: v1alpha1.ReasonRolloutPaused, Message: "spec.rollout.paused holds the rollout"}, true
	case standing.LastingWait != nil:
		return f.waitFrom(*standing.LastingWait), true
	case len(s.last.Holds) > 0:
		return f.waitFrom(s.last.Holds[0].Wait), false
	}
	state := s.condition(v1alpha1.UpToDate)
	return Wait{Rule: state.Reason, Message: state.Message}, false
}

// obstacle returns what keeps a part of the set's spec or of its policy from having any effect, or nil.
func (s *set) obstacle() *Wait {
	if accepted := s.condition(v1alpha1.Accepted); accepted.Status == metav1.ConditionFalse {
		return &Wait{Rule: accepted.Reason, Message: accepted.Message}
	}
	if s.DeletionTimestamp != nil {
		return &Wait{Rule: "Deleting", Message: "the set is being deleted"}
	}
	// The rules give a set's own obstacle only to a policy.
	empty := rules.Decide(rules.Input{Set: s.MachineSet, Policy: &v1alpha1.MachineSetPolicy{}})
	if c := meta.FindStatusCondition(empty.Status.Conditions, v1alpha1.Accepted); c.Status == metav1.ConditionFalse {
		return &Wait{Rule: c.Reason, Message: c.Message}
	}
	return nil
}
