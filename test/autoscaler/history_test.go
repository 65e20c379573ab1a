package autoscaler

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A history holds every version of every object of one kind, so that a story misses no short-lived state.
type history[T client.Object] struct {
	mu       sync.Mutex
	versions []version[T]
}

type version[T client.Object] struct {
	object T
	seen   time.Time
}

// record starts a history, which lasts until the story ends.
func record[T client.Object](w *world, kind client.ObjectList) *history[T] {
	w.t.Helper()
	changes, err := w.Client.Watch(w.t.Context(), kind)
	w.must(err)
	h, ended := &history[T]{}, make(chan struct{})
	go func() {
		defer close(ended)
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(T); ok {
				h.mu.Lock()
				h.versions = append(h.versions, version[T]{object, time.Now()})
				h.mu.Unlock()
			}
		}
		if w.t.Context().Err() == nil {
			w.t.Errorf("the watch of %T ended early", kind)
		}
	}()
	w.t.Cleanup(func() { <-ended })
	return h
}

// first returns the first version of each object that matches, by the object's name.
func (h *history[T]) first(matches func(T) bool) map[string]version[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := map[string]version[T]{}
	for _, v := range h.versions {
		if _, earlier := found[v.object.GetName()]; !earlier && matches(v.object) {
			found[v.object.GetName()] = v
		}
	}
	return found
}
