package rules

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/internal/mapi/conditions"
)

// A Plan is what to do next. A write may be made only if all the writes before it succeeded, and
// the events may be recorded only if every write did.
type Plan struct {
	Writes []Write
	Events []Event
	// Requeue asks for another pass after that long, if it is not zero.
	Requeue time.Duration
}

// A Verb is a kind of write.
type Verb int

// The verbs. Every verb but Create must conflict unless From is the stored version.
const (
	Create Verb = iota
	Patch
	PatchStatus
	Delete
)

// A Write turns From into To. Create has no From, and Delete has no To.
type Write struct {
	Verb     Verb
	From, To Object
}

// Target returns the object that is written.
func (w Write) Target() Object {
	if w.Verb == Create {
		return w.To
	}
	return w.From
}

// An Event is recorded on a Machine API object.
type Event struct {
	On              Object
	Warning         bool
	Reason, Message string
}

func (p *pass) event(warning bool, reason, message string) {
	event := Event{On: p.object, Warning: warning, Reason: reason, Message: conditions.Clip(message)}
	p.plan.Events = append(p.plan.Events, event)
}

// The methods below add writes to the plan. Each reports whether it added any, which is also what
// a rule returns. So "a() || b()" plans b only in a pass in which a has nothing left to write.

// write skips a patch that would change nothing.
func (p *pass) write(verb Verb, from, to Object) bool {
	isPatch := verb == Patch || verb == PatchStatus
	if isPatch && same(from, to) {
		return false
	}
	p.plan.Writes = append(p.plan.Writes, Write{verb, from, to})
	return true
}

// same tries the quicker, stricter comparison first, because most passes change nothing.
func same(a, b Object) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

func copyOf[T Object](o T) T { return o.DeepCopyObject().(T) }

func (p *pass) edit(o Object, change func(Object)) bool {
	to := copyOf(o)
	change(to)
	return p.write(Patch, o, to)
}

func (p *pass) delete(o Object) bool { return !deleted(o) && p.write(Delete, o, nil) }

// discard takes the next step in removing a paused Cluster API object, without ending its instance.
// The sync finalizer is removed before the deletion, so that no later pass takes the deletion for a
// user's. Cluster API's finalizers are removed after it, because Cluster API puts them back on an
// object that is not deleted.
func (p *pass) discard(o Object) bool {
	if deleted(o) {
		return p.edit(o, func(o Object) {
			removeFinalizers(o, func(f string) bool { return isSyncFinalizer(f) || isClusterAPIFinalizer(f) })
		})
	}
	return p.edit(o, func(o Object) { removeFinalizers(o, isSyncFinalizer) }) || p.delete(o)
}

func (p *pass) discardTwin() bool {
	for _, part := range p.parts {
		if p.discard(part.Object) {
			return true
		}
	}
	return false
}

// unpair removes the marks of a pair from an object, which is then left to its own controller.
func (p *pass) unpair(o Object) bool {
	inClusterAPI := o != p.object
	return p.edit(o, func(o Object) {
		removeFinalizers(o, isSyncFinalizer)
		if deleted(o) {
			return
		}
		unannotate(o, PairAnnotation)
		if inClusterAPI {
			annotate(o, unpairedAnnotation, p.MachineNamespace)
		}
	})
}

// removeRestoredFinalizers deals with Cluster API's controllers, which write the whole list of finalizers from their
// caches, with no precondition. A set does so to each of its Machines. That can restore the sync finalizer just after
// unpair, and nobody could then delete the object. The original uses the same finalizer, so only
// unpairedAnnotation shows that this one is Muster's.
func (p *pass) removeRestoredFinalizers() (wrote bool) {
	if p.object != nil && paired(p.object) {
		return false
	}
	for _, part := range p.parts {
		wasUnpaired := part.GetAnnotations()[unpairedAnnotation] == p.MachineNamespace
		if wasUnpaired && !annotated(part, PairAnnotation) && paired(part) {
			wrote = p.unpair(part.Object) || wrote
		}
	}
	return wrote
}

func (p *pass) unpairTwin() (wrote bool) {
	for _, part := range p.parts {
		if p.Marked(part) && p.unpair(part.Object) {
			wrote = true
		}
	}
	return wrote
}
