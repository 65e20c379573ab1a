package conditions

import machinev1 "github.com/openshift/api/machine/v1beta1"

// The conditions of an object that has, or asks for, a twin in Cluster API.
const (
	// Synchronized says whether the side without authority is an accurate copy of the other.
	Synchronized machinev1.ConditionType = "Synchronized"
	// HandedOver is False, and otherwise absent, while authority is not where the spec asks.
	HandedOver machinev1.ConditionType = "HandedOver"
)

// The reasons of Synchronized that the original also uses.
const (
	ResourceSynchronized    = "ResourceSynchronized"
	AuthoritativeAPIChanged = "AuthoritativeAPIChanged"

	FailedToConvertMAPIMachineToCAPI    = "FailedToConvertMAPIMachineToCAPI"
	FailedToConvertCAPIMachineToMAPI    = "FailedToConvertCAPIMachineToMAPI"
	FailedToConvertMAPIMachineSetToCAPI = "FailedToConvertMAPIMachineSetToCAPI"
	FailedToConvertCAPIMachineSetToMAPI = "FailedToConvertCAPIMachineSetToMAPI"

	FailedToCreateCAPIMachine              = "FailedToCreateCAPIMachine"
	FailedToCreateCAPIMachineSet           = "FailedToCreateCAPIMachineSet"
	FailedToUpdateCAPIMachine              = "FailedToUpdateCAPIMachine"
	FailedToUpdateCAPIMachineSet           = "FailedToUpdateCAPIMachineSet"
	FailedToUpdateMAPIMachine              = "FailedToUpdateMAPIMachine"
	FailedToUpdateMAPIMachineSet           = "FailedToUpdateMAPIMachineSet"
	FailedToUpdateCAPIInfraMachine         = "FailedToUpdateCAPIInfraMachine"
	FailedToUpdateCAPIInfraMachineTemplate = "FailedToUpdateCAPIInfraMachineTemplate"
	FailedToGetCAPIInfraResources          = "FailedToGetCAPIInfraResources"
)

// The further reasons of Synchronized.
const (
	MirroringOff           = "MirroringOff"
	ClusterAPINotInstalled = "ClusterAPINotInstalled"
	ClusterAPIUnreadable   = "ClusterAPIUnreadable"
	ClusterMissing         = "ClusterMissing"
	NoConverter            = "NoConverter"
	TwinConflict           = "TwinConflict"
	UserDataMissing        = "UserDataMissing"
)

// The reasons of HandedOver. If a hand-over waits because copying fails, HandedOver has the
// same reason as Synchronized.
const (
	Migrating          = "Migrating"
	HandOverBlocked    = "HandOverBlocked"
	InstanceUnsettled  = "InstanceUnsettled"
	MembersNotMirrored = "MembersNotMirrored"
	TwinUnseen         = "TwinUnseen"
	TwinNotPaused      = "TwinNotPaused"
)

// The reasons of Ready while Cluster API has authority.
const (
	ClusterAPIReady    = "ClusterAPIReady"
	ClusterAPIWorking  = "ClusterAPIWorking"
	ClusterAPINotReady = "ClusterAPINotReady"
	ClusterAPIDeleting = "ClusterAPIDeleting"
	TwinPaused         = "TwinPaused"
)
