package apimodel

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Object is a pointer to an API type. Stored objects are shared, and never change.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// A Table holds objects in order of name.
type Table[P Object] struct {
	Resource string
	Items    []P
}

func (t *Table[P]) search(name string) (int, bool) {
	return slices.BinarySearchFunc(t.Items, name, func(o P, name string) int { return cmp.Compare(o.GetName(), name) })
}

// Find returns the object of that name, or nil.
func (t *Table[P]) Find(name string) (found P) {
	if n, ok := t.search(name); ok {
		return t.Items[n]
	}
	return found
}

// Get is Find with the API server's error.
func (t *Table[P]) Get(name string) (none P, err error) {
	if o := t.Find(name); o != none {
		return o, nil
	}
	return none, apierrors.NewNotFound(schema.GroupResource{Resource: t.Resource}, name)
}

// Select returns the objects that keep accepts.
func (t *Table[P]) Select(keep func(P) bool) []P {
	var out []P
	for _, o := range t.Items {
		if keep(o) {
			out = append(out, o)
		}
	}
	return out
}

// Apply replays a change. It leaves Items as it was for whoever is ranging over it.
func (t *Table[P]) Apply(c Change[P]) {
	var none P
	n, found := t.search(c.Object().GetName())
	items := slices.Clone(t.Items)
	switch {
	case c.New == none:
		t.Items = slices.Delete(items, n, n+1)
	case found:
		items[n], t.Items = c.New, items
	default:
		t.Items = slices.Insert(items, n, c.New)
	}
}

// A Change is one watch event. Old is nil for a creation, and New for a removal.
type Change[P Object] struct {
	Old, New P
	At       time.Time
}

// Object returns the last state that the change tells of.
func (c Change[P]) Object() P { return cmp.Or(c.New, c.Old) }

// A Schema is what the server knows of one kind.
type Schema[P Object] struct {
	Resource string
	// CopyStatus sets one object's status to the other's, or to nothing for nil.
	CopyStatus func(to, from P)
	SameSpec   func(a, b P) bool
	// Admit defaults, prunes, rounds and validates. old is nil for a creation.
	Admit func(o, old P) error
}

// A Kind is every stored object of one type, with a status subresource.
type Kind[P Object] struct {
	Table[P]
	// History lists every change, oldest first.
	History []Change[P]

	server    *Server
	schema    Schema[P]
	watchers  []func(Change[P])
	generated int
}

// NewKind adds a kind to a server.
func NewKind[P Object](s *Server, schema Schema[P]) *Kind[P] {
	return &Kind[P]{Table: Table[P]{Resource: schema.Resource}, server: s, schema: schema}
}

// Watch calls f after each later change.
func (k *Kind[P]) Watch(f func(Change[P])) { k.watchers = append(k.watchers, f) }

// Create stores a new object, without its status.
func (k *Kind[P]) Create(o P) (none P, err error) {
	o = Copy(o)
	if o.GetName() == "" {
		k.generated++
		o.SetName(o.GetGenerateName() + strconv.Itoa(k.generated))
	}
	if k.Find(o.GetName()) != none {
		return none, apierrors.NewAlreadyExists(schema.GroupResource{Resource: k.Resource}, o.GetName())
	}
	k.schema.CopyStatus(o, none)
	if err := k.admit(o, none); err != nil {
		return none, err
	}
	o.SetUID(types.UID("uid-" + strconv.Itoa(k.server.Revision+1)))
	o.SetCreationTimestamp(k.server.now())
	o.SetDeletionTimestamp(nil)
	o.SetGeneration(1)
	k.commit(none, o)
	return o, nil
}

// Patch writes to's metadata and spec, and conflicts unless from is current.
func (k *Kind[P]) Patch(from, to P) (none P, err error) {
	old, err := k.current(from)
	if err != nil {
		return none, err
	}
	o := Copy(to)
	k.schema.CopyStatus(o, Copy(old))
	o.SetUID(old.GetUID())
	o.SetCreationTimestamp(old.GetCreationTimestamp())
	o.SetDeletionTimestamp(old.GetDeletionTimestamp())
	o.SetGeneration(old.GetGeneration())
	added := func(f string) bool { return !slices.Contains(old.GetFinalizers(), f) }
	if old.GetDeletionTimestamp() != nil && slices.ContainsFunc(o.GetFinalizers(), added) {
		return none, k.invalid(o, errors.New("a deleted object takes no new finalizer"))
	}
	return k.replace(old, o)
}

// PatchStatus writes to's status, and conflicts unless from is current.
func (k *Kind[P]) PatchStatus(from, to P) (none P, err error) {
	old, err := k.current(from)
	if err != nil {
		return none, err
	}
	o := Copy(old)
	k.schema.CopyStatus(o, Copy(to))
	return k.replace(old, o)
}

// Delete removes an object, or marks one that has finalizers. It conflicts with a namesake.
func (k *Kind[P]) Delete(o P) error {
	old, err := k.exactly(o)
	switch {
	case err != nil:
		return err
	case len(old.GetFinalizers()) == 0:
		k.Remove(old)
	default:
		k.markDeleted(old)
	}
	return nil
}

// DeleteAsRead is Delete that also conflicts if an object that had no finalizer has changed.
func (k *Kind[P]) DeleteAsRead(o P) error {
	if _, err := k.current(o); err != nil && len(o.GetFinalizers()) == 0 {
		return err
	}
	return k.Delete(o)
}

// Remove takes a stored object away, whatever its finalizers.
func (k *Kind[P]) Remove(stored P) {
	var none P
	k.commit(stored, none)
}

func (k *Kind[P]) markDeleted(old P) {
	if old.GetDeletionTimestamp() == nil {
		o := Copy(old)
		o.SetDeletionTimestamp(new(k.server.now()))
		o.SetGeneration(old.GetGeneration() + 1)
		k.commit(old, o)
	}
}

func (k *Kind[P]) current(from P) (P, error) {
	old, err := k.Get(from.GetName())
	if err == nil && old.GetResourceVersion() != from.GetResourceVersion() {
		err = k.conflict(old)
	}
	return old, err
}

func (k *Kind[P]) exactly(o P) (P, error) {
	old, err := k.Get(o.GetName())
	if err == nil && old.GetUID() != o.GetUID() {
		err = k.conflict(old)
	}
	return old, err
}

func (k *Kind[P]) replace(old, o P) (none P, err error) {
	if err := k.admit(o, old); err != nil {
		return none, err
	}
	o.SetResourceVersion(old.GetResourceVersion())
	switch {
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 && len(old.GetFinalizers()) > 0:
		k.Remove(old)
		return o, nil
	case !k.schema.SameSpec(o, old):
		o.SetGeneration(old.GetGeneration() + 1)
	case reflect.DeepEqual(o, old):
		return old, nil
	}
	k.commit(old, o)
	return o, nil
}

func (k *Kind[P]) admit(o, old P) error {
	if len(o.GetAnnotations()) == 0 {
		o.SetAnnotations(nil)
	}
	if len(o.GetFinalizers()) == 0 {
		o.SetFinalizers(nil)
	}
	if k.schema.Admit != nil {
		if err := k.schema.Admit(o, old); err != nil {
			return k.invalid(o, err)
		}
	}
	return nil
}

func (k *Kind[P]) commit(old, o P) {
	var none P
	k.server.Revision++
	if o != none {
		o.SetResourceVersion(strconv.Itoa(k.server.Revision))
	}
	c := Change[P]{Old: old, New: o, At: k.server.clock()}
	k.Apply(c)
	k.History = append(k.History, c)
	for _, f := range k.watchers {
		f(c)
	}
}

func (k *Kind[P]) conflict(o P) error {
	return apierrors.NewConflict(schema.GroupResource{Resource: k.Resource}, o.GetName(),
		errors.New("the object has changed"))
}

func (k *Kind[P]) invalid(o P, why error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: k.Resource}, o.GetName(),
		field.ErrorList{field.Forbidden(nil, fmt.Sprint(why))})
}

// Copy returns an object that is safe to change.
func Copy[P Object](o P) P { return o.DeepCopyObject().(P) }
