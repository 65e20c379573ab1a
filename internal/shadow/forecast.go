package shadow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/run/loop"
)

// Forecast is what Muster would do if it began to lead now.
type Forecast struct {
	Actions []Action `json:"actions"`
	// NotChecked has a sentence for each thing that could not be forecast.
	NotChecked []string `json:"notChecked,omitempty"`
}

const (
	// forecastPatience lets a kubelet with the default Lease prove silent, which takes 20 s. It is far short of a
	// settle period, so a forecast does not wait for that.
	forecastPatience = 30 * time.Second
	// roundPause is the pause after a round that wrote nothing, while reads are under way.
	roundPause = 200 * time.Millisecond
)

// A Round is one pass of a controller over each of its keys.
type Round struct {
	Controller loop.Controller
	Keys       func(context.Context) ([]loop.Key, error)
}

// Forecast repeats the round of the Machines until their results settle, and then the other rounds, which go by those
// results. The controllers must be this Shadow's, and nothing else may run them.
func (s *Shadow) Forecast(ctx context.Context, machines Round, others ...Round) (Forecast, error) {
	deadline := time.Now().Add(forecastPatience)
	for {
		wrote, err := s.run(ctx, machines)
		if err != nil {
			return Forecast{}, err
		}
		late, quiet := time.Now().After(deadline), !wrote && s.settled()
		if late || quiet {
			if wrote, err = s.run(ctx, others...); err != nil {
				return Forecast{}, err
			}
			if late || !wrote {
				return s.forecast(), nil
			}
		}
		if !wrote {
			select {
			case <-ctx.Done():
			case <-time.After(roundPause):
			}
		}
	}
}

// run makes some rounds, and reports whether they wrote to a Machine. A pass that fails leaves its subject undecided.
func (s *Shadow) run(ctx context.Context, rounds ...Round) (wrote bool, _ error) {
	before := s.writeCount()
	for _, round := range rounds {
		c := round.Controller
		keys, err := round.Keys(ctx)
		if err != nil {
			return false, err
		}
		for _, key := range keys {
			if _, err := c.Reconcile(ctx, key); err != nil {
				failed := wait{kind: cmp.Or(c.Kind.Kind, "Namespace"), key: key, message: err.Error()}
				if key.Name == "" {
					failed.key = loop.Key{Name: key.Namespace}
				}
				s.setResult(subject{c.Name, key}, result{waits: []wait{failed}})
			}
		}
	}
	return s.writeCount() != before, context.Cause(ctx)
}

func (s *Shadow) settled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.results {
		if r.unsettled {
			return false
		}
	}
	return true
}

// forecast sums up the results, in a fixed order.
func (s *Shadow) forecast() Forecast {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := Forecast{Actions: []Action{}}
	// One cause, such as a cloud that cannot be read, makes one sentence however many objects it concerns.
	names := map[wait][]string{}
	for _, r := range s.results {
		f.Actions = append(f.Actions, r.actions...)
		for _, w := range r.waits {
			cause := wait{kind: w.kind, message: w.message}
			names[cause] = append(names[cause], nameOf(w.key))
		}
	}
	slices.SortFunc(f.Actions, func(a, b Action) int {
		return cmp.Or(
			cmp.Compare(slices.Index(verbs, a.Verb), slices.Index(verbs, b.Verb)),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Instance, b.Instance),
		)
	})
	for cause, objects := range names {
		who := cause.kind + " " + slices.Min(objects)
		if len(objects) > 1 {
			who += fmt.Sprintf(" and %d more", len(objects)-1)
		}
		f.NotChecked = append(f.NotChecked, who+": "+cause.message)
	}
	slices.Sort(f.NotChecked)
	return f
}
