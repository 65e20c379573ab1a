package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/mapi"
)

// This file finds the choices that a forecast has made, and that the controller may make in another way.

// hideUndecided takes the names from the fates that could as well be another Machine's. It returns nil for none.
func (o outcome) hideUndecided(fates []fate) *Undecided {
	candidate, why := o.undecidedChoice(fates)
	if candidate == nil {
		return nil
	}
	var hidden []*fate
	for n := range fates {
		if candidate(fates[n]) {
			hidden = append(hidden, &fates[n])
		}
	}
	if !slices.ContainsFunc(hidden, func(f *fate) bool { return f.Action != hidden[0].Action }) {
		return nil
	}
	undecided := &Undecided{Why: why}
	for _, f := range hidden {
		undecided.Machines = append(undecided.Machines, f.Name)
		f.Name = ""
	}
	return undecided
}

// undecidedChoice returns a test for the Machines among which a choice is open, and the reason. The test is nil if
// every choice was made at the first instant, on what was read.
func (o outcome) undecidedChoice(fates []fate) (candidate func(fate) bool, why string) {
	chosen := func(f fate) bool {
		annotations := f.of.first.Annotations
		named := cmp.Or(annotations[mapi.DeleteAnnotation], annotations[mapi.OldDeleteAnnotation]) != ""
		singledOut := named && f.Action == Remove
		singledOut = singledOut || mapi.IsKept(f.of.first)
		return singledOut || f.Action == Create || f.of.first.DeletionTimestamp != nil
	}
	atOnce := func(f fate) bool { return f.At.Equal(o.start.Truncate(time.Second)) }
	some := func(is func(fate) bool) bool { return slices.ContainsFunc(fates, is) }
	unread := o.snapshot.lacks(unreadNodes) || o.snapshot.lacks(unreadPods)
	switch {
	case unread && some(func(f fate) bool { return f.Action == Remove && !chosen(f) }):
		return func(f fate) bool { return !chosen(f) },
			"the order of removal depends on Nodes and pods, which could not all be read"
	case some(func(f fate) bool { return f.Action == Remove && !chosen(f) && !atOnce(f) }):
		return func(f fate) bool { return !chosen(f) && !atOnce(f) },
			"the removal comes later, and depends on the Nodes and pods at that time"
	case some(func(f fate) bool { return f.byChance }):
		replaced := func(f fate) bool { return f.Action == Replace && !chosen(f) }
		return func(f fate) bool { return f.byChance || replaced(f) },
			"the rollout stops part of the way, and its order depends on the Nodes and pods at each step"
	}
	return nil, ""
}
