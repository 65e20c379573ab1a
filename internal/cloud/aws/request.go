package aws

import (
	"cmp"
	"encoding/base64"
	"maps"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// A launch is everything that one RunInstances request is built from.
type launch struct {
	config
	choices  choices
	token    string
	userData []byte
	// host is the dedicated host, supplied or allocated.
	host string
	// owners has the owner at each position of a batch. It is nil for a single launch.
	owners []string
}

func (l launch) count() int { return max(len(l.owners), 1) }

func (l launch) creationTags() map[string]string {
	tags := l.launchTags(l.token, l.host)
	if l.owners != nil {
		delete(tags, nameTag)
		delete(tags, cloud.OwnerTag)
		maps.Copy(tags, batchTags(l.owners))
	}
	return tags
}

// input builds the request from the launch alone, because EC2 rejects a replay that differs at all.
func (l launch) input() *ec2.RunInstancesInput {
	tags := tagList(l.creationTags())
	return &ec2.RunInstancesInput{
		ClientToken:                      new(l.token),
		MinCount:                         new(int32(1)),
		MaxCount:                         new(int32(l.count())),
		ImageId:                          new(l.choices.Image),
		InstanceType:                     types.InstanceType(l.InstanceType),
		KeyName:                          sdkutil.Optional(value(l.KeyName)),
		UserData:                         sdkutil.Optional(base64.StdEncoding.EncodeToString(l.userData)),
		IamInstanceProfile:               l.instanceProfile(),
		NetworkInterfaces:                []types.InstanceNetworkInterfaceSpecification{l.networkInterface()},
		PrivateDnsNameOptions:            l.hostnames(),
		BlockDeviceMappings:              l.blockDevices(),
		Placement:                        l.placement(),
		InstanceMarketOptions:            l.market(),
		CapacityReservationSpecification: l.reservation(),
		CpuOptions:                       l.cpuOptions(),
		MetadataOptions:                  l.metadataOptions(),
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeInstance, Tags: tags},
			{ResourceType: types.ResourceTypeVolume, Tags: tags},
		},
	}
}

func (l launch) instanceProfile() *types.IamInstanceProfileSpecification {
	ref := value(l.IAMInstanceProfile)
	if name := idOf(ref); name != "" {
		return &types.IamInstanceProfileSpecification{Name: &name}
	}
	return sdkutil.Optional(types.IamInstanceProfileSpecification{Arn: sdkutil.Optional(value(ref.ARN))})
}

var interfaceTypes = map[machinev1.AWSNetworkInterfaceType]string{
	machinev1.AWSENANetworkInterfaceType: "interface",
	machinev1.AWSEFANetworkInterfaceType: "efa",
}

func (l launch) networkInterface() types.InstanceNetworkInterfaceSpecification {
	nic := types.InstanceNetworkInterfaceSpecification{
		DeviceIndex:         new(int32(0)),
		DeleteOnTermination: new(true),
		SubnetId:            new(l.choices.Subnet),
		Groups:              l.choices.Groups,
		InterfaceType:       sdkutil.Optional(interfaceTypes[l.NetworkInterfaceType]),
	}
	if l.choices.Carrier {
		nic.AssociateCarrierIpAddress = l.PublicIP
	} else {
		nic.AssociatePublicIpAddress = l.PublicIP
	}
	if l.platform().IPFamily == configv1.DualStackIPv6Primary {
		nic.PrimaryIpv6, nic.Ipv6AddressCount = new(true), new(int32(1))
	}
	return nic
}

func (l launch) dualStack() bool {
	family := l.platform().IPFamily
	return family == configv1.DualStackIPv4Primary || family == configv1.DualStackIPv6Primary
}

func (l launch) hostnames() *types.PrivateDnsNameOptionsRequest {
	if !l.dualStack() {
		return nil
	}
	return &types.PrivateDnsNameOptionsRequest{
		HostnameType:                    types.HostnameTypeResourceName,
		EnableResourceNameDnsARecord:    new(true),
		EnableResourceNameDnsAAAARecord: new(true),
	}
}

var httpTokens = map[machinev1.MetadataServiceAuthentication]types.HttpTokensState{
	machinev1.MetadataServiceAuthenticationRequired: types.HttpTokensStateRequired,
	machinev1.MetadataServiceAuthenticationOptional: types.HttpTokensStateOptional,
}

func (l launch) metadataOptions() *types.InstanceMetadataOptionsRequest {
	options := types.InstanceMetadataOptionsRequest{HttpTokens: httpTokens[l.MetadataServiceOptions.Authentication]}
	if l.dualStack() {
		options.HttpProtocolIpv6 = types.InstanceMetadataProtocolStateEnabled
	}
	return sdkutil.Optional(options)
}

var sevSNP = map[machinev1.AWSConfidentialComputePolicy]types.AmdSevSnpSpecification{
	machinev1.AWSConfidentialComputePolicySEVSNP:   types.AmdSevSnpSpecificationEnabled,
	machinev1.AWSConfidentialComputePolicyDisabled: types.AmdSevSnpSpecificationDisabled,
}

func (l launch) cpuOptions() *types.CpuOptionsRequest {
	return sdkutil.Optional(types.CpuOptionsRequest{AmdSevSnp: sevSNP[value(value(l.CPUOptions).ConfidentialCompute)]})
}

// isEmptyDevice reports whether a block device asks for nothing.
func isEmptyDevice(d machinev1.BlockDeviceMappingSpec) bool {
	return d.EBS == nil && d.NoDevice == nil && value(d.VirtualName) == ""
}

func (l launch) blockDevices() []types.BlockDeviceMapping {
	var mappings []types.BlockDeviceMapping
	for _, d := range l.BlockDevices {
		mapping := types.BlockDeviceMapping{DeviceName: new(cmp.Or(value(d.DeviceName), l.choices.RootDevice))}
		switch {
		case isEmptyDevice(d):
			continue
		case d.EBS != nil:
			mapping.Ebs = volumeRequest(*d.EBS)
		case d.NoDevice != nil:
			mapping.NoDevice = new("")
		default:
			mapping.VirtualName = d.VirtualName
		}
		mappings = append(mappings, mapping)
	}
	return mappings
}

func takesIOPS(kind types.VolumeType) bool {
	return kind == types.VolumeTypeIo1 || kind == types.VolumeTypeIo2 || kind == types.VolumeTypeGp3
}

// volumeRequest leaves out zeros and empty strings, which manifests use for "unset".
func volumeRequest(ebs machinev1.EBSBlockDeviceSpec) *types.EbsBlockDevice {
	v := &types.EbsBlockDevice{
		DeleteOnTermination: new(true),
		Encrypted:           ebs.Encrypted,
		KmsKeyId:            sdkutil.Optional(cmp.Or(idOf(ebs.KMSKey), value(ebs.KMSKey.ARN))),
		VolumeSize:          sdkutil.Optional(int32(value(ebs.VolumeSize))),
		VolumeType:          types.VolumeType(value(ebs.VolumeType)),
	}
	if takesIOPS(v.VolumeType) {
		v.Iops = sdkutil.Optional(int32(value(ebs.Iops)))
	}
	if v.VolumeType == types.VolumeTypeGp3 {
		v.Throughput = sdkutil.Optional(value(ebs.ThroughputMib))
	}
	return v
}

var affinities = map[machinev1.HostAffinity]string{
	machinev1.HostAffinityAnyAvailable:  "default",
	machinev1.HostAffinityDedicatedHost: "host",
}

func (l launch) placement() *types.Placement {
	return &types.Placement{
		AvailabilityZone: new(l.choices.Zone),
		Tenancy:          types.Tenancy(l.Placement.Tenancy),
		GroupName:        sdkutil.Optional(l.PlacementGroupName),
		PartitionNumber:  sdkutil.Optional(value(l.PlacementGroupPartition)),
		Affinity:         sdkutil.Optional(affinities[value(value(l.Placement.Host).Affinity)]),
		HostId:           sdkutil.Optional(l.host),
	}
}

func (l launch) market() *types.InstanceMarketOptionsRequest {
	switch {
	case l.MarketType == machinev1.MarketTypeCapacityBlock:
		return &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeCapacityBlock}
	case !l.spot():
		return nil
	}
	// The request is one-time, because a persistent one would launch a second instance that no Machine
	// knows of.
	return &types.InstanceMarketOptionsRequest{
		MarketType: types.MarketTypeSpot,
		SpotOptions: &types.SpotMarketOptions{
			SpotInstanceType:             types.SpotInstanceTypeOneTime,
			InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
			MaxPrice:                     sdkutil.Optional(value(value(l.SpotMarketOptions).MaxPrice)),
		},
	}
}

func (l launch) reservation() *types.CapacityReservationSpecification {
	if l.CapacityReservationID == "" {
		return nil
	}
	return &types.CapacityReservationSpecification{
		CapacityReservationTarget: &types.CapacityReservationTarget{
			CapacityReservationId: new(l.CapacityReservationID),
		},
	}
}
