package console

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// maxExamples is how many of its objects a concern names.
const maxExamples = 2

// A concern is one cause, however many objects suffer from it. Its words are those
// of the first example, which has suffered longest.
type concern struct {
	words
	// Kind is the examples': "machines", "sets" or "checks".
	Kind     string     `json:"kind"`
	Cause    string     `json:"cause"`
	Count    int        `json:"count"`
	Examples []identity `json:"examples"`
	// Varies says that the others' details differ from the first's.
	Varies bool `json:"varies,omitempty"`
}

// A symptom is one object's part in a concern.
type symptom struct {
	identity
	words
}

type cause struct{ kind, key string }

// concerns returns what needs attention: the worst first, and then the widest.
func (c *cluster) concerns(
	machines map[string]*viewed, sets []*machinev1.MachineSet, checks []*machinev1.MachineHealthCheck,
) []concern {
	symptoms := map[cause][]symptom{}
	for _, m := range machines {
		if c := (cause{"machines", m.row.Cause}); c.key != "" {
			symptoms[c] = append(symptoms[c], symptom{m.row.identity, m.row.words})
		}
	}
	add := func(kind string, i identity, s report.Summary) {
		if c := (cause{kind, kind + ": " + s.Headline + ": " + s.Detail}); s.Level.NeedsAttention() {
			symptoms[c] = append(symptoms[c], symptom{i, wordsOf(s)})
		}
	}
	for _, s := range sets {
		// A set that lacks ready Machines only repeats what they say.
		if summary := report.SetUnder(s, c.policyOf(s)).At(time.Now()); summary.Reason != conditions.MachinesNotReady {
			add("sets", identify(s), summary)
		}
	}
	for _, c := range checks {
		add("checks", identify(c), checkSummary(c))
	}
	var all []concern
	for c, list := range symptoms {
		all = append(all, newConcern(c, list))
	}
	slices.SortFunc(all, func(a, b concern) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Cause, b.Cause))
	})
	return all
}

func newConcern(of cause, symptoms []symptom) concern {
	slices.SortFunc(symptoms, func(a, b symptom) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(a.Since, b.Since), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Namespace, b.Namespace))
	})
	first := symptoms[0]
	c := concern{
		words: first.words, Kind: of.kind, Cause: of.key, Count: len(symptoms),
		Varies: slices.ContainsFunc(symptoms, func(s symptom) bool { return s.Detail != first.Detail }),
	}
	for _, s := range symptoms[:min(len(symptoms), maxExamples)] {
		c.Examples = append(c.Examples, s.identity)
	}
	return c
}
