// Package inventory keeps Machines informed of their instances at a cost per
// page rather than per Machine.
//
// Each account and cluster has one inventory, which exists while some Machine
// watches it. It lists the cluster's instances every few seconds, asks directly
// for the wanted ones that the list did not show, and wakes only the Machines
// whose answer changed. Inventories share nothing, so one account's outage does
// not slow another. An inventory reports what it saw and for how long; what that
// proves is for package lifecycle to say.
package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/run/sched"
)

// Config sets the pace of reads.
type Config struct {
	// Interval is the time between reads. While a Query is urgent it is a third of
	// that, unless a read takes longer.
	Interval time.Duration
	// Horizon is the longest absence that anyone waits for. Beyond it an instance
	// is asked for less often, and its Machine is left asleep.
	Horizon time.Duration
}

// A Connector returns the clients for an account, with its current credentials.
type Connector interface {
	Connect(ctx context.Context, key cloud.AccountKey) (Connection, error)
}

// A Connection is an account as one version of its credentials reaches it.
type Connection struct {
	cloud.Account
	// Credentials fingerprints that version. The next may lead to another account.
	Credentials string
}

// Set holds every inventory. It is safe for concurrent use.
type Set struct {
	config    Config
	scheduler sched.Scheduler
	connector Connector
	wake      func(types.NamespacedName)

	// mu guards the inventories and all within them. It is never held across a call.
	mu          sync.Mutex
	inventories map[Key]*inventory
}

// NewSet returns a Set that calls wake for each Machine whose Sighting changes.
func NewSet(config Config, scheduler sched.Scheduler, connector Connector, wake func(types.NamespacedName)) *Set {
	return &Set{config: config, scheduler: scheduler, connector: connector, wake: wake,
		inventories: map[Key]*inventory{}}
}

type inventory struct {
	key     Key
	watches map[types.NamespacedName]*watch

	// reading is true during a read; otherwise one is due, and cancel stops it.
	reading     bool
	due         time.Time
	cancel      func()
	stopWarning func()

	// began and took describe the last read; failures counts those failed in a row.
	began    time.Time
	took     time.Duration
	failures int

	// lookup is how the last direct read went. Only reads touch it.
	lookup struct {
		err      error
		failures int
		retry    time.Time
	}
}

// watch is one Machine's standing Query.
type watch struct {
	machine  types.NamespacedName
	query    Query
	sighting Sighting
	// heard is when the sighting was last renewed, or the watch began.
	heard time.Time
	// calm is when it was last heard with a Query that was not urgent.
	calm   time.Time
	trails map[cloud.Ref]*trail
}

// Watch sets a Machine's standing Query, and returns the latest answer.
func (s *Set) Watch(key Key, machine types.NamespacedName, query Query) Sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.scheduler.Now()
	inv := s.inventories[key]
	if inv == nil {
		inv = &inventory{key: key, watches: map[types.NamespacedName]*watch{}, stopWarning: func() {}}
		s.inventories[key] = inv
	}
	w := inv.watches[machine]
	if w == nil {
		w = &watch{machine: machine, heard: now, calm: now}
		inv.watches[machine] = w
	}
	w.ask(query)
	if inv.failures == 0 && w.urgent(s.config) {
		// The short pause lets a burst of new Machines share one read.
		next := inv.began.Add(max(s.config.Interval/3, inv.took+s.rest(inv)))
		s.plan(inv, max(next.Sub(now), s.config.Interval/30))
	}
	return w.sighting
}

// Forget ends a Machine's Query.
func (s *Set) Forget(key Key, machine types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inv := s.inventories[key]
	if inv == nil {
		return
	}
	delete(inv.watches, machine)
	if len(inv.watches) == 0 {
		if inv.cancel != nil {
			inv.cancel()
		}
		inv.stopWarning()
		delete(s.inventories, key)
	}
}

// rest is the least pause after a read, however urgent the next. A large fleet's reads
// are long, and back to back they would take the CPU from the changes that they wait for.
func (s *Set) rest(inv *inventory) time.Duration { return min(inv.took, s.config.Interval) }

// plan makes sure that a read begins within d.
func (s *Set) plan(inv *inventory, d time.Duration) {
	due := s.scheduler.Now().Add(d)
	if inv.reading || inv.cancel != nil && !inv.due.After(due) {
		return
	}
	if inv.cancel != nil {
		inv.cancel()
	}
	inv.due = due
	inv.cancel = s.scheduler.After(d, func(ctx context.Context) { s.read(ctx, inv) })
}

func (w *watch) ask(query Query) {
	if !w.query.Urgent {
		w.calm = w.heard
	}
	if query.Epoch != w.query.Epoch || !slices.Equal(query.Wants, w.query.Wants) {
		trails := make(map[cloud.Ref]*trail, len(query.Wants))
		for _, want := range query.Wants {
			trails[want.Ref] = &trail{}
			if old := w.trails[want.Ref]; old != nil && query.Epoch == w.query.Epoch {
				trails[want.Ref] = old
			}
		}
		w.trails = trails
		w.sighting.Absences = w.absences()
	}
	w.query = query
}

func (w *watch) absences() map[cloud.Ref]Absence {
	var out map[cloud.Ref]Absence
	for ref, t := range w.trails {
		if t.absence.Missed {
			if out == nil {
				out = map[cloud.Ref]Absence{}
			}
			out[ref] = t.absence
		}
	}
	return out
}

// urgent reports whether the Machine is waiting on the next read.
func (w *watch) urgent(config Config) bool {
	// One that is stuck in mid-change must not hurry the account for ever.
	if w.query.Urgent && w.heard.Sub(w.calm) < config.Horizon || !w.sighting.Read {
		return true
	}
	// A launch waits for one look for an instance to adopt. A doubt about a known
	// instance is worth settling quickly, but not for ever.
	return slices.ContainsFunc(w.query.Wants, func(want Want) bool {
		a := w.trails[want.Ref].absence
		return want.open() && !a.Missed || want.Expected && a.Missed && a.Total < 5*config.Interval
	})
}

// ordered returns the watches by name, so that equal runs make equal calls.
func (inv *inventory) ordered() []*watch {
	return slices.SortedFunc(maps.Values(inv.watches), func(a, b *watch) int {
		return cmp.Or(cmp.Compare(a.machine.Namespace, b.machine.Namespace),
			cmp.Compare(a.machine.Name, b.machine.Name))
	})
}
