// Package capacity annotates each MachineSet with the size of its instance type,
// so that the cluster autoscaler can scale the set from zero. Start with reconciler.go.
package capacity

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machineset/validity"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// API is all that the reconciler asks of Kubernetes.
type API interface {
	MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	PatchMachineSet(ctx context.Context, from, to *machinev1.MachineSet) error
	Event(object runtime.Object, eventType, reason, message string)
}

const (
	askTimeout = 30 * time.Second
	maxBackoff = 5 * time.Minute
)

// Reconciler asks the cloud once for each template. It asks in the background, so no pass waits for a cloud.
type Reconciler struct {
	API       API
	Templates validity.Checker
	Scheduler sched.Scheduler

	waker   loop.Waker
	mu      sync.Mutex
	lookups map[types.NamespacedName]*lookup
}

// A lookup asks the cloud about the instance type of one template, until there is an answer.
type lookup struct {
	template string
	// size is nil until the cloud has answered.
	size *cloud.InstanceSize
	// failed says that the latest attempt failed.
	failed bool
}

// Reconcile makes one pass over a set.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	set, err := r.API.MachineSet(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, err
	}
	if err != nil || set.DeletionTimestamp != nil || !authority.OfSet(set).Ours() ||
		set.Spec.Template.Spec.ProviderSpec.Value == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.lookups, key)
		return 0, nil
	}
	next := *set
	var overrides []string
	switch q := r.ensureLookup(key, set); {
	case q.size != nil:
		next.Annotations, overrides = withSize(set, *q.size)
	case q.failed:
		next.Annotations = withoutOutdatedSize(set)
	}
	if maps.Equal(next.Annotations, set.Annotations) {
		return 0, nil
	}
	if err := r.API.PatchMachineSet(ctx, set, &next); err != nil {
		return 0, loop.IgnoreLostRace(err)
	}
	if len(overrides) > 0 {
		r.API.Event(set, corev1.EventTypeWarning, "SizeOverridden", "the autoscaler goes by annotations that "+
			"Muster did not write; remove them to use the instance type's size: "+strings.Join(overrides, "; "))
	}
	return 0, nil
}

// ensureLookup starts a lookup for the set's template if there is none, and returns its present state.
func (r *Reconciler) ensureLookup(key types.NamespacedName, set *machinev1.MachineSet) lookup {
	template := string(set.UID) + string(set.Spec.Template.Spec.ProviderSpec.Value.Raw)
	r.mu.Lock()
	defer r.mu.Unlock()
	if q := r.lookups[key]; q != nil && q.template == template {
		return *q
	}
	if r.lookups == nil {
		r.lookups = map[types.NamespacedName]*lookup{}
	}
	r.lookups[key] = &lookup{template: template}
	r.schedule(key, set, r.lookups[key], 0)
	return lookup{template: template}
}

// schedule runs a lookup after a delay, unless the template has changed by then. A failure is retried
// with back-off, unless the template is invalid.
func (r *Reconciler) schedule(key types.NamespacedName, set *machinev1.MachineSet, q *lookup, after time.Duration) {
	r.Scheduler.After(after, func(ctx context.Context) {
		r.mu.Lock()
		current := r.lookups[key] == q
		r.mu.Unlock()
		if !current {
			return
		}
		size, err := r.ask(ctx, set)
		if err != nil {
			r.API.Event(set, corev1.EventTypeWarning, "FailedUpdate",
				"cannot describe its instance type for scaling from zero: "+err.Error())
			if cloud.Classify(err).Class != cloud.Invalid {
				r.schedule(key, set, q, min(max(2*after, 2*time.Second), maxBackoff))
			}
		}
		r.mu.Lock()
		q.failed = err != nil
		if err == nil {
			q.size = &size
		}
		r.mu.Unlock()
		r.waker.Wake(key)
	})
}

func (r *Reconciler) ask(ctx context.Context, set *machinev1.MachineSet) (cloud.InstanceSize, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	t, err := r.Templates.Template(ctx, set)
	if err != nil {
		return cloud.InstanceSize{}, err
	}
	account, err := r.Templates.Accounts.Connect(ctx, t.Account)
	if err != nil {
		return cloud.InstanceSize{}, err
	}
	return account.InstanceSize(ctx, t.Machine)
}
