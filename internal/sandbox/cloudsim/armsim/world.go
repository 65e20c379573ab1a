package armsim

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

const (
	subnetType   = "Microsoft.Network/virtualNetworks/subnets"
	balancerType = "Microsoft.Network/loadBalancers"

	groupType            = "Microsoft.Resources/subscriptions/resourceGroups"
	securityGroupType    = "Microsoft.Network/networkSecurityGroups"
	applicationGroupType = "Microsoft.Network/applicationSecurityGroups"
	identityType         = "Microsoft.ManagedIdentity/userAssignedIdentities"
	encryptionSetType    = "Microsoft.Compute/diskEncryptionSets"
	reservationGroupType = "Microsoft.Compute/capacityReservationGroups"
	imageType            = "Microsoft.Compute/images"
	galleryImageType     = "Microsoft.Compute/galleries/images"
	galleryVersionType   = galleryImageType + "/versions"
	marketplaceType      = "Microsoft.Compute/locations/publishers/artifacttypes/offers/skus/versions"

	faultDomains = 2
	natRules     = 3
)

// namedMissing reports whether a name asks the simulator to treat its resource as absent.
func namedMissing(name string) bool { return strings.Contains(strings.ToLower(name), "missing") }

func dualStack(subnetID string) bool { return strings.Contains(parseAddress(subnetID).name, "dual") }

func zonesOf(region string) []string {
	if strings.EqualFold(region, ZonelessRegion) {
		return nil
	}
	return []string{"1", "2", "3"}
}

// A bareResource is what every resource has.
type bareResource struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// getImplicit reads a resource of a type in which every name exists without being created. The version "latest" is
// only a way to refer to an image, and cannot be read.
func (*simulator) getImplicit(q *request) *reply {
	latestVersion := q.is(galleryVersionType) && q.name == "latest"
	switch {
	case namedMissing(q.name) || latestVersion:
		return notFound(q.address)
	case namedMissing(q.path):
		return fail(http.StatusNotFound, "ParentResourceNotFound",
			"Failed to perform 'read' on resource(s) of type '%s', because the parent resource could not be found.",
			q.kind)
	}
	return ok(bareResource{q.path, q.name})
}

// getMarketplaceImage reads one version, or lists the versions. That list is a bare array.
func (*simulator) getMarketplaceImage(q *request) *reply {
	switch {
	case namedMissing(q.path) || q.name == "latest":
		return fail(http.StatusNotFound, "NotFound", "Artifact: VMImage was not found.")
	case q.name == "":
		return ok([]bareResource{{q.path + "/1.0.0", "1.0.0"}})
	}
	return ok(bareResource{q.path, q.name})
}

func (*simulator) getSubnet(q *request) *reply {
	if namedMissing(q.path) {
		return fail(http.StatusNotFound, "NotFound", "Resource %s not found.", q.path)
	}
	properties := &armnetwork.SubnetPropertiesFormat{AddressPrefix: new("10.0.0.0/8")}
	if dualStack(q.path) {
		properties = &armnetwork.SubnetPropertiesFormat{AddressPrefixes: []*string{new("10.0.0.0/8"), new("fd00::/64")}}
	}
	return ok(armnetwork.Subnet{ID: &q.path, Name: &q.name, Properties: properties})
}

// getBalancer gives every load balancer a pool for each IP version, and a few NAT rules.
func (*simulator) getBalancer(q *request) *reply {
	if namedMissing(q.name) {
		return notFound(q.address)
	}
	frontend := q.path + "/frontendIPConfigurations/public-lb-ip-v4"
	properties := &armnetwork.LoadBalancerPropertiesFormat{
		FrontendIPConfigurations: []*armnetwork.FrontendIPConfiguration{{ID: &frontend}},
	}
	for _, pool := range []string{q.name, q.name + "-v6"} {
		properties.BackendAddressPools = append(properties.BackendAddressPools,
			&armnetwork.BackendAddressPool{ID: new(q.path + "/backendAddressPools/" + pool), Name: &pool})
	}
	for n := range natRules {
		rule := "ssh-" + strconv.Itoa(n)
		properties.InboundNatRules = append(properties.InboundNatRules, &armnetwork.InboundNatRule{
			ID:   new(q.path + "/inboundNatRules/" + rule),
			Name: &rule,
			Properties: &armnetwork.InboundNatRulePropertiesFormat{
				FrontendIPConfiguration: &armnetwork.SubResource{ID: &frontend},
			},
		})
	}
	return ok(armnetwork.LoadBalancer{ID: &q.path, Name: &q.name, Properties: properties})
}

// checkLocationAndTags makes the checks that Resource Manager applies to every type of resource.
func checkLocationAndTags(q *request, location *string, tags map[string]*string) *reply {
	switch {
	case deref(location) == "":
		return fail(http.StatusBadRequest, "LocationRequired", "The location property is required for this definition.")
	case namedMissing(*location):
		return fail(http.StatusBadRequest, "LocationNotAvailableForResourceType",
			"The provided location '%s' is not available for resource type '%s'.", *location, q.kind)
	case len(tags) > 50:
		return fail(http.StatusBadRequest, "InvalidTagCount",
			"Too many tags were specified. Maximum number of tags allowed: '50'.")
	}
	for key, value := range tags {
		if len([]rune(deref(value))) > 256 {
			return fail(http.StatusBadRequest, "InvalidTagValueLength", "The value of tag '%s' is too long.", key)
		}
		if strings.ContainsAny(key, `<>%&\?/`) {
			return fail(http.StatusBadRequest, "InvalidTagNameCharacters", "The tag name '%s' has reserved characters.",
				key)
		}
	}
	return nil
}
