package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/tools/report"
)

const (
	// redrawPause gathers a burst of changes into one redraw.
	redrawPause = 100 * time.Millisecond
	// The pause before a watch is opened again doubles between these.
	firstRetry, lastRetry = 500 * time.Millisecond, 8 * time.Second
)

// A feed is a copy of some of the cluster's objects. Unlike an informer, it
// says when it has lost touch, so that old news is never shown as current.
type feed[T client.Object] struct {
	client   client.WithWatch
	resource resource[T]
	options  client.ListOptions

	// version belongs to whoever loads or follows.
	version string

	mu      sync.Mutex
	objects map[client.ObjectKey]T
	err     error
}

func (m *feed[T]) load(ctx context.Context) error {
	list, options := m.resource.newList(), m.options
	if err := m.client.List(ctx, list, &options); err != nil {
		return err
	}
	objects := map[client.ObjectKey]T{}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if o, ok := item.(T); ok {
			objects[client.ObjectKeyFromObject(o)] = o
		}
		return nil
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects, m.version = objects, list.GetResourceVersion()
	return err
}

// items returns the objects by namespace and name.
func (m *feed[T]) items() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// trouble returns why the feed is out of touch, or nil.
func (m *feed[T]) trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// follow keeps a loaded feed up to date until ctx ends. After a watch ends it
// lists again, which finds whatever happened in between.
func (m *feed[T]) follow(ctx context.Context, changed func()) {
	note := func(err error) {
		m.mu.Lock()
		m.err = err
		m.mu.Unlock()
		changed()
	}
	err := m.watch(ctx, note, changed)
	if apierrors.IsForbidden(err) {
		// Later refusals are retried: a restarting API server gives them for a moment.
		note(watchRefused{err})
		return
	}
	for pause := firstRetry; ctx.Err() == nil; {
		if err == nil || apierrors.IsResourceExpired(err) {
			pause = firstRetry
		} else {
			note(err)
			pause = min(2*pause, lastRetry)
		}
		if !pauseFor(ctx, pause) {
			return
		}
		if err = m.load(ctx); err == nil {
			err = m.watch(ctx, note, changed)
		}
	}
}

// watchRefused says that the user may list the objects and not watch them.
type watchRefused struct{ error }

func (m *feed[T]) watch(ctx context.Context, note func(error), changed func()) error {
	options := m.options
	options.Raw = &metav1.ListOptions{ResourceVersion: m.version}
	w, err := m.client.Watch(ctx, m.resource.newList(), &options)
	if err != nil {
		return err
	}
	defer w.Stop()
	note(nil)
	for {
		select {
		case <-ctx.Done():
			return nil
		case event, open := <-w.ResultChan():
			if !open {
				return nil
			}
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
			m.apply(event)
			changed()
		}
	}
}

func (m *feed[T]) apply(event watch.Event) {
	o, ok := event.Object.(T)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if key := client.ObjectKeyFromObject(o); event.Type == watch.Deleted {
		delete(m.objects, key)
	} else {
		m.objects[key] = o
	}
}

func pauseFor(ctx context.Context, d time.Duration) (elapsed bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// optional follows what the commands can do without. It holds nothing for a user
// who may not list that kind, or on a cluster that lacks it.
type optional[T client.Object] struct{ *feed[T] }

func loadOptional[T client.Object](
	ctx context.Context, c client.WithWatch, r resource[T], namespace string,
) (optional[T], error) {
	m := &feed[T]{client: c, resource: r, options: client.ListOptions{Namespace: namespace}}
	if err := m.load(ctx); apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return optional[T]{}, nil
	} else if err != nil {
		return optional[T]{}, adviseOn(err)
	}
	return optional[T]{m}, nil
}

func (m optional[T]) follow(ctx context.Context, changed func()) {
	if m.feed != nil {
		m.feed.follow(ctx, changed)
	}
}

func (optional[T]) trouble() error { return nil }

// current returns the objects only if they are known as they are now.
func (m optional[T]) current() (items []T, known bool) {
	if m.feed == nil || m.feed.trouble() != nil {
		return nil, false
	}
	return m.items(), true
}

type nodeFeed struct{ optional[*corev1.Node] }

func loadNodes(ctx context.Context, c client.WithWatch) (nodeFeed, error) {
	m, err := loadOptional(ctx, c, nodeResource, "")
	return nodeFeed{m}, err
}

// byName returns nil unless the Nodes are known.
func (m nodeFeed) byName() report.Nodes {
	items, known := m.current()
	if !known {
		return nil
	}
	nodes := report.Nodes{}
	for _, n := range items {
		nodes[n.Name] = n
	}
	return nodes
}

type follower interface {
	follow(ctx context.Context, changed func())
	trouble() error
}

// followAll calls step at once, after changes and every tick, until it is done or
// fails, or ctx ends. While a feed is out of touch it calls only notify, to say so.
func followAll(
	ctx context.Context, tick time.Duration, notify func(string), step func() (done bool, err error), feeds ...follower,
) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changes := make(chan struct{}, 1)
	for _, m := range feeds {
		running.Go(func() {
			m.follow(ctx, func() {
				select {
				case changes <- struct{}{}:
				default:
				}
			})
		})
	}
	for lost := false; ; {
		var trouble error
		for _, m := range feeds {
			trouble = cmp.Or(trouble, m.trouble())
		}
		var refused watchRefused
		switch {
		case errors.As(trouble, &refused):
			return adviseOn(refused.error)
		case trouble != nil && !lost:
			notify("Lost touch with the cluster, so the above may be out of date. Retrying: " + trouble.Error())
		case trouble == nil && lost:
			notify("In touch with the cluster again.")
		}
		if lost = trouble != nil; !lost {
			if done, err := step(); done || err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-changes:
		case <-time.After(tick):
		}
		if !pauseFor(ctx, redrawPause) {
			return ctx.Err()
		}
	}
}
