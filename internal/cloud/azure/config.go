package azure

import (
	"cmp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// A config is a Machine and its decoded providerSpec.
type config struct {
	cloud.Machine
	spec  *machinev1.AzureMachineProviderSpec
	found cloud.Findings
	// decoded is false when the spec could be read only in part.
	decoded bool
}

// parse returns as much as it could read, even with an error.
func parse(m cloud.Machine) (*config, error) {
	c := &config{Machine: m}
	c.spec, c.found = cloud.Read[machinev1.AzureMachineProviderSpec](m.ProviderSpec)
	c.decoded = c.found.Err() == nil
	if c.decoded {
		c.validate()
	}
	return c, c.found.Err()
}

// refuseIf records an error in a field if bad is true.
func (c *config) refuseIf(bad bool, path, format string, args ...any) *cloud.Finding {
	if !bad {
		return nil
	}
	return c.found.Refuse(path, format, args...)
}

// warnIgnoredIf warns that a field has no effect, if ignored is true.
func (c *config) warnIgnoredIf(ignored bool, path, why string) {
	if ignored {
		c.found.Warn(path, "has no effect %s", why)
	}
}

// checkOneOf refuses a value that is set and not allowed.
func checkOneOf[T, Allowed ~string](c *config, path string, value T, allowed ...Allowed) *cloud.Finding {
	unknown := value != "" && !slices.Contains(allowed, Allowed(value))
	return c.refuseIf(unknown, path, "%q is not one of %v", value, allowed)
}

// place is the VM's resource group, or "" when the account implies it.
func (c *config) place() string {
	if strings.EqualFold(c.Place, c.spec.ResourceGroup) {
		return c.spec.ResourceGroup // This keeps the author's upper and lower case.
	}
	return cmp.Or(c.Place, c.spec.ResourceGroup)
}

func (c *config) windows() bool { return c.spec.OSDisk.OSType == "Windows" }

// The names below are the original's, so that either controller finds what the
// other made.

const nicSuffix = "-nic"

func (c *config) nicName() string { return c.Name + nicSuffix }

func (c *config) osDiskName() string { return c.Name + "_OSDisk" }

func (c *config) dataDiskName(d machinev1.DataDisk) string { return c.Name + "_" + d.NameSuffix }

// clusterNames returns the infrastructure name and then the cluster ID, without a duplicate. The two
// are nearly always equal.
func (c *config) clusterNames() []string {
	return slices.Compact([]string{cmp.Or(c.Platform.InfrastructureName, c.ClusterID), c.ClusterID})
}

func (c *config) publicIPName(cluster string) string { return cluster + "-" + c.Name }

// ownSetName names the availability set of the Machine's MachineSet, or is "".
func (c *config) ownSetName() string {
	if c.Set == "" {
		return ""
	}
	name := c.Set
	if !strings.HasPrefix(name, c.ClusterID) {
		name = c.ClusterID + "_" + name
	}
	return name[:min(len(name), 77)] + "-as"
}
