package azure

import (
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

func (l *launch) ipName() string { return l.publicIPName(l.clusterNames()[0]) }

func (l *launch) ipRequest() armnetwork.PublicIPAddress {
	return armnetwork.PublicIPAddress{
		Location: &l.Region,
		Tags:     l.tags(),
		SKU:      &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{
			PublicIPAddressVersion:   new(armnetwork.IPVersionIPv4),
			PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic),
			DNSSettings: &armnetwork.PublicIPAddressDNSSettings{
				DomainNameLabel: new(strings.ToLower(l.ipName())),
			},
		},
	}
}

func (l *launch) nicRequest() armnetwork.Interface {
	primary := l.ipConfig("pipConfig", armnetwork.IPVersionIPv4, l.IPv4)
	if l.spec.PublicIP {
		primary.Properties.PublicIPAddress = &armnetwork.PublicIPAddress{ID: l.idInGroup(ipType, l.ipName())}
	}
	p := &armnetwork.InterfacePropertiesFormat{
		EnableAcceleratedNetworking: sdkutil.Optional(l.spec.AcceleratedNetworking),
		IPConfigurations:            []*armnetwork.InterfaceIPConfiguration{primary},
	}
	if l.IPv6 != nil {
		p.IPConfigurations = append(p.IPConfigurations, l.ipConfig("pipConfig-v6", armnetwork.IPVersionIPv6, *l.IPv6))
	}
	if name := l.spec.SecurityGroup; name != "" {
		p.NetworkSecurityGroup = &armnetwork.SecurityGroup{ID: l.idInGroup(securityGroupType, name)}
	}
	return armnetwork.Interface{Location: &l.Region, Tags: l.tags(), Properties: p}
}

func (l *launch) ipConfig(
	name string, version armnetwork.IPVersion, j balancerRefs,
) *armnetwork.InterfaceIPConfiguration {
	p := &armnetwork.InterfaceIPConfigurationPropertiesFormat{
		Primary:                   new(version == armnetwork.IPVersionIPv4),
		Subnet:                    &armnetwork.Subnet{ID: &l.Subnet},
		PrivateIPAddressVersion:   &version,
		PrivateIPAllocationMethod: new(armnetwork.IPAllocationMethodDynamic),
	}
	for _, pool := range j.Pools {
		p.LoadBalancerBackendAddressPools = append(p.LoadBalancerBackendAddressPools,
			&armnetwork.BackendAddressPool{ID: &pool})
	}
	if j.NATRule != "" {
		p.LoadBalancerInboundNatRules = []*armnetwork.InboundNatRule{{ID: &j.NATRule}}
	}
	// Azure wants the same groups on every configuration of a NIC.
	for _, group := range l.spec.ApplicationSecurityGroups {
		p.ApplicationSecurityGroups = append(p.ApplicationSecurityGroups,
			&armnetwork.ApplicationSecurityGroup{ID: l.idInGroup(applicationGroupType, group)})
	}
	return &armnetwork.InterfaceIPConfiguration{Name: &name, Properties: p}
}

// nicSettings summarises the settings of a NIC that a spec decides. A request and the NIC that it
// created have the same summary. A NIC that records unused disks matches no request, so a launch replaces it.
func nicSettings(nic armnetwork.Interface) string {
	p := of(nic.Properties)
	facts := []string{canonicalRegion(of(nic.Location)), strconv.FormatBool(of(p.EnableAcceleratedNetworking)),
		of(of(p.NetworkSecurityGroup).ID), tags(nic.Tags).get(unusedDisksTag)}
	for config := range nonNil(p.IPConfigurations) {
		c := of(config.Properties)
		facts = append(facts, of(config.Name), of(of(c.Subnet).ID), of(of(c.PublicIPAddress).ID))
		for pool := range nonNil(c.LoadBalancerBackendAddressPools) {
			facts = append(facts, of(pool.ID))
		}
		for rule := range nonNil(c.LoadBalancerInboundNatRules) {
			facts = append(facts, of(rule.ID))
		}
		for group := range nonNil(c.ApplicationSecurityGroups) {
			facts = append(facts, of(group.ID))
		}
	}
	facts = strings.Fields(strings.ToLower(strings.Join(facts, " ")))
	slices.Sort(facts)
	return strings.Join(facts, " ")
}
