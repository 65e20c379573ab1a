package kube

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/clusterapi/convert"
)

// This file serves mirroring: it reads both APIs.

// A TwinReader reads both APIs, all from caches or all from the API server.
type TwinReader struct {
	Of    *Twins
	Fresh bool
}

func (r TwinReader) from() client.Reader {
	if r.Fresh {
		return r.Of.fresh
	}
	return r.Of.cached
}

// Machine reads the Machine API.
func (r TwinReader) Machine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return get[machinev1.Machine](ctx, r.from(), key)
}

// MachineSet reads the Machine API.
func (r TwinReader) MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	return get[machinev1.MachineSet](ctx, r.from(), key)
}

// AllMachines reads the Machine API.
func (r TwinReader) AllMachines(ctx context.Context, namespace string) ([]*machinev1.Machine, error) {
	return listMachines(ctx, r.from(), client.InNamespace(namespace))
}

// Twin reads Cluster API.
func (r TwinReader) Twin(ctx context.Context, name string) (*clusterv1.Machine, error) {
	return getTwin[*clusterv1.Machine](ctx, r, twinKind, name)
}

// TwinSet reads Cluster API.
func (r TwinReader) TwinSet(ctx context.Context, name string) (*clusterv1.MachineSet, error) {
	return getTwin[*clusterv1.MachineSet](ctx, r, twinSetKind, name)
}

// Cluster reads Cluster API.
func (r TwinReader) Cluster(ctx context.Context, name string) (*clusterv1.Cluster, error) {
	return getTwin[*clusterv1.Cluster](ctx, r, clusterKind, name)
}

// Infra reads a provider's object.
func (r TwinReader) Infra(ctx context.Context, kind schema.GroupVersionKind, name string) (*convert.Infra, error) {
	return getTwin[*convert.Infra](ctx, r, kind, name)
}

// AllTwins reads Cluster API.
func (r TwinReader) AllTwins(ctx context.Context) ([]*clusterv1.Machine, error) {
	return listTwins[*clusterv1.Machine](ctx, r, twinKind, labels.Everything())
}

// Infras reads a provider's objects.
func (r TwinReader) Infras(
	ctx context.Context, kind schema.GroupVersionKind, with map[string]string,
) ([]*convert.Infra, error) {
	return listTwins[*convert.Infra](ctx, r, kind, labels.SelectorFromValidatedSet(with))
}

func getTwin[P client.Object](
	ctx context.Context, r TwinReader, kind schema.GroupVersionKind, name string,
) (none P, _ error) {
	if !r.Fresh {
		store, err := r.Of.cache(ctx, kind)
		if err != nil {
			return none, err
		}
		if obj, ok, _ := store.GetByKey(r.Of.namespace + "/" + name); ok { // a store in memory cannot fail
			return obj.(P), nil
		}
		return none, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, name)
	}
	resource, err := r.Of.resource(ctx, kind)
	if err != nil {
		return none, err
	}
	found, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return none, err
	}
	obj, err := decodeTwin(kind, found)
	return obj.(P), err
}

func listTwins[P client.Object](
	ctx context.Context, r TwinReader, kind schema.GroupVersionKind, selector labels.Selector,
) (all []P, _ error) {
	if !r.Fresh {
		store, err := r.Of.cache(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, obj := range store.List() {
			if selector.Matches(labels.Set(obj.(P).GetLabels())) {
				all = append(all, obj.(P))
			}
		}
		return all, nil
	}
	resource, err := r.Of.resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	list, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	for n := range list.Items {
		obj, err := decodeTwin(kind, &list.Items[n])
		if err != nil {
			return nil, err
		}
		all = append(all, obj.(P))
	}
	return all, nil
}

// UserData returns a Secret, at most a few seconds old.
func (t *Twins) UserData(ctx context.Context, key types.NamespacedName) (*corev1.Secret, error) {
	return t.userData.get(key, func() (*corev1.Secret, error) { return get[corev1.Secret](ctx, t.fresh, key) })
}

// HasControlPlane reads the cache.
func (t *Twins) HasControlPlane(ctx context.Context, cluster string) (bool, error) {
	store, err := t.cache(ctx, twinKind)
	if err != nil {
		return false, err
	}
	keys, err := store.IndexKeys(byControlPlane, cluster)
	return len(keys) > 0, err
}
