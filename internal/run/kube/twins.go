package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
)

var (
	twinKind    = clusterv1.GroupVersion.WithKind("Machine")
	twinSetKind = clusterv1.GroupVersion.WithKind("MachineSet")
	clusterKind = clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind)
)

// Twins is a Cluster that also sees Cluster API's namespace. It has caches of its own,
// because their CRDs may be installed at any time, or never.
type Twins struct {
	*Cluster
	namespace string
	dynamic   dynamic.Interface
	mapper    meta.RESTMapper
	userData  recent[types.NamespacedName, *corev1.Secret]

	// probed is closed once each kind has a cache, or a reason for having none.
	probed chan struct{}
	mu     sync.Mutex
	caches map[schema.GroupVersionKind]twinCache
}

type twinCache struct {
	toolscache.Indexer
	err error
}

// NewTwins reads nothing until Watch is called.
func NewTwins(c *Cluster, in cluster.Cluster, namespace string) (*Twins, error) {
	d, err := dynamic.NewForConfigAndClient(in.GetConfig(), in.GetHTTPClient())
	return &Twins{
		Cluster: c, namespace: namespace, dynamic: d, mapper: in.GetRESTMapper(),
		probed: make(chan struct{}), caches: map[schema.GroupVersionKind]twinCache{},
	}, err
}

// A TwinObserver hears of changes in Cluster API.
type TwinObserver struct {
	// Changed has no old object for a creation, and no current one for a removal.
	Changed func(kind schema.GroupVersionKind, old, current client.Object)
	// Installed says that a kind has become readable, or unreadable in a new way.
	Installed func()
}

// probeInterval is how soon a CRD or a role that was missing is noticed.
const probeInterval = 5 * time.Second

// Watch starts a cache for each kind as soon as it can be listed, and returns once all have one.
func (t *Twins) Watch(ctx context.Context, converters []cloud.Converter, observer TwinObserver) {
	missing := []schema.GroupVersionKind{twinKind, twinSetKind, clusterKind}
	for _, c := range converters {
		kinds := c.InfraKinds()
		missing = append(missing, kinds.Machine, kinds.Template, kinds.Cluster)
	}
	for first := true; ; first = false {
		var changed bool
		if missing, changed = t.probe(ctx, missing, observer); first {
			close(t.probed)
		}
		if changed {
			observer.Installed()
		}
		if len(missing) == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeInterval):
		}
	}
}

func (t *Twins) probe(
	ctx context.Context, kinds []schema.GroupVersionKind, observer TwinObserver,
) (missing []schema.GroupVersionKind, changed bool) {
	for _, kind := range kinds {
		store, err := t.inform(ctx, kind, observer)
		t.mu.Lock()
		old := t.caches[kind]
		t.caches[kind] = twinCache{store, err}
		t.mu.Unlock()
		news := err == nil || old.err == nil || old.err.Error() != err.Error()
		if changed = changed || news; err == nil {
			continue
		}
		if missing = append(missing, kind); news && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Info("Waiting for Cluster API", "kind", kind.GroupKind().String(), "cause",
				err.Error())
		}
	}
	return missing, changed
}

// byControlPlane indexes control-plane Machines by the name of their Cluster.
const byControlPlane = "controlPlane"

func controlPlaneOf(obj any) ([]string, error) {
	if m, ok := obj.(*clusterv1.Machine); ok && metav1.HasLabel(m.ObjectMeta, clusterv1.MachineControlPlaneLabel) {
		return []string{m.Spec.ClusterName}, nil
	}
	return nil, nil
}

func (t *Twins) inform(
	ctx context.Context, kind schema.GroupVersionKind, observer TwinObserver,
) (toolscache.Indexer, error) {
	resource, err := t.resource(kind)
	if err != nil {
		return nil, err
	}
	if _, err := resource.List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsNotFound(err) {
		return nil, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	} else if err != nil {
		return nil, err
	}
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, o)
		},
		WatchFuncWithContext: resource.Watch,
	}, untyped(kind, client.ObjectKey{}), 0, toolscache.Indexers{byControlPlane: controlPlaneOf})
	transformErr := informer.SetTransform(func(obj any) (any, error) {
		if u, ok := obj.(*unstructured.Unstructured); ok {
			return typed(kind, u)
		}
		return obj, nil
	})
	_, handlerErr := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { observer.Changed(kind, nil, obj.(client.Object)) },
		UpdateFunc: func(old, obj any) { observer.Changed(kind, old.(client.Object), obj.(client.Object)) },
		DeleteFunc: func(obj any) {
			if last, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = last.Obj
			}
			if old, ok := obj.(client.Object); ok {
				observer.Changed(kind, old, nil)
			}
		},
	})
	if err := errors.Join(transformErr, handlerErr); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, ctx.Err()
	}
	return informer.GetIndexer(), nil
}

func (t *Twins) resource(kind schema.GroupVersionKind) (dynamic.ResourceInterface, error) {
	mapping, err := t.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		// The mapper words this in several ways, and a condition must settle on one.
		return nil, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	}
	if err != nil {
		return nil, err
	}
	return t.dynamic.Resource(mapping.Resource).Namespace(t.namespace), nil
}

func (t *Twins) cache(ctx context.Context, kind schema.GroupVersionKind) (toolscache.Indexer, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.probed:
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.caches[kind].Indexer, t.caches[kind].err
}

func typed(kind schema.GroupVersionKind, from *unstructured.Unstructured) (obj client.Object, _ error) {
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
