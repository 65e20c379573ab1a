package azure

import (
	"encoding/json"
	"regexp"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

var zoneName = regexp.MustCompile(`^[1-9]$`)

// WarnsEarly is false: as in the original, a rebalance recommendation counts as the notice itself.
func (provider) WarnsEarly() bool { return false }

func (provider) VariantOf(m cloud.Machine) cloud.Variant {
	c, _ := parse(m)
	return cloud.Variant{InstanceType: c.spec.VMSize, Zone: c.spec.Zone, Subnet: c.spec.Subnet,
		OnDemand: c.spec.SpotVMOptions == nil}
}

func (p provider) Vary(m cloud.Machine, v cloud.Variant) (json.RawMessage, error) {
	c, err := parse(m)
	s := c.spec
	switch {
	case !c.decoded:
		return nil, err
	case v.Zone == "" || v.Zone == s.Zone:
	case s.AvailabilitySet != "":
		return nil, cloud.InvalidField("availabilitySet", "a VM in an availability set cannot be put in zone %s",
			v.Zone)
	case !zoneName.MatchString(v.Zone):
		return nil, cloud.InvalidField("zone", `Azure's zones are numbers such as "1", not %q`, v.Zone)
	}
	var changes cloud.Defaults
	changes.Change("vmSize", s.VMSize, v.InstanceType)
	changes.Change("zone", s.Zone, v.Zone)
	changes.Change("subnet", s.Subnet, v.Subnet)
	if v.Subnet != "" && s.Subnet == "" && m.ClusterID != "" {
		// Admission gives the usual vnet only to a spec that names no subnet.
		changes.Fill("vnet", s.Vnet, cloud.Candidate{Machine: m}.ClusterName()+"-vnet")
	}
	if v.OnDemand && s.SpotVMOptions != nil {
		changes.Remove("spotVMOptions")
	}
	return sdkutil.Edit(p, m, changes)
}
