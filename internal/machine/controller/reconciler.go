// Package controller is the Machine controller: it gathers, lets package lifecycle
// decide, and applies. It is the only writer of a Machine's status, and it links
// and drains Nodes too, so no two controllers can disagree about one Machine.
package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/batch"
	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// Options are a Reconciler's collaborators and settings.
type Options struct {
	API       API
	Providers cloud.Providers
	Accounts  inventory.Connector
	Scheduler sched.Scheduler
	Joins     Joins
	// OwnPod is the pod that this process runs in, if it runs in one.
	OwnPod types.NamespacedName
	// Admission, if set, returns the webhooks' rules, which are applied before a launch.
	Admission func(context.Context) (admissionrules.Rules, error)

	Lifecycle    rules.Config
	PollInterval time.Duration
}

// Reconciler may run passes over different Machines at once.
type Reconciler struct {
	Options
	waker       loop.Waker
	inventories *inventory.Set
	batches     *batch.Batcher

	// mu guards both maps, and the memories that calls finish into.
	mu     sync.Mutex
	states map[types.NamespacedName]*state
	// calls counts those in flight by name, for one may outlive its Machine.
	calls map[types.NamespacedName]int

	// turn is held from looking for a cordoned control-plane Node to cordoning one.
	turn sync.Mutex
}

// state is what this process keeps for one Machine.
type state struct {
	uid    types.UID
	memory rules.Memory
	// watching lists the inventories that hold a query for it.
	watching []inventory.Key
	// subject is the last reading of the Machine. Most passes are about something else,
	// and to decode it again would be most of their cost.
	subject rules.Subject
	// superseded lists the resourceVersions that the last pass wrote over.
	superseded []string
}

// New returns a Reconciler.
func New(o Options) *Reconciler {
	config := inventory.Config{Interval: o.PollInterval, Horizon: o.Lifecycle.Horizon()}
	r := &Reconciler{
		Options: o,
		batches: batch.New(o.Scheduler, o.Lifecycle.SendWindow/2),
		states:  map[types.NamespacedName]*state{},
		calls:   map[types.NamespacedName]int{},
	}
	r.inventories = inventory.NewSet(config, o.Scheduler, o.Accounts, r.waker.Wake)
	return r
}

// Reconcile makes one pass over a Machine, and returns when it wants the next, or
// zero. It never waits for a cloud.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	m, err := r.API.Machine(ctx, key)
	if apierrors.IsNotFound(err) {
		r.forget(key)
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	s := r.stateOf(key, m.UID)
	//plant:stale-cache
	if s.outdates(m.ResourceVersion) {
		// Our own write is on its way to the cache, and brings the next pass. That one
		// would join the back of the queue, so a Machine with a place in a batch keeps asking.
		r.mu.Lock()
		defer r.mu.Unlock()
		if s.memory.Offer().Shared() {
			return 250 * time.Millisecond, nil
		}
		return 0, nil
	}
	if stored, err := r.admit(ctx, m, s); loop.LostRace(err) {
		return time.Second, nil
	} else if stored || err != nil {
		return 0, err
	}
	in, err := r.gather(ctx, m, s)
	if err != nil {
		return 0, err
	}
	plan := rules.Decide(in)
	if plan.Declined.Shared() {
		r.batches.Withdraw(plan.Declined)
	}
	err = r.apply(ctx, m, plan, s)
	if loop.LostRace(err) {
		// The winning write brings a pass too, unless a webhook made the conflict up.
		return time.Second, nil
	}
	return plan.Requeue, err
}

func (r *Reconciler) stateOf(key types.NamespacedName, uid types.UID) *state {
	r.mu.Lock()
	s := r.states[key]
	r.mu.Unlock()
	if s != nil && s.uid == uid {
		return s
	}
	// A namesake inherits nothing.
	r.forget(key)
	s = &state{uid: uid}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.states[key] = s
	return s
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.mu.Lock()
	s := r.states[key]
	if s == nil {
		r.mu.Unlock()
		return
	}
	delete(r.states, key)
	offer := s.memory.Offer()
	r.mu.Unlock()
	r.watchOnly(key, s, nil)
	r.batches.Withdraw(offer)
}
