// Package inventory tells Machines about their instances. It reads the cloud for many Machines at once, so its cost
// grows with the pages of a list and not with the number of Machines.
//
// There is one inventory for each account and cluster, and it exists while some Machine watches it. Every few seconds
// it makes a read: it lists the cluster's instances, and looks up those that Machines ask for and the list did not
// show. It then wakes only the Machines whose answer has changed. Inventories share nothing, so one account's outage
// does not slow another.
//
// An inventory reports what it saw, and for how long it has missed an instance. Package machine/rules decides what that
// proves. Start with Query and Observation in query.go, and then Set.Watch in inventory.go.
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
	// Interval is the time between reads. While a Query is urgent, the time is a third of that, unless a read takes
	// longer.
	Interval time.Duration
	// LongestAbsence is the longest absence that any decision waits for. After it, an instance is looked up less
	// often, and further misses do not wake its Machine.
	LongestAbsence time.Duration
}

// A Connector returns the clients for an account, with the account's current credentials.
type Connector interface {
	Connect(ctx context.Context, key cloud.AccountKey) (Connection, error)
}

// A Connection has the clients that one version of an account's credentials gives.
type Connection struct {
	cloud.Account
	// Credentials is the fingerprint of that version. The next version may lead to another account.
	Credentials string
}

// A Set has all the inventories of a process. It is safe for concurrent use.
type Set struct {
	config    Config
	scheduler sched.Scheduler
	connector Connector
	wake      func(types.NamespacedName)

	// mu guards the inventories and everything in them. It is never locked during a call to the cloud or to wake.
	mu          sync.Mutex
	inventories map[Key]*inventory
}

// NewSet returns a Set that calls wake for each Machine whose Observation changes.
func NewSet(config Config, scheduler sched.Scheduler, connector Connector, wake func(types.NamespacedName)) *Set {
	return &Set{
		config:      config,
		scheduler:   scheduler,
		connector:   connector,
		wake:        wake,
		inventories: map[Key]*inventory{},
	}
}

type inventory struct {
	key     Key
	watches map[types.NamespacedName]*watch

	// reading is true during a read. At other times a read is scheduled for nextRead, and cancelRead cancels it.
	reading    bool
	nextRead   time.Time
	cancelRead func()
	// cancelErrorReport cancels the timer that reportErrorAfter set.
	cancelErrorReport func()

	// began is when the last read began, and took is the duration of the last read that could list.
	began time.Time
	took  time.Duration
	// failures counts the reads in a row that could not list.
	failures int

	// lookup is how the last look-up went. Only reads use it, and one read runs at a time.
	lookup struct {
		err      error
		failures int
		retry    time.Time
	}
}

// A watch is one Machine's Query, with the latest answer to it.
type watch struct {
	machine     types.NamespacedName
	query       Query
	observation Observation
	// answered is when a read last renewed the observation, or else when the watch began.
	answered time.Time
	// urgentSince is when the Query was last answered before it became urgent.
	urgentSince time.Time
	histories   map[cloud.Ref]*history
}

// Watch sets a Machine's Query, and returns the latest answer. Every read answers that Query until Watch replaces it,
// or Forget ends it.
func (s *Set) Watch(key Key, machine types.NamespacedName, query Query) Observation {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.scheduler.Now()
	inv := s.inventories[key]
	if inv == nil {
		inv = &inventory{key: key, watches: map[types.NamespacedName]*watch{}, cancelErrorReport: func() {}}
		s.inventories[key] = inv
	}
	w := inv.watches[machine]
	if w == nil {
		w = &watch{machine: machine, answered: now, urgentSince: now}
		inv.watches[machine] = w
	}
	w.setQuery(query)
	if inv.failures == 0 && w.urgent(s.config) {
		next := inv.began.Add(max(s.config.Interval/3, inv.took+s.minPause(inv)))
		// Even an overdue read waits a moment, so that a burst of new Machines shares it.
		s.scheduleRead(inv, max(next.Sub(now), s.config.Interval/30))
	}
	return w.observation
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
		if inv.cancelRead != nil {
			inv.cancelRead()
		}
		inv.cancelErrorReport()
		delete(s.inventories, key)
	}
}

// minPause is the shortest pause after a read, however urgent the next read is. A large fleet's reads are long. Without
// a pause they would take the CPU from the very changes that they are waiting for.
func (s *Set) minPause(inv *inventory) time.Duration { return min(inv.took, s.config.Interval) }

// scheduleRead makes sure that a read begins within d. During a read it does nothing, because finishRead schedules the
// next.
func (s *Set) scheduleRead(inv *inventory, d time.Duration) {
	due := s.scheduler.Now().Add(d)
	soonEnough := inv.cancelRead != nil && !inv.nextRead.After(due)
	if inv.reading || soonEnough {
		return
	}
	if inv.cancelRead != nil {
		inv.cancelRead()
	}
	inv.nextRead = due
	inv.cancelRead = s.scheduler.After(d, func(ctx context.Context) { s.read(ctx, inv) })
}

// setQuery replaces the Query. A Target keeps its history if the old Query had it too, and there was no reset.
func (w *watch) setQuery(query Query) {
	if !w.query.Urgent {
		w.urgentSince = w.answered
	}
	reset := query.AbsenceResets != w.query.AbsenceResets
	if reset || !slices.Equal(query.Targets, w.query.Targets) {
		histories := make(map[cloud.Ref]*history, len(query.Targets))
		for _, target := range query.Targets {
			h := w.histories[target.Ref]
			if h == nil || reset {
				h = &history{}
			}
			histories[target.Ref] = h
		}
		w.histories = histories
		w.observation.Absences = w.absences()
	}
	w.query = query
}

func (w *watch) absences() map[cloud.Ref]Absence {
	var out map[cloud.Ref]Absence
	for ref, h := range w.histories {
		if h.absence.Missed {
			if out == nil {
				out = map[cloud.Ref]Absence{}
			}
			out[ref] = h.absence
		}
	}
	return out
}

// urgent reports whether the Machine is waiting for the next read.
func (w *watch) urgent(config Config) bool {
	// An instance that is stuck in mid-change must not speed up the account's reads for ever.
	changing := w.query.Urgent && w.answered.Sub(w.urgentSince) < config.LongestAbsence
	if changing || !w.observation.Read {
		return true
	}
	return slices.ContainsFunc(w.query.Targets, func(target Target) bool {
		absence := w.histories[target.Ref].absence
		if !absence.Missed {
			// A launch waits for one read that finds no instance to adopt.
			return target.nameOnly()
		}
		// A doubt about a known instance should be settled quickly, but faster reads must not go on for ever.
		return target.Expected && absence.Total < 5*config.Interval
	})
}

// sortedWatches returns the watches in order of name, so that equal runs make equal calls.
func (inv *inventory) sortedWatches() []*watch {
	return slices.SortedFunc(maps.Values(inv.watches), func(a, b *watch) int {
		return cmp.Or(
			cmp.Compare(a.machine.Namespace, b.machine.Namespace),
			cmp.Compare(a.machine.Name, b.machine.Name),
		)
	})
}
