package kube

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
)

// This file serves mirroring: it caches Cluster API's kinds, whose CRDs are optional.

var (
	twinKind    = clusterv1.GroupVersion.WithKind("Machine")
	twinSetKind = clusterv1.GroupVersion.WithKind("MachineSet")
	clusterKind = clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind)
)

// Twins is a Cluster that also sees Cluster API's namespace.
type Twins struct {
	*Cluster
	namespace string
	kinds     map[schema.GroupVersionKind]*optionalKind
	userData  recent[types.NamespacedName, *corev1.Secret]
}

// NewTwins serves Cluster API's own kinds and those of the converters. It makes no request.
func NewTwins(c *Cluster, namespace string, converters []cloud.Converter) *Twins {
	t := &Twins{Cluster: c, namespace: namespace, kinds: map[schema.GroupVersionKind]*optionalKind{}}
	t.add(twinKind, twinSetKind, clusterKind)
	for _, converter := range converters {
		kinds := converter.InfraKinds()
		t.add(kinds.Machine, kinds.Template, kinds.Cluster)
	}
	t.kinds[twinKind].indexers[byControlPlane] = controlPlaneOf
	return t
}

func (t *Twins) add(kinds ...schema.GroupVersionKind) {
	for _, kind := range kinds {
		k := newOptionalKind(t.Cluster, kind, t.namespace, func(log logr.Logger, err error) {
			if err != nil {
				log.Info("Waiting for Cluster API", "kind", kind.GroupKind().String(), "cause", err.Error())
			}
		})
		k.decode = func(u *unstructured.Unstructured) (client.Object, error) { return decodeTwin(kind, u) }
		k.check = func(ctx context.Context) error { return t.checkTwinSchema(ctx, kind) }
		t.kinds[kind] = k
	}
}

// Feeds returns the Feed of each kind. A kind is cached only once its Feed has a subscriber.
func (t *Twins) Feeds() map[schema.GroupVersionKind]Feed {
	feeds := map[schema.GroupVersionKind]Feed{}
	for kind, feed := range t.kinds {
		feeds[kind] = feed
	}
	return feeds
}

// byControlPlane indexes control-plane Machines by the name of their Cluster.
const byControlPlane = "controlPlane"

func controlPlaneOf(obj any) ([]string, error) {
	if m, ok := obj.(*clusterv1.Machine); ok && metav1.HasLabel(m.ObjectMeta, clusterv1.MachineControlPlaneLabel) {
		return []string{m.Spec.ClusterName}, nil
	}
	return nil, nil
}

func (t *Twins) cache(ctx context.Context, kind schema.GroupVersionKind) (toolscache.Indexer, error) {
	if k := t.kinds[kind]; k != nil {
		return k.cache(ctx)
	}
	return nil, notInstalled(kind)
}

// resource returns a client that reads a kind from the API server.
func (t *Twins) resource(ctx context.Context, kind schema.GroupVersionKind) (dynamic.ResourceInterface, error) {
	if k := t.kinds[kind]; k != nil {
		return k.fresh(ctx)
	}
	return nil, notInstalled(kind)
}

func decodeTwin(kind schema.GroupVersionKind, from *unstructured.Unstructured) (obj client.Object, _ error) {
	switch kind {
	case twinKind:
		obj = &clusterv1.Machine{}
	case twinSetKind:
		obj = &clusterv1.MachineSet{}
	case clusterKind:
		obj = &clusterv1.Cluster{}
	default:
		obj = &convert.Infra{}
	}
	from.SetManagedFields(nil)
	return obj, recode(from.Object, obj)
}
