// Package shadow runs Muster's controllers so that they change nothing, and says what they would have done.
//
// The reconcilers and rules are the ones that ship. Their writes to Machines stay in memory, on top of what the cluster
// has, so that a decision can build on the one before. Every other change is withheld. The controllers therefore ask
// for it again in each pass for as long as it is due, and the latest pass always tells what Muster would do now.
//
// Start with shadow.go. machines.go, sets.go, health.go and approvals.go each wrap one controller. report.go serves
// muster run --shadow, and forecast.go serves muster preflight.
package shadow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
)

// withheldRequeue is the shortest delay before a pass that could only find its withheld changes still undone. The
// controllers expect a change to show in moments, and would otherwise keep looking for it.
const withheldRequeue = 30 * time.Second

// A Shadow has what the wrapped controllers have found. It is safe for concurrent use.
type Shadow struct {
	*overlay
	providers cloud.Providers
	// report is nil in a forecast.
	report *Report

	mu      sync.Mutex
	results map[subject]result
	// claims has what each subject's latest pass would have added to the ledger.
	claims map[subject][]disruptionrules.Claim
}

// New returns a Shadow of the Machines in a cache. It tells report, which may be nil, of every result.
func New(cache MachineCache, providers cloud.Providers, report *Report) *Shadow {
	return &Shadow{
		overlay: newOverlay(cache), providers: providers, report: report,
		results: map[subject]result{}, claims: map[subject][]disruptionrules.Claim{},
	}
}

// A subject is what one controller makes passes over.
type subject struct {
	controller string
	key        loop.Key
}

// A result is what the latest pass over a subject found.
type result struct {
	actions       []Action
	disagreements []disagreement
	// waits are the decisions that are still open.
	waits []wait
	// inventory is the one that a Machine reads, or zero.
	inventory inventory.Key
	// unreadable is why that inventory cannot be read, or "".
	unreadable string
	// unsettled is true if a Machine's result will probably change within seconds.
	unsettled bool
}

// A wait is the reason why it is not known yet what Muster would do about an object.
type wait struct {
	kind    string
	key     loop.Key
	message string
}

func (s *Shadow) result(of subject) result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.results[of]
}

// setResult replaces a subject's result. A result that says nothing takes no memory.
func (s *Shadow) setResult(of subject, r result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.results[of]
	s.results[of] = r
	if len(r.actions)+len(r.disagreements)+len(r.waits) == 0 && r.inventory == (inventory.Key{}) && !r.unsettled {
		delete(s.results, of)
	}
	if s.report != nil {
		s.report.updateOutages(before, r)
		s.report.update(of, r)
	}
}

// Inventories returns the inventories that Machines read, including those that no read has ever answered.
func (s *Shadow) Inventories() []inventory.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := map[inventory.Key]bool{}
	for _, r := range s.results {
		keys[r.inventory] = true
	}
	delete(keys, inventory.Key{})
	return slices.Collect(maps.Keys(keys))
}

// recorded returns a controller whose API adds to *pass what a pass withholds. The controller has one worker, so that
// the passes do not mix.
func (s *Shadow) recorded(c loop.Controller, pass *result) loop.Controller {
	reconcile := c.Reconcile
	c.Workers = 1
	c.Reconcile = func(ctx context.Context, key loop.Key) (time.Duration, error) {
		*pass = result{}
		requeue, err := reconcile(withoutLog(ctx), key)
		if err != nil {
			return 0, err
		}
		s.setResult(subject{c.Name, key}, *pass)
		if len(pass.actions) > 0 {
			requeue = max(requeue, withheldRequeue)
		}
		return requeue, nil
	}
	return c
}

// withoutLog silences a pass, whose log would tell of changes that were never made.
func withoutLog(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }
