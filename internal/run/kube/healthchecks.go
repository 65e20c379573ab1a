package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/run/loop"
)

// This file serves health checks and their external remediation.

// HealthChecks caches MachineHealthChecks, whose CRD is optional, and is their Feed. Checks are cached
// without a Go type, because the schema admits durations such as 1d12h that the type cannot decode. One
// such check would keep a typed cache from ever syncing.
type HealthChecks struct{ *optionalKind }

// NewHealthChecks serves one namespace, or all for "". It makes no request.
func NewHealthChecks(c *Cluster, namespace string) HealthChecks {
	return HealthChecks{newOptionalKind(c, loop.HealthChecks, namespace, func(log logr.Logger, err error) {
		switch {
		case err == nil:
			log.Info("Watching MachineHealthChecks")
		case meta.IsNoMatchError(err):
			log.Info("Health checks are off until the cluster has the MachineHealthCheck CRD")
		default:
			log.Error(err, "Cannot watch MachineHealthChecks")
		}
	})}
}

// CachedReader returns a reader of the caches.
func (h HealthChecks) CachedReader() HealthReader {
	return HealthReader{h.cluster.cached, h.cachedChecks}
}

// FreshReader returns a reader of the API server.
func (h HealthChecks) FreshReader() HealthReader {
	return HealthReader{h.cluster.fresh, h.cluster.FreshHealthChecks}
}

func (h HealthChecks) cachedChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	store, err := h.cache(ctx)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	found, err := store.ByIndex(toolscache.NamespaceIndex, namespace)
	if err != nil {
		return nil, err
	}
	objects := make([]*unstructured.Unstructured, len(found))
	for n, obj := range found {
		objects[n] = obj.(*unstructured.Unstructured)
	}
	return decodeChecks(objects)
}

// FreshHealthChecks reads the API server. Without their CRD there are no checks.
func (c *Cluster) FreshHealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	return HealthChecksFrom(ctx, c.fresh, namespace)
}

// HealthChecksFrom is FreshHealthChecks for a command, which has no Cluster.
func HealthChecksFrom(ctx context.Context, from client.Reader, namespace string) ([]healthrules.Check, error) {
	objects, err := listUntyped(ctx, from, loop.HealthChecks, namespace)
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return decodeChecks(objects)
}

func decodeChecks(objects []*unstructured.Unstructured) (_ []healthrules.Check, err error) {
	checks := make([]healthrules.Check, len(objects))
	for n, obj := range objects {
		if checks[n], err = decodeCheck(obj.Object); err != nil {
			return nil, fmt.Errorf("decode MachineHealthCheck %s: %w", obj.GetName(), err)
		}
	}
	return checks, nil
}

func decodeCheck(object map[string]any) (healthrules.Check, error) {
	c := healthrules.Check{MachineHealthCheck: &machinev1.MachineHealthCheck{}}
	rest := maps.Clone(object)
	delete(rest, "spec")
	if err := recode(rest, c.MachineHealthCheck); err != nil {
		return c, err
	}
	// The spec is decoded field by field, so that the error can name the field.
	spec, _ := object["spec"].(map[string]any)
	for _, field := range slices.Sorted(maps.Keys(spec)) {
		if err := recode(map[string]any{field: spec[field]}, &c.Spec); err != nil {
			c.Spec = machinev1.MachineHealthCheckSpec{}
			c.Malformed = fmt.Errorf("spec.%s: %w", field, err)
			break
		}
	}
	return c, nil
}

// A HealthReader reads what health checks judge, all from caches or all from the API server.
type HealthReader struct {
	from   client.Reader
	checks func(ctx context.Context, namespace string) ([]healthrules.Check, error)
}

// HealthChecks returns a namespace's checks, even those that are malformed.
func (r HealthReader) HealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	return r.checks(ctx, namespace)
}

// MachineSets returns a namespace's sets.
func (r HealthReader) MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error) {
	return listMachineSets(ctx, r.from, namespace)
}

// Machines returns a namespace's selected Machines.
func (r HealthReader) Machines(
	ctx context.Context, namespace string, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return listMachines(ctx, r.from, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
}

// Nodes returns every Node.
func (r HealthReader) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	return listNodes(ctx, r.from)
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
	written := untyped(loop.HealthChecks, client.ObjectKeyFromObject(check))
	err = c.cached.Patch(ctx, written, p)
	return written.GetResourceVersion(), err
}

// PatchHealthCheckStatus sends the whole status, because a diff would leave out a count that is still zero.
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
	return c.cached.Status().Patch(ctx, untyped(loop.HealthChecks, client.ObjectKeyFromObject(check)),
		client.RawPatch(types.MergePatchType, data))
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

// DeleteRemediationRequest never deletes another request that has taken the name.
func (c *Cluster) DeleteRemediationRequest(ctx context.Context, request *unstructured.Unstructured) error {
	return c.cached.Delete(ctx, request, client.Preconditions{UID: new(request.GetUID())})
}
