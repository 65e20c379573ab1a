package aws

import (
	"cmp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/muster/muster/internal/cloud"
)

// infraNetwork is what an AWSCluster says of its VPC. Cluster API believes this, and not EC2.
type infraNetwork struct {
	VPC struct {
		IPv6 *struct{} `json:"ipv6"`
	} `json:"vpc"`
	Subnets []infraSubnet `json:"subnets"`
}

type infraSubnet struct {
	// ID is only a name if ResourceID is set.
	ID         string            `json:"id"`
	ResourceID string            `json:"resourceID"`
	Zone       string            `json:"availabilityZone"`
	ZoneType   string            `json:"zoneType"`
	Public     bool              `json:"isPublic"`
	Tags       map[string]string `json:"tags"`
}

func (s infraSubnet) id() string { return cmp.Or(s.ResourceID, s.ID) }

// in reports whether the subnet may be in a zone. Either zone may be unknown.
func (s infraSubnet) in(zone string) bool { return zone == "" || s.Zone == "" || s.Zone == zone }

// defaultSubnet returns the subnet in which Cluster API launches an AWSMachine that names none, or "".
func (n infraNetwork) defaultSubnet(zone string, public bool) string {
	for _, s := range n.Subnets {
		edge := s.ZoneType == "local-zone" || s.ZoneType == "wavelength-zone"
		forPods := s.Tags["sigs.k8s.io/cluster-api-provider-aws/association"] == "secondary"
		if !edge && !forPods && s.Public == public && s.Zone == cmp.Or(zone, s.Zone) {
			return s.id()
		}
	}
	return ""
}

// listsAsPublic reports whether the AWSCluster may list a providerSpec's subnet as public. Only EC2 can say
// which subnet a filter finds, so for filters any public subnet in the zone will do.
func (n infraNetwork) listsAsPublic(c config) bool {
	return slices.ContainsFunc(n.Subnets, func(s infraSubnet) bool {
		if id := idOf(c.Subnet); id != "" {
			return s.Public && s.id() == id
		}
		return s.Public && s.in(c.Placement.AvailabilityZone)
	})
}

// checkLaunchableNetwork blocks the network settings with which Cluster API would launch elsewhere, or not at all.
func (f *findings) checkLaunchableNetwork(c config, context cloud.InfraContext) {
	if idOf(c.Subnet) == "" && len(c.Subnet.Filters) == 0 && value(c.Subnet.ARN) == "" {
		f.refuseInstead("subnet", "required, because Cluster API would not use the default VPC's")
	}
	if len(c.SecurityGroups) == 0 {
		f.refuseInstead("securityGroups",
			"required, because Cluster API would keep trying to take the instance out of the default group")
	}
	network, severity := decodeLeniently[infraCluster](context.Cluster).Network, cloud.SeverityError
	if context.Cluster == nil {
		severity = cloud.SeverityWarning
	}
	if value(c.PublicIP) && !network.listsAsPublic(c) {
		f.Add(severity, cloud.SpecPath+".publicIp",
			"Cluster API launches with it only if the AWSCluster's network.subnets has the subnet, with isPublic")
	}
	if c.platform().IPFamily == configv1.DualStackIPv6Primary && network.VPC.IPv6 == nil {
		f.Add(severity, cloud.SpecPath,
			"Cluster API launches with a primary IPv6 address only if the AWSCluster has network.vpc.ipv6")
	}
}

// subnetFrom names the subnet that Cluster API would choose, because the Machine API would use the default VPC.
func (f *infraFindings) subnetFrom(spec infraSpec, zone string, network infraNetwork) infraReference {
	if spec.Subnet.ID != "" || len(spec.Subnet.Filters) > 0 {
		return spec.Subnet
	}
	id := network.defaultSubnet(zone, value(spec.PublicIP))
	if id == "" {
		// Cluster API can launch nothing for such a spec, so the way back stays open.
		f.Add(cloud.SeverityWarning, "spec.subnet",
			"not set, and the AWSCluster lists none that suits, so the Machine API launches in the default VPC")
	}
	return infraReference{ID: id}
}
