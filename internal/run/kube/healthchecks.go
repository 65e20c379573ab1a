package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	healthrules "github.com/muster/muster/internal/health/rules"
)

var healthCheckKind = machinev1.GroupVersion.WithKind("MachineHealthCheck")

// HealthCheck returns the object to watch. It has no Go type, because the schema
// admits durations such as 1d12h that the type cannot decode, and one such check
// would keep a typed cache from ever syncing.
func HealthCheck() *unstructured.Unstructured { return untyped(healthCheckKind, client.ObjectKey{}) }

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

// A FleetReader reads what health checks judge, all from a cache or all from the API server.
type FleetReader struct{ From client.Reader }

// HealthChecks returns a namespace's checks, even those that are malformed.
func (r FleetReader) HealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	objects, err := listUntyped(ctx, r.From, healthCheckKind, namespace)
	if err != nil {
		return nil, err
	}
	checks := make([]healthrules.Check, len(objects))
	for n, obj := range objects {
		if checks[n], err = decodeCheck(obj.Object); err != nil {
			return nil, fmt.Errorf("decode MachineHealthCheck %s: %w", obj.GetName(), err)
		}
	}
	return checks, nil
}

// FreshHealthChecks reads the API server, which need not have their CRD.
func (c *Cluster) FreshHealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	checks, err := FleetReader{From: c.fresh}.HealthChecks(ctx, namespace)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return checks, client.IgnoreNotFound(err)
}

func decodeCheck(object map[string]any) (healthrules.Check, error) {
	c := healthrules.Check{MachineHealthCheck: &machinev1.MachineHealthCheck{}}
	rest := maps.Clone(object)
	delete(rest, "spec")
	if err := recode(rest, c.MachineHealthCheck); err != nil {
		return c, err
	}
	// Field by field, so that the error can name one.
	spec, _ := object["spec"].(map[string]any)
	for _, field := range slices.Sorted(maps.Keys(spec)) {
		if err := recode(map[string]any{field: spec[field]}, &c.Spec); err != nil {
			c.Spec, c.Malformed = machinev1.MachineHealthCheckSpec{}, fmt.Errorf("spec.%s: %w", field, err)
			break
		}
	}
	return c, nil
}

func recode(from map[string]any, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// MachineSets returns a namespace's sets.
func (r FleetReader) MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error) {
	var list machinev1.MachineSetList
	err := r.From.List(ctx, &list, client.InNamespace(namespace))
	return pointers(list.Items), err
}

// Machines returns a namespace's selected Machines.
func (r FleetReader) Machines(
	ctx context.Context, namespace string, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return listMachines(ctx, r.From, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
}

// Nodes returns every Node.
func (r FleetReader) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	return listNodes(ctx, r.From, &client.ListOptions{})
}

// RemoveHealthCheckAnnotation returns the new resourceVersion.
func (c *Cluster) RemoveHealthCheckAnnotation(
	ctx context.Context, check *machinev1.MachineHealthCheck, key string,
) (string, error) {
	to := check.DeepCopy()
	delete(to.Annotations, key)
	p, err := diff(check, to)
	if err != nil {
		return "", err
	}
	written := untyped(healthCheckKind, client.ObjectKeyFromObject(check))
	err = c.cached.Patch(ctx, written, p)
	return written.GetResourceVersion(), err
}

// PatchHealthCheckStatus sends the whole status, for a diff would leave out a count that is still zero.
func (c *Cluster) PatchHealthCheckStatus(
	ctx context.Context, check *machinev1.MachineHealthCheck, status machinev1.MachineHealthCheckStatus,
) error {
	data, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta                  `json:"metadata"`
		Status   machinev1.MachineHealthCheckStatus `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: check.ResourceVersion}, status})
	if err != nil {
		return err
	}
	return c.cached.Status().Patch(ctx, untyped(healthCheckKind, client.ObjectKeyFromObject(check)),
		client.RawPatch(types.MergePatchType, data))
}

// DeleteUnchangedMachine never deletes a namesake, nor a Machine that has since
// found its Node or been handed over.
func (c *Cluster) DeleteUnchangedMachine(ctx context.Context, m *machinev1.Machine) error {
	return c.cached.Delete(ctx, named(m),
		client.Preconditions{UID: new(m.UID), ResourceVersion: new(m.ResourceVersion)})
}

// RemediationTemplate reads the API server.
func (c *Cluster) RemediationTemplate(
	ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName,
) (*unstructured.Unstructured, error) {
	template := untyped(kind, key)
	return template, c.fresh.Get(ctx, key, template)
}

// RemediationRequests reads the API server.
func (c *Cluster) RemediationRequests(
	ctx context.Context, kind schema.GroupVersionKind, namespace string,
) ([]*unstructured.Unstructured, error) {
	return listUntyped(ctx, c.fresh, kind, namespace)
}

// CreateRemediationRequest asks another controller to repair a Machine.
func (c *Cluster) CreateRemediationRequest(ctx context.Context, request *unstructured.Unstructured) error {
	return c.cached.Create(ctx, request)
}

// DeleteRemediationRequest never deletes a namesake.
func (c *Cluster) DeleteRemediationRequest(ctx context.Context, request *unstructured.Unstructured) error {
	return c.cached.Delete(ctx, request, client.Preconditions{UID: new(request.GetUID())})
}
