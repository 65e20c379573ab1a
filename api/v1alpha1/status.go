package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MachineSetPolicyStatus reports on a policy. The controller keeps nothing in
// memory, so its shortages and back-off live here too.
type MachineSetPolicyStatus struct {
	// The policy's generation that this status was taken for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The MachineSet's generation that this status was taken for.
	ObservedSetGeneration int64 `json:"observedSetGeneration,omitempty"`

	// The set's spec.replicas.
	Desired int32 `json:"desired"`
	// How many Machines the set has, without those that are being deleted.
	Replicas int32 `json:"replicas"`
	// How many of them match the template, or a variant of it that the policy gave them.
	Updated int32 `json:"updated"`
	// How many do not, or are due for replacement for another reason.
	Outdated int32 `json:"outdated"`
	// How many count as updated although they have an older boot image than the template.
	// See spec.rollout.replaceOnNewImage.
	OlderImage int32 `json:"olderImage,omitempty"`
	// How many have had a ready Node for minReadySeconds.
	Available int32 `json:"available"`
	// How many are both updated and available.
	UpdatedAvailable int32 `json:"updatedAvailable"`
	// How many have another instance type or market than the template's, for want of capacity.
	Fallback int32 `json:"fallback"`
	// How many are beyond spec.replicas for the sake of a rollout. A pause keeps that many.
	Surge int32 `json:"surge,omitempty"`
	// How many the set will have when the scale-down that is under way ends. No freeze or
	// budget holds that. They do hold the removal of any further Machine.
	ScalingDownTo int32 `json:"scalingDownTo,omitempty"`
	// How many are not expected to become available by themselves.
	Stuck int32 `json:"stuck,omitempty"`
	// How many further Machines are still being drained or terminated.
	Deleting int32 `json:"deleting"`

	// Where the Machines are, when the policy has zones.
	// +listType=map
	// +listMapKey=name
	Zones []ZoneStatus `json:"zones,omitempty"`
	// What the cloud lately had no capacity for. New and waiting Machines avoid it.
	// +listType=atomic
	Shortages []Shortage `json:"shortages,omitempty"`
	// The last try to return from a fallback, unless it succeeded. See spec.fallback.returnAfter.
	Return *ReturnStatus `json:"return,omitempty"`
	// The latest Machine that replaceFailed found. It clears once the set is whole again.
	LastFailure *Failure `json:"lastFailure,omitempty"`
	// The time before which no further Failed Machine is replaced.
	NextRetry *metav1.Time `json:"nextRetry,omitempty"`
	// A new Machine that did not work, and that the autoscaler gave up on. It holds the
	// rollout until the template changes, the rollout is restarted, or another joins.
	Abandoned *Failure `json:"abandoned,omitempty"`

	// The Machines that spec.keepFailed keeps for inspection. No other field counts them.
	// +listType=map
	// +listMapKey=machine
	Kept []KeptMachine `json:"kept,omitempty"`

	// The revision whose rollout is limited by spec.rollout.pauseAfter. The rollout goes on
	// once the policy's annotation muster.dev/promoted has this value.
	Canary string `json:"canary,omitempty"`

	// The rule that holds the rollout, such as OutsideWindow, if the UpToDate condition names one.
	HeldBy string `json:"heldBy,omitempty"`

	// Ready sums up Accepted, UpToDate, CapacityAvailable and Healthy.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ZoneStatus counts the Machines in one zone.
type ZoneStatus struct {
	// The zone.
	// +required
	Name string `json:"name"`
	// Whether it is kept empty. The evacuation is complete when it has no Machines.
	Evacuated bool `json:"evacuated,omitempty"`
	// How many Machines it has.
	Replicas int32 `json:"replicas"`
	// How many of them are available.
	Available int32 `json:"available"`
}

// KeptMachine is a Machine that did not join in time, and is kept for inspection.
type KeptMachine struct {
	// The Machine's name.
	// +required
	Machine string `json:"machine"`
	// When it is due for deletion.
	Until metav1.Time `json:"until,omitzero"`
}

// Market is how an instance is bought.
//
// +kubebuilder:validation:Enum=Spot;OnDemand
type Market string

// The markets.
const (
	Spot     Market = "Spot"
	OnDemand Market = "OnDemand"
)

// Shortage is a definite refusal for want of capacity, or of a type or zone that the policy chose.
type Shortage struct {
	// The instance type.
	InstanceType string `json:"instanceType,omitempty"`
	// The zone, if the Machine named one.
	Zone string `json:"zone,omitempty"`
	// Spot or OnDemand.
	Market Market `json:"market,omitempty"`
	// The kind of refusal, unless it was for want of capacity.
	Reason string `json:"reason,omitempty"`
	// The cloud's words.
	Message string `json:"message,omitempty"`
	// When the cloud first refused.
	Since metav1.Time `json:"since,omitzero"`
	// When it last did.
	LastSeen metav1.Time `json:"lastSeen,omitzero"`
	// When it is forgotten.
	Until metav1.Time `json:"until,omitzero"`
}

// ReturnStatus describes a try to return from a fallback.
type ReturnStatus struct {
	// When the try began or, once it has failed, when it failed.
	LastTry metav1.Time `json:"lastTry,omitzero"`
	// The time before which there is no other try.
	NextTry metav1.Time `json:"nextTry,omitzero"`
	// The trial Machine that failed, which may be gone by now.
	Machine string `json:"machine,omitempty"`
	// Why the try failed.
	Message string `json:"message,omitempty"`
	// Whether the autoscaler gave up on the trial Machine. An old Machine then stays beyond the lowered replicas.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Failure describes a Failed Machine, which may be gone by now.
type Failure struct {
	// The Machine's name.
	Machine string `json:"machine,omitempty"`
	// A one-word cause.
	Reason string `json:"reason,omitempty"`
	// That cause in full.
	Message string `json:"message,omitempty"`
	// When it was found.
	Time metav1.Time `json:"time,omitzero"`
	// How many rounds of replacement there have been since the set was last whole.
	Attempts int32 `json:"attempts,omitempty"`
	// A fingerprint of the template at that time. A new template is tried at once.
	Template string `json:"template,omitempty"`
}

// The types of a policy's conditions. True is good for each.
const (
	// Ready repeats the first of the others that is false, or else says whether
	// the set has its replicas available.
	Ready = "Ready"
	// Accepted says whether the whole policy is in force.
	Accepted = "Accepted"
	// UpToDate is present with a rollout, and while Machines are due for replacement. It is true when the rollout is complete.
	UpToDate = "UpToDate"
	// CapacityAvailable is present with a fallback or zones.
	CapacityAvailable = "CapacityAvailable"
	// Healthy is present with replaceFailed, keepFailed or replaceOnRebalance.
	Healthy = "Healthy"
)

// The reasons of a policy's conditions.
const (
	// Ready.
	ReasonSettled          = "Settled"
	ReasonZonesUneven      = "ZonesUneven"
	ReasonScaling          = "Scaling"
	ReasonScalingFailed    = "ScalingFailed"
	ReasonMachinesNotReady = "MachinesNotReady"
	ReasonSyncing          = "Syncing"

	// Accepted.
	ReasonInForce           = "InForce"
	ReasonNoMachineSet      = "NoMachineSet"
	ReasonNotAuthoritative  = "NotAuthoritative"
	ReasonInvalidMachineSet = "InvalidMachineSet"
	ReasonControlPlane      = "ControlPlane"
	ReasonUnsupported       = "Unsupported"

	// UpToDate.
	ReasonComplete        = "Complete"
	ReasonRollingOut      = "RollingOut"
	ReasonWaitingForNodes = "WaitingForNodes"
	ReasonRolloutPaused   = "RolloutPaused"
	ReasonRolloutStalled  = "RolloutStalled"
	// ReasonRolloutHeld is for a rollout that waits for a budget, a window, protection or a freeze.
	ReasonRolloutHeld = "RolloutHeld"

	// CapacityAvailable. Only NoCapacity goes with false.
	ReasonNoShortage  = "NoShortage"
	ReasonFallingBack = "FallingBack"
	ReasonNoCapacity  = "NoCapacity"

	// Healthy.
	ReasonNoFailures  = "NoFailures"
	ReasonReplacing   = "Replacing"
	ReasonBackingOff  = "BackingOff"
	ReasonHeld        = "ReplacementHeld"
	ReasonRebalancing = "Rebalancing"
	// ReasonKeeping goes with true, because a kept Machine has been replaced.
	ReasonKeeping = "Keeping"
)
