package aws

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// These patterns match the values that Cluster API's AWS provider accepts.
var (
	infraTagText = regexp.MustCompile(`^[a-zA-Z0-9\s_.:=+@/-]*$`)
	infraHostID  = regexp.MustCompile(`^h-[0-9a-f]{17}$`)
)

// The sizes of a volume in GiB: the least that an AWSMachine allows, and OpenShift's usual.
const minVolumeSize, usualVolumeSize = 8, 120

func (provider) ToInfra(m cloud.Machine, context cloud.InfraContext) (cloud.InfraSpec, cloud.Findings) {
	c, _ := parse(m)
	if !c.decoded {
		return cloud.InfraSpec{}, c.found
	}
	// Parse's warnings name the fields that have no effect. Those fields are not converted.
	f := &findings{c.found}
	f.compareWithCluster(c, context)
	if f.Withdraw("metadata") {
		f.Refuse("metadata", "an AWSMachine has no place for it")
	}
	spec := fixedInfra(c)
	spec.InstanceType = c.InstanceType
	spec.SSHKeyName = new(value(c.KeyName))
	spec.CPUOptions.ConfidentialCompute = value(value(c.CPUOptions).ConfidentialCompute)
	spec.MetadataOptions.Tokens = string(cmp.Or(httpTokens[c.MetadataServiceOptions.Authentication],
		types.HttpTokensStateOptional))
	if c.MetadataServiceOptions.Authentication == "" {
		f.Warn("metadataServiceOptions.authentication",
			"not set, so Cluster API allows IMDSv1, on a running instance too; set Required to prevent that")
	}
	spec.AMI.ID = f.referenceTo("ami", c.AMI).ID
	spec.IAMInstanceProfile = f.referenceTo("iamInstanceProfile", value(c.IAMInstanceProfile)).ID
	if len(c.AMI.Filters) > 0 {
		f.refuseInstead("ami.filters", "Cluster API takes an image only by id")
	}
	spec.AdditionalTags = f.tagsTo("tags", c.Tags, m.ClusterID)
	if !context.NoLaunch {
		f.checkLaunchableNetwork(c, context)
		f.checkInfraTagCount(spec.AdditionalTags, decodeLeniently[infraCluster](context.Cluster), m.ClusterID)
	}

	spec.Subnet = f.referenceTo("subnet", c.Subnet)
	spec.PublicIP = c.PublicIP
	spec.NetworkInterfaceType = interfaceTypes[c.NetworkInterfaceType]
	for n, group := range c.SecurityGroups {
		spec.SecurityGroups = append(spec.SecurityGroups, f.referenceTo(fmt.Sprintf("securityGroups[%d]", n), group))
	}
	f.volumesTo(&spec, c.BlockDevices)
	f.placementTo(&spec, c)
	spec.MarketType, spec.CapacityReservationID = c.MarketType, c.CapacityReservationID
	if c.SpotMarketOptions != nil {
		spec.SpotMarketOptions = &infraSpot{value(c.SpotMarketOptions.MaxPrice)}
	}
	return cloud.InfraSpec{Spec: encode(spec), FailureDomain: c.Placement.AvailabilityZone,
		UserDataSecret: value(c.UserDataSecret).Name}, f.Findings
}

// fixedInfra returns the fields that a providerSpec cannot express, with the values that the Machine
// API launches with.
func fixedInfra(c config) infraSpec {
	spec := infraSpec{
		Ignition:        &infraIgnition{StorageType: plainUserData},
		MetadataOptions: infraMetadata{Endpoint: enabled, IPv6: disabled, HopLimit: 1, Tags: disabled},
	}
	if (launch{config: c}).dualStack() {
		spec.PrivateDNSName = infraDNSName{AAAARecord: true, ARecord: true,
			HostnameType: string(types.HostnameTypeResourceName)}
		spec.MetadataOptions.IPv6, spec.AssignPrimaryIPv6 = enabled, disabled
	}
	if c.platform().IPFamily == configv1.DualStackIPv6Primary {
		spec.AssignPrimaryIPv6 = enabled
	}
	return spec
}

// refuseInstead refuses a field, and drops any earlier finding about that field.
func (f *findings) refuseInstead(path, format string, args ...any) {
	f.Withdraw(path)
	f.Refuse(path, format, args...)
}

// compareWithCluster checks the fields that Cluster API sets once, on the AWSCluster, for all Machines.
func (f *findings) compareWithCluster(c config, context cloud.InfraContext) {
	cluster := decodeLeniently[infraCluster](context.Cluster)
	switch region := cmp.Or(cluster.Region, c.platform().Region); {
	case c.region() == "":
		f.Withdraw("placement.region")
	case region != "" && c.region() != region:
		f.refuseInstead("placement.region", "is %s, but Cluster API launches in %s", c.region(), region)
	}

	switch name, want := value(c.CredentialsSecret).Name, cmp.Or(context.Credentials, usualCredentials); {
	case cluster.identityProblem(context.Credentials) != "":
		f.Refuse("credentialsSecret", "%s", cluster.identityProblem(context.Credentials))
	case name == "":
		f.Warn("credentialsSecret", "not set; Cluster API's identity must be in the same account as Muster's")
	case name != want:
		f.Refuse("credentialsSecret.name", "is %q, but Cluster API has one identity, which stands for %q", name, want)
	}

	theirs := config{
		AWSMachineProviderConfig: &machinev1.AWSMachineProviderConfig{LoadBalancers: cluster.balancers()},
	}.memberships()
	switch ours := c.memberships(); {
	case !context.ControlPlane && len(ours) > 0:
		f.Refuse("loadBalancers", "Cluster API puts only control-plane Machines behind load balancers")
	case context.Cluster == nil && len(ours) > 0:
		f.Refuse("loadBalancers", "must be the AWSCluster's, and there is none to compare them with")
	case context.ControlPlane &&
		!slices.Equal(slices.Sorted(slices.Values(ours)), slices.Sorted(slices.Values(theirs))):
		f.Refuse("loadBalancers", "are %v, but the AWSCluster's are %v", ours, theirs)
	case len(ours) > 0:
		f.Warn("loadBalancers",
			"Cluster API joins and leaves them only for a Machine labelled cluster.x-k8s.io/control-plane")
	}

	for _, t := range c.platform().ResourceTags {
		own := slices.ContainsFunc(c.Tags, func(own machinev1.TagSpecification) bool { return own.Name == t.Key })
		got, ok := cluster.AdditionalTags[t.Key]
		fromCluster := ok && got == t.Value
		if !own && !fromCluster {
			f.Add(cloud.SeverityWarning, cloud.SpecPath,
				"Cluster API adds the Infrastructure's tag %q only if the AWSCluster's additionalTags has it", t.Key)
		}
	}
}

func (f *findings) referenceTo(path string, ref machinev1.AWSResourceReference) infraReference {
	if value(ref.ARN) != "" {
		f.refuseInstead(path+".arn", "Cluster API takes no ARN here")
	}
	if id := idOf(ref); id != "" || len(ref.Filters) == 0 {
		return infraReference{ID: id}
	}
	return infraReference{Filters: ref.Filters}
}

// tagHasEffect reports whether a tag in a providerSpec has an effect in the Machine API.
func tagHasEffect(key, value, clusterID string) bool {
	if !isIdentityTag(key) {
		return true
	}
	return key == clusterTagPrefix+clusterID && value == owned
}

func (f *findings) tagsTo(path string, tags []machinev1.TagSpecification, clusterID string) map[string]string {
	out := map[string]string{}
	for n, t := range slices.Backward(tags) {
		if !tagHasEffect(t.Name, t.Value, clusterID) {
			continue
		}
		out[t.Name] = t.Value
		if !infraTagText.MatchString(t.Name + t.Value) {
			f.Refuse(fmt.Sprintf("%s[%d]", path, n),
				"Cluster API allows only letters, digits, spaces and _.:/=+-@ in a tag")
		}
	}
	return out
}

// infraOwnTags is how many tags Cluster API gives every instance. The cluster's tag is one of them.
const infraOwnTags = 5

func (f *findings) checkInfraTagCount(own map[string]string, cluster infraCluster, clusterID string) {
	tags := maps.Clone(own)
	maps.Copy(tags, cluster.AdditionalTags)
	delete(tags, clusterTagPrefix+clusterID)
	if n := len(tags) + infraOwnTags; n > maxTags {
		f.refuseInstead("tags", "make %d with the AWSCluster's and Cluster API's own; EC2 allows %d", n, maxTags)
	}
}

func (f *findings) volumesTo(spec *infraSpec, devices []machinev1.BlockDeviceMappingSpec) {
	for n, d := range devices {
		path := fmt.Sprintf("blockDevices[%d]", n)
		if d.NoDevice != nil {
			f.refuseInstead(path+".noDevice", "Cluster API cannot suppress an image's device")
		}
		if value(d.VirtualName) != "" {
			f.refuseInstead(path+".virtualName", "Cluster API cannot map an instance store")
		}
		if d.EBS == nil {
			continue
		}
		// This is the volume that a launch would ask for.
		ebs := volumeRequest(*d.EBS)
		v := infraVolume{
			DeviceName: value(d.DeviceName), Size: int64(value(ebs.VolumeSize)), Type: string(ebs.VolumeType),
			IOPS: int64(value(ebs.Iops)), Throughput: value(ebs.Throughput), Encrypted: ebs.Encrypted,
			EncryptionKey: value(ebs.KmsKeyId),
		}
		if v.EncryptionKey != "" && !value(v.Encrypted) {
			v.Encrypted = new(true)
			f.Warn(path+".ebs.encrypted", "becomes true, because Cluster API encrypts any volume that has a key")
		}
		if v.Size == 0 {
			v.Size = usualVolumeSize
			f.Warn(path+".ebs.volumeSize", "not set, and Cluster API needs one, so it becomes %d", usualVolumeSize)
		} else if v.Size < minVolumeSize {
			f.refuseInstead(path+".ebs.volumeSize", "Cluster API needs at least %d", minVolumeSize)
		}
		if v.DeviceName == "" {
			spec.RootVolume = &v
			continue
		}
		if f.Withdraw(path + ".ebs.deleteOnTermination") {
			f.Refuse(path+".ebs.deleteOnTermination", "Cluster API always deletes a volume with its instance")
		}
		spec.NonRootVolumes = append(spec.NonRootVolumes, v)
	}
}

func (f *findings) placementTo(spec *infraSpec, c config) {
	spec.Tenancy = c.Placement.Tenancy
	spec.PlacementGroupName = c.PlacementGroupName
	spec.PlacementGroupPartition = value(c.PlacementGroupPartition)
	affinity := cmp.Or(value(value(c.Placement.Host).Affinity), machinev1.HostAffinityAnyAvailable)
	spec.HostAffinity, spec.HostID = affinities[affinity], c.dedicatedHost().ID
	const path = "placement.host."
	if strings.HasPrefix(spec.HostID, "h-") && !infraHostID.MatchString(spec.HostID) {
		f.Refuse(path+"dedicatedHost.id", "Cluster API needs h- and 17 hexadecimal digits")
	}
	if !c.dynamicHost() {
		return
	}
	if affinity != machinev1.HostAffinityDedicatedHost {
		f.Refuse(path+"affinity", "Cluster API allocates a host only with affinity DedicatedHost")
	}
	spec.DynamicHostAllocation = &infraHostAllocation{f.tagsTo(path+"dedicatedHost.dynamicHostAllocation.tags",
		c.ownHostTags(), c.machine.ClusterID)}
}
