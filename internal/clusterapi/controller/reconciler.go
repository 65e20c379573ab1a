// Package controller is the controller that mirrors Machines and MachineSets to Cluster
// API and back: it gathers, lets the pure package of the same name decide, and applies.
package controller

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/run/race"
)

// Reconciler keeps no state, so a restart loses nothing. Keys are the Machine API's.
type Reconciler struct {
	Cache, Fresh Reader
	API          API
	Config       rules.Config
	Providers    cloud.Providers
	Now          func() time.Time
}

// lookAgain is the wait before a pair that had work to do is checked. No event is sure
// to come: a write may change nothing, and a broken watch hides what comes and goes.
const lookAgain = 2 * time.Second

// A decision is a pair that has been observed. Its argument is what came of its last plan.
type decision func(*rules.Refusal) rules.Plan

// ReconcileMachine makes one pass over a Machine and its twin, and returns when it wants the next, or zero.
func (r *Reconciler) ReconcileMachine(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	return r.reconcile(ctx, func(g *gathering) decision {
		pair := g.machinePair(key)
		return func(refusal *rules.Refusal) rules.Plan {
			pair.Refusal = refusal
			return rules.DecideMachine(pair)
		}
	})
}

// ReconcileSet is ReconcileMachine for a MachineSet.
func (r *Reconciler) ReconcileSet(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	return r.reconcile(ctx, func(g *gathering) decision {
		pair := g.setPair(key)
		return func(refusal *rules.Refusal) rules.Plan {
			pair.Refusal = refusal
			return rules.DecideSet(pair)
		}
	})
}

// reconcile lets the cache say only when to look. Every write is decided from the API server.
func (r *Reconciler) reconcile(ctx context.Context, observe func(*gathering) decision) (time.Duration, error) {
	cached := &gathering{Reconciler: r, ctx: ctx, from: r.Cache}
	decide := observe(cached)
	if cached.err != nil {
		return 0, cached.err
	}
	if plan := decide(nil); len(plan.Writes) == 0 {
		r.record(ctx, plan.Events)
		return plan.Requeue, nil
	}
	fresh := &gathering{Reconciler: r, ctx: ctx, from: r.Fresh, fresh: true}
	if decide = observe(fresh); fresh.err != nil {
		return 0, fresh.err
	}
	plan := decide(nil)
	failed := r.apply(ctx, plan)
	switch {
	case failed == nil:
		return min(cmp.Or(plan.Requeue, lookAgain), lookAgain), nil
	case raced(failed.Cause):
		return lookAgain, nil
	case refused(failed.Cause):
		r.apply(ctx, decide(failed)) // the pass fails and is retried either way
	}
	o := failed.Subject()
	return 0, fmt.Errorf("write %s/%s: %w", o.GetNamespace(), o.GetName(), failed.Cause)
}

// apply stops at the first failure, and returns it.
func (r *Reconciler) apply(ctx context.Context, plan rules.Plan) *rules.Refusal {
	for _, w := range plan.Writes {
		if err := r.API.Write(ctx, w); err != nil {
			return &rules.Refusal{Write: w, Cause: err}
		}
	}
	r.record(ctx, plan.Events)
	return nil
}

func (r *Reconciler) record(ctx context.Context, events []rules.Event) {
	for _, e := range events {
		kind := corev1.EventTypeNormal
		if e.Warning {
			kind = corev1.EventTypeWarning
		}
		logr.FromContextOrDiscard(ctx).Info(e.Message, "reason", e.Reason)
		r.API.Event(e.On, kind, e.Reason, e.Message)
	}
}

func raced(err error) bool {
	return race.Lost(err) || apierrors.IsAlreadyExists(err)
}

// refused tells an answer that will stay the same from a passing fault.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsMethodNotSupported(err) ||
		strings.Contains(err.Error(), "webhook")
}
