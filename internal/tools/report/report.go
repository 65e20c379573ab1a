// Package report puts the state of a Machine or a MachineSet into words. The CLI, the console and the audit
// all use it, so they cannot disagree. It is pure: objects go in, and words come out.
//
// Start with Summary in this file. machine.go and set.go choose a reason for an object, and wordings.go gives
// each reason its headline and advice. Names and cloud messages are quoted unchanged, so pass all text
// through Printable on the way to a terminal.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
)

// Level says how much attention something needs. A greater level needs more.
type Level int

// The levels.
const (
	Healthy Level = iota
	// Progressing is a routine wait.
	Progressing
	// Paused is an object that another API manages, or that a user has paused.
	Paused
	Warning
	Critical
)

func (l Level) String() string {
	if l < Healthy || l > Critical {
		return fmt.Sprintf("level(%d)", int(l))
	}
	return [...]string{"healthy", "progressing", "paused", "warning", "critical"}[l]
}

// MarshalText gives the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// NeedsAttention reports whether a person should look.
func (l Level) NeedsAttention() bool { return l >= Warning }

// A Summary describes the state of one object.
type Summary struct {
	// Headline is what is true, in a few words: "Stopped".
	Headline string `json:"headline"`
	Level    Level  `json:"level"`
	// Phase is the Machine's phase, with Running worded "Provisioned as node".
	Phase string `json:"phase,omitempty"`
	// State is the cloud's word for the state of a Machine's instance: see Instance.State. For a MachineSet
	// it is a count, such as "2 of 3 ready".
	State string `json:"state,omitempty"`
	// Reason names the finding as a condition would: "InstanceStopped".
	Reason string `json:"reason"`
	// Detail says why, and Advice what to do next.
	Detail string `json:"detail,omitempty"`
	Advice string `json:"advice"`
	// Since is when the state began, or zero when nothing records that.
	Since time.Time `json:"since,omitzero"`
	// Cause is equal for objects that have the same problem, and empty for objects that need no attention. It
	// is a key for grouping, not for display.
	Cause string `json:"cause,omitempty"`

	// others are the object's other findings. Any of them may become overdue, and so outrank this one.
	others []Summary
}

// orWorse returns s, unless the other summary needs attention and is worse. The summary that loses is kept,
// so that At can compare the two again later.
func (s Summary) orWorse(other Summary) Summary {
	if other.outranks(s) {
		s, other = other, s
	}
	s.others = append(slices.Clip(s.others), other)
	return s
}

func (s Summary) outranks(other Summary) bool {
	return s.Level.NeedsAttention() && s.Level > other.Level
}

// At returns the summary as of that time: a routine wait that has lasted too long becomes a warning. Call At
// on every summary before showing it.
func (s Summary) At(now time.Time) Summary {
	shown := s.warnIfOverdue(now)
	for _, other := range s.others {
		other = other.At(now)
		if other.outranks(shown) {
			shown = other
		}
	}
	shown.Phase, shown.State = s.Phase, s.State
	return shown
}

func (s Summary) warnIfOverdue(now time.Time) Summary {
	if s.Level != Progressing || s.Since.IsZero() {
		return s
	}
	overdueAfter := cmp.Or(wordings[s.Reason].overdueAfter, defaultOverdueAfter)
	if now.Sub(s.Since) <= overdueAfter {
		return s
	}
	s.Level, s.Cause = Warning, s.Reason
	s.Headline += " (overdue)"
	s.Detail = join(s.Detail, "this rarely takes more than "+Duration(overdueAfter))
	return s
}

// summarise returns the summary for a reason. A reason that this release does not know becomes its own headline.
func summarise(reason, detail string, since time.Time) Summary {
	w, known := wordings[reason]
	if !known {
		w = wording{headline: cmp.Or(reasonAsWords(reason), "Not ready"), level: Warning, advice: unknownAdvice}
	}
	return Summary{Headline: w.headline, Level: w.level, Reason: reason, Detail: detail, Advice: w.advice, Since: since}
}

// summariseCondition returns the summary for a condition, taking the condition at its word.
func summariseCondition(c machinev1.Condition) Summary {
	if c.Status == corev1.ConditionTrue && wordings[c.Reason].headline == "" {
		c.Reason = reasonReady
	}
	s := summarise(c.Reason, c.Message, c.LastTransitionTime.Time)
	_, known := wordings[c.Reason]
	routine := c.Severity == machinev1.ConditionSeverityInfo
	switch {
	case c.Status != corev1.ConditionTrue && s.Level == Healthy:
		return summarise("", c.Message, s.Since)
	case !known && routine:
		s.Level = Progressing
	case s.Level == Progressing && c.Severity != "" && !routine:
		// The step is usually routine, but the condition's severity says that it has a problem.
		s.Level = Warning
	}
	return s
}

// finish fills in the object's names, and the cause.
func (s Summary) finish(namespace, name, node string) Summary {
	s.others = slices.Clone(s.others)
	for n, other := range s.others {
		s.others[n] = other.finish(namespace, name, node)
	}
	if strings.Contains(s.Advice, "{") {
		s.Advice = strings.NewReplacer("{name}", name, "{namespace}", cmp.Or(namespace, "NAMESPACE"), "{node}",
			cmp.Or(node, "NODE")).Replace(s.Advice)
	}
	if s.Level.NeedsAttention() {
		s.Cause = cmp.Or(s.Reason, s.Headline)
		if wordings[s.Reason].byMessage {
			s.Cause += ": " + withoutName(s.Detail, name)
		}
	}
	return s
}

// withoutName replaces an object's name in a message with "*". It also replaces the name at the start of a
// longer word, because disks and interfaces are named after their Machine.
func withoutName(message, name string) string {
	if name == "" {
		return message
	}
	for _, before := range []string{" ", "/", `"`, "'"} {
		message = strings.ReplaceAll(message, before+name, before+"*")
	}
	return message
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return strings.TrimSuffix(first, ".") + "; " + second
}
