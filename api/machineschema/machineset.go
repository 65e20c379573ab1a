package machineschema

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MachineSet keeps a chosen number of like Machines.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.labelSelector
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.replicas`,description="Machines wanted"
// +kubebuilder:printcolumn:name="Current",type=integer,JSONPath=`.status.replicas`,description="Machines that exist"
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`,description="Machines whose Node is ready"
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.availableReplicas`,description="Machines ready for minReadySeconds"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,description="Time since the MachineSet was created"
type MachineSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// How many Machines to keep, and of what sort.
	Spec MachineSetSpec `json:"spec,omitempty"`
	// How many there are.
	Status MachineSetStatus `json:"status,omitempty"`
}

// MachineSetSpec describes a MachineSet.
type MachineSetSpec struct {
	// How many Machines to keep.
	// +kubebuilder:default=1
	Replicas *int32 `json:"replicas,omitempty"`
	// How long a Node must stay ready before its Machine counts as available.
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// Which Machines go first when there are too many. Unset means Random.
	// +kubebuilder:validation:Enum=Random;Newest;Oldest
	DeletePolicy string `json:"deletePolicy,omitempty"`
	// Which Machines belong to the set. It must select the template's labels.
	Selector Selector `json:"selector,omitempty"`
	// What new Machines are made from.
	Template MachineTemplate `json:"template,omitempty"`

	AuthorityRequest `json:",inline"`
}

// MachineTemplate is the pattern for a set's Machines.
type MachineTemplate struct {
	// Labels and annotations for each new Machine.
	Metadata Metadata `json:"metadata,omitempty"`
	// The spec of each new Machine.
	Spec MachineSpec `json:"spec,omitempty"`
}

// MachineSetStatus reports on a MachineSet.
type MachineSetStatus struct {
	// How many Machines the set has.
	Replicas int32 `json:"replicas,omitempty"`
	// How many of them carry all of the template's labels.
	FullyLabeledReplicas int32 `json:"fullyLabeledReplicas,omitempty"`
	// How many have a ready Node.
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
	// How many have had a ready Node for minReadySeconds.
	AvailableReplicas int32 `json:"availableReplicas,omitempty"`
	// The generation that these counts were taken for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The selector as text, for the scale subresource.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	LabelSelector string `json:"labelSelector,omitempty"`
	// A one-word cause of a failure that only an edit can mend.
	ErrorReason string `json:"errorReason,omitempty"`
	// That cause in full.
	ErrorMessage string `json:"errorMessage,omitempty"`
	// What holds for the set, and what it is waiting for.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`

	AuthorityStatus `json:",inline"`
}
