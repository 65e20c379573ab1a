package kube

import (
	"context"
	"encoding/json"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
)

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
	resource, err := r.Of.resource(kind)
	if err != nil {
		return none, err
	}
	found, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return none, err
	}
	obj, err := typed(kind, found)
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
	resource, err := r.Of.resource(kind)
	if err != nil {
		return nil, err
	}
	list, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	for n := range list.Items {
		obj, err := typed(kind, &list.Items[n])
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

// Dismantled rehearses a Machine's creation, for the API server refuses that in a namespace
// or of a kind that is being deleted. So Muster needs no right to read either.
func (t *Twins) Dismantled(ctx context.Context, machine clusterapirules.Object) (bool, error) {
	again, err := sendable(machine)
	if err != nil {
		return false, err
	}
	again.SetResourceVersion("")
	err = t.cached.Create(ctx, again, client.DryRunAll)
	switch {
	case err == nil, apierrors.IsInvalid(err), apierrors.IsAlreadyExists(err):
		return false, nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause),
		strings.Contains(err.Error(), "definition is terminating"):
		return true, nil
	case strings.Contains(err.Error(), "cannot create resource"):
		// Authorisation comes before both checks, and Muster's role goes with its namespace.
	case apierrors.IsForbidden(err), apierrors.IsBadRequest(err), strings.Contains(err.Error(), "webhook"):
		// These come after both checks.
		return false, nil
	}
	return false, err
}

// Write conflicts unless what it changes or deletes is the version observed.
func (t *Twins) Write(ctx context.Context, w clusterapirules.Write) error {
	if set, ok := w.From.(*machinev1.MachineSet); ok && w.Verb == clusterapirules.PatchStatus {
		return t.PatchMachineSetStatus(ctx, set, w.To.(*machinev1.MachineSet))
	}
	target, err := sendable(w.Subject())
	if err != nil {
		return err
	}
	switch w.Verb {
	case clusterapirules.Create:
		return t.cached.Create(ctx, target)
	case clusterapirules.Delete:
		return t.cached.Delete(ctx, target,
			client.Preconditions{UID: new(w.From.GetUID()), ResourceVersion: new(w.From.GetResourceVersion())})
	}
	p, err := diff(w.From, w.To)
	switch {
	case err != nil:
		return err
	case w.Verb == clusterapirules.PatchStatus:
		return t.cached.Status().Patch(ctx, target, p)
	}
	return t.cached.Patch(ctx, target, p)
}

// sendable returns a copy to send and to receive the reply in. Cluster API's kinds are in no scheme.
func sendable(obj clusterapirules.Object) (client.Object, error) {
	kind := obj.GetObjectKind().GroupVersionKind()
	switch obj.(type) {
	case *clusterv1.Machine:
		kind = twinKind
	case *clusterv1.MachineSet:
		kind = twinSetKind
	case *convert.Infra:
	default:
		return obj.DeepCopyObject().(client.Object), nil
	}
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &u.Object); err != nil {
		return nil, err
	}
	u.SetGroupVersionKind(kind)
	return u, nil
}
