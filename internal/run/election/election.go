// Package election makes sure that one process acts: one of Muster's replicas, and
// none of the controllers that Muster replaces.
//
// A replica leads while it holds Muster's own Lease and each of the original's. It
// takes all of them or none, in a fixed order, so neither two replicas nor Muster
// and the original can each hold what the other waits for.
//
// Only the own Lease is short, and only it is given up on exit. The others carry a
// long term and pass straight from one replica to the next, so a fail-over or an
// upgrade leaves no gap in which a waiting original could start.
//
// A namespace that is being deleted, or does not exist, takes no new Lease. Nobody can
// hold a Lease that is missing from it, so the replicas go on with a spare Lease in
// another namespace, and take the missing ones as soon as they can be created.
package election

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

const (
	// originalTerm is the longest that the original's controllers record.
	originalTerm = 137 * time.Second
	// maxDuration is the shortest. Older releases of the original go by that and not
	// by what we record, so Muster must have stopped before it is over.
	maxDuration = 120 * time.Second
	// refresh is the time between renewals of the original's Leases. They are read,
	// which costs less, as often as the own Lease is renewed.
	refresh = 10 * time.Second
)

// Config describes one replica's candidacy.
type Config struct {
	Client coordinationclient.LeasesGetter
	// Namespace holds the own Lease. Replicas that share it are siblings.
	Namespace string
	// Replica names this one for people: the pod.
	Replica string
	// Duration is how long siblings wait for a silent leader.
	Duration time.Duration
	// Replaced returns the other Leases to hold, in order. It is asked until it answers.
	Replaced func(context.Context) ([]types.NamespacedName, error)
	// Lost is called as soon as the replica may no longer act, from any goroutine.
	Lost func(cause error)
	Log  logr.Logger
}

// A Candidate leads at most once. Its methods are not safe for concurrent use.
type Candidate struct {
	config   Config
	identity string
	own      *lease
	// spare is nil until the own Lease's namespace has refused to create it.
	spare    *lease
	replaced []*lease
	// terminating is when the candidate first met a namespace that is being deleted.
	terminating time.Time

	// deadline ends the leadership unless a renewal moves it. It is nil until then.
	deadline *time.Timer
	// tenure ends with the leadership.
	tenure context.Context
	end    context.CancelCauseFunc
}

// New returns a candidate that holds nothing yet.
func New(config Config) (*Candidate, error) {
	if d := config.Duration; d < time.Second || d > maxDuration || d%time.Second != 0 {
		return nil, fmt.Errorf("want whole seconds from 1s to %s, got %s", maxDuration, d)
	}
	c := &Candidate{config: config}
	c.identity = runsOf(config.Namespace, config.Replica) + rand.Text()[:8]
	c.own = c.lease(types.NamespacedName{Namespace: config.Namespace, Name: OwnLease}, config.Duration)
	c.tenure, c.end = context.WithCancelCause(context.Background())
	context.AfterFunc(c.tenure, func() { config.Lost(context.Cause(c.tenure)) })
	return c, nil
}

func (c *Candidate) lease(key types.NamespacedName, term time.Duration) *lease {
	return &lease{key: key, client: c.config.Client.Leases(key.Namespace), term: term}
}

// Grace is how long a leader acts after it began its last successful renewal. The
// rest of the duration is for its calls to end.
func (c *Candidate) Grace() time.Duration { return c.config.Duration * 2 / 3 }

// Period is the time between renewals.
func (c *Candidate) Period() time.Duration { return c.config.Duration * 2 / 15 }

// acquire returns once the candidate holds every Lease, or ctx has ended.
func (c *Candidate) acquire(ctx context.Context) error {
	for said := ""; ; {
		err := c.attempt(ctx)
		if errors.Is(err, errNeedsSpare) {
			c.spare = c.newSpare()
			continue
		}
		if err == nil {
			c.config.Log.Info("Holding every Lease", "identity", c.identity, "leases", len(c.all()))
			return nil
		}
		if ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			c.config.Log.Info("Waiting to lead", "cause", said)
		}
		pause := c.Period()
		if !c.own.vacant() {
			// Watching a sibling takes one read, and decides how quick a hand-over is.
			pause /= 4
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (c *Candidate) attempt(ctx context.Context) error {
	ends := time.Now().Add(c.Grace())
	ctx, cancel := context.WithDeadline(ctx, ends)
	defer cancel()
	for _, l := range c.ours() {
		if err := c.available(ctx, l); err != nil {
			return err
		}
	}
	if err := c.listReplaced(ctx); err != nil {
		return err
	}
	// All are read each time, so that their terms run out side by side.
	var obstacles []string
	for _, l := range c.replaced {
		if err := c.available(ctx, l); err != nil {
			obstacles = append(obstacles, err.Error())
		}
	}
	if len(obstacles) > 0 {
		return errors.New(strings.Join(obstacles, "; "))
	}
	if err := c.take(ctx); err != nil {
		return err
	}
	c.deadline = time.AfterFunc(time.Until(ends), func() {
		c.end(fmt.Errorf("could not renew the Leases for %s", c.Grace()))
	})
	return nil
}

func (c *Candidate) listReplaced(ctx context.Context) error {
	if c.replaced != nil {
		return nil
	}
	keys, err := c.config.Replaced(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		c.replaced = append(c.replaced, c.lease(key, originalTerm))
	}
	return nil
}

// available reads a Lease, and says why it cannot be taken.
func (c *Candidate) available(ctx context.Context, l *lease) error {
	if err := l.read(ctx); err != nil {
		return fmt.Errorf("cannot read Lease %s: %w", l.key, err)
	}
	if l.vacant() || l.holder() == c.identity || c.inherits(l) {
		return nil
	}
	return fmt.Errorf("%s holds Lease %s, which is free %s after its last renewal", l.holder(), l.key, l.promised())
}

// inherits reports whether a Lease comes with the own one, without which the
// sibling that it names does not act.
func (c *Candidate) inherits(l *lease) bool {
	return !slices.Contains(c.ours(), l) && strings.HasPrefix(l.holder(), siblings(c.config.Namespace))
}

// take writes every Lease, or gives back those that it found vacant.
func (c *Candidate) take(ctx context.Context) error {
	var taken []*lease
	for _, l := range c.all() {
		inherited := c.inherits(l)
		if err := c.takeOne(ctx, l); err != nil {
			for _, l := range slices.Backward(taken) {
				_ = l.write(ctx, "") // Nobody renews it, so it runs out anyway.
			}
			return fmt.Errorf("cannot take Lease %s: %w", l.key, err)
		}
		if !inherited && l.object != nil {
			taken = append(taken, l)
		}
	}
	return nil
}

// ours returns the Leases that decide between Muster's replicas.
func (c *Candidate) ours() []*lease {
	if c.spare == nil {
		return []*lease{c.own}
	}
	return []*lease{c.own, c.spare}
}

func (c *Candidate) all() []*lease { return append(c.ours(), c.replaced...) }

// renew checks every Lease, and moves the deadline if all are still ours. It asks
// for all at once: in turn, they could outlast the grace on a busy API server.
func (c *Candidate) renew(ctx context.Context) error {
	began := time.Now()
	var renewals errgroup.Group
	for _, l := range c.all() {
		renewals.Go(func() error { return c.keep(ctx, l) })
	}
	if err := renewals.Wait(); err != nil {
		return err
	}
	if c.own.object == nil && c.spare == nil {
		if err := c.moveToSpare(ctx); err != nil {
			return err
		}
	}
	c.deadline.Reset(c.Grace() - time.Since(began))
	return nil
}

func (c *Candidate) keep(ctx context.Context, l *lease) error {
	if err := l.read(ctx); err != nil {
		return fmt.Errorf("read Lease %s: %w", l.key, err)
	}
	if l.object == nil && l != c.spare {
		return c.restore(ctx, l)
	}
	if l.holder() != c.identity {
		c.end(fmt.Errorf("the holder of Lease %s is now %q", l.key, l.holder()))
		return context.Cause(c.tenure)
	}
	if l == c.own || l == c.spare || time.Since(l.changed) >= refresh {
		if err := l.write(ctx, c.identity); err != nil {
			return fmt.Errorf("renew Lease %s: %w", l.key, err)
		}
	}
	return nil
}

// resign lets a sibling lead at once. The caller has stopped acting.
func (c *Candidate) resign(ctx context.Context) error {
	c.deadline.Stop()
	var err error
	for _, l := range c.ours() {
		err = errors.Join(err, l.release(ctx, c.identity))
	}
	return err
}

// Release resigns for a replica that died without doing so, which spares its successor
// the wait. The caller must know that no process of that name still runs.
func Release(ctx context.Context, client coordinationclient.LeasesGetter, namespace, replica string) error {
	var err error
	for _, key := range []types.NamespacedName{{Namespace: namespace, Name: OwnLease}, Spare(namespace)} {
		l := &lease{key: key, client: client.Leases(key.Namespace), term: time.Second}
		err = errors.Join(err, l.release(ctx, runsOf(namespace, replica)))
	}
	return err
}
