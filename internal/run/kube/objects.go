package kube

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file has the generic reads and writes that the other files are built from.

// object is a pointer to an API type.
type object[T any] interface {
	*T
	client.Object
}

func get[T any, P object[T]](ctx context.Context, from client.Reader, key client.ObjectKey) (*T, error) {
	obj := new(T)
	if err := from.Get(ctx, key, P(obj)); err != nil {
		return nil, err
	}
	return obj, nil
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for n := range items {
		out[n] = &items[n]
	}
	return out
}

// diff returns a merge patch that conflicts unless from is current. A patch
// rather than an update keeps the fields that these types do not know.
func diff(from, to client.Object) (client.Patch, error) {
	patch := client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{})
	data, err := patch.Data(to)
	return client.RawPatch(patch.Type(), data), err
}

// named returns an empty object of the same name to receive a reply, because cached objects are shared.
func named[T any, P object[T]](like P) P {
	obj := P(new(T))
	obj.SetNamespace(like.GetNamespace())
	obj.SetName(like.GetName())
	return obj
}

func patch[T any, P object[T]](ctx context.Context, c client.Client, from, to P) (P, error) {
	p, err := diff(from, to)
	if err != nil {
		return nil, err
	}
	written := named(from)
	return written, c.Patch(ctx, written, p)
}

// deleteExactly never deletes another object that has taken the name.
func deleteExactly[T any, P object[T]](ctx context.Context, c client.Client, obj P) error {
	return c.Delete(ctx, named(obj), client.Preconditions{UID: new(obj.GetUID())})
}

func untyped(kind schema.GroupVersionKind, key client.ObjectKey) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

func listUntyped(
	ctx context.Context, from client.Reader, kind schema.GroupVersionKind, namespace string,
) ([]*unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := from.List(ctx, &list, client.InNamespace(namespace))
	return pointers(list.Items), err
}

// recode fills a typed object from an unstructured one.
func recode(from map[string]any, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
