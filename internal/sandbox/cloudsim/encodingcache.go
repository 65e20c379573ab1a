package cloudsim

import "sync"

// EncodingCache caches a simulator's last encoding of each instance. A large fleet is listed every few
// seconds and hardly changes, and encoding every instance again would be most of the cost. The zero value
// is ready to use, and safe for concurrent use.
type EncodingCache[T any] struct {
	mu   sync.Mutex
	byID map[string]cachedEncoding[T]
}

type cachedEncoding[T any] struct {
	edits  int
	change Change
	value  T
}

// Of returns the result of render, from the cache if the instance has not changed. That result must depend
// only on the instance's launch, its Tags and Detail, and the change at which it is seen. Callers share
// the result, and must not modify it.
func (r *EncodingCache[T]) Of(i Instance, seen Change, render func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	cached, ok := r.byID[i.ID]
	if !ok || cached.edits != i.Edits || cached.change != seen {
		if r.byID == nil {
			r.byID = map[string]cachedEncoding[T]{}
		}
		cached = cachedEncoding[T]{i.Edits, seen, render()}
		r.byID[i.ID] = cached
	}
	return cached.value
}
