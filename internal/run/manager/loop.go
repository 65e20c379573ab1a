package manager

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/run/loop"
)

// This file is the one adapter from a controller's description, a loop.Controller, to controller-runtime.

const (
	passTimeout = time.Minute
	// hurriedPriority is above the priority of every change, which is at most zero.
	hurriedPriority = 100
)

// run has the manager run some controllers while this replica leads.
func (p *process) run(controllers ...loop.Controller) error {
	for _, c := range controllers {
		if err := p.add(c); err != nil {
			return fmt.Errorf("set up controller %s: %w", c.Name, err)
		}
	}
	return nil
}

func (p *process) add(c loop.Controller) error {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](c.RetryDelays())
	running, err := controller.New(c.Name, p.manager, controller.Options{
		Reconciler:              reconciler(c),
		MaxConcurrentReconciles: c.Workers,
		ReconciliationTimeout:   passTimeout,
		UsePriorityQueue:        new(true),
		RateLimiter:             backOff,
		LogConstructor:          passLogger(p.manager.GetLogger(), c),
	})
	if err != nil {
		return err
	}
	for _, w := range c.Watches {
		changes, err := p.source(c, w)
		if err != nil {
			return err
		}
		if err := running.Watch(changes); err != nil {
			return err
		}
	}
	if c.Waker == nil {
		return nil
	}
	return running.Watch(source.Func(func(_ context.Context, q workQueue) error {
		c.Waker.Connect(queueOf(q))
		return nil
	}))
}

func reconciler(c loop.Controller) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		after, err := c.Reconcile(ctx, request.NamespacedName)
		if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{RequeueAfter: after}, nil
	}
}

// passLogger gives each pass the log fields that are usual with controller-runtime.
func passLogger(log logr.Logger, c loop.Controller) func(*reconcile.Request) logr.Logger {
	log = log.WithValues("controller", c.Name)
	if !c.Kind.Empty() {
		log = log.WithValues("controllerGroup", c.Kind.Group, "controllerKind", c.Kind.Kind)
	}
	return func(request *reconcile.Request) logr.Logger {
		if request == nil {
			return log
		}
		log := log
		if !c.Kind.Empty() {
			log = log.WithValues(c.Kind.Kind, klog.KRef(request.Namespace, request.Name))
		}
		return log.WithValues("namespace", request.Namespace, "name", request.Name)
	}
}

// source connects a watch to its kind's Feed or, if the kind has none, to the manager's cache. A
// controller's first pass waits until the manager's cache has synced, but waits for no Feed.
func (p *process) source(c loop.Controller, w loop.Watch) (source.Source, error) {
	if feed, ok := p.feeds[w.Kind]; ok {
		return source.Func(func(ctx context.Context, q workQueue) error {
			ctx = logf.IntoContext(ctx, p.manager.GetLogger())
			to := queueOf(q)
			return feed.Subscribe(ctx, kube.Subscriber{
				Changed:             func(change loop.Change, initial bool) { to.notify(ctx, w, change, initial) },
				AvailabilityChanged: func() { to.rescan(ctx, c) },
			})
		}), nil
	}
	obj, err := p.manager.GetScheme().New(w.Kind)
	if err != nil {
		return nil, err
	}
	var changes handler.EventHandler = handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q workQueue) {
			queueOf(q).notify(ctx, w, loop.Change{New: e.Object}, e.IsInInitialList)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q workQueue) {
			queueOf(q).notify(ctx, w, loop.Change{Old: e.ObjectOld, New: e.ObjectNew}, false)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q workQueue) {
			queueOf(q).notify(ctx, w, loop.Change{Old: e.Object}, false)
		},
	}
	return source.Kind(p.manager.GetCache(), obj.(client.Object), changes), nil
}

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// A queue is a controller's work queue. It implements loop.Queue.
type queue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
}

// queueOf relies on the option UsePriorityQueue.
func queueOf(q workQueue) queue { return queue{q.(priorityqueue.PriorityQueue[reconcile.Request])} }

func (q queue) Wake(key loop.Key)  { q.add(key, 0, 0) }
func (q queue) Hurry(key loop.Key) { q.add(key, 0, hurriedPriority) }

func (q queue) add(key loop.Key, delay time.Duration, priority int) {
	q.AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: &priority}, reconcile.Request{NamespacedName: key})
}

// notify queues the passes that a change calls for.
func (q queue) notify(ctx context.Context, w loop.Watch, change loop.Change, initial bool) {
	repeated := !change.AddedOrRemoved() && change.Old.GetResourceVersion() == change.New.GetResourceVersion()
	nothingNew := initial || repeated
	priority := 0
	if nothingNew && !w.KeepPriority {
		priority = handler.LowPriority
	}
	err := w.Notify(ctx, change, func(key loop.Key, delay time.Duration) { q.add(key, delay, priority) })
	if err != nil && ctx.Err() == nil {
		key := client.ObjectKeyFromObject(change.Object())
		logf.FromContext(ctx).Error(err, "Cannot tell what a change concerns", "object", key)
	}
}

// rescan queues the passes that a change in an optional kind's availability calls for.
func (q queue) rescan(ctx context.Context, c loop.Controller) {
	if c.Rescan == nil {
		return
	}
	keys, err := c.Rescan(ctx)
	if err != nil && ctx.Err() == nil {
		logf.FromContext(ctx).Error(err, "Cannot tell what a change concerns", "controller", c.Name)
	}
	for _, key := range keys {
		q.Wake(key)
	}
}
