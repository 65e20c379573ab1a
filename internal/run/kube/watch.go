package kube

import (
	"context"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/run/loop"
)

// This file serves the watches of kinds that are not in the manager's cache.

// A Feed tells of the changes to one kind. The manager's cache keeps every controller waiting until it
// has listed all of its kinds, so a kind whose CRD or permission may be missing has a Feed instead.
type Feed interface {
	// Subscribe tells of every object and then of every change, until ctx ends. The first
	// subscription starts the Feed. Subscribe does not wait for the API server.
	Subscribe(ctx context.Context, s Subscriber) error
}

// A Subscriber hears from a Feed.
type Subscriber struct {
	// Changed hears of one change. initial is true for the objects of an informer's first list.
	Changed func(change loop.Change, initial bool)
	// AvailabilityChanged hears that an optional kind has become readable, or unreadable for a new reason.
	AvailabilityChanged func()
}

// Handler returns an informer's handler that calls Changed.
func (s Subscriber) Handler() toolscache.ResourceEventHandler {
	object := func(obj any) loop.Object {
		if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
			obj = missed.Obj
		}
		o, _ := obj.(loop.Object)
		return o
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { s.Changed(loop.Change{New: object(obj)}, initial) },
		UpdateFunc: func(old, obj any) { s.Changed(loop.Change{Old: object(old), New: object(obj)}, false) },
		DeleteFunc: func(obj any) {
			if old := object(obj); old != nil {
				s.Changed(loop.Change{Old: old}, false)
			}
		},
	}
}

// An informerFeed is the Feed of a built-in kind. Its informer keeps trying while it lacks permission.
type informerFeed struct {
	informer toolscache.SharedIndexInformer
	start    sync.Once
}

// Subscribe implements Feed.
func (f *informerFeed) Subscribe(ctx context.Context, s Subscriber) error {
	if _, err := f.informer.AddEventHandler(s.Handler()); err != nil {
		return err
	}
	f.start.Do(func() { go f.informer.RunWithContext(ctx) })
	return nil
}
