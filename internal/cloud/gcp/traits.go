package gcp

import (
	"strings"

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
		Name:       "gcp",
		SpecKind:   "GCPMachineProviderSpec",
		Replayable: true,
		LiveFields: []string{"credentialsSecret", "targetPools"},
		Status:     cloud.StatusLayout{IDKey: "instanceId", StateKey: "instanceState", Condition: "MachineCreated"},
		Fields: cloud.SpecFields{
			InstanceType: "machineType", Region: "region", Zone: "zone",
			// The guest reads the instance's metadata, so any entry may be a secret.
			Secret: []string{"gcpMetadata"},
		},
		States:         states,
		Scheme:         "gce",
		Lease:          "cluster-api-provider-gcp-leader",
		RemovalCommand: removalCommand,
	}
}

func removalCommand(i cloud.Instance) cloud.Command {
	_, location, _ := strings.Cut(i.ProviderID, "://")
	project, _, _ := strings.Cut(location, "/")
	return cloud.Command{Template: "gcloud compute instances delete % --project % --zone %",
		Values: []string{i.Name, project, i.Zone}}
}
