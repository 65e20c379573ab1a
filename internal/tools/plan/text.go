package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// maxNamed limits each list of names in the text. The JSON has them all.
const maxNamed = 10

// actionWords has the actions in the order in which they are printed.
var actionWords = []struct {
	action      Action
	sign, words string
}{
	{Create, "+", "create"},
	{Replace, "±", "replace"},
	{Remove, "-", "remove"},
	{Update, "~", "change in place"},
	{Hold, "!", "hold"},
	{LeaveOutdated, "!", "leave out of date"},
	{Keep, "=", "keep"},
}

// A printer writes lines that are safe for a terminal.
type printer struct {
	strings.Builder
	now time.Time
}

func (p *printer) line(indent int, format string, args ...any) {
	p.WriteString(strings.Repeat(" ", indent) + report.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Text formats the plan for a terminal.
func (r Report) Text() string {
	p := &printer{now: r.Time}
	p.objects(r)
	for _, s := range r.Sets {
		p.line(0, "")
		p.set(s)
	}
	if len(r.Warnings)+len(r.Unread) > 0 {
		p.line(0, "")
	}
	for _, w := range r.Warnings {
		p.line(0, "%s", w)
	}
	for _, u := range r.Unread {
		p.line(0, "You may not read %s: %s.", u.What, u.Effect)
	}
	p.line(0, "")
	p.summary(r)
	return p.String()
}

func (p *printer) objects(r Report) {
	var unchanged []Reference
	for _, o := range r.Objects {
		switch o.Change {
		case Created:
			p.line(0, "+ %s is created in %s", o.Reference, o.Namespace)
		case Updated:
			p.line(0, "~ %s is changed", o.Reference)
			p.fields(4, o.Fields)
		case Unchanged:
			unchanged = append(unchanged, o.Reference)
		}
	}
	if len(unchanged) > 0 {
		p.line(0, "Unchanged: %s", listReferences(unchanged))
	}
	if len(r.NotPlanned) > 0 {
		p.line(0, "Not planned, being of other kinds: %s", listReferences(r.NotPlanned))
	}
}

func (p *printer) fields(indent int, fields []Field) {
	for _, f := range fields {
		p.line(indent, "%s", f)
	}
}

func (p *printer) set(s Set) {
	if s.Name == "" {
		p.line(0, "Machines in %s that no set of Muster's has:", s.Namespace)
	} else {
		p.line(0, "MachineSet %s in %s:", s.Name, s.Namespace)
	}
	for _, a := range actionWords {
		for _, group := range groupAlike(s.Machines, a.action) {
			p.group(a.sign+" "+a.words, group)
		}
	}
	var counts Counts
	for _, m := range s.Machines {
		counts.add(m)
	}
	if s.Launches == 0 && counts.Replace > 0 {
		p.line(2, "needs no new Machine, because others of the set take the places")
	} else if s.Launches < counts.Replace {
		p.line(2, "needs only %d new, because other Machines of the set take the places", s.Launches)
	}
	if u := s.Undecided; u != nil {
		p.line(2, "which is which is not known, among %s: %s", listNames(u.Machines), u.Why)
	}
	for _, w := range s.Waits {
		if !s.holdsMachineWith(w) {
			p.wait(2, w)
		}
	}
	if !s.End.IsZero() {
		p.duration(s)
	}
}

// holdsMachineWith reports whether a wait of the set is also printed under a Machine that it holds.
func (s Set) holdsMachineWith(wait Wait) bool {
	same := func(w Wait) bool { return w.Rule == wait.Rule && w.Message == wait.Message }
	return slices.ContainsFunc(s.Machines, func(m Machine) bool {
		return m.Action == Hold && slices.ContainsFunc(m.Waits, same)
	})
}

// groupAlike returns the Machines with an action, in groups that differ only in their names and times.
func groupAlike(machines []Machine, action Action) (groups [][]Machine) {
	index := map[string]int{}
	for _, m := range machines {
		if m.Action != action {
			continue
		}
		key := fmt.Sprint(m.Name == "", m.Anyway, m.Cause, m.reason(), m.Fields, m.InPlace, m.Waits)
		if _, found := index[key]; !found {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], m)
	}
	return groups
}

// reason is Why, without what the fields say already and without each Machine's own time of expiry.
func (m Machine) reason() string {
	switch cause := disruptionrules.Cause(m.Cause); {
	case cause == disruptionrules.MaxAge:
		return "it reaches spec.rollout.maxAge"
	case cause == disruptionrules.Rollout && len(m.Fields) > 0:
		return ""
	}
	return m.Why
}

func (p *printer) group(verb string, group []Machine) {
	m := group[0]
	head := fmt.Sprintf("%s %d", verb, len(group))
	if m.Cause != "" {
		head += " (" + m.Cause + ")"
	}
	if m.Anyway {
		head += ", with or without these manifests"
	}
	if m.Name != "" {
		var names []string
		for _, m := range group {
			names = append(names, m.Name)
		}
		head += ": " + listNames(names)
	}
	p.line(2, "%s", head)
	if reason := m.reason(); reason != "" {
		p.line(6, "%s", reason)
	}
	p.fields(6, m.Fields)
	for _, f := range m.InPlace {
		if m.Action == Update {
			p.line(6, "%s", f)
		} else {
			p.line(6, "in place, %s", f)
		}
	}
	for _, w := range m.Waits {
		p.wait(6, w)
	}
}

func (p *printer) wait(indent int, w Wait) {
	p.line(indent, "waits (%s): %s", w.Rule, w.Message)
	if !w.From.IsZero() {
		p.line(indent+4, "that begins %s", p.when(w.From))
	}
}

// when words a time that is only an estimate.
func (p *printer) when(at time.Time) string {
	switch ahead := at.Sub(p.now); {
	case ahead <= 0:
		return "now"
	case ahead < time.Minute:
		return "within a minute"
	case ahead < time.Hour:
		return fmt.Sprintf("in about %.0fm", ahead.Minutes())
	default:
		return fmt.Sprintf("in about %s (%s)", report.Duration(ahead), at.UTC().Format("Mon 2006-01-02 15:04 UTC"))
	}
}

func (p *printer) duration(s Set) {
	text := "ends " + p.when(s.End)
	if !s.Start.IsZero() {
		text = "starts " + p.when(s.Start) + "; " + text
	}
	p.line(2, "%s", text)
	if slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Action == Hold }) {
		p.line(6, "that leaves out what is held")
	}
	if s.hasOpenWait() {
		p.line(6, "the waits that have no known end add to that")
	}
	if s.Extrapolated {
		p.line(6, "that is extrapolated from the first steps, and later windows may add to it")
	}
	if !s.EndWithout.IsZero() {
		p.line(6, "without these manifests it ends %s", p.when(s.EndWithout))
	}
}

// hasOpenWait reports whether the forecast has passed over a wait that only somebody else can end.
func (s Set) hasOpenWait() bool {
	open := func(w Wait) bool {
		return slices.Contains([]string{CanaryRule, conditions.DrainBlocked, conditions.WaitingForHook}, w.Rule)
	}
	return slices.ContainsFunc(s.Waits, open) ||
		slices.ContainsFunc(s.Machines, func(m Machine) bool { return slices.ContainsFunc(m.Waits, open) })
}

func (p *printer) summary(r Report) {
	if slices.ContainsFunc(r.Sets, func(s Set) bool { return !s.End.IsZero() }) {
		a := r.Assumptions
		source := "a guess"
		if a.JoinSamples > 0 {
			source = fmt.Sprintf("the median of %d here", a.JoinSamples)
		}
		p.line(0, "Times assume that each new Machine joins in %s (%s), and each old one goes in %s (a guess).",
			report.Duration(time.Duration(a.JoinSeconds)*time.Second), source,
			report.Duration(time.Duration(a.DrainSeconds)*time.Second))
	}
	if r.Anyway != (Counts{}) {
		p.line(0, "With or without these manifests: %s.", r.Anyway)
	}
	switch {
	case !r.Changed:
		p.line(0, "No changes: the cluster matches these manifests.")
	case r.Caused == Counts{}:
		p.line(0, "Plan: these manifests change objects, but no Machine.")
	default:
		p.line(0, "Plan: %s.", r.Caused)
	}
}

func (c Counts) String() string {
	var parts []string
	for _, a := range actionWords {
		if n := *c.of(a.action); n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, a.words))
		}
	}
	return strings.Join(parts, ", ")
}

func listNames(names []string) string {
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

// listReferences names every kind, however many objects it has.
func listReferences(references []Reference) string {
	var kinds []string
	names := map[string][]string{}
	for _, r := range references {
		if names[r.Kind] == nil {
			kinds = append(kinds, r.Kind)
		}
		names[r.Kind] = append(names[r.Kind], r.Name)
	}
	for n, kind := range kinds {
		kinds[n] += " " + listNames(names[kind])
	}
	return strings.Join(kinds, "; ")
}
