package manager

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// A pass is a reconciler's one method: it returns when it wants the next, or zero.
type pass func(context.Context, types.NamespacedName) (time.Duration, error)

func (p pass) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	after, err := p(ctx, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// loop starts to build a controller. Passes wait only for the API server, so a
// few workers serve any fleet.
func (p parts) loop(name string, kind client.Object, workers int, filters ...predicate.Predicate) *builder.Builder {
	return builder.ControllerManagedBy(p.manager).Named(name).For(kind,
		builder.WithPredicates(filters...)).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   time.Minute,
		// The default's cap of 16 minutes would outlast the fault by as much.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond,
			30*time.Second),
	})
}

// waker lets work that a pass started ask for the next pass, without ever blocking.
type waker struct{ queue atomic.Pointer[queue] }

func (w *waker) source() source.Source {
	return source.Func(func(_ context.Context, q queue) error {
		w.queue.Store(&q)
		return nil
	})
}

// wake follows a pass, and no pass runs before the source has started.
func (w *waker) wake(key types.NamespacedName) {
	(*w.queue.Load()).Add(reconcile.Request{NamespacedName: key})
}

// hurry is wake for a pass that goes before all others.
func (w *waker) hurry(key types.NamespacedName) {
	if q, ok := (*w.queue.Load()).(priorityqueue.PriorityQueue[reconcile.Request]); ok {
		q.AddWithOpts(priorityqueue.AddOpts{Priority: new(100)}, reconcile.Request{NamespacedName: key})
		return
	}
	w.wake(key)
}

// concerned returns the objects that a change to another one concerns.
type concerned func(context.Context, client.Object) ([]types.NamespacedName, error)

// after returns a handler that wakes them after a delay, in which wakes merge.
func (c concerned) after(delay time.Duration) handler.EventHandler {
	return c.afterEach(func(context.Context, types.NamespacedName) time.Duration { return delay })
}

// afterEach is after with a delay of its own for each object.
func (c concerned) afterEach(delay func(context.Context, types.NamespacedName) time.Duration) handler.EventHandler {
	enqueue := func(ctx context.Context, q queue, objects ...client.Object) {
		for _, obj := range objects {
			keys, err := c(ctx, obj)
			if err != nil && ctx.Err() == nil {
				logf.FromContext(ctx).Error(err, "Cannot tell what a change concerns", "object",
					client.ObjectKeyFromObject(obj))
			}
			for _, key := range keys {
				q.AddAfter(reconcile.Request{NamespacedName: key}, delay(ctx, key))
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { enqueue(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			enqueue(ctx, q, e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { enqueue(ctx, q, e.Object) },
	}
}
