package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/cloud"
)

// Fields helps AccountForFields where the Subject's specs are not enough.
type Fields struct {
	// Specs are more valid specs, in YAML or JSON, for fields that mean something
	// only beside others.
	Specs []string
	// Unseen gives the reason why a field shows no effect, by its path:
	// "disks[].labels". An entry for any other field fails the test.
	Unseen map[string]string
}

// AccountForFields fails unless every leaf field of the providerSpec type T has an
// effect, so that a field which a later API version adds is not dropped silently.
// It sets and unsets the field in each spec, and looks for a change in the parsed
// Spec or its warnings, in the requests of a launch, or for a refusal that names it.
func AccountForFields[T any](t *testing.T, s Subject, f Fields) {
	t.Helper()
	unseen := unseenFields(t, s, reflect.TypeFor[T](), f.Specs)
	for _, problem := range f.disagreements(unseen) {
		t.Error(problem)
	}
}

func (f Fields) disagreements(unseen []string) []string {
	var problems []string
	for _, path := range unseen {
		if f.Unseen[path] == "" {
			problems = append(problems,
				path+" has no effect: act on it, refuse it, warn of it, or add a spec in which it matters")
		}
	}
	for _, path := range slices.Sorted(maps.Keys(f.Unseen)) {
		if !slices.Contains(unseen, path) {
			problems = append(problems, path+" is listed as unseen, but has an effect or is not a field")
		}
	}
	return problems
}

func unseenFields(t *testing.T, s Subject, specType reflect.Type, more []string) []string {
	t.Helper()
	p := prober{t: t, subject: s, provider: NewWorld(t, s).Provider, launches: map[string]outcome{}}
	var bases []any
	for _, spec := range append([]string{s.Plain, s.Rich, s.Spot}, more...) {
		var base any
		must(t, json.Unmarshal(toJSON(t, spec), &base))
		bases = append(bases, base)
		// Noise would pass for the effect of every field.
		first := p.launch(p.machine(base))
		if first.Refusal != "" {
			t.Fatalf("this spec does not launch: %s\n%s", first.Refusal, spec)
		}
		if diff := cmp.Diff(first, p.launch(p.machine(base))); diff != "" {
			t.Fatalf("two launches of one spec differ:\n%s", diff)
		}
	}
	var unseen []string
	for _, field := range leavesOf(specType, nil) {
		pairs := variations(field, bases)
		differs := func(try func(any) outcome) bool {
			return slices.ContainsFunc(pairs, func(pair [2]any) bool {
				return try(pair[0]).differs(try(pair[1]), field)
			})
		}
		if !differs(p.parse) && !differs(p.launchOnce) {
			unseen = append(unseen, field.String())
		}
	}
	return unseen
}

// variations returns pairs of specs that differ in that field alone. Those that
// hold a value from a real spec come first: they are the likeliest to launch.
func variations(field leaf, bases []any) [][2]any {
	var likely, invented [][2]any
	for _, base := range bases {
		for _, item := range places(base, field.path) {
			with := func(value any) any { return withValue(base, field.path, item, value) }
			value := valueAt(base, field.path, item)
			if value != nil {
				likely = append(likely, [2]any{base, with(nil)})
			}
			for _, probe := range field.probes {
				invented = append(invented, [2]any{with(value), with(probe)})
			}
		}
	}
	return append(likely, invented...)
}

// An outcome is all that can be seen of a spec.
type outcome struct {
	Spec     cloud.Spec
	Refusal  string
	Requests []string
}

// differs ignores a refusal that names some other field.
func (o outcome) differs(other outcome, field leaf) bool {
	name := field.path[len(field.path)-1]
	if o.Refusal != other.Refusal && strings.Contains(o.Refusal+other.Refusal, name) {
		return true
	}
	return !cmp.Equal(o.Spec, other.Spec) ||
		len(o.Requests) > 0 && len(other.Requests) > 0 && !slices.Equal(o.Requests, other.Requests)
}

type prober struct {
	t        *testing.T
	subject  Subject
	provider cloud.Provider
	launches map[string]outcome
}

func (p prober) machine(spec any) cloud.Machine {
	raw, err := json.Marshal(spec)
	must(p.t, err)
	return newMachine("worker-a", raw)
}

func (p prober) parse(spec any) outcome {
	parsed, err := p.provider.Parse(p.machine(spec))
	if err != nil {
		return outcome{Spec: parsed, Refusal: err.Error()}
	}
	return outcome{Spec: parsed}
}

func (p prober) launchOnce(spec any) outcome {
	m := p.machine(spec)
	o, known := p.launches[string(m.ProviderSpec)]
	if !known {
		o = p.launch(m)
		p.launches[string(m.ProviderSpec)] = o
	}
	return o
}

// launch uses a new World, in which equal launches make equal requests.
func (p prober) launch(m cloud.Machine) outcome {
	if _, err := p.provider.Parse(m); err != nil {
		return outcome{Refusal: err.Error()}
	}
	w := NewWorld(p.t, p.subject)
	defer w.server.Close()
	l := w.Life(m)
	var o outcome
	requests, _ := w.Record(func() {
		err := l.resolve()
		if err == nil {
			err = l.launch()
		}
		if err != nil {
			o.Refusal = fmt.Sprintf("%s: %v", err.Class, err)
		}
	})
	for _, r := range requests {
		o.Requests = append(o.Requests, r.String())
	}
	slices.Sort(o.Requests)
	return o
}
