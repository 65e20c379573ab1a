// Package loop has what all of Muster's controllers have in common, without controller-runtime.
//
// Start with controller.go. Each controller describes itself as a [Controller], in the watches.go of
// its own package. Package manager runs those descriptions against a real cluster, and the simulation
// runs the same ones against its model, so a missing watch fails the simulation.
//
// plan.go has the way in which controllers use a cache safely, and errors.go sorts failed writes.
package loop

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// A Key names what one pass works on. That is usually an object.
type Key = types.NamespacedName

// A Controller is a reconciler, and the changes that call for a pass.
type Controller struct {
	// Name appears in logs and metrics.
	Name string
	// Kind is the kind that the keys name, for the log. It may be empty. To be woken by that kind,
	// the controller must list it in Watches like any other.
	Kind schema.GroupVersionKind
	// Workers is how many passes may run at once. Passes over one key never overlap. A pass waits
	// only for the API server, so a few workers serve a fleet of any size.
	Workers int
	// FirstRetry is the delay after a pass fails, or zero for the default. See [Controller.RetryDelays].
	FirstRetry time.Duration
	// Reconcile makes one pass. It returns the delay until the next pass, or zero to wait for a change.
	Reconcile func(context.Context, Key) (time.Duration, error)

	Watches []Watch
	// Rescan, if set, returns the keys to wake when a watched kind becomes readable or stops being
	// readable. That happens only to kinds whose CRD is optional.
	Rescan func(context.Context) ([]Key, error)
	// Waker, if set, is connected to the controller's queue before the first pass.
	Waker *Waker
}

// RetryDelays returns the delay after a key's first failed pass, and the limit up to which that delay
// doubles. The limit is low so that a controller resumes soon after a long fault ends.
func (c Controller) RetryDelays() (first, limit time.Duration) {
	return cmp.Or(c.FirstRetry, 100*time.Millisecond), 30 * time.Second
}

// A Waker asks for a pass when something other than a Kubernetes object changes, for example when a
// call to the cloud ends. Its methods never block, and are safe for concurrent use.
type Waker struct{ queue atomic.Pointer[Queue] }

// A Queue takes the requests of a Waker.
type Queue interface {
	Wake(Key)
	Hurry(Key)
}

// Connect sends all later requests to a queue. Earlier requests are dropped, which loses nothing
// because every object gets a pass when its controller starts.
func (w *Waker) Connect(q Queue) { w.queue.Store(&q) }

// Wake asks for a pass.
func (w *Waker) Wake(key Key) {
	if q := w.queue.Load(); q != nil {
		(*q).Wake(key)
	}
}

// Hurry asks for a pass ahead of all that are queued.
func (w *Waker) Hurry(key Key) {
	if q := w.queue.Load(); q != nil {
		(*q).Hurry(key)
	}
}
