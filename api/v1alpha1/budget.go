package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MachineDisruptionBudget limits how many of a namespace's Machines Muster disrupts at once, and when.
// A Machine goes only if every budget that selects it allows that.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mdb
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=`.status.selected`,description="Machines that the budget covers"
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.status.limit`,description="maxDisrupted as a count"
// +kubebuilder:printcolumn:name="Disrupted",type=integer,JSONPath=`.status.disrupted`,description="Machines that are being deleted or are down"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="DisruptionAllowed")].reason`,description="Whether another Machine may go"
// +kubebuilder:printcolumn:name="Next window",type=string,JSONPath=`.status.nextWindow`,description="When the next window opens"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,description="Time since the budget was created"
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="DisruptionAllowed")].message`,description="The status in full"
type MachineDisruptionBudget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The Machines that the budget covers, and its limits.
	// +required
	Spec MachineDisruptionBudgetSpec `json:"spec"`
	// How much of the budget is in use. It only reports: Muster decides from the Machines themselves.
	Status MachineDisruptionBudgetStatus `json:"status,omitzero"`
}

// MachineDisruptionBudgetList is a list of budgets.
//
// +kubebuilder:object:root=true
type MachineDisruptionBudgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MachineDisruptionBudget `json:"items"`
}

// MachineDisruptionBudgetSpec describes a budget.
type MachineDisruptionBudgetSpec struct {
	// Selects Machines by their labels. If it is empty or absent, it selects all in the namespace.
	Selector metav1.LabelSelector `json:"selector,omitzero"`
	// How many of the selected Machines may be disrupted at once, whoever caused that. A count, or a
	// percentage that is rounded down, but not below one. 0 and 0% allow none. If absent, there is no limit.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 100000, or a percentage from 0% to 100%"
	MaxDisrupted *intstr.IntOrString `json:"maxDisrupted,omitempty"`
	// Lets a Machine go only while no selected Machine of another zone is disrupted.
	OneZoneAtATime bool `json:"oneZoneAtATime,omitempty"`
	// When deletions may begin. Any one window will do. If there is none, they may begin at any time.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Windows []Window `json:"windows,omitempty"`
	// The deletions that the budget holds. The default is all planned work: Rollout, Replace, MaxAge,
	// Evacuation and Return.
	// +listType=set
	// +kubebuilder:validation:MaxItems=7
	Reasons []DisruptionReason `json:"reasons,omitempty"`
}

// Window is a recurring period.
type Window struct {
	// When the window opens, as a cron schedule of five fields. "0 2 * * sat" is 02:00 each Saturday.
	// +required
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`
	// How long it stays open.
	// +required
	Duration Duration `json:"duration"`
	// The schedule's time zone, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// DisruptionReason is a kind of deletion that a budget can hold.
//
// +kubebuilder:validation:Enum=Rollout;Replace;MaxAge;Evacuation;Return;Repair;Rebalance
type DisruptionReason string

// The reasons. All but the last two are planned work.
const (
	// ForRollout is a changed template, or a restart.
	ForRollout DisruptionReason = "Rollout"
	// ForReplace is muster replace.
	ForReplace    DisruptionReason = "Replace"
	ForMaxAge     DisruptionReason = "MaxAge"
	ForEvacuation DisruptionReason = "Evacuation"
	// ForReturn is fallback.returnAfter.
	ForReturn DisruptionReason = "Return"
	// ForRepair is a health check's remedy, or replaceFailed.
	ForRepair DisruptionReason = "Repair"
	// ForRebalance is replaceOnRebalance.
	ForRebalance DisruptionReason = "Rebalance"
)

// MachineDisruptionBudgetStatus reports on a budget.
type MachineDisruptionBudgetStatus struct {
	// The budget's generation that this status was taken for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// How many Machines the budget covers, without those beyond their set's replicas.
	Selected int32 `json:"selected"`
	// maxDisrupted as a count.
	Limit *int32 `json:"limit,omitempty"`
	// How many are being deleted, are down, or were deleted and still lack their replacement.
	Disrupted int32 `json:"disrupted"`
	// The sets that wait for a place, in the order in which they will get one.
	// +listType=atomic
	Waiting []string `json:"waiting,omitempty"`
	// When the window that is open now closes.
	WindowCloses *metav1.Time `json:"windowCloses,omitempty"`
	// When the next window opens.
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// Accepted says whether the budget is valid, and DisruptionAllowed whether another Machine may go.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DisruptionAllowed is a budget's condition, besides Accepted. When it is false, it has the reason that the gate gives.
const DisruptionAllowed = "DisruptionAllowed"

// The reasons of a budget's conditions when they are true, besides ReasonInForce.
const (
	ReasonAllowed            = "Allowed"
	ReasonNoMachinesSelected = "NoMachinesSelected"
)
