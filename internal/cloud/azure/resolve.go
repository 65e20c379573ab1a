package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// choices are what Resolve chose. They are stored on the Machine, so JSON keys may be added but never changed.
type choices struct {
	Region string `json:"region"`
	Group  string `json:"resourceGroup"`
	Subnet string `json:"subnet"`
	// IPv6 is nil unless the subnet is dual-stack.
	IPv4 balancerRefs  `json:"ipv4"`
	IPv6 *balancerRefs `json:"ipv6,omitempty"`
	// FaultDomains is set when the VM goes into its MachineSet's own availability set.
	FaultDomains int32 `json:"faultDomains,omitempty"`
}

// balancerRefs are the parts of load balancers that one IP configuration belongs to.
type balancerRefs struct {
	Pools   []string `json:"pools,omitempty"`
	NATRule string   `json:"natRule,omitempty"`
}

func (a *account) Resolve(ctx context.Context, m cloud.Machine) (json.RawMessage, error) {
	c, err := parse(m)
	if err != nil {
		return nil, err
	}
	var chosen choices
	if chosen.Group, err = a.groupOr(c.place()); err != nil {
		return nil, err
	}
	steps := []func(context.Context, *config, *choices) error{a.choosePlacement, a.chooseSubnet, a.choosePools}
	for _, step := range steps {
		if err := step(ctx, c, &chosen); err != nil {
			return nil, err
		}
	}
	// Waiting for the quota is done here, before the launch record is written and the send window opens.
	if err := sdkutil.TakeTurn(ctx, "create VM", a.pacer.launchesAndCleanups); err != nil {
		return nil, err
	}
	return json.Marshal(chosen)
}

func (a *account) choosePlacement(ctx context.Context, c *config, chosen *choices) error {
	skus, s, err := a.size(ctx, c)
	if err := cmp.Or(err, s.checkAcceleration(c), skus.checkZone(c.spec.Zone)); err != nil {
		return err
	}
	if c.needsOwnSet(s) {
		chosen.FaultDomains = skus.faultDomains
	}
	chosen.Region = skus.region
	return nil
}

func (s size) checkAcceleration(c *config) error {
	if c.spec.AcceleratedNetworking && !s.accelerated {
		return cloud.InvalidField("acceleratedNetworking", "size %s does not support it", c.spec.VMSize)
	}
	return nil
}

func (skus *regionSKUs) checkZone(zone string) error {
	if zone != "" && !slices.Contains(skus.zones, zone) {
		return cloud.InvalidField("zone", "%s has no zone %q", skus.region, zone)
	}
	return nil
}

// needsOwnSet reports whether the VM goes into its MachineSet's own availability set.
func (c *config) needsOwnSet(s size) bool {
	placed := c.spec.Zone != "" || c.spec.AvailabilitySet != ""
	return len(s.zones) == 0 && c.Set != "" && !placed && c.spec.SpotVMOptions == nil
}

type subnet struct{ dualStack bool }

func (a *account) chooseSubnet(ctx context.Context, c *config, chosen *choices) error {
	vnet, name := c.spec.Vnet, c.spec.Subnet
	group := cmp.Or(c.spec.NetworkResourceGroup, of(c.Platform.Status.Azure).NetworkResourceGroupName, a.group,
		chosen.Group)
	chosen.Subnet = a.id(group, "Microsoft.Network/virtualNetworks", vnet) + "/subnets/" + name

	found, err := a.knownSubnets.Load(ctx, chosen.Subnet, func() (subnet, error) {
		reply, err := a.subnets.Get(ctx, group, vnet, name, nil)
		if isNotFound(err) {
			return subnet{},
				sdkutil.BlockedField("subnet", "there is no subnet %s in vnet %s of networkResourceGroup %s",
					name, vnet, group)
		} else if err != nil {
			return subnet{}, readError("get subnet "+name, err)
		}
		p := of(reply.Properties)
		isIPv6 := func(prefix *string) bool { return strings.Contains(of(prefix), ":") }
		return subnet{dualStack: isIPv6(p.AddressPrefix) || slices.ContainsFunc(p.AddressPrefixes, isIPv6)}, nil
	})
	if found.dualStack {
		chosen.IPv6 = &balancerRefs{}
	}
	return err
}

type balancer struct{ pools, natRules []balancerPart }

// A balancerPart is a backend pool or a NAT rule.
type balancerPart struct {
	id   string
	ipv6 bool
}

func (a *account) choosePools(ctx context.Context, c *config, chosen *choices) error {
	public, err := a.balancer(ctx, "publicLoadBalancer", chosen.Group, c.spec.PublicLoadBalancer)
	if err != nil {
		return err
	}
	internal, err := a.balancer(ctx, "internalLoadBalancer", chosen.Group, c.spec.InternalLoadBalancer)
	if err != nil {
		return err
	}
	for _, pool := range slices.Concat(public.pools, internal.pools) {
		if config := chosen.configFor(pool); config != nil && !slices.Contains(config.Pools, pool.id) {
			config.Pools = append(config.Pools, pool.id)
		}
	}
	if c.spec.NatRule == nil || c.spec.PublicLoadBalancer == "" {
		return nil
	}
	if *c.spec.NatRule >= int64(len(public.natRules)) {
		return cloud.InvalidField("natRule", "load balancer %s has %d inbound NAT rules, counted from 0",
			c.spec.PublicLoadBalancer, len(public.natRules))
	}
	rule := public.natRules[*c.spec.NatRule]
	config := chosen.configFor(rule)
	if config == nil {
		return cloud.InvalidField("natRule", "the rule is for IPv6, which subnet %s lacks", c.spec.Subnet)
	}
	config.NATRule = rule.id
	return nil
}

func (chosen *choices) configFor(m balancerPart) *balancerRefs {
	if m.ipv6 {
		return chosen.IPv6
	}
	return &chosen.IPv4
}

func (a *account) balancer(ctx context.Context, field, group, name string) (balancer, error) {
	if name == "" {
		return balancer{}, nil
	}
	return a.knownBalancers.Load(ctx, field+" "+group+"/"+name, func() (balancer, error) {
		reply, err := a.balancers.Get(ctx, group, name, nil)
		if isNotFound(err) {
			return balancer{}, sdkutil.BlockedField(field, "there is no load balancer %s in resourceGroup %s", name,
				group)
		} else if err != nil {
			return balancer{}, readError("get load balancer "+name, err)
		}
		return balancerOf(of(reply.Properties)), nil
	})
}

// balancerOf relies on the installer's convention that the names of IPv6 parts end in -v6, because
// neither a pool nor a public frontend states its IP version.
func balancerOf(p armnetwork.LoadBalancerPropertiesFormat) balancer {
	var b balancer
	for pool := range nonNil(p.BackendAddressPools) {
		b.pools = append(b.pools, balancerPart{id: of(pool.ID), ipv6: strings.HasSuffix(of(pool.ID), "-v6")})
	}
	for rule := range nonNil(p.InboundNatRules) {
		frontend := of(of(of(rule.Properties).FrontendIPConfiguration).ID)
		b.natRules = append(b.natRules, balancerPart{id: of(rule.ID), ipv6: strings.HasSuffix(frontend, "-v6")})
	}
	return b
}
