package armsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const dnsSuffix = "sandbox.bx.internal.cloudapp.net"

func ipConfigs(nic armnetwork.Interface) []*armnetwork.InterfaceIPConfiguration {
	return deref(nic.Properties).IPConfigurations
}

func isIPv6(config *armnetwork.InterfaceIPConfiguration) bool {
	return deref(config.Properties.PrivateIPAddressVersion) == armnetwork.IPVersionIPv6
}

func (sim *simulator) putNIC(q *request) *reply {
	nic, refusal := decode[armnetwork.Interface](q.body)
	if refusal != nil {
		return refusal
	}
	s, _ := sim.load(q.account, nicType, q.address)
	refusal = firstRefusal(sim.checkIdle(s), checkLocationAndTags(q, nic.Location, nic.Tags),
		sim.checkNIC(q, nic))
	if refusal != nil {
		return refusal
	}
	sim.connect(&s, nic)
	return accept(sim, q, s, sim.viewNIC)
}

// tagNIC replaces a NIC's tags.
func (sim *simulator) tagNIC(q *request) *reply {
	body, refusal := decode[armnetwork.TagsObject](q.body)
	if refusal != nil {
		return refusal
	}
	s, found := sim.load(q.account, nicType, q.address)
	if !found {
		return notFound(q.address)
	}
	location := decodeStored[armnetwork.Interface](s.Body).Location
	if refusal := firstRefusal(sim.checkIdle(s), checkLocationAndTags(q, location, body.Tags)); refusal != nil {
		return refusal
	}
	s.Tags = plainTags(body.Tags)
	sim.store(s)
	return ok(sim.viewNIC(s))
}

// connect gives a NIC its addresses, and attaches the NIC's public IPs to it.
func (sim *simulator) connect(s *sideResource, nic armnetwork.Interface) {
	serial := sim.model.Serial()
	for _, config := range ipConfigs(nic) {
		config.ID = new(s.Path + "/ipConfigurations/" + deref(config.Name))
		config.Properties.PrivateIPAddress = new(cloudsim.PrivateIP(serial))
		if isIPv6(config) {
			config.Properties.PrivateIPAddress = new(fmt.Sprintf("fd00::1:%x:%x", uint16(serial>>16), uint16(serial)))
		} else {
			config.Properties.PrivateIPAddressVersion = new(armnetwork.IPVersionIPv4)
		}
		if public := config.Properties.PublicIPAddress; public != nil {
			ip, _ := sim.load(s.Account, ipType, parseAddress(deref(public.ID)))
			ip.AttachedTo = s.Path
			sim.store(ip)
		}
	}
	nic.Properties.DNSSettings = &armnetwork.InterfaceDNSSettings{InternalDomainNameSuffix: new(dnsSuffix)}
	s.Tags, s.Body = plainTags(nic.Tags), encode(nic)
}

func (sim *simulator) checkNIC(q *request, nic armnetwork.Interface) *reply {
	configs := ipConfigs(nic)
	if len(configs) == 0 {
		return fail(http.StatusBadRequest, "NetworkInterfaceMustHaveAtLeastOneIpConfiguration",
			"Network interface %s has no IP configuration.", q.path)
	}
	primaries := 0
	for _, config := range configs {
		if refusal := sim.checkIPConfig(q, config); refusal != nil {
			return refusal
		}
		if deref(config.Properties.Primary) && !isIPv6(config) {
			primaries++
		}
	}
	if len(configs) > 1 && primaries != 1 {
		return fail(http.StatusBadRequest, "IpConfigurationsMustHaveOnePrimary",
			"Network interface %s must have one primary IPv4 configuration.", q.path)
	}
	if group := nic.Properties.NetworkSecurityGroup; group != nil {
		return checkReference(q, group.ID, securityGroupType)
	}
	return nil
}

func (sim *simulator) checkIPConfig(q *request, config *armnetwork.InterfaceIPConfiguration) *reply {
	p := deref(deref(config).Properties)
	if p.Subnet == nil || deref(config.Name) == "" {
		return fail(http.StatusBadRequest, "InvalidRequestFormat", "An IP configuration needs a name and a subnet.")
	}
	refusals := []*reply{checkReference(q, p.Subnet.ID, subnetType)}
	if isIPv6(config) && !dualStack(deref(p.Subnet.ID)) {
		refusals = append(refusals,
			fail(http.StatusBadRequest, "SubnetHasNoIpv6Prefix", "Subnet %s has no IPv6 prefix.", deref(p.Subnet.ID)))
	}
	for _, pool := range p.LoadBalancerBackendAddressPools {
		id := deref(pool).ID
		refusals = append(refusals, checkReference(q, id, balancerType+"/backendAddressPools"))
		if strings.HasSuffix(deref(id), "-v6") != isIPv6(config) {
			refusals = append(refusals, fail(http.StatusBadRequest, "BackendAddressPoolCannotMixIpVersions",
				"Pool %s serves the other IP version.", deref(id)))
		}
	}
	for _, rule := range p.LoadBalancerInboundNatRules {
		refusals = append(refusals, checkReference(q, deref(rule).ID, balancerType+"/inboundNatRules"))
	}
	for _, group := range p.ApplicationSecurityGroups {
		refusals = append(refusals, checkReference(q, deref(group).ID, applicationGroupType))
	}
	if p.PublicIPAddress != nil {
		refusals = append(refusals, sim.checkFreeIP(q, parseAddress(deref(p.PublicIPAddress.ID))))
	}
	return firstRefusal(refusals...)
}

func (sim *simulator) checkFreeIP(q *request, a address) *reply {
	ip, found := sim.load(q.account, ipType, a)
	if !found {
		return badReference(q, a.path)
	}
	if user := sim.configUsingIP(ip); user != "" && !strings.EqualFold(ip.AttachedTo, q.path) {
		return fail(http.StatusBadRequest, "PublicIPAddressInUse",
			"Public IP address %s is already allocated to resource %s.", a.path, user)
	}
	return sim.checkIdle(ip)
}

func checkReference(q *request, id *string, kind string) *reply {
	switch a := parseAddress(deref(id)); {
	case !a.is(kind):
		return fail(http.StatusBadRequest, "LinkedInvalidPropertyId",
			"Property id '%s' is invalid. Expect the fully qualified ID of a %s.", a.path, kind)
	case namedMissing(a.path):
		return badReference(q, a.path)
	}
	return nil
}

func badReference(q *request, id string) *reply {
	return fail(http.StatusBadRequest, "InvalidResourceReference",
		"Resource %s referenced by resource %s was not found.", id, q.path)
}

func firstRefusal(refusals ...*reply) *reply {
	if n := slices.IndexFunc(refusals, func(r *reply) bool { return r != nil }); n >= 0 {
		return refusals[n]
	}
	return nil
}

func (sim *simulator) viewNIC(s sideResource) armnetwork.Interface {
	nic := decodeStored[armnetwork.Interface](s.Body)
	nic.ID, nic.Name, nic.Type, nic.Etag, nic.Tags = &s.Path, s.name(), new(nicType), new(s.etag()), wireTags(s.Tags)
	nic.Properties.ProvisioningState = new(armnetwork.ProvisioningState(sim.provisioningState(s)))
	if vm := sim.attachedVM(s); vm != "" {
		nic.Properties.VirtualMachine = &armnetwork.SubResource{ID: &vm}
	}
	return nic
}

func (sim *simulator) getNIC(q *request) *reply   { return getSide(sim, q, nicType, sim.viewNIC) }
func (sim *simulator) listNICs(q *request) *reply { return listSides(sim, q, nicType, sim.listedNIC) }

// listedNIC returns a NIC's encoding from a cache, so that each list does not encode thousands of
// unchanged NICs.
func (sim *simulator) listedNIC(s sideResource) json.RawMessage {
	type cached struct {
		source [3]string
		view   json.RawMessage
	}
	source := [3]string{string(s.Detail), sim.provisioningState(s), sim.attachedVM(s)}
	found, _ := sim.nics.Load(s.ID)
	nic, _ := found.(cached)
	if nic.source != source {
		nic = cached{source, encode(sim.viewNIC(s))}
		sim.nics.Store(s.ID, nic)
	}
	return nic.view
}

func (sim *simulator) deleteNIC(q *request) *reply {
	return sim.remove(q, nicType, func(nic sideResource) *reply { return sim.checkNICFree(nic, "") })
}

// checkNICFree refuses a NIC that is attached to a VM, or is reserved for a VM whose key is not vmKey.
func (sim *simulator) checkNICFree(nic sideResource, vmKey string) *reply {
	if vm := sim.attachedVM(nic); vm != "" {
		return fail(http.StatusBadRequest, "NicInUse", "Network Interface %s is used by existing resource %s.",
			nic.Path, vm)
	}
	if nic.ReservedFor != vmKey && nic.ReservedUntil.After(sim.model.Now()) {
		return fail(http.StatusBadRequest, "NicReservedForAnotherVm",
			"Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Reserved VM: %s",
			nic.ReservedFor)
	}
	return nil
}

var dnsLabel = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)

func (sim *simulator) putIP(q *request) *reply {
	ip, refusal := decode[armnetwork.PublicIPAddress](q.body)
	if refusal != nil {
		return refusal
	}
	s, _ := sim.load(q.account, ipType, q.address)
	refusal = firstRefusal(sim.checkIdle(s), checkLocationAndTags(q, ip.Location, ip.Tags))
	if refusal != nil {
		return refusal
	}
	if deref(deref(ip.SKU).Name) != armnetwork.PublicIPAddressSKUNameStandard ||
		deref(deref(ip.Properties).PublicIPAllocationMethod) != armnetwork.IPAllocationMethodStatic {
		return fail(http.StatusBadRequest, "StandardAndStaticIpRequired",
			"Public IP %s must have the Standard SKU and static allocation.", q.path)
	}
	if dns := ip.Properties.DNSSettings; dns != nil {
		if !dnsLabel.MatchString(deref(dns.DomainNameLabel)) {
			return fail(http.StatusBadRequest, "InvalidDomainNameLabel", "The domain name label %s is invalid.",
				deref(dns.DomainNameLabel))
		}
		dns.Fqdn = new(*dns.DomainNameLabel + "." + *ip.Location + ".cloudapp.azure.com")
	}
	serial := sim.model.Serial()
	ip.Properties.IPAddress = new(fmt.Sprintf("198.18.%d.%d", serial/250%256, serial%250+1))
	s.Tags, s.Body = plainTags(ip.Tags), encode(ip)
	return accept(sim, q, s, sim.viewIP)
}

// configUsingIP returns the ID of the IP configuration that has a public IP, or "".
func (sim *simulator) configUsingIP(ip sideResource) string {
	nic, _ := sim.load(ip.Account, nicType, parseAddress(ip.AttachedTo))
	for _, config := range ipConfigs(decodeStored[armnetwork.Interface](nic.Body)) {
		if strings.EqualFold(deref(deref(config.Properties.PublicIPAddress).ID), ip.Path) {
			return *config.ID
		}
	}
	return ""
}

func (sim *simulator) viewIP(s sideResource) armnetwork.PublicIPAddress {
	ip := decodeStored[armnetwork.PublicIPAddress](s.Body)
	ip.ID, ip.Name, ip.Type, ip.Etag, ip.Tags = &s.Path, s.name(), new(ipType), new(s.etag()), wireTags(s.Tags)
	ip.Properties.ProvisioningState = new(armnetwork.ProvisioningState(sim.provisioningState(s)))
	if user := sim.configUsingIP(s); user != "" {
		ip.Properties.IPConfiguration = &armnetwork.IPConfiguration{ID: &user}
	}
	return ip
}

func (sim *simulator) getIP(q *request) *reply   { return getSide(sim, q, ipType, sim.viewIP) }
func (sim *simulator) listIPs(q *request) *reply { return listSides(sim, q, ipType, sim.viewIP) }

func (sim *simulator) deleteIP(q *request) *reply {
	return sim.remove(q, ipType, func(ip sideResource) *reply {
		if user := sim.configUsingIP(ip); user != "" {
			return fail(http.StatusBadRequest, "PublicIPAddressCannotBeDeleted",
				"Public IP address %s can not be deleted since it is still allocated to resource %s.", ip.Path, user)
		}
		return nil
	})
}
