// Package kube gives the reconcilers their narrow, typed views of Kubernetes, on
// top of controller-runtime. It caches Machines, MachineSets and Nodes and nothing
// else, so a cluster's Pods and Secrets cost the controller no memory.
package kube

import (
	"context"
	"fmt"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
)

// Scheme returns a scheme with every type that Muster reads or writes.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(machinev1.Install(scheme))
	utilruntime.Must(configv1.Install(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// Cluster implements the API interface of each reconciler.
type Cluster struct {
	// cached writes to the API server and reads the cache; fresh reads the API server.
	cached client.Client
	fresh  client.Reader
	core   corev1client.CoreV1Interface
	record.EventRecorder

	secrets  recent[cloud.SecretRef, map[string][]byte]
	platform recent[struct{}, cloud.Platform]
	daemons  recent[client.ObjectKey, bool]
	search   nodeSearch
}

// New indexes c's cache, which must not have started. Events are sent until ctx ends.
func New(ctx context.Context, c cluster.Cluster) (*Cluster, error) {
	if err := index(ctx, c.GetFieldIndexer()); err != nil {
		return nil, fmt.Errorf("index the cache: %w", err)
	}
	core, err := corev1client.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events("")})
	return &Cluster{
		cached: c.GetClient(), fresh: c.GetAPIReader(), core: core,
		// Every pass needs it, so to lose it would stop them all without a word.
		platform:      recent[struct{}, cloud.Platform]{lasting: true},
		EventRecorder: events.NewRecorder(c.GetScheme(), corev1.EventSource{Component: "muster"}),
	}, nil
}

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

// named returns an empty object to receive a reply, for the cache shares its own.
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

func deleteExactly[T any, P object[T]](ctx context.Context, c client.Client, obj P) error {
	return c.Delete(ctx, named(obj), client.Preconditions{UID: new(obj.GetUID())})
}
