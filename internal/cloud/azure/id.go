package azure

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/muster/muster/internal/cloud"
)

const (
	providerIDPrefix = "azure://"

	vmType            = "Microsoft.Compute/virtualMachines"
	diskType          = "Microsoft.Compute/disks"
	setType           = "Microsoft.Compute/availabilitySets"
	encryptionSetType = "Microsoft.Compute/diskEncryptionSets"
	identityType      = "Microsoft.ManagedIdentity/userAssignedIdentities"
	nicType           = "Microsoft.Network/networkInterfaces"
	ipType            = "Microsoft.Network/publicIPAddresses"

	reservationGroupType = "Microsoft.Compute/capacityReservationGroups"
	subnetType           = "Microsoft.Network/virtualNetworks/subnets"
	balancerType         = "Microsoft.Network/loadBalancers"
	securityGroupType    = "Microsoft.Network/networkSecurityGroups"
	applicationGroupType = "Microsoft.Network/applicationSecurityGroups"
)

// A location is where a resource of a known type is found in the subscription.
type location struct{ group, name string }

// locate returns the location in a resource ID, or the zero location if the text is not a resource ID.
func locate(id string) location {
	parsed, err := arm.ParseResourceID(id)
	if err != nil {
		return location{}
	}
	return location{parsed.ResourceGroupName, parsed.Name}
}

// lower returns the location in lower case, for comparing. Azure does not preserve the case of any
// part of an ID.
func (l location) lower() location {
	return location{strings.ToLower(l.group), strings.ToLower(l.name)}
}

func isID(id, kind string) bool {
	parsed, err := arm.ParseResourceID(id)
	return err == nil && parsed.ResourceGroupName != "" && parsed.Name != "" &&
		strings.EqualFold(parsed.ResourceType.String(), kind)
}

func (a *account) groupID(group string) string {
	return "/subscriptions/" + a.subscription + "/resourceGroups/" + group
}

func (a *account) id(group, kind, name string) string {
	return a.groupID(group) + "/providers/" + kind + "/" + name
}

// groupOr returns place, or the resource group that the account implies.
func (a *account) groupOr(place string) (string, error) {
	if group := cmp.Or(place, a.group); group != "" {
		return group, nil
	}
	return "", errNoGroup()
}

func errNoGroup() *cloud.Error {
	return blocked("no resource group is known: set providerSpec.value.resourceGroup, " +
		"or azure_resourcegroup in the credentials Secret")
}

// canonicalRegion turns "East US" into "eastus", as Azure does.
func canonicalRegion(region string) string {
	return strings.ToLower(strings.ReplaceAll(region, " ", ""))
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
