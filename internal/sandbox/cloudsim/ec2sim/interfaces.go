package ec2sim

import (
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

type interfaceXML struct {
	ID          string          `xml:"networkInterfaceId"`
	VPC         string          `xml:"vpcId"`
	Subnet      string          `xml:"subnetId"`
	Groups      []groupIDXML    `xml:"groupSet>item"`
	Status      string          `xml:"status"`
	DeviceIndex int             `xml:"attachment>deviceIndex"`
	AttachTime  time.Time       `xml:"attachment>attachTime"`
	Instance    string          `xml:"attachment>instanceId,omitempty"`
	PrivateDNS  string          `xml:"privateDnsName"`
	PrivateIP   string          `xml:"privateIpAddress"`
	Address     string          `xml:"privateIpAddressesSet>item>privateIpAddress"`
	Primary     bool            `xml:"privateIpAddressesSet>item>primary"`
	IPv6        []ipv6XML       `xml:"ipv6AddressesSet>item"`
	Association *associationXML `xml:"association"`
	Tags        []tag           `xml:"tagSet>item"`
}

type groupIDXML struct {
	ID string `xml:"groupId"`
}

type ipv6XML struct {
	Address string `xml:"ipv6Address"`
}

type associationXML struct {
	PublicIP  string `xml:"publicIp,omitempty"`
	PublicDNS string `xml:"publicDnsName,omitempty"`
	CarrierIP string `xml:"carrierIp,omitempty"`
}

// interfaceID names an instance's one network interface.
func interfaceID(instance string) string {
	return interfaceIDs.prefix + strings.TrimPrefix(instance, instanceIDs.prefix)
}

// SecurityGroups returns the IDs of an instance's security groups.
func SecurityGroups(i cloudsim.Instance) []string {
	return region{account: i.Account, name: i.Region}.groupsOf(detailOf(i))
}

func (r region) groupsOf(detail launchDetail) []string {
	if len(detail.Groups) == 0 {
		return []string{r.idFor("sg", "default")}
	}
	return slices.Compact(slices.Sorted(slices.Values(detail.Groups)))
}

// renderInterface returns the interface as an instance shows it, which is without its tags.
func (r region) renderInterface(s seenInstance, detail launchDetail) interfaceXML {
	// EC2's name for an instance has the region's domain, whatever the DHCP options say.
	hostname, _, _ := strings.Cut(s.NodeName, ".")
	x := interfaceXML{
		ID: interfaceID(s.ID), VPC: r.idFor("vpc"), Subnet: detail.Subnet, Status: "in-use",
		AttachTime: s.Timeline[0].At.UTC().Truncate(time.Second),
		PrivateDNS: hostname + "." + r.domain(), PrivateIP: s.PrivateIP, Address: s.PrivateIP, Primary: true,
	}
	for _, id := range r.groupsOf(detail) {
		x.Groups = append(x.Groups, groupIDXML{id})
	}
	if detail.IPv6 != "" {
		x.IPv6 = []ipv6XML{{detail.IPv6}}
	}
	switch {
	case detail.PublicIP == "" || s.change.State != cloudsim.Running:
	case zoneType(s.Zone) == "wavelength-zone":
		x.Association = &associationXML{CarrierIP: detail.PublicIP}
	default:
		x.Association = &associationXML{PublicIP: detail.PublicIP,
			PublicDNS: "ec2-" + strings.ReplaceAll(detail.PublicIP, ".", "-") + "." + r.name + ".compute.amazonaws.com"}
	}
	return x
}

// networkInterface finds the instance of an interface that a request names.
func (r region) networkInterface(id string) (seenInstance, *apiError) {
	s, err := r.attachedTo(interfaceIDs, id)
	if err == nil && interfaceID(s.ID) != id {
		err = interfaceIDs.absent(id)
	}
	return s, err
}

type interfacesInput struct {
	search
	NetworkInterfaceID []string
}

type interfacesReply struct {
	Interfaces []interfaceXML `xml:"networkInterfaceSet>item"`
	NextToken  string         `xml:"nextToken,omitempty"`
}

func (r region) describeInterfaces(in interfacesInput) (out interfacesReply, _ *apiError) {
	if err := in.Filter.check("attachment.instance-id", "network-interface-id", "subnet-id", "vpc-id"); err != nil {
		return out, err
	}
	instances, err := r.instancesWithInterfaces(in)
	if err != nil {
		return out, err
	}
	for _, s := range instances {
		detail := detailOf(s.Instance)
		x := r.renderInterface(s, detail)
		x.Instance, x.Tags = s.ID, tagList(detail.InterfaceTags)
		attributes := map[string]string{
			"attachment.instance-id": s.ID, "network-interface-id": x.ID, "subnet-id": x.Subnet, "vpc-id": x.VPC,
		}
		if in.Filter.match(attributes, detail.InterfaceTags) {
			out.Interfaces = append(out.Interfaces, x)
		}
	}
	out.Interfaces, out.NextToken, err = page(in.search, 1000, out.Interfaces,
		func(x interfaceXML) string { return x.ID })
	return out, err
}

// instancesWithInterfaces returns the instances whose interfaces a request could match.
func (r region) instancesWithInterfaces(in interfacesInput) (found []seenInstance, _ *apiError) {
	if len(in.NetworkInterfaceID) > 0 && in.MaxResults != nil {
		return nil, refuse("InvalidParameterCombination",
			"The parameter networkInterfaceSet cannot be used with the parameter maxResults")
	}
	for _, id := range in.NetworkInterfaceID {
		s, err := r.networkInterface(id)
		if err != nil {
			return nil, err
		}
		found = append(found, s)
	}
	if len(found) > 0 {
		return found, nil
	}
	for _, i := range r.instances(func(*cloudsim.Instance) bool { return true }) {
		if s, shown := r.seenIn(i, cloudsim.BySearch); shown && s.change.State != cloudsim.Terminated {
			found = append(found, s)
		}
	}
	return found, r.checkAllZonesUp()
}

type modifyInterfaceInput struct {
	NetworkInterfaceID string
	SecurityGroupID    []string
}

// modifyInterface replaces the interface's security groups, of which it must keep at least one.
func (r region) modifyInterface(in modifyInterfaceInput) (doneReply, *apiError) {
	if in.NetworkInterfaceID == "" {
		return doneReply{}, required("networkInterfaceId")
	}
	if len(in.SecurityGroupID) == 0 {
		return doneReply{}, refuse("InvalidParameterCombination", "No attributes specified.")
	}
	s, err := r.networkInterface(in.NetworkInterfaceID)
	if err != nil {
		return doneReply{}, err
	}
	return doneReply{true}, r.editDetail(s.Instance, func(detail *launchDetail) *apiError {
		detail.Groups = in.SecurityGroupID
		return groupIDs.check(in.SecurityGroupID...)
	})
}

func (r region) tagInterface(id string, edit tagEdit) *apiError {
	s, err := r.networkInterface(id)
	if err != nil {
		return err
	}
	return r.editDetail(s.Instance, func(detail *launchDetail) (err *apiError) {
		detail.InterfaceTags, err = edit(detail.InterfaceTags)
		return err
	})
}
