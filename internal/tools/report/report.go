// Package report is the one wording of a Machine's and a MachineSet's state, so
// that the CLI and the console cannot disagree. It is pure: objects go in, and
// words come out.
//
// The words quote names and cloud messages as they are. Pass them through
// Printable on the way to a terminal.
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
	// Progressing is a wait that is part of an untroubled life.
	Progressing
	// Paused is an object that another API manages.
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

// A Summary is what there is to say about one object.
type Summary struct {
	// Headline is what is true, in a few words: "Stopped".
	Headline string `json:"headline"`
	Level    Level  `json:"level"`
	// Phase is the Machine's phase, with Running worded "Provisioned as node".
	Phase string `json:"phase,omitempty"`
	// State is the cloud's word for a Machine's instance, and the worse of the two
	// where its records disagree. For a MachineSet it is "2 of 3 ready".
	State string `json:"state,omitempty"`
	// Reason names the finding as a condition would: "InstanceStopped".
	Reason string `json:"reason"`
	// Detail says why, and Advice what to do next.
	Detail string `json:"detail,omitempty"`
	Advice string `json:"advice"`
	// Since is when this began, or zero when nothing records it.
	Since time.Time `json:"since,omitzero"`
	// Cause is equal for objects that suffer from one cause, and empty for those
	// that need no attention. It is a key, not for display.
	Cause string `json:"cause,omitempty"`

	// also holds the object's other states, any of which may grow worse with time.
	also []Summary
}

// orWorse returns s, unless the other state needs attention and is worse. The one
// that does not show is kept for At.
func (s Summary) orWorse(other Summary) Summary {
	if other.outranks(s) {
		s, other = other, s
	}
	s.also = append(slices.Clip(s.also), other)
	return s
}

func (s Summary) outranks(other Summary) bool {
	return s.Level.NeedsAttention() && s.Level > other.Level
}

// At returns the summary as it stands at that time: a routine wait that has lasted
// too long becomes a warning. Apply it to every summary that is shown.
func (s Summary) At(now time.Time) Summary {
	shown := s.aged(now)
	for _, other := range s.also {
		if other = other.At(now); other.outranks(shown) {
			shown = other
		}
	}
	shown.Phase, shown.State = s.Phase, s.State
	return shown
}

func (s Summary) aged(now time.Time) Summary {
	if s.Level != Progressing || s.Since.IsZero() {
		return s
	}
	patience := cmp.Or(wordings[s.Reason].patience, usualPatience)
	if now.Sub(s.Since) <= patience {
		return s
	}
	s.Level, s.Cause = Warning, s.Reason
	s.Headline += " (overdue)"
	s.Detail = join(s.Detail, "this rarely takes more than "+Duration(patience))
	return s
}

// say words a reason. One that this release does not know speaks for itself.
func say(reason, detail string, since time.Time) Summary {
	w, known := wordings[reason]
	if !known {
		w = wording{headline: cmp.Or(spaced(reason), "Not ready"), level: Warning, advice: unknownAdvice}
	}
	return Summary{Headline: w.headline, Level: w.level, Reason: reason, Detail: detail, Advice: w.advice, Since: since}
}

// sayCondition words a Ready condition that is not True, or not contradicted.
func sayCondition(c machinev1.Condition) Summary {
	if c.Status == corev1.ConditionTrue && wordings[c.Reason].headline == "" {
		c.Reason = reasonReady
	}
	s := say(c.Reason, c.Message, c.LastTransitionTime.Time)
	_, known := wordings[c.Reason]
	routine := c.Severity == machinev1.ConditionSeverityInfo
	switch {
	case c.Status != corev1.ConditionTrue && s.Level == Healthy:
		return say("", c.Message, s.Since)
	case !known && routine:
		s.Level = Progressing
	case s.Level == Progressing && c.Severity != "" && !routine:
		// A step that is usually routine has met trouble.
		s.Level = Warning
	}
	return s
}

// finish fills in the object's names, and the cause.
func (s Summary) finish(namespace, name, node string) Summary {
	s.also = slices.Clone(s.also)
	for n, other := range s.also {
		s.also[n] = other.finish(namespace, name, node)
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

// withoutName blanks a name where it stands as a word or starts one, as it does in
// the names of disks and interfaces.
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
