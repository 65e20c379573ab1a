package validity

import (
	"context"
	"slices"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// API is all that the reconciler asks of Kubernetes, besides what its Checker reads.
type API interface {
	MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error
	Event(object runtime.Object, eventType, reason, message string)
}

// Reconciler keeps each set's condition TemplateValid. It checks in the background, so no pass waits for a cloud.
type Reconciler struct {
	API       API
	Checker   Checker
	Scheduler sched.Scheduler

	waker   loop.Waker
	answers answers

	mu      sync.Mutex
	reviews map[types.NamespacedName]*review
	starts  *rate.Limiter
}

// A review checks one template of one set again and again, until the template changes.
type review struct {
	template string
	// condition is zero while nothing is known of the template.
	condition machinev1.Condition
	// cancel stops the next check.
	cancel func()
}

// Reconcile makes one pass over a set.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	set, err := r.API.MachineSet(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, err
	}
	// The set controller gives every set a condition. A set that has none is new, or its CRD prunes conditions.
	if err != nil || set.DeletionTimestamp != nil || !authority.OfSet(set).Ours() || len(set.Status.Conditions) == 0 {
		r.endReview(key)
		return 0, nil
	}
	condition := r.ensureReview(key, set)
	next := *set
	next.Status.Conditions = slices.Clone(set.Status.Conditions)
	if condition.Type == "" || !conditions.Set(&next.Status.Conditions, condition, r.Scheduler.Now()) {
		return 0, nil
	}
	if err := r.API.PatchMachineSetStatus(ctx, set, &next); err != nil {
		return 0, loop.IgnoreLostRace(err)
	}
	if condition.Status == corev1.ConditionFalse {
		r.API.Event(set, corev1.EventTypeWarning, condition.Reason, conditions.Clip(condition.Message))
	}
	return 0, nil
}

func (r *Reconciler) endReview(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v := r.reviews[key]; v != nil {
		v.cancel()
		delete(r.reviews, key)
	}
}

// ensureReview starts a review of the set's template if there is none, and returns the condition that it has reached.
func (r *Reconciler) ensureReview(key types.NamespacedName, set *machinev1.MachineSet) machinev1.Condition {
	v := &review{template: string(set.UID) + template.Fingerprint(set.Spec.Template)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reviews == nil {
		r.reviews, r.starts = map[types.NamespacedName]*review{}, rate.NewLimiter(1, startBurst)
	}
	switch earlier := r.reviews[key]; {
	case earlier == nil:
		// The stored condition stands until a check says otherwise, so that a restart writes nothing.
		v.condition = conditions.Get(set.Status.Conditions, conditions.TemplateValid)
	case earlier.template == v.template:
		return earlier.condition
	default:
		earlier.cancel()
	}
	r.reviews[key] = v
	now := r.Scheduler.Now()
	v.cancel = r.Scheduler.After(r.starts.ReserveN(now, 1).DelayFrom(now), r.checkTask(key, set, v, 0))
	return v.condition
}

// checkTask returns the task that checks a set once, and schedules the next check. delay came before this one.
func (r *Reconciler) checkTask(
	key types.NamespacedName, set *machinev1.MachineSet, v *review, delay time.Duration,
) func(context.Context) {
	return func(ctx context.Context) {
		reading, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		checks := r.Checker.check(reading, set, func(t Template, c inventory.Connection) []cloud.Check {
			return r.answers.get(ctx, t, c, r.Scheduler.Now)
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.reviews[key] != v || ctx.Err() != nil {
			return
		}
		v.condition = conditionAfter(v.condition, checks)
		next := setPace.after(checks, delay)
		v.cancel = r.Scheduler.After(next, r.checkTask(key, set, v, next))
		r.waker.Wake(key)
	}
}
