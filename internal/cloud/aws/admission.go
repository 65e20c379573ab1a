package aws

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

var (
	fullReservationID = regexp.MustCompile(`^cr-[0-9a-f]{17}$`)
	fullHostID        = regexp.MustCompile(`^h-[0-9a-f]{8}([0-9a-f]{9})?$`)
)

func (provider) Schema() cloud.Schema {
	return cloud.Schema{
		Type: reflect.TypeFor[machinev1.AWSMachineProviderConfig](),
		// The platform implies the region.
		Implied: []string{"placement.region"},
	}
}

func (p provider) Defaults(m cloud.Candidate) (d cloud.Defaults) {
	c, _ := parse(m.Machine)
	if !c.decoded {
		return nil
	}
	d.Fill("instanceType", c.InstanceType, m.ForArch("m5.large", "m6g.large"))
	d.Fill("placement.region", c.Placement.Region, c.platform().Region)
	spec, _ := p.Parse(m.Machine)
	if m.Admitted {
		// OpenShift's webhook gives a Secret only where the field is absent, and not where it has an empty name.
		m.Expects = func(secret string) bool {
			if secret == usualCredentials {
				return c.CredentialsSecret == nil
			}
			return c.UserDataSecret == nil
		}
	}
	d.FillSecrets(m, spec, usualCredentials)
	return d
}

func (provider) Review(m cloud.Candidate) cloud.Findings {
	c, _ := parse(m.Machine)
	if !c.decoded {
		return c.found
	}
	f := &findings{c.found}
	f.CheckAPIVersion(c.APIVersion, "awsproviderconfig.openshift.io")
	f.reviewPlacement(c, m)
	f.reviewHost(c)
	f.reviewVolumes(c.BlockDevices)
	if c.IAMInstanceProfile == nil {
		f.Warn("iamInstanceProfile", "not set, so the node may be unable to join the cluster")
	}
	if id := c.CapacityReservationID; id != "" && !fullReservationID.MatchString(id) {
		f.Refuse("capacityReservationId", "want cr- and 17 hexadecimal digits, got %q", id).AsInvalid(id)
	}
	if cpu := c.CPUOptions; cpu != nil && value(cpu.ConfidentialCompute) == "" {
		empty := f.Refuse("cpuOptions", "must set a field, or be left out")
		if cpu.ConfidentialCompute == nil {
			empty.AsInvalid("{}").At(originalCPU)
		} else {
			empty.AsInvalid("").At(originalCPU + ".ConfidentialCompute")
		}
	}
	return f.Findings
}

func (f *findings) reviewPlacement(c config, m cloud.Candidate) {
	const zonePath = "placement.availabilityZone"
	region, zone := c.region(), c.Placement.AvailabilityZone
	if region == "" && m.Offline {
		f.Withdraw("placement.region")
	}
	if f.Withdraw(zonePath) {
		f.Warn(zonePath, "%q is not in region %s, so a launch would fail", zone, region)
	} else if zone != "" && !strings.HasPrefix(zone, region) {
		f.Warn(zonePath, "%q is not in region %s; the subnet decides the zone", zone, region)
	}
	if partition := c.PlacementGroupPartition; partition != nil && *partition == 0 {
		f.Refuse("placementGroupPartition", "want 1 to 7, got 0").AsInvalid(*partition)
	}
	if m.ControlPlane && c.Placement.Tenancy == machinev1.HostTenancy {
		f.Refuse("placement.tenancy", "a control-plane Machine cannot run on a dedicated host").
			AsForbidden().At("spec.placement.tenancy")
	}
}

func (f *findings) reviewHost(c config) {
	if c.Placement.Host == nil {
		return
	}
	const path = "placement.host."
	switch affinity := value(c.Placement.Host.Affinity); {
	case c.Placement.Host.Affinity == nil:
		f.Refuse(path+"affinity", "required: AnyAvailable or DedicatedHost").AsRequired().At(originalHost + ".affinity")
	case affinity == "":
		f.Refuse(path+"affinity", "want AnyAvailable or DedicatedHost").AsInvalid("").At(originalHost + ".affinity")
	case affinity == machinev1.HostAffinityAnyAvailable && c.dynamicHost():
		f.Refuse(path+"affinity", "must be DedicatedHost when allocationStrategy is Dynamic").
			AsForbidden().At(originalHost + ".affinity")
	}
	host := c.dedicatedHost()
	if host.ID != "" && !fullHostID.MatchString(host.ID) {
		f.Refuse(path+"dedicatedHost.id", "want h- and 8 or 17 hexadecimal digits, got %q", host.ID).
			AsInvalid(host.ID).At(originalDedicated + ".id")
	}
	if c.dynamicHost() && host.DynamicHostAllocation != nil && len(c.ownHostTags()) == 0 {
		none := f.Refuse(path+"dedicatedHost.dynamicHostAllocation.tags",
			"needs at least one tag, or leave dynamicHostAllocation out")
		if host.DynamicHostAllocation.Tags == nil {
			none.AsRequired().At(originalHostTags)
		} else {
			none.AsInvalid(0).At(originalHostTags)
		}
	}
}

func (f *findings) reviewVolumes(devices []machinev1.BlockDeviceMappingSpec) {
	for n, d := range devices {
		path, ebs := fmt.Sprintf("blockDevices[%d].ebs.throughputMib", n), value(d.EBS)
		switch {
		case ebs.ThroughputMib == nil || ebs.VolumeType == nil:
		case *ebs.VolumeType != "gp3":
			f.Refuse(path, "needs volumeType gp3").AsInvalid(*ebs.ThroughputMib)
		case *ebs.ThroughputMib == 0:
			f.Refuse(path, "want 125 to 2000, got 0").AsInvalid(0)
		}
	}
}
