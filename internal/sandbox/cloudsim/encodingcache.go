package cloudsim

import "sync"

// Renderings keep how a front last showed each instance. A large fleet is listed
// every few seconds and hardly changes, and encoding it anew would be most of the
// cost. The zero value is ready, and safe for concurrent use.
type Renderings[T any] struct {
	mu   sync.Mutex
	byID map[string]rendering[T]
}

type rendering[T any] struct {
	edits  int
	change Change
	value  T
}

// Of returns what render gives, which must depend only on the instance's launch, Tags
// and Detail, and the change at which it is seen. Callers share the result, and must
// not change it.
func (r *Renderings[T]) Of(i Instance, seen Change, render func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept, ok := r.byID[i.ID]
	if !ok || kept.edits != i.Edits || kept.change != seen {
		if r.byID == nil {
			r.byID = map[string]rendering[T]{}
		}
		kept = rendering[T]{i.Edits, seen, render()}
		r.byID[i.ID] = kept
	}
	return kept.value
}
