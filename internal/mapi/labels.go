package mapi

// The labels that users put on a Machine.
const (
	RoleLabel = "machine.openshift.io/cluster-api-machine-role"
	// MachineTypeLabel is a second label for the role. It has nothing to do with the instance type.
	MachineTypeLabel = "machine.openshift.io/cluster-api-machine-type"
	SetLabel         = "machine.openshift.io/cluster-api-machineset"
	OSLabel          = "machine.openshift.io/os-id"
)

// The labels that describe a Machine's instance.
const (
	RegionLabel        = "machine.openshift.io/region"
	ZoneLabel          = "machine.openshift.io/zone"
	InstanceTypeLabel  = "machine.openshift.io/instance-type"
	InterruptibleLabel = "machine.openshift.io/interruptible-instance"
)
