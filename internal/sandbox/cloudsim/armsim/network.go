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
	return of(nic.Properties).IPConfigurations
}

func isIPv6(config *armnetwork.InterfaceIPConfiguration) bool {
	return of(config.Properties.PrivateIPAddressVersion) == armnetwork.IPVersionIPv6
}

func (f *front) putNIC(q *request) *reply {
	nic, refusal := decode[armnetwork.Interface](q.body)
	if refusal != nil {
		return refusal
	}
	s, _ := f.load(q.account, nicType, q.address)
	if refusal := first(f.writable(q, s), checkEnvelope(q, nic.Location, nic.Tags),
		f.checkNIC(q, nic)); refusal != nil {
		return refusal
	}
	f.connect(&s, nic)
	return accept(f, q, s, f.viewNIC)
}

// connect gives a NIC its addresses, and takes hold of its public IPs.
func (f *front) connect(s *side, nic armnetwork.Interface) {
	serial := f.model.Serial()
	for _, config := range ipConfigs(nic) {
		config.ID = new(s.Path + "/ipConfigurations/" + of(config.Name))
		config.Properties.PrivateIPAddress = new(cloudsim.PrivateIP(serial))
		if isIPv6(config) {
			config.Properties.PrivateIPAddress = new(fmt.Sprintf("fd00::1:%x:%x", uint16(serial>>16), uint16(serial)))
		} else {
			config.Properties.PrivateIPAddressVersion = new(armnetwork.IPVersionIPv4)
		}
		if public := config.Properties.PublicIPAddress; public != nil {
			ip, _ := f.load(s.Account, ipType, parseAddress(of(public.ID)))
			ip.Holder = s.Path
			f.store(ip)
		}
	}
	nic.Properties.DNSSettings = &armnetwork.InterfaceDNSSettings{InternalDomainNameSuffix: new(dnsSuffix)}
	s.Tags, s.Body = plainTags(nic.Tags), encode(nic)
}

func (f *front) checkNIC(q *request, nic armnetwork.Interface) *reply {
	configs := ipConfigs(nic)
	if len(configs) == 0 {
		return fail(http.StatusBadRequest, "NetworkInterfaceMustHaveAtLeastOneIpConfiguration",
			"Network interface %s has no IP configuration.", q.path)
	}
	primaries := 0
	for _, config := range configs {
		if refusal := f.checkIPConfig(q, config); refusal != nil {
			return refusal
		}
		if of(config.Properties.Primary) && !isIPv6(config) {
			primaries++
		}
	}
	if len(configs) > 1 && primaries != 1 {
		return fail(http.StatusBadRequest, "IpConfigurationsMustHaveOnePrimary",
			"Network interface %s must have one primary IPv4 configuration.", q.path)
	}
	if group := nic.Properties.NetworkSecurityGroup; group != nil {
		return checkReference(q, group.ID, "Microsoft.Network/networkSecurityGroups")
	}
	return nil
}

func (f *front) checkIPConfig(q *request, config *armnetwork.InterfaceIPConfiguration) *reply {
	p := of(of(config).Properties)
	if p.Subnet == nil || of(config.Name) == "" {
		return fail(http.StatusBadRequest, "InvalidRequestFormat", "An IP configuration needs a name and a subnet.")
	}
	refusals := []*reply{checkReference(q, p.Subnet.ID, subnetType)}
	if isIPv6(config) && !dualStack(of(p.Subnet.ID)) {
		refusals = append(refusals,
			fail(http.StatusBadRequest, "SubnetHasNoIpv6Prefix", "Subnet %s has no IPv6 prefix.", of(p.Subnet.ID)))
	}
	for _, pool := range p.LoadBalancerBackendAddressPools {
		id := of(pool).ID
		refusals = append(refusals, checkReference(q, id, balancerType+"/backendAddressPools"))
		if strings.HasSuffix(of(id), "-v6") != isIPv6(config) {
			refusals = append(refusals, fail(http.StatusBadRequest, "BackendAddressPoolCannotMixIpVersions",
				"Pool %s serves the other IP version.", of(id)))
		}
	}
	for _, rule := range p.LoadBalancerInboundNatRules {
		refusals = append(refusals, checkReference(q, of(rule).ID, balancerType+"/inboundNatRules"))
	}
	for _, group := range p.ApplicationSecurityGroups {
		refusals = append(refusals, checkReference(q, of(group).ID, "Microsoft.Network/applicationSecurityGroups"))
	}
	if p.PublicIPAddress != nil {
		refusals = append(refusals, f.checkFreeIP(q, parseAddress(of(p.PublicIPAddress.ID))))
	}
	return first(refusals...)
}

func (f *front) checkFreeIP(q *request, a address) *reply {
	ip, found := f.load(q.account, ipType, a)
	if !found {
		return badReference(q, a.path)
	}
	if user := f.ipUser(ip); user != "" && !strings.EqualFold(ip.Holder, q.path) {
		return fail(http.StatusBadRequest, "PublicIPAddressInUse",
			"Public IP address %s is already allocated to resource %s.", a.path, user)
	}
	return f.busy(ip)
}

func checkReference(q *request, id *string, kind string) *reply {
	switch a := parseAddress(of(id)); {
	case !a.is(kind):
		return fail(http.StatusBadRequest, "LinkedInvalidPropertyId",
			"Property id '%s' is invalid. Expect the fully qualified ID of a %s.", a.path, kind)
	case missing(a.path):
		return badReference(q, a.path)
	}
	return nil
}

func badReference(q *request, id string) *reply {
	return fail(http.StatusBadRequest, "InvalidResourceReference",
		"Resource %s referenced by resource %s was not found.", id, q.path)
}

func first(refusals ...*reply) *reply {
	if n := slices.IndexFunc(refusals, func(r *reply) bool { return r != nil }); n >= 0 {
		return refusals[n]
	}
	return nil
}

func (f *front) viewNIC(s side) armnetwork.Interface {
	nic := restore[armnetwork.Interface](s.Body)
	nic.ID, nic.Name, nic.Type, nic.Etag, nic.Tags = &s.Path, s.name(), new(nicType), new(s.etag()), wireTags(s.Tags)
	nic.Properties.ProvisioningState = new(armnetwork.ProvisioningState(f.provisioningState(s)))
	if vm := f.attachedVM(s); vm != "" {
		nic.Properties.VirtualMachine = &armnetwork.SubResource{ID: &vm}
	}
	return nic
}

func (f *front) getNIC(q *request) *reply   { return getSide(f, q, nicType, f.viewNIC) }
func (f *front) listNICs(q *request) *reply { return listSides(f, q, nicType, f.listedNIC) }

// listedNIC spares encoding thousands of unchanged NICs for each list.
func (f *front) listedNIC(s side) json.RawMessage {
	type kept struct {
		source [3]string
		view   json.RawMessage
	}
	source := [3]string{string(s.Detail), f.provisioningState(s), f.attachedVM(s)}
	found, _ := f.nics.Load(s.ID)
	nic, _ := found.(kept)
	if nic.source != source {
		nic = kept{source, encode(f.viewNIC(s))}
		f.nics.Store(s.ID, nic)
	}
	return nic.view
}

func (f *front) deleteNIC(q *request) *reply {
	return f.remove(q, nicType, func(nic side) *reply { return f.nicHeld(nic, "") })
}

// nicHeld refuses the use of a NIC that belongs to any VM but the one with that key.
func (f *front) nicHeld(nic side, vmKey string) *reply {
	if vm := f.attachedVM(nic); vm != "" {
		return fail(http.StatusBadRequest, "NicInUse", "Network Interface %s is used by existing resource %s.",
			nic.Path, vm)
	}
	if nic.ReservedFor != vmKey && nic.ReservedUntil.After(f.model.Now()) {
		return fail(
			http.StatusBadRequest,
			"NicReservedForAnotherVm",
			"Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Reserved VM: %s",
			nic.ReservedFor,
		)
	}
	return nil
}

var dnsLabel = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)

func (f *front) putIP(q *request) *reply {
	ip, refusal := decode[armnetwork.PublicIPAddress](q.body)
	if refusal != nil {
		return refusal
	}
	s, _ := f.load(q.account, ipType, q.address)
	if refusal := first(f.writable(q, s), checkEnvelope(q, ip.Location, ip.Tags)); refusal != nil {
		return refusal
	}
	if of(of(ip.SKU).Name) != armnetwork.PublicIPAddressSKUNameStandard ||
		of(of(ip.Properties).PublicIPAllocationMethod) != armnetwork.IPAllocationMethodStatic {
		return fail(http.StatusBadRequest, "StandardAndStaticIpRequired",
			"Public IP %s must have the Standard SKU and static allocation.", q.path)
	}
	if dns := ip.Properties.DNSSettings; dns != nil {
		if !dnsLabel.MatchString(of(dns.DomainNameLabel)) {
			return fail(http.StatusBadRequest, "InvalidDomainNameLabel", "The domain name label %s is invalid.",
				of(dns.DomainNameLabel))
		}
		dns.Fqdn = new(*dns.DomainNameLabel + "." + *ip.Location + ".cloudapp.azure.com")
	}
	serial := f.model.Serial()
	ip.Properties.IPAddress = new(fmt.Sprintf("198.18.%d.%d", serial/250%256, serial%250+1))
	s.Tags, s.Body = plainTags(ip.Tags), encode(ip)
	return accept(f, q, s, f.viewIP)
}

// ipUser returns the ID of the IP configuration that has a public IP, or "".
func (f *front) ipUser(ip side) string {
	nic, _ := f.load(ip.Account, nicType, parseAddress(ip.Holder))
	for _, config := range ipConfigs(restore[armnetwork.Interface](nic.Body)) {
		if strings.EqualFold(of(of(config.Properties.PublicIPAddress).ID), ip.Path) {
			return *config.ID
		}
	}
	return ""
}

func (f *front) viewIP(s side) armnetwork.PublicIPAddress {
	ip := restore[armnetwork.PublicIPAddress](s.Body)
	ip.ID, ip.Name, ip.Type, ip.Etag, ip.Tags = &s.Path, s.name(), new(ipType), new(s.etag()), wireTags(s.Tags)
	ip.Properties.ProvisioningState = new(armnetwork.ProvisioningState(f.provisioningState(s)))
	if user := f.ipUser(s); user != "" {
		ip.Properties.IPConfiguration = &armnetwork.IPConfiguration{ID: &user}
	}
	return ip
}

func (f *front) getIP(q *request) *reply   { return getSide(f, q, ipType, f.viewIP) }
func (f *front) listIPs(q *request) *reply { return listSides(f, q, ipType, f.viewIP) }

func (f *front) deleteIP(q *request) *reply {
	return f.remove(q, ipType, func(ip side) *reply {
		if user := f.ipUser(ip); user != "" {
			return fail(http.StatusBadRequest, "PublicIPAddressCannotBeDeleted",
				"Public IP address %s can not be deleted since it is still allocated to resource %s.", ip.Path, user)
		}
		return nil
	})
}
