package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MachineSetPolicy adds rolling updates, capacity fallback, zones and self-repair
// to the MachineSet of the same name and namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=msp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.desired`,description="Machines wanted"
// +kubebuilder:printcolumn:name="Current",type=integer,JSONPath=`.status.replicas`,description="Machines that exist"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updated`,description="Machines that match the template"
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.available`,description="Machines ready for minReadySeconds"
// +kubebuilder:printcolumn:name="Fallback",type=integer,JSONPath=`.status.fallback`,description="Machines of another type or market than the template's"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`,description="What the policy is waiting for"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,description="Time since the policy was created"
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,description="The status in full"
type MachineSetPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What the set does beyond keeping its count. Everything is off unless asked for.
	Spec MachineSetPolicySpec `json:"spec,omitempty"`
	// How far it has come, and what it is waiting for.
	Status MachineSetPolicyStatus `json:"status,omitzero"`
}

// MachineSetPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type MachineSetPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MachineSetPolicy `json:"items"`
}

// MachineSetPolicySpec describes a policy.
type MachineSetPolicySpec struct {
	// Replaces Machines that differ from the template, a few at a time and through
	// the normal drain. An empty object turns it on. Control-plane Machines never roll.
	Rollout *Rollout `json:"rollout,omitempty"`
	// What to launch when the cloud definitely has no capacity for the template.
	Fallback *Fallback `json:"fallback,omitempty"`
	// The zones to spread Machines evenly over, in place of the template's zone.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || self.exists(z, !has(z.evacuate) || !z.evacuate)",message="must not evacuate every zone; add a zone for the Machines to go to"
	Zones []Zone `json:"zones,omitempty"`
	// Replaces Failed Machines, with a growing delay while the replacements fail too.
	ReplaceFailed bool `json:"replaceFailed,omitempty"`
	// Keeps Machines that never joined for inspection, while their replacements start.
	KeepFailed *KeepFailed `json:"keepFailed,omitempty"`
	// Carries the template's labels, annotations and taints to existing Machines and
	// their Nodes, without replacing them. Only keys that Muster set are ever removed.
	SyncNodeMetadata bool `json:"syncNodeMetadata,omitempty"`
	// Starts the replacement of a spot Machine at the cloud's early warning, and
	// drains the Machine once the replacement is available.
	ReplaceOnRebalance bool `json:"replaceOnRebalance,omitempty"`
}

// Rollout bounds a rolling update.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge) in ['0', '0%'] && string(self.maxUnavailable) in ['0', '0%'])",message="maxSurge and maxUnavailable must not both be zero, or no Machine could be replaced"
type Rollout struct {
	// How many Machines there may be beyond the set's replicas, counting those that
	// are still draining. A count, or a percentage of replicas that is rounded up.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 100000, or a percentage from 0% to 100%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// How far below the set's replicas the rollout may take the available Machines.
	// A count, or a percentage of replicas that is rounded down.
	// +kubebuilder:default=0
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 100000, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How long a new Machine may take to become ready before the rollout counts as
	// stalled. The default is 600. A stalled rollout goes on if the Machine joins later.
	// +kubebuilder:validation:Minimum=1
	ProgressDeadlineSeconds int32 `json:"progressDeadlineSeconds,omitempty"`
	// Holds the rollout where it is. The set still scales, from its current template.
	Paused bool `json:"paused,omitempty"`
	// Pauses each rollout of a new template once it has made this many Machines, until
	// `muster rollout resume` lets it go on.
	// +kubebuilder:validation:Minimum=1
	PauseAfter int32 `json:"pauseAfter,omitempty"`
	// Replaces Machines by this age. Each expires at a time of its own in the last fifth
	// of that age, so that Machines made together do not expire together.
	MaxAge Duration `json:"maxAge,omitempty"`
	// On OpenShift, also replaces Machines that differ only in their boot image. The
	// machine-config operator writes a new one into the template at each upgrade, so
	// by default that replaces none. Elsewhere a new image always does.
	ReplaceOnNewImage bool `json:"replaceOnNewImage,omitempty"`
	// A new value replaces every Machine, even those that match the template. Any
	// text will do: `muster rollout restart` writes the time. Clearing it replaces none.
	// +kubebuilder:validation:MaxLength=64
	Restart string `json:"restart,omitempty"`
}

// Fallback lists what may stand in for the template's instance type and market.
//
// +kubebuilder:validation:XValidation:rule="has(self.instanceTypes) && size(self.instanceTypes) > 0 || has(self.onDemand)",message="must give instanceTypes or onDemand"
// +kubebuilder:validation:XValidation:rule="!has(self.maxOnDemand) || has(self.onDemand) && self.onDemand",message="maxOnDemand needs onDemand: true"
type Fallback struct {
	// The types to try after the template's, in order. They must suit its image.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=100
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9][A-Za-z0-9._-]*$`
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a == b))",message="must not name a type twice"
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	// Lets a spot set launch on-demand instances, at their price, when no type has
	// spot capacity.
	OnDemand bool `json:"onDemand,omitempty"`
	// How many of the set's Machines may fall back to on-demand. A count, or a percentage
	// of replicas that is rounded down. If absent, all may.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 100000, or a percentage from 0% to 100%"
	MaxOnDemand *intstr.IntOrString `json:"maxOnDemand,omitempty"`
	// How long after a fallback the template's own type and market are tried again. The
	// old Machine stays unless the new one joins. At least 5m. If absent, a fallback stays.
	ReturnAfter Duration `json:"returnAfter,omitempty"`
}

// KeepFailed bounds the Machines that are kept for inspection.
type KeepFailed struct {
	// How many are kept at once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Max int32 `json:"max,omitempty"`
	// How long each is kept.
	// +kubebuilder:default="1h"
	For Duration `json:"for,omitempty"`
}

// Zone is one place for Machines.
type Zone struct {
	// The zone as the cloud names it: us-east-1a, us-central1-a, or 1 on Azure.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`
	Name string `json:"name"`
	// The zone's subnet, in place of the template's. On AWS a subnet lies in one zone.
	// +kubebuilder:validation:MaxLength=256
	Subnet string `json:"subnet,omitempty"`
	// Empties the zone: it gets no new Machines, and those in it are replaced in other zones.
	Evacuate bool `json:"evacuate,omitempty"`
}
