package aws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// infraFindings have paths below an AWSMachine's spec.
type infraFindings struct{ cloud.Findings }

func (f *infraFindings) block(path, format string, args ...any) {
	f.Add(cloud.SeverityError, strings.TrimSuffix("spec."+path, "."), format, args...)
}

// blockOtherValue blocks a value that is set and differs from the one that the Machine API always uses.
func blockOtherValue[T comparable](f *infraFindings, path string, got, always T) {
	var unset T
	if got != unset && got != always {
		f.block(path, "is %v, and the Machine API always launches with %v", got, always)
	}
}

func (provider) FromInfra(
	infra cloud.InfraSpec, m cloud.Machine, context cloud.InfraContext,
) (json.RawMessage, cloud.Findings) {
	f := new(infraFindings)
	spec, found := cloud.Read[infraSpec](infra.Spec)
	for _, one := range found {
		if one.Severity == cloud.SeverityWarning { // Read warns only of unknown fields.
			one.Message = "the Machine API has no such setting"
		}
		f.block(strings.TrimPrefix(strings.TrimPrefix(one.Path, cloud.SpecPath), "."), "%s", one.Message)
	}
	if found.Err() != nil {
		return nil, f.Findings
	}
	before, _ := parse(m)
	cluster := decodeLeniently[infraCluster](context.Cluster)
	f.checkFixed(*spec, fixedInfra(before))
	if reason := cluster.identityProblem(context.Credentials); reason != "" {
		f.block("", "%s", reason)
	}

	out := machinev1.AWSMachineProviderConfig{
		TypeMeta:     metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: specKind},
		AMI:          infraReference{ID: spec.AMI.ID}.from(),
		InstanceType: spec.InstanceType,
		CPUOptions: sdkutil.Optional(
			machinev1.CPUOptions{ConfidentialCompute: sdkutil.Optional(spec.CPUOptions.ConfidentialCompute)},
		),
		Tags:           f.tagsFrom("additionalTags", spec.AdditionalTags, m.ClusterID),
		UserDataSecret: sdkutil.Optional(corev1.LocalObjectReference{Name: infra.UserDataSecret}),
		KeyName:        sdkutil.Optional(*cmp.Or(spec.SSHKeyName, &cluster.SSHKeyName)),
		PublicIP:       spec.PublicIP,
		Subnet:         f.subnetFrom(*spec, infra.FailureDomain, cluster.Network).from(),
		BlockDevices:   spec.blockDevices(),
		Placement: machinev1.Placement{
			Region: cmp.Or(cluster.Region, before.region()), AvailabilityZone: infra.FailureDomain,
			Tenancy: spec.Tenancy, Host: f.hostFrom(*spec, m.ClusterID),
		},
		PlacementGroupName:      spec.PlacementGroupName,
		PlacementGroupPartition: sdkutil.Optional(spec.PlacementGroupPartition),
		MarketType:              spec.MarketType,
		CapacityReservationID:   spec.CapacityReservationID,
		NetworkInterfaceType:    convertBack(f, "networkInterfaceType", interfaceTypes, spec.NetworkInterfaceType),
		MetadataServiceOptions: machinev1.MetadataServiceOptions{
			Authentication: convertBack(f, "instanceMetadataOptions.httpTokens", httpTokens,
				types.HttpTokensState(spec.MetadataOptions.Tokens)),
		},
	}
	for key, want := range cluster.AdditionalTags {
		inherited := slices.ContainsFunc(before.platform().ResourceTags, func(t configv1.AWSResourceTag) bool {
			return t.Key == key && t.Value == want
		})
		if _, own := spec.AdditionalTags[key]; !own && !inherited {
			f.Add(cloud.SeverityWarning, "spec.additionalTags",
				"the Machine API launches without the AWSCluster's tag %q, unless it is added here", key)
		}
	}
	if spec.IAMInstanceProfile != "" {
		out.IAMInstanceProfile = new(infraReference{ID: spec.IAMInstanceProfile}.from())
	}
	for _, group := range spec.SecurityGroups {
		out.SecurityGroups = append(out.SecurityGroups, group.from())
	}
	if spot := spec.SpotMarketOptions; spot != nil {
		out.SpotMarketOptions = &machinev1.SpotMarketOptions{MaxPrice: sdkutil.Optional(spot.MaxPrice)}
	}
	if context.ControlPlane {
		out.LoadBalancers = cluster.balancers()
	}
	// A Machine that used the controller's own identity goes on doing so.
	if before.InstanceType == "" || value(before.CredentialsSecret).Name != "" {
		out.CredentialsSecret = &corev1.LocalObjectReference{Name: cmp.Or(context.Credentials, usualCredentials)}
	}

	m.ProviderSpec = encode(out)
	after, _ := parse(m)
	if spec.AMI.ID == "" {
		after.found.Withdraw("ami")
		f.block("ami.id", "required, because the Machine API does not look images up as Cluster API does")
	}
	for _, refusal := range after.found.Texts(cloud.SeverityError) {
		f.block("", "the Machine API would refuse %s", refusal)
	}
	return m.ProviderSpec, f.Findings
}

// checkFixed checks the fields that a providerSpec cannot express.
func (f *infraFindings) checkFixed(spec, fixed infraSpec) {
	const metadata = "instanceMetadataOptions."
	blockOtherValue(f, metadata+"httpEndpoint", spec.MetadataOptions.Endpoint, fixed.MetadataOptions.Endpoint)
	blockOtherValue(f, metadata+"httpPutResponseHopLimit", spec.MetadataOptions.HopLimit,
		fixed.MetadataOptions.HopLimit)
	blockOtherValue(f, metadata+"instanceMetadataTags", spec.MetadataOptions.Tags, fixed.MetadataOptions.Tags)
	if spec.MetadataOptions.IPv6 != disabled { // The CRD's default, even in a dual-stack cluster.
		blockOtherValue(f, metadata+"httpProtocolIpv6", spec.MetadataOptions.IPv6, fixed.MetadataOptions.IPv6)
	}
	blockOtherValue(f, "assignPrimaryIPv6", spec.AssignPrimaryIPv6, cmp.Or(fixed.AssignPrimaryIPv6, disabled))
	if spec.PrivateDNSName != (infraDNSName{}) && spec.PrivateDNSName != fixed.PrivateDNSName {
		f.block("privateDnsName", "the Machine API chooses this by the cluster's IP family")
	}
	// Naming a reservation already means using only that one.
	if preference := spec.ReservationPreference; preference != "" && spec.CapacityReservationID == "" {
		blockOtherValue(f, "capacityReservationPreference", preference, "Open")
	}

	// Cluster API's defaults cause only a warning, because they are present even if nobody chose them.
	const exposed = "the Machine API passes user data to new instances as it is, not through %s"
	switch backend := spec.CloudInit.Backend; {
	case backend != "" && backend != "secrets-manager":
		f.block("cloudInit.secureSecretsBackend", exposed, backend)
	case spec.Ignition != nil && spec.Ignition.StorageType != plainUserData:
		f.Add(cloud.SeverityWarning, "spec.ignition.storageType", exposed, "a bucket")
	case spec.Ignition == nil && !spec.CloudInit.SkipSecretsManager:
		f.Add(cloud.SeverityWarning, "spec.cloudInit", exposed, "Secrets Manager")
	}
}

// convertBack returns the providerSpec's value that table maps to v. It blocks a value that the table
// does not have.
func convertBack[K, V ~string](f *infraFindings, path string, table map[K]V, v V) K {
	for key, candidate := range table {
		if candidate == v {
			return key
		}
	}
	if v != "" {
		f.block(path, "the Machine API has nothing for %q", v)
	}
	return ""
}

func (r infraReference) from() machinev1.AWSResourceReference {
	return machinev1.AWSResourceReference{ID: sdkutil.Optional(r.ID), Filters: r.Filters}
}

func (f *infraFindings) tagsFrom(
	path string, tags map[string]string, clusterID string,
) (list []machinev1.TagSpecification) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, machinev1.TagSpecification{Name: key, Value: tags[key]})
		if !tagHasEffect(key, tags[key], clusterID) {
			f.block(fmt.Sprintf("%s[%s]", path, key), "the Machine API takes Name and cluster tags from the Machine")
		}
	}
	return list
}

func (s infraSpec) blockDevices() (devices []machinev1.BlockDeviceMappingSpec) {
	if s.RootVolume != nil {
		// Cluster API takes the root device's name from the image, whatever the spec says.
		devices = append(devices, machinev1.BlockDeviceMappingSpec{EBS: s.RootVolume.from()})
	}
	for _, v := range s.NonRootVolumes {
		devices = append(devices,
			machinev1.BlockDeviceMappingSpec{DeviceName: sdkutil.Optional(v.DeviceName), EBS: v.from()})
	}
	return devices
}

func (v infraVolume) from() *machinev1.EBSBlockDeviceSpec {
	ebs := &machinev1.EBSBlockDeviceSpec{
		VolumeSize: sdkutil.Optional(v.Size), VolumeType: sdkutil.Optional(v.Type),
		Iops: sdkutil.Optional(v.IOPS), ThroughputMib: sdkutil.Optional(v.Throughput), Encrypted: v.Encrypted,
	}
	switch {
	case strings.HasPrefix(v.EncryptionKey, "arn:"):
		ebs.KMSKey.ARN, ebs.Encrypted = &v.EncryptionKey, new(true)
	case v.EncryptionKey != "":
		ebs.KMSKey.ID, ebs.Encrypted = &v.EncryptionKey, new(true)
	}
	return ebs
}

func (f *infraFindings) hostFrom(spec infraSpec, clusterID string) *machinev1.HostPlacement {
	affinity := cmp.Or(convertBack(f, "hostAffinity", affinities, spec.HostAffinity),
		machinev1.HostAffinityAnyAvailable)
	host := &machinev1.HostPlacement{Affinity: &affinity}
	switch {
	case spec.DynamicHostAllocation != nil:
		host.DedicatedHost = &machinev1.DedicatedHost{ID: spec.HostID,
			AllocationStrategy: new(machinev1.AllocationStrategyDynamic)}
		if tags := f.tagsFrom("dynamicHostAllocation.tags", spec.DynamicHostAllocation.Tags, clusterID); tags != nil {
			host.DedicatedHost.DynamicHostAllocation = &machinev1.DynamicHostAllocationSpec{Tags: &tags}
		}
	case spec.HostID != "":
		host.DedicatedHost = &machinev1.DedicatedHost{ID: spec.HostID}
	case affinity == machinev1.HostAffinityAnyAvailable:
		return nil
	}
	return host
}
