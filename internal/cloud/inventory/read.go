package inventory

import (
	"context"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

const (
	// readTimeout bounds a whole read, however many pages it has.
	readTimeout = time.Minute
	// maxRetryAfter bounds the pause that a cloud may ask for.
	maxRetryAfter = time.Minute
)

// question is one watch as it stood when a read began.
type question struct {
	watch  *watch
	query  Query
	trails []*trail
	// direct says, for each Want, whether the read asks for it directly.
	direct []bool
}

// read lists, looks up what the list left open, and publishes.
func (s *Set) read(ctx context.Context, inv *inventory) {
	questions, ok := s.begin(inv)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	var listed, found []cloud.Instance
	account, err := s.connector.Connect(ctx, inv.key.Account)
	if err == nil && inv.key.Cluster != "" {
		//plant:list-error
		listed, err = account.List(ctx, inv.key.Cluster)
	}
	if err != nil {
		s.finish(inv, func() []types.NamespacedName { return s.fail(inv.ordered(), cloud.Classify(err)) }, err)
		return
	}
	seen := newIndex(listed)
	if refs := s.unanswered(questions, seen); len(refs) > 0 {
		//plant:lookup-error
		found, err = s.lookUp(ctx, inv, account, refs)
	}
	if err == nil {
		// A direct answer is at least as new as the list's.
		seen.add(found)
	}
	s.finish(inv, func() []types.NamespacedName {
		return s.publish(inv, questions, seen, account.Credentials, cloud.Classify(err))
	}, nil)
}

// lookUp backs off on its own. Clouds ration each call apart, and the Machines that
// the list covers must not go stale for the sake of those that it does not.
func (s *Set) lookUp(
	ctx context.Context, inv *inventory, account cloud.Account, refs []cloud.Ref,
) ([]cloud.Instance, error) {
	last := &inv.lookup
	if last.err != nil && s.scheduler.Now().Before(last.retry) {
		return nil, last.err
	}
	found, err := account.Lookup(ctx, refs)
	if last.err = err; err == nil {
		last.failures = 0
		return found, nil
	}
	last.failures++
	last.retry = s.scheduler.Now().Add(s.backoff(last.failures, err))
	return nil, err
}

func (s *Set) backoff(failures int, err error) time.Duration {
	return max(s.config.Interval<<min(failures-1, 3)/2, min(cloud.Classify(err).RetryAfter, maxRetryAfter))
}

func (s *Set) begin(inv *inventory) (questions []question, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if inv.reading || s.inventories[inv.key] != inv {
		return nil, false
	}
	inv.reading, inv.cancel, inv.began = true, nil, s.scheduler.Now()
	// A large fleet's reads are slow without being stuck.
	s.warn(inv, max(s.grace(), 2*inv.took), cloud.Errorf(cloud.Unknown, "the cloud does not answer"))
	for _, w := range inv.ordered() {
		q := question{watch: w, query: w.query, direct: make([]bool, len(w.query.Wants))}
		for _, want := range w.query.Wants {
			q.trails = append(q.trails, w.trails[want.Ref])
		}
		questions = append(questions, q)
	}
	return questions, true
}

// unanswered returns the wanted instances to ask for directly. Only reads touch
// a trail's contents, and one read runs at a time, so it needs no lock.
func (s *Set) unanswered(questions []question, seen *index) []cloud.Ref {
	var refs []cloud.Ref
	for _, q := range questions {
		for n, want := range q.query.Wants {
			t := q.trails[n]
			listed, ok := Sighting{Instances: copies(seen.matching(want.Ref))}.Find(want.Ref)
			switch {
			case want.open():
				// Adoption by name needs the cluster's tag, which the list covers.
			case ok:
				// The list may lag behind what a direct read has already shown.
				q.direct[n] = t.direct != "" && t.direct != listed.RawState
			default:
				q.direct[n] = !s.resting(t)
			}
			if q.direct[n] {
				refs = append(refs, want.Ref)
			}
		}
	}
	return refs
}

// resting reports whether a long-lost instance was asked for recently enough.
func (s *Set) resting(t *trail) bool {
	return t.settled(s.config.Horizon) && s.scheduler.Now().Sub(t.missedAt) < 20*s.config.Interval
}

// publish renews each sighting that the read covered whole. When the look-up
// failed, that excludes those who depended on it.
func (s *Set) publish(
	inv *inventory, questions []question, seen *index, credentials string, lookupErr *cloud.Error,
) []types.NamespacedName {
	standing := inv.judge(seen)
	var woken []types.NamespacedName
	for _, q := range questions {
		w := q.watch
		if lookupErr != nil && slices.Contains(q.direct, true) {
			woken = append(woken, s.fail([]*watch{w}, lookupErr)...)
			continue
		}
		old := w.sighting
		next := Sighting{Read: true, Credentials: credentials, Familiar: standing.familiar(w.query, credentials),
			Instances: seen.concerning(q.query)}
		changed := !old.Read || old.Err != nil || old.Credentials != credentials ||
			!reflect.DeepEqual(old.Instances, next.Instances)
		for n, want := range q.query.Wants {
			t := q.trails[n]
			if old.Credentials != credentials {
				// What other credentials missed says nothing of these.
				*t = trail{}
			}
			if i, ok := next.Find(want.Ref); ok && !want.open() {
				*t = trail{}
				if q.direct[n] {
					t.direct = i.RawState
				}
			} else if worth := standing.worthOf(want, next.Familiar); worth != t.last || !s.resting(t) {
				changed = changed || worth != t.last || !t.settled(s.config.Horizon)
				t.miss(inv.began, 2*s.config.Interval, worth)
			}
		}
		next.Absences = w.absences()
		w.sighting, w.heard = next, s.scheduler.Now()
		// A Machine stores credentials that have become familiar.
		if changed || next.Familiar && !old.Familiar && len(w.query.SeenWith) > 0 &&
			!slices.Contains(w.query.SeenWith, credentials) {
			woken = append(woken, w.machine)
		}
	}
	return woken
}

// grace is how long reads may fail before Machines are told. It spares a fleet
// two writes each for one bad read, and still tells within ten seconds.
func (s *Set) grace() time.Duration { return s.config.Interval * 5 / 3 }

func (s *Set) fail(watches []*watch, err *cloud.Error) []types.NamespacedName {
	var woken []types.NamespacedName
	for _, w := range watches {
		old := w.sighting.Err
		if s.scheduler.Now().Sub(w.heard) < s.grace() || old != nil && old.Message == err.Message {
			continue
		}
		w.sighting.Err = err
		woken = append(woken, w.machine)
	}
	return woken
}

// warn tells each Machine of err once its grace is over, from d on and until the
// next read begins or ends. No read may come in time to do so: this one may hang,
// and the next may be backing off.
func (s *Set) warn(inv *inventory, d time.Duration, err *cloud.Error) {
	inv.stopWarning()
	began, reading := inv.began, inv.reading
	inv.stopWarning = s.scheduler.After(d, func(context.Context) {
		var woken []types.NamespacedName
		s.mu.Lock()
		if inv.reading == reading && inv.began.Equal(began) && s.inventories[inv.key] == inv {
			woken = s.fail(slices.DeleteFunc(inv.ordered(), func(w *watch) bool { return w.sighting.Err != nil }), err)
			s.warn(inv, s.config.Interval, err)
		}
		s.mu.Unlock()
		s.wakeAll(woken)
	})
}

// finish applies a read's result and plans the next read. err is the list's.
func (s *Set) finish(inv *inventory, apply func() []types.NamespacedName, err error) {
	s.mu.Lock()
	woken := apply()
	inv.stopWarning()
	inv.reading = false
	pause := s.config.Interval
	if err != nil {
		inv.failures++
		s.warn(inv, s.config.Interval, cloud.Classify(err))
		pause = s.backoff(inv.failures, err)
	} else {
		inv.failures, inv.took = 0, s.scheduler.Now().Sub(inv.began)
		for _, w := range inv.watches {
			if w.urgent(s.config) {
				pause = max(s.config.Interval/3, s.rest(inv))
				break
			}
		}
	}
	if s.inventories[inv.key] == inv {
		s.plan(inv, pause)
	}
	s.mu.Unlock()
	s.wakeAll(woken)
}

func (s *Set) wakeAll(machines []types.NamespacedName) {
	for _, m := range machines {
		s.wake(m)
	}
}
