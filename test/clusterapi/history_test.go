//go:build clusterapi

package clusterapi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	toolswatch "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A change is one write to an object of either API.
type change struct {
	// revision orders all changes, because one etcd stores every kind.
	revision int64
	object   client.Object
	gone     bool
}

// A stream is every change to one kind in one namespace.
type stream struct {
	list      client.ObjectList
	namespace string

	mu      sync.Mutex
	changes []change
}

// record follows a kind until the test ends.
func (w *world) record(list client.ObjectList, namespace string) {
	w.t.Helper()
	s := &stream{list: list, namespace: namespace}
	watcher, err := toolswatch.NewRetryWatcherWithContext(w.t.Context(), w.list(s).GetResourceVersion(),
		&cache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return w.Client.Watch(ctx, list, &client.ListOptions{Namespace: namespace, Raw: &options})
			},
		})
	must(w.t, err)
	w.streams = append(w.streams, s)
	go func() {
		// An error ends the stream, and history then reports that it is behind.
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(client.Object); ok {
				s.mu.Lock()
				s.changes = append(s.changes,
					change{revision(object.GetResourceVersion()), object, event.Type == watch.Deleted})
				s.mu.Unlock()
			}
		}
	}()
}

func revision(resourceVersion string) int64 {
	n, _ := strconv.ParseInt(resourceVersion, 10, 64) // The sandbox's are etcd's revisions.
	return n
}

func (w *world) list(s *stream) client.ObjectList {
	w.t.Helper()
	list := s.list.DeepCopyObject().(client.ObjectList)
	must(w.t, w.Client.List(w.t.Context(), list, client.InNamespace(s.namespace)))
	return list
}

// versions returns the resourceVersion of each item, by name.
func versions(list client.ObjectList) map[string]string {
	byName := map[string]string{}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // It is a list.
		object := item.(client.Object)
		byName[object.GetName()] = object.GetResourceVersion()
		return nil
	})
	return byName
}

func (s *stream) until(last int64) []change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.changes), func(c change) bool { return c.revision > last })
}

// history returns every change so far, in order and with none missing.
func (w *world) history() []change {
	w.t.Helper()
	var all []change
	last := revision(w.list(w.streams[0]).GetResourceVersion())
	for _, s := range w.streams {
		list := w.list(s)
		w.Eventually("the history to catch up", func() error {
			seen := map[string]string{}
			for _, c := range s.until(revision(list.GetResourceVersion())) {
				if seen[c.object.GetName()] = c.object.GetResourceVersion(); c.gone {
					delete(seen, c.object.GetName())
				}
			}
			if want := versions(list); !maps.Equal(seen, want) {
				return fmt.Errorf("%T is at %v, want %v", list, seen, want)
			}
			return nil
		})
		all = append(all, s.until(last)...)
	}
	slices.SortFunc(all, func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
	return all
}
