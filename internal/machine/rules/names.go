package rules

// The labels and annotations of the Machine API.
const (
	RoleLabel          = "machine.openshift.io/cluster-api-machine-role"
	SetLabel           = "machine.openshift.io/cluster-api-machineset"
	OSLabel            = "machine.openshift.io/os-id"
	RegionLabel        = "machine.openshift.io/region"
	ZoneLabel          = "machine.openshift.io/zone"
	TypeLabel          = "machine.openshift.io/instance-type"
	InterruptibleLabel = "machine.openshift.io/interruptible-instance"

	// StateAnnotation always equals the state in providerStatus.
	StateAnnotation = "machine.openshift.io/instance-state"
	// SkipDrainAnnotation skips the drain, whatever its value.
	SkipDrainAnnotation = "machine.openshift.io/exclude-node-draining"
	// MachineAnnotation, on a Node, names its Machine as namespace/name.
	MachineAnnotation = "machine.openshift.io/machine"
)

// DrainTimeoutAnnotation bounds a Machine's drain. Its value is a duration.
const DrainTimeoutAnnotation = "muster.dev/drain-timeout"

// ConfirmAccountAnnotation vouches, with any value, that a Machine's present credentials reach
// the account of its instance. It is removed once the launch record says so.
const ConfirmAccountAnnotation = "muster.dev/confirm-account"

// UnknownState stands for the instance's state whenever no read vouches for one.
const UnknownState = "Unknown"

// lostMessage is the original's errorMessage, which users match on.
const lostMessage = "can't find created instance"
