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

// What EC2 gives a gp3 volume that asks for nothing.
const (
	gp3IOPS       = 3000
	gp3Throughput = 125
)

// Canonical rewrites only the fields that have two spellings, so a field that it
// does not know of counts as a difference.
func (provider) Canonical(m cloud.Machine) string {
	c, _ := parse(m)
	if !c.decoded {
		return cloud.UnreadableForm(m.ProviderSpec)
	}
	c.TypeMeta, c.ObjectMeta = metav1.TypeMeta{Kind: cmp.Or(c.Kind, specKind)}, metav1.ObjectMeta{}
	c.CredentialsSecret = &corev1.LocalObjectReference{Name: cmp.Or(value(c.CredentialsSecret).Name, usualCredentials)}
	c.UserDataSecret = sdkutil.Optional(value(c.UserDataSecret))
	c.AMI, c.IAMInstanceProfile = plainRef(c.AMI), new(plainRef(value(c.IAMInstanceProfile)))
	c.KeyName = sdkutil.Optional(value(c.KeyName))
	c.Tags = c.plainTags(c.Tags)
	c.BlockDevices = plainDevices(c.BlockDevices)
	if cmp.Or(value(value(c.CPUOptions).ConfidentialCompute),
		machinev1.AWSConfidentialComputePolicyDisabled) == machinev1.AWSConfidentialComputePolicyDisabled {
		c.CPUOptions = nil
	}
	c.normaliseNetwork()
	c.normalisePlacement()
	c.normaliseMarket()
	return cloud.Form(c.AWSMachineProviderConfig)
}

func (c config) normaliseNetwork() {
	c.Subnet = plainRef(c.Subnet)
	for n, group := range c.SecurityGroups {
		c.SecurityGroups[n] = plainRef(group)
	}
	c.SecurityGroups, c.LoadBalancers = cloud.Unordered(c.SecurityGroups), cloud.Unordered(c.LoadBalancers)
	c.NetworkInterfaceType = cmp.Or(c.NetworkInterfaceType, machinev1.AWSENANetworkInterfaceType)
}

func (c config) normalisePlacement() {
	p := &c.Placement
	p.Region, p.Tenancy = c.region(), cmp.Or(p.Tenancy, machinev1.DefaultTenancy)
	if idOf(c.Subnet) != "" {
		p.AvailabilityZone = "" // The subnet decides.
	}
	c.PlacementGroupPartition = sdkutil.Optional(value(c.PlacementGroupPartition))
	switch host := value(p.Host).DedicatedHost; {
	case c.dynamicHost():
		host.DynamicHostAllocation = &machinev1.DynamicHostAllocationSpec{Tags: new(c.plainTags(c.ownHostTags()))}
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
	c.MarketType, c.SpotMarketOptions = cmp.Or(c.MarketType,
		machinev1.MarketTypeSpot), &machinev1.SpotMarketOptions{MaxPrice: &price}
}

// plainRef keeps only what a reference goes by.
func plainRef(ref machinev1.AWSResourceReference) machinev1.AWSResourceReference {
	if idOf(ref) != "" {
		return machinev1.AWSResourceReference{ID: ref.ID}
	}
	for n, f := range ref.Filters {
		ref.Filters[n].Values = cloud.Unordered(f.Values)
	}
	return machinev1.AWSResourceReference{ARN: sdkutil.Optional(value(ref.ARN)), Filters: cloud.Unordered(ref.Filters)}
}

// plainTags returns the tags that would be sent, but for those that name the Machine.
func (c config) plainTags(own []machinev1.TagSpecification) (tags []machinev1.TagSpecification) {
	for _, t := range tagList(c.tagsWith(own)) {
		if !isIdentity(*t.Key) {
			tags = append(tags, machinev1.TagSpecification{Name: *t.Key, Value: *t.Value})
		}
	}
	return tags
}

func plainDevices(devices []machinev1.BlockDeviceMappingSpec) []machinev1.BlockDeviceMappingSpec {
	devices = slices.DeleteFunc(devices, skipped)
	for n, d := range devices {
		plain := machinev1.BlockDeviceMappingSpec{DeviceName: sdkutil.Optional(value(d.DeviceName))}
		switch {
		case d.EBS != nil:
			plain.EBS = plainVolume(*d.EBS)
		case d.NoDevice != nil:
			plain.NoDevice = new("")
		default:
			plain.VirtualName = d.VirtualName
		}
		devices[n] = plain
	}
	return cloud.Unordered(devices)
}

func plainVolume(ebs machinev1.EBSBlockDeviceSpec) *machinev1.EBSBlockDeviceSpec {
	sent := volume(ebs)
	plain := &machinev1.EBSBlockDeviceSpec{
		Encrypted:     new(value(sent.Encrypted)),
		KMSKey:        machinev1.AWSResourceReference{ID: sent.KmsKeyId},
		Iops:          new(int64(value(sent.Iops))),
		ThroughputMib: new(value(sent.Throughput)),
		VolumeSize:    new(value(ebs.VolumeSize)),
		VolumeType:    new(value(ebs.VolumeType)),
	}
	if *plain.VolumeType == "gp3" {
		plain.Iops, plain.ThroughputMib = new(cmp.Or(*plain.Iops, gp3IOPS)), new(cmp.Or(*plain.ThroughputMib,
			gp3Throughput))
	}
	return plain
}
