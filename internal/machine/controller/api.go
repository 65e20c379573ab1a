package controller

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/run/loop"
)

// API is all that the reconciler asks of Kubernetes. Errors are the API server's.
// The objects that it returns are shared, and must not be changed.
type API interface {
	accounts.Source

	// These read a cache, which may be stale.
	Machine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error)
	MachinesWithProviderID(ctx context.Context, providerID string) ([]*machinev1.Machine, error)
	// RelatedMachines returns the Machines that share a providerID, an internal address or a Node's name
	// with a Machine or Node. Some may come twice.
	RelatedMachines(ctx context.Context, obj metav1.Object) ([]*machinev1.Machine, error)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Nodes(ctx context.Context) ([]*corev1.Node, error)
	NodesWithProviderID(ctx context.Context, providerID string) ([]*corev1.Node, error)
	NodesWithIP(ctx context.Context, ip string) ([]*corev1.Node, error)

	// These ask the API server.
	FreshMachine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error)
	FreshNode(ctx context.Context, name string) (*corev1.Node, error)
	// FreshNodeNames returns the names of the Nodes that have the providerID or one of the internal addresses.
	FreshNodeNames(ctx context.Context, providerID string, addresses []corev1.NodeAddress) ([]string, error)
	KubeletLease(ctx context.Context, node string) (*coordinationv1.Lease, error)
	ControlPlaneNodes(ctx context.Context) ([]*corev1.Node, error)
	PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error)
	PodsIn(ctx context.Context, namespace string) ([]*corev1.Pod, error)
	DaemonSetExists(ctx context.Context, key types.NamespacedName) (bool, error)
	// VolumeOfClaim returns nil for a PersistentVolumeClaim that is not bound.
	VolumeOfClaim(ctx context.Context, claim types.NamespacedName) (*corev1.PersistentVolume, error)

	// Each Patch method writes the difference between its arguments, and conflicts if the first is out of date.
	PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchMachineStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchNode(ctx context.Context, from, to *corev1.Node) error
	// DeleteNode and Evict conflict unless the object still has the same UID.
	DeleteNode(ctx context.Context, node *corev1.Node) error
	Evict(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error

	Event(object runtime.Object, eventType, reason, message string)
}

// Joins tells how far a Machine has come in joining the cluster.
type Joins interface {
	// Step is for a Machine without a Node, and ServingRefusal for one with a Node. Both read only caches.
	Step(ctx context.Context, m *machinev1.Machine) (rules.JoinStep, error)
	ServingRefusal(ctx context.Context, m *machinev1.Machine) (rules.ServingRefusal, error)
	// Watches returns the watches that wake a Machine whenever either may have a new answer for it. They
	// call wake when the answer changes with time alone.
	Watches(wake func(loop.Key)) []loop.Watch
}
