package aws

import (
	"cmp"
	"slices"
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// These are EC2's defaults for a gp3 volume.
const (
	gp3IOPS       = 3000
	gp3Throughput = 125
)

// Canonical rewrites only the fields in which two values can mean the same. Any other field is
// compared as it is.
func (provider) Canonical(m cloud.Machine) string {
	c, _ := parse(m)
	if !c.decoded {
		return sdkutil.CanonicalUnreadable(m.ProviderSpec)
	}
	c.TypeMeta, c.ObjectMeta = metav1.TypeMeta{Kind: cmp.Or(c.Kind, specKind)}, metav1.ObjectMeta{}
	c.CredentialsSecret = &corev1.LocalObjectReference{Name: cmp.Or(value(c.CredentialsSecret).Name, usualCredentials)}
	c.UserDataSecret = sdkutil.Optional(value(c.UserDataSecret))
	c.AMI = normalRef(c.AMI)
	c.IAMInstanceProfile = new(normalRef(value(c.IAMInstanceProfile)))
	c.KeyName = sdkutil.Optional(value(c.KeyName))
	c.Tags = c.normalTags(c.Tags)
	c.BlockDevices = normalDevices(c.BlockDevices)
	confidential := value(value(c.CPUOptions).ConfidentialCompute)
	if confidential == "" || confidential == machinev1.AWSConfidentialComputePolicyDisabled {
		c.CPUOptions = nil
	}
	c.normaliseNetwork()
	c.normalisePlacement()
	c.normaliseMarket()
	return sdkutil.Canonical(c.AWSMachineProviderConfig)
}

func (c config) normaliseNetwork() {
	c.Subnet = normalRef(c.Subnet)
	for n, group := range c.SecurityGroups {
		c.SecurityGroups[n] = normalRef(group)
	}
	c.SecurityGroups = sdkutil.Unordered(c.SecurityGroups)
	c.LoadBalancers = sdkutil.Unordered(c.LoadBalancers)
	c.NetworkInterfaceType = cmp.Or(c.NetworkInterfaceType, machinev1.AWSENANetworkInterfaceType)
}

func (c config) normalisePlacement() {
	p := &c.Placement
	p.Region = c.region()
	p.Tenancy = cmp.Or(p.Tenancy, machinev1.DefaultTenancy)
	if idOf(c.Subnet) != "" {
		p.AvailabilityZone = "" // The subnet decides the zone.
	}
	c.PlacementGroupPartition = sdkutil.Optional(value(c.PlacementGroupPartition))
	switch host := value(p.Host).DedicatedHost; {
	case c.dynamicHost():
		host.DynamicHostAllocation = &machinev1.DynamicHostAllocationSpec{Tags: new(c.normalTags(c.ownHostTags()))}
	case host != nil && host.AllocationStrategy == nil:
		host.AllocationStrategy = new(machinev1.AllocationStrategyUserProvided)
	}
}

func (c config) normaliseMarket() {
	if !c.spot() {
		c.MarketType = cmp.Or(c.MarketType, machinev1.MarketTypeOnDemand)
		return
	}
	price := value(value(c.SpotMarketOptions).MaxPrice)
	if amount, err := strconv.ParseFloat(price, 64); err == nil && decimal.MatchString(price) {
		price = strconv.FormatFloat(amount, 'f', -1, 64)
	}
	c.MarketType = cmp.Or(c.MarketType, machinev1.MarketTypeSpot)
	c.SpotMarketOptions = &machinev1.SpotMarketOptions{MaxPrice: &price}
}

// normalRef keeps only the parts of a reference that a launch uses.
func normalRef(ref machinev1.AWSResourceReference) machinev1.AWSResourceReference {
	if idOf(ref) != "" {
		return machinev1.AWSResourceReference{ID: ref.ID}
	}
	for n, f := range ref.Filters {
		ref.Filters[n].Values = sdkutil.Unordered(f.Values)
	}
	return machinev1.AWSResourceReference{ARN: sdkutil.Optional(value(ref.ARN)),
		Filters: sdkutil.Unordered(ref.Filters)}
}

// normalTags returns the tags that would be sent, except those that identify the Machine.
func (c config) normalTags(own []machinev1.TagSpecification) (tags []machinev1.TagSpecification) {
	for _, t := range tagList(c.tagsWith(own)) {
		if !isIdentityTag(*t.Key) {
			tags = append(tags, machinev1.TagSpecification{Name: *t.Key, Value: *t.Value})
		}
	}
	return tags
}

func normalDevices(devices []machinev1.BlockDeviceMappingSpec) []machinev1.BlockDeviceMappingSpec {
	devices = slices.DeleteFunc(devices, isEmptyDevice)
	for n, d := range devices {
		normal := machinev1.BlockDeviceMappingSpec{DeviceName: sdkutil.Optional(value(d.DeviceName))}
		switch {
		case d.EBS != nil:
			normal.EBS = normalVolume(*d.EBS)
		case d.NoDevice != nil:
			normal.NoDevice = new("")
		default:
			normal.VirtualName = d.VirtualName
		}
		devices[n] = normal
	}
	return sdkutil.Unordered(devices)
}

func normalVolume(ebs machinev1.EBSBlockDeviceSpec) *machinev1.EBSBlockDeviceSpec {
	sent := volumeRequest(ebs)
	normal := &machinev1.EBSBlockDeviceSpec{
		Encrypted:     new(value(sent.Encrypted)),
		KMSKey:        machinev1.AWSResourceReference{ID: sent.KmsKeyId},
		Iops:          new(int64(value(sent.Iops))),
		ThroughputMib: new(value(sent.Throughput)),
		VolumeSize:    new(value(ebs.VolumeSize)),
		VolumeType:    new(value(ebs.VolumeType)),
	}
	if *normal.VolumeType == "gp3" {
		normal.Iops = new(cmp.Or(*normal.Iops, gp3IOPS))
		normal.ThroughputMib = new(cmp.Or(*normal.ThroughputMib, gp3Throughput))
	}
	return normal
}
