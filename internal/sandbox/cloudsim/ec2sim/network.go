package ec2sim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A subnet ID that the simulator made ends in five zeros and the index of the subnet's zone.
var zonedSubnet = regexp.MustCompile(`00000(\d\d)$`)

func (r region) subnetID(name, zone string) string {
	id := r.idFor("subnet", name)
	return fmt.Sprintf("%s%07d", id[:len(id)-7], r.zoneIndex(zone))
}

func (r region) zoneOfSubnet(id string) string {
	index := 0
	if m := zonedSubnet.FindStringSubmatch(id); m != nil {
		index, _ = strconv.Atoi(m[1]) // two digits
	}
	return r.name + zoneSuffixes[index%len(zoneSuffixes)]
}

// zonesOfSubnets returns those of the wanted zones that have a subnet of that name. An empty wanted does
// not narrow the result.
func (r region) zonesOfSubnets(name string, wanted []string) []string {
	if at := strings.LastIndex(name, r.name); at >= 0 && r.zoneIndex(name[at:]) >= 0 {
		if len(wanted) > 0 && !slices.Contains(wanted, name[at:]) {
			return nil
		}
		return []string{name[at:]}
	}
	if len(wanted) == 0 {
		return r.defaultZones()
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(zone string) bool { return r.zoneIndex(zone) < 0 })
}

// namesIn returns the names of the resources that a search finds. Whatever name the filters ask for
// exists, unless it contains "missing".
func namesIn(fs filters, nameFilters ...string) []string {
	if fs.askOnlyForMissing() {
		return nil
	}
	if names := fs.values(nameFilters...); len(names) > 0 {
		return slices.DeleteFunc(names, namedMissing)
	}
	return []string{"default"}
}

type subnetsInput struct {
	search
	SubnetID []string
}

type subnetXML struct {
	ID   string `xml:"subnetId"`
	VPC  string `xml:"vpcId"`
	Zone string `xml:"availabilityZone"`
}

type subnetsReply struct {
	Subnets   []subnetXML `xml:"subnetSet>item"`
	NextToken string      `xml:"nextToken,omitempty"`
}

func (r region) describeSubnets(in subnetsInput) (out subnetsReply, err *apiError) {
	known := in.Filter.check("availability-zone", "availabilityZone", "cidr-block", "default-for-az", "owner-id",
		"state", "subnet-id", "vpc-id")
	if err := cmp.Or(known, subnetIDs.check(in.SubnetID...)); err != nil {
		return out, err
	}
	ids := in.SubnetID
	switch named := in.Filter.values("subnet-id"); {
	case len(ids) > 0:
	case len(named) > 0:
		// A filter that names an unknown subnet is no error.
		ids = slices.DeleteFunc(named, func(id string) bool { return subnetIDs.check(id) != nil })
	default:
		for _, name := range namesIn(in.Filter, "tag:Name") {
			for _, zone := range r.zonesOfSubnets(name, in.Filter.values("availability-zone", "availabilityZone")) {
				ids = append(ids, r.subnetID(name, zone))
			}
		}
	}
	for _, id := range ids {
		out.Subnets = append(out.Subnets, subnetXML{id, r.idFor("vpc"), r.zoneOfSubnet(id)})
	}
	out.Subnets, out.NextToken, err = page(in.search, 1000, out.Subnets, func(s subnetXML) string { return s.ID })
	return out, err
}

type groupXML struct {
	ID   string `xml:"groupId"`
	Name string `xml:"groupName"`
	VPC  string `xml:"vpcId"`
}

type groupsReply struct {
	Groups    []groupXML `xml:"securityGroupInfo>item"`
	NextToken string     `xml:"nextToken,omitempty"`
}

type groupsInput struct {
	search
	GroupID []string
}

func (r region) describeSecurityGroups(in groupsInput) (out groupsReply, err *apiError) {
	known := in.Filter.check("description", "group-name", "owner-id", "vpc-id")
	if err := cmp.Or(known, groupIDs.check(in.GroupID...)); err != nil {
		return out, err
	}
	for _, id := range in.GroupID {
		out.Groups = append(out.Groups, groupXML{id, id, r.idFor("vpc")})
	}
	if len(in.GroupID) == 0 {
		for _, name := range namesIn(in.Filter, "tag:Name", "group-name") {
			out.Groups = append(out.Groups, groupXML{r.idFor("sg", name), name, r.idFor("vpc")})
		}
	}
	out.Groups, out.NextToken, err = page(in.search, 1000, out.Groups, func(g groupXML) string { return g.ID })
	return out, err
}

type vpcsInput struct{ VpcID []string }

type vpcsReply struct {
	ID          string `xml:"vpcSet>item>vpcId"`
	DHCPOptions string `xml:"vpcSet>item>dhcpOptionsId"`
}

func (r region) describeVpcs(in vpcsInput) (vpcsReply, *apiError) {
	options := r.idFor("dopt")
	if _, none := r.resource(dhcpKind, noOptions); none {
		options = "default"
	}
	return vpcsReply{r.idFor("vpc"), options}, onlyID(in.VpcID, r.idFor("vpc"), "InvalidVpcID.NotFound")
}

func onlyID(asked []string, id, code string) *apiError {
	for _, a := range asked {
		if a != id {
			return refuse(code, "The ID '%s' does not exist", a)
		}
	}
	return nil
}

const (
	dhcpKind  = "dhcp-options"
	noOptions = "none"
)

// SetDomainName sets the DHCP option domain-name, a space-separated list, on the
// VPC of one account and region. With "", the VPC's options have no domain-name.
func SetDomainName(model *cloudsim.Model, account, regionName, domains string) {
	r := region{model: model, account: awsAccount(account), name: regionName}
	r.put(dhcpKind, "domain-name", cloudsim.Resource{Detail: encodeDetail(domains)})
}

// RemoveDHCPOptions leaves the VPC of one account and region without a set of DHCP options.
func RemoveDHCPOptions(model *cloudsim.Model, account, regionName string) {
	SetDomainName(model, account, regionName, "")
	region{model: model, account: awsAccount(account), name: regionName}.put(dhcpKind, noOptions, cloudsim.Resource{})
}

// domainName returns the DHCP option domain-name, or "" if there is none.
func (r region) domainName() string {
	if set, ok := r.resource(dhcpKind, "domain-name"); ok {
		return decodeDetail[string](set.Detail)
	}
	return r.domain()
}

// nodeName returns the name that a kubelet takes from the metadata service, which follows the DHCP options.
func (r region) nodeName(hostname string) string {
	if domains := strings.Fields(r.domainName()); len(domains) > 0 {
		return hostname + "." + domains[0]
	}
	return hostname
}

// domain is the suffix of private DNS names.
func (r region) domain() string {
	if r.name == "us-east-1" {
		return "ec2.internal"
	}
	return r.name + ".compute.internal"
}

type dhcpInput struct{ DhcpOptionsID []string }

type dhcpOptionXML struct {
	Key   string `xml:"key"`
	Value string `xml:"valueSet>item>value"`
}

type dhcpReply struct {
	ID      string          `xml:"dhcpOptionsSet>item>dhcpOptionsId"`
	Options []dhcpOptionXML `xml:"dhcpOptionsSet>item>dhcpConfigurationSet>item"`
}

func (r region) describeDhcpOptions(in dhcpInput) (dhcpReply, *apiError) {
	options := []dhcpOptionXML{{"domain-name-servers", "AmazonProvidedDNS"}}
	if domains := r.domainName(); domains != "" {
		options = append(options, dhcpOptionXML{"domain-name", domains})
	}
	return dhcpReply{r.idFor("dopt"), options}, onlyID(in.DhcpOptionsID, r.idFor("dopt"),
		"InvalidDhcpOptionID.NotFound")
}
