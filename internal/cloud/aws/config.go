package aws

import (
	"cmp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// A config is a decoded providerSpec and the Machine that it is for.
type config struct {
	*machinev1.AWSMachineProviderConfig
	machine cloud.Machine
	found   cloud.Findings
	// decoded is false when the spec could be read only in part.
	decoded bool
}

// parse returns as much of the config as it could read, even with an error.
func parse(m cloud.Machine) (config, error) {
	c := config{machine: m}
	c.AWSMachineProviderConfig, c.found = cloud.Read[machinev1.AWSMachineProviderConfig](m.ProviderSpec)
	c.decoded = c.found.Err() == nil
	if c.decoded {
		c.found = append(c.found, validate(c)...)
	}
	return c, c.found.Err()
}

func (c config) platform() configv1.AWSPlatformStatus { return value(c.machine.Platform.Status.AWS) }

func (c config) region() string { return cmp.Or(c.Placement.Region, c.platform().Region) }

func (c config) spot() bool {
	return c.SpotMarketOptions != nil || c.MarketType == machinev1.MarketTypeSpot
}

// dedicatedHost is zero when the spec asks for no particular host.
func (c config) dedicatedHost() machinev1.DedicatedHost {
	return value(value(c.Placement.Host).DedicatedHost)
}

// dynamicHost reports whether the launch allocates a host of its own.
func (c config) dynamicHost() bool {
	return value(c.dedicatedHost().AllocationStrategy) == machinev1.AllocationStrategyDynamic
}

// memberships returns the load balancers as "type/name". Machines store these names, so the format
// never changes.
func (c config) memberships() []string {
	var names []string
	for _, lb := range c.LoadBalancers {
		if name := string(lb.Type) + "/" + lb.Name; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// namesRootDevice reports whether a block device takes the image's root device name.
func (c config) namesRootDevice() bool {
	return slices.ContainsFunc(c.BlockDevices, func(d machinev1.BlockDeviceMappingSpec) bool {
		return d.EBS != nil && value(d.DeviceName) == ""
	})
}

// idOf returns a reference's ID, or "" if the reference uses filters. Manifests spell an unset ID both
// as null and as "".
func idOf(ref machinev1.AWSResourceReference) string { return value(ref.ID) }

// value returns what p points to, or zero.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
