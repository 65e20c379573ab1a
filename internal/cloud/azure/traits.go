package azure

import (
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// The optional parts of the contract that this provider serves. A mistyped method would turn one off silently.
var _ interface {
	cloud.Admitter
	cloud.Varier
	cloud.Notifier
} = provider{}

func (provider) Traits() cloud.Traits {
	return cloud.Traits{
		Name:       "azure",
		SpecKind:   "AzureMachineProviderSpec",
		LiveFields: []string{"credentialsSecret"},
		Status: cloud.StatusLayout{IDKey: "vmId", StateKey: "vmState",
			Condition: string(machinev1.MachineCreated)},
		Fields:         cloud.SpecFields{InstanceType: "vmSize", Region: "location", Zone: "zone"},
		States:         vmStates,
		Scheme:         "azure",
		Lease:          "cluster-api-provider-azure-leader",
		RemovalCommand: removalCommand,
	}
}

// vmStates are the values of vmState in providerStatus, which mixes power states and provisioning states.
var vmStates = map[string]cloud.State{
	"Creating": cloud.Starting, "Starting": cloud.Starting, "Running": cloud.Running,
	"Stopping": cloud.Stopped, "Stopped": cloud.Stopped, "Deallocating": cloud.Stopped, "Deallocated": cloud.Stopped,
	"Failed": cloud.Broken, "Deleting": cloud.Terminating, "Deleted": cloud.Terminated, "Unknown": cloud.Indeterminate,
}

func removalCommand(i cloud.Instance) cloud.Command {
	_, resourceID, _ := strings.Cut(i.ProviderID, "://")
	return cloud.Command{Template: "az vm delete --ids %", Values: []string{resourceID}}
}
