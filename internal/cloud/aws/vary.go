package aws

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

const nameFilter = "tag:" + nameTag

// subnetID tells an ID from a Name tag such as subnet-private-a.
var subnetID = regexp.MustCompile(`^subnet-[0-9a-f]+$`)

func (provider) WarnsEarly() bool { return true }

func (provider) VariantOf(m cloud.Machine) cloud.Variant {
	c, _ := parse(m)
	return cloud.Variant{InstanceType: c.InstanceType, Zone: c.Placement.AvailabilityZone, Subnet: c.subnetName(),
		OnDemand: !c.spot()}
}

// subnetName returns the subnet's ID or its one Name tag, or "".
func (c config) subnetName() string {
	if id := idOf(c.Subnet); id != "" {
		return id
	}
	for _, f := range c.Subnet.Filters {
		if f.Name == nameFilter && len(f.Values) == 1 {
			return f.Values[0]
		}
	}
	return ""
}

func (p provider) Vary(m cloud.Machine, v cloud.Variant) (json.RawMessage, error) {
	c, err := parse(m)
	if !c.decoded {
		return nil, err
	}
	if err := c.checkVariant(v); err != nil {
		return nil, err
	}
	var changes cloud.Defaults
	changes.Change("instanceType", c.InstanceType, v.InstanceType)
	changes.Change("placement.availabilityZone", c.Placement.AvailabilityZone, v.Zone)
	placementChanges := v.Subnet != c.subnetName() || c.changesZone(v)
	if v.Subnet != "" && placementChanges {
		changes.Set("subnet", c.subnetReference(v.Subnet))
	}
	if v.OnDemand && c.spot() {
		changes.Remove("spotMarketOptions", "marketType")
	}
	return sdkutil.Edit(p, m, changes)
}

func (c config) changesZone(v cloud.Variant) bool {
	return v.Zone != "" && v.Zone != c.Placement.AvailabilityZone
}

func (c config) checkVariant(v cloud.Variant) error {
	const needsSubnet = "so zone %s needs a subnet of its own, as an ID or a Name tag"
	switch {
	case c.CapacityReservationID != "" && v.InstanceType != "" && v.InstanceType != c.InstanceType:
		return cloud.InvalidField("capacityReservationId",
			"a reservation is for one instance type, so %s cannot use it", v.InstanceType)
	case !c.changesZone(v):
	case !strings.HasPrefix(v.Zone, c.region()) || v.Zone == c.region():
		return cloud.InvalidField("placement.region", "%q is not a zone of %s", v.Zone, c.region())
	case c.CapacityReservationID != "":
		return cloud.InvalidField("capacityReservationId", "a reservation is in one zone, so zone %s cannot use it",
			v.Zone)
	case c.dedicatedHost().ID != "":
		return cloud.InvalidField("placement.host.dedicatedHost.id", "a host is in one zone, so zone %s cannot use it",
			v.Zone)
	case v.Subnet != "":
	case idOf(c.Subnet) != "":
		return cloud.InvalidField("subnet.id", "a subnet is in one zone, "+needsSubnet, v.Zone)
	case slices.ContainsFunc(c.Subnet.Filters,
		func(f machinev1.Filter) bool { return c.filterExcludesZone(f, v.Zone) }):
		return cloud.InvalidField("subnet.filters", "they are particular to another zone, "+needsSubnet, v.Zone)
	}
	return nil
}

// filterExcludesZone reports whether a subnet filter clearly matches nothing in a zone other than the
// spec's own.
func (c config) filterExcludesZone(f machinev1.Filter, zone string) bool {
	some := func(is func(value string) bool) bool { return slices.ContainsFunc(f.Values, is) }
	own := c.Placement.AvailabilityZone
	switch {
	case some(func(v string) bool { return strings.Contains(v, zone) }):
		return false
	case own != "" && !some(func(v string) bool { return !strings.Contains(v, own) }):
		return true
	case some(func(v string) bool { return strings.ContainsAny(v, "*?") }):
		return false
	}
	switch f.Name {
	case "availability-zone", "availabilityZone":
		return true
	case nameFilter, "subnet-id", "subnet-arn", "cidr-block", "cidr", "cidrBlock", "availability-zone-id",
		"availabilityZoneId":
		return len(f.Values) == 1
	}
	return false
}

// subnetReference returns a reference to the subnet with that ID or Name tag. It keeps the spec's
// filter on the VPC, because names repeat between VPCs.
func (c config) subnetReference(name string) machinev1.AWSResourceReference {
	if subnetID.MatchString(name) {
		return machinev1.AWSResourceReference{ID: &name}
	}
	filters := slices.DeleteFunc(slices.Clone(c.Subnet.Filters), func(f machinev1.Filter) bool {
		return f.Name != "vpc-id"
	})
	return machinev1.AWSResourceReference{Filters: append(filters,
		machinev1.Filter{Name: nameFilter, Values: []string{name}})}
}
