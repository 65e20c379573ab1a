package controller

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
)

// API is all that the reconciler asks of Kubernetes. Errors are the API server's.
// The objects that it returns are shared, and must not be changed.
type API interface {
	// These read a cache, which may be stale.
	MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	// MachinesOfSet returns at least the Machines that name the set as their controller,
	// and the Machines without a controller that the selector matches.
	MachinesOfSet(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine, error)
	// RelatedMachines returns the Machines that a Node may belong to.
	RelatedMachines(ctx context.Context, node metav1.Object) ([]*machinev1.Machine, error)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Platform(ctx context.Context) (cloud.Platform, error)

	// These ask the API server.
	FreshMachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	FreshMachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
	FreshMachines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	FreshMachinesOfSet(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine, error)
	// FreshNodesOf returns at least the Nodes that the Machines name, by nodeRef or providerID.
	FreshNodesOf(ctx context.Context, machines []*machinev1.Machine) ([]*corev1.Node, error)
	ControlPlaneNodes(ctx context.Context) ([]*corev1.Node, error)
	// SurveyPods covers at least the pods on the named Nodes.
	SurveyPods(ctx context.Context, nodes []string, now time.Time) (*disruptionrules.PodSurvey, error)
	FreshHealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error)

	CreateMachine(ctx context.Context, m *machinev1.Machine) (*machinev1.Machine, error)
	// DeleteMachine conflicts unless the Machine still has the same UID and, if it had no
	// finalizer, is unchanged.
	DeleteMachine(ctx context.Context, m *machinev1.Machine) error
	// Each Patch method writes the difference between its arguments, and conflicts if the first is out of date.
	PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchMachineStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error

	Event(object runtime.Object, eventType, reason, message string)
}

// Policies reads and writes MachineSetPolicies. A policy that does not exist is nil.
type Policies interface {
	// Installed reports whether policies are being watched, for which their CRD must exist.
	Installed() bool
	// Policy reads a cache, which may be stale or empty.
	Policy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	// FreshPolicy returns nil only if the API server says that there is no policy.
	FreshPolicy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	// PatchPolicyStatus conflicts unless from is current.
	PatchPolicyStatus(ctx context.Context, from, to *v1alpha1.MachineSetPolicy) error
}
