// Package kube is how the controllers reach Kubernetes. Each controller declares the reads and writes
// that it needs as an interface, and the types here implement those interfaces.
//
// Start with cluster.go. Each other file says at its top which feature it serves.
//
// The manager's cache has Machines, MachineSets, Nodes and, while approval is on, certificate requests.
// Ledgers, kubelets' Leases, protected Secrets' metadata and the kinds whose CRD is optional each have an
// informer of their own (see [Feed]). Everything else is read on demand, so a cluster's Pods and Secrets
// cost no memory.
package kube

import (
	"context"
	"fmt"
	"sync/atomic"
	"unique"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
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
	cached  client.Client
	fresh   client.Reader
	core    corev1client.CoreV1Interface
	dynamic dynamic.Interface
	record.EventRecorder
	// IgnoreEgress leaves the cluster's proxy and CAs out of the Platform, for a command that runs outside the cluster.
	IgnoreEgress bool

	secrets    recent[cloud.SecretRef, map[string][]byte]
	platform   recent[struct{}, cloud.Platform]
	egress     recent[struct{}, cloud.Egress]
	trustedCAs unique.Handle[string]
	daemonSets recent[client.ObjectKey, bool]
	search     nodeSearch
	// selectorPruned is true if the MachineSet CRD dropped the status.labelSelector that was last written.
	selectorPruned atomic.Bool
	// conditionsPruned is the same for status.conditions.
	conditionsPruned atomic.Bool
}

// New indexes c's cache, which must not have started. Events are sent until ctx ends.
func New(ctx context.Context, c cluster.Cluster) (*Cluster, error) {
	if err := addIndexes(ctx, c.GetFieldIndexer()); err != nil {
		return nil, fmt.Errorf("index the cache: %w", err)
	}
	core, err := corev1client.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events("")})
	return &Cluster{
		cached: c.GetClient(), fresh: c.GetAPIReader(), core: core, dynamic: dynamicClient,
		// Every pass needs the platform, so forgetting it would silently stop all controllers.
		platform:      recent[struct{}, cloud.Platform]{keepWhenDenied: true},
		egress:        recent[struct{}, cloud.Egress]{maxAge: egressMaxAge},
		EventRecorder: events.NewRecorder(c.GetScheme(), corev1.EventSource{Component: "muster"}),
	}, nil
}
