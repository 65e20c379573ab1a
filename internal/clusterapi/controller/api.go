package controller

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/rules"
)

// A Reader reads both APIs, all from a cache or all from the API server. Cluster API's
// objects are all in one namespace. Errors are the API server's, or a meta.NoKindMatchError
// for a kind that is not installed. The objects that it returns are shared, and must not be changed.
type Reader interface {
	Machine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error)
	MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	AllMachines(ctx context.Context, namespace string) ([]*machinev1.Machine, error)

	Twin(ctx context.Context, name string) (*clusterv1.Machine, error)
	TwinSet(ctx context.Context, name string) (*clusterv1.MachineSet, error)
	AllTwins(ctx context.Context) ([]*clusterv1.Machine, error)
	Infra(ctx context.Context, kind schema.GroupVersionKind, name string) (*convert.Infra, error)
	// Infras returns a provider's objects that have the given labels.
	Infras(ctx context.Context, kind schema.GroupVersionKind, labels map[string]string) ([]*convert.Infra, error)
	Cluster(ctx context.Context, name string) (*clusterv1.Cluster, error)
}

// API is everything else that the reconciler asks of Kubernetes.
type API interface {
	// These may be a few seconds behind.
	Platform(ctx context.Context) (cloud.Platform, error)
	UserData(ctx context.Context, key types.NamespacedName) (*corev1.Secret, error)
	MachinesWithProviderID(ctx context.Context, providerID string) ([]*machinev1.Machine, error)
	HasControlPlane(ctx context.Context, cluster string) (bool, error)

	// NamespaceOrCRDDeleted asks whether the namespace or the CRD of either API's Machine is being deleted.
	NamespaceOrCRDDeleted(ctx context.Context, machine rules.Object) (bool, error)

	// Write conflicts unless the object that it changes or deletes is still the version that was read.
	Write(ctx context.Context, w rules.Write) error

	Event(object runtime.Object, eventType, reason, message string)
}
