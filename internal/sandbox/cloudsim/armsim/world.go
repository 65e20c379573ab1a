package armsim

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

const (
	subnetType   = "Microsoft.Network/virtualNetworks/subnets"
	balancerType = "Microsoft.Network/loadBalancers"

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

type size struct {
	name        string
	vCPUs, gpus int
	memoryGiB   string
	arch        string
	accelerated bool
}

var sizes = []size{
	{"Standard_B1ls", 1, 0, "0.5", "x64", false},
	{"Standard_B2s", 2, 0, "4", "x64", false},
	{"Standard_D2s_v3", 2, 0, "8", "x64", true},
	{"Standard_D4s_v3", 4, 0, "16", "x64", true},
	{"Standard_D8s_v3", 8, 0, "32", "x64", true},
	{"Standard_D16s_v3", 16, 0, "64", "x64", true},
	{"Standard_D4as_v4", 4, 0, "16", "x64", true},
	{"Standard_D2s_v5", 2, 0, "8", "x64", true},
	{"Standard_D4s_v5", 4, 0, "16", "x64", true},
	{"Standard_D8s_v5", 8, 0, "32", "x64", true},
	{"Standard_D4ps_v5", 4, 0, "16", "Arm64", true},
	{"Standard_DC4as_v5", 4, 0, "16", "x64", false},
	{"Standard_E4s_v3", 4, 0, "32", "x64", true},
	{"Standard_E8s_v3", 8, 0, "64", "x64", true},
	{"Standard_E16s_v3", 16, 0, "128", "x64", true},
	{"Standard_F4s_v2", 4, 0, "8", "x64", true},
	{"Standard_NC4as_T4_v3", 4, 1, "28", "x64", true},
	{"Standard_NC16as_T4_v3", 16, 1, "110", "x64", true},
}

func findSize(name string) (size, bool) {
	n := slices.IndexFunc(sizes, func(s size) bool { return strings.EqualFold(s.name, name) })
	if n < 0 {
		return size{}, false
	}
	return sizes[n], true
}

var locationFilter = regexp.MustCompile(`^location eq '(\w+)'$`)

func (sim *simulator) listSKUs(q *request) *reply {
	filter := locationFilter.FindStringSubmatch(q.url.Query().Get("$filter"))
	if filter == nil {
		return fail(http.StatusBadRequest, "BadRequest",
			"The simulator lists SKUs only with the filter location eq '{location}'.")
	}
	var skus []armcompute.ResourceSKU
	if region := filter[1]; !namedMissing(region) {
		skus = skusOf(region)
	}
	name := func(s armcompute.ResourceSKU) string { return *s.Name }
	slices.SortFunc(skus, func(a, b armcompute.ResourceSKU) int { return strings.Compare(name(a), name(b)) })
	return page(sim, q, skus, name, func(s armcompute.ResourceSKU) armcompute.ResourceSKU { return s })
}

func skusOf(region string) []armcompute.ResourceSKU {
	sku := func(kind, name string, zones []string, capabilities map[string]string) armcompute.ResourceSKU {
		s := armcompute.ResourceSKU{
			ResourceType: &kind, Name: &name, Locations: []*string{&region},
			LocationInfo: []*armcompute.ResourceSKULocationInfo{{Location: &region}},
		}
		for _, zone := range zones {
			s.LocationInfo[0].Zones = append(s.LocationInfo[0].Zones, &zone)
		}
		for key, value := range capabilities {
			s.Capabilities = append(s.Capabilities, &armcompute.ResourceSKUCapabilities{Name: &key, Value: &value})
		}
		return s
	}
	skus := []armcompute.ResourceSKU{
		sku("availabilitySets", "Aligned", nil,
			map[string]string{"MaximumPlatformFaultDomainCount": strconv.Itoa(faultDomains)}),
		sku("disks", "Premium_LRS", zonesOf(region), nil),
	}
	for _, s := range sizes {
		capabilities := map[string]string{
			"vCPUs": strconv.Itoa(s.vCPUs), "MemoryGB": s.memoryGiB, "CpuArchitectureType": s.arch,
			"AcceleratedNetworkingEnabled": "False",
		}
		if s.accelerated {
			capabilities["AcceleratedNetworkingEnabled"] = "True"
		}
		if s.gpus > 0 {
			capabilities["GPUs"] = strconv.Itoa(s.gpus)
		}
		skus = append(skus, sku("virtualMachines", s.name, zonesOf(region), capabilities))
	}
	return skus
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
	for key := range tags {
		if strings.ContainsAny(key, `<>%&\?/`) {
			return fail(http.StatusBadRequest, "InvalidTagNameCharacters", "The tag name '%s' has reserved characters.",
				key)
		}
	}
	return nil
}
