package rules

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
)

// Config says what is mirrored where.
type Config struct {
	Enabled bool
	// MachineNamespace is mirrored into Namespace, which is Cluster API's. Only one namespace can be
	// mirrored, because the Machines and Secrets of several would collide by name.
	MachineNamespace, Namespace string
	// Credentials names the Secret that reaches the same account as Cluster API's cloud identity.
	// It is empty for the cloud's usual Secret.
	Credentials string
}

// Covers reports whether objects in a Machine API namespace are mirrored.
func (c Config) Covers(namespace string) bool { return c.Enabled && namespace == c.MachineNamespace }

// Marked reports whether a Cluster API object is annotated as paired with the mirrored namespace.
func (c Config) Marked(o metav1.Object) bool {
	return o.GetAnnotations()[PairAnnotation] == c.MachineNamespace
}

// An Environment is the input that Machine pairs and MachineSet pairs have in common. Absent objects are nil.
type Environment struct {
	Config
	Now       time.Time
	Providers cloud.Providers
	Platform  cloud.Platform

	// Unreadable is why the pair's Cluster API objects could not be read. While it is set, a nil
	// object is not known to be absent.
	Unreadable   error
	Cluster      *clusterv1.Cluster
	InfraCluster *convert.Infra
	// NoControlPlane is true when Cluster API is to run the pair and its Cluster has no control-plane
	// Machine. Cluster API then drains no Node.
	NoControlPlane bool

	UserData UserData
	// RefusedWrite is set when the API server has just refused a write of this pair's plan. The new plan
	// then only reports the refusal in the status.
	RefusedWrite *RefusedWrite
}

// UserData is the Secret that a twin launches with.
type UserData struct {
	// Source is in the Machine API's namespace, and Copy is in Cluster API's.
	Source, Copy *corev1.Secret
	Unreadable   error
}

// A RefusedWrite is a write that the API server refused.
type RefusedWrite struct {
	Write
	Cause error
}

// A MachinePair is a Machine and its twin.
type MachinePair struct {
	Environment
	Machine *machinev1.Machine
	Twin    *clusterv1.Machine
	Infra   *convert.Infra
	// Sets has, by name, the sets that control the Machine or the twin.
	Sets map[string]Sets
	// SameProviderID names the other Machines that have this Machine's providerID.
	SameProviderID []string
	// APIBeingRemoved is true when just one side is deleted, and its namespace or its CRD is being deleted too.
	APIBeingRemoved bool
}

// Sets are the Machine API set and the Cluster API set of one name.
type Sets struct {
	Set  *machinev1.MachineSet
	Twin *clusterv1.MachineSet
}

// A SetPair is a MachineSet and its twin.
type SetPair struct {
	Environment
	Sets
	// Template is the InfraMachineTemplate that the twin refers to.
	Template *convert.Infra
	// Templates are all the InfraMachineTemplates that were made for this set.
	Templates []*convert.Infra
	// Machines and Twins include each side's members if NeedsMembers is true.
	Machines []*machinev1.Machine
	Twins    []*clusterv1.Machine
}

// An Object is a pointer to any API type.
type Object interface {
	metav1.Object
	runtime.Object
}
