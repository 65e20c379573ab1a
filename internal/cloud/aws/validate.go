package aws

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
)

var (
	regionName   = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)
	balancerName = regexp.MustCompile(`^[A-Za-z0-9-]{1,32}$`)
	decimal      = regexp.MustCompile(`^\d*\.?\d+$`)
)

// The original's paths for fields that it does not name as the providerSpec does.
const (
	originalHost      = "spec.placement.host"
	originalDedicated = originalHost + ".dedicatedHost"
	originalHostTags  = originalDedicated + ".dynamicHostAllocation.tags"
	originalCPU       = "providerSpec.CPUOptions"
	originalMarket    = "providerSpec.marketType"
)

// findings wraps cloud.Findings, so that the checks can be its methods.
type findings struct{ cloud.Findings }

// checkOneOf refuses a value that is set and not allowed.
func checkOneOf[T ~string](f *findings, path string, v T, allowed ...T) *cloud.Finding {
	if v == "" || slices.Contains(allowed, v) {
		return nil
	}
	return f.Refuse(path, "want one of %v, got %q", allowed, v)
}

// checkRange refuses a number that is set and out of range.
func (f *findings) checkRange(path string, v, least, most int64) *cloud.Finding {
	inRange := v >= least && v <= most
	if v == 0 || inRange {
		return nil
	}
	return f.Refuse(path, "want %d to %d, got %d", least, most, v)
}

func (f *findings) checkPrefix(path, id, prefix string) *cloud.Finding {
	if id == "" || strings.HasPrefix(id, prefix) {
		return nil
	}
	return f.Refuse(path, "want an ID that starts with %q, got %q", prefix, id)
}

func validate(c config) cloud.Findings {
	f := new(findings)
	f.checkBasics(c)
	f.checkImage(c.AMI)
	f.checkNetwork(c)
	f.checkDevices(c.BlockDevices)
	f.checkPlacement(c)
	f.checkHost(c)
	f.checkMarket(c)
	sent := c.launchTags("", "")
	f.checkTagCount("tags", sent)
	f.checkTags("tags", c.Tags, sent)
	return f.Findings
}

func (f *findings) checkBasics(c config) {
	checkOneOf(f, "kind", c.Kind, specKind)
	if !reflect.DeepEqual(c.ObjectMeta, metav1.ObjectMeta{}) {
		f.Warn("metadata", "has no effect")
	}
	if c.InstanceType == "" {
		f.Refuse("instanceType", "required").AsRequired()
	}
	f.checkNamed("iamInstanceProfile", value(c.IAMInstanceProfile))
	checkOneOf(f, "metadataServiceOptions.authentication", c.MetadataServiceOptions.Authentication,
		machinev1.MetadataServiceAuthenticationRequired, machinev1.MetadataServiceAuthenticationOptional).
		AsInvalid(c.MetadataServiceOptions.Authentication)
	confidential := value(value(c.CPUOptions).ConfidentialCompute)
	checkOneOf(f, "cpuOptions.confidentialCompute", confidential,
		machinev1.AWSConfidentialComputePolicyDisabled, machinev1.AWSConfidentialComputePolicySEVSNP).
		AsInvalid(confidential).At(originalCPU + ".ConfidentialCompute")
}

// checkNamed checks a reference that takes an ID or an ARN.
func (f *findings) checkNamed(path string, ref machinev1.AWSResourceReference) {
	if len(ref.Filters) > 0 {
		f.Refuse(path+".filters", "not supported; use id or arn")
	}
	if idOf(ref) != "" && value(ref.ARN) != "" {
		f.Warn(path+".arn", "has no effect beside id")
	}
}

// checkSearchable checks a reference that takes an ID or filters, and reports whether it is set at all.
func (f *findings) checkSearchable(path string, ref machinev1.AWSResourceReference, prefix string) bool {
	f.checkPrefix(path+".id", idOf(ref), prefix)
	usable := idOf(ref) != "" || len(ref.Filters) > 0
	switch {
	case value(ref.ARN) == "":
	case usable:
		f.Warn(path+".arn", "has no effect beside id or filters")
	default:
		f.Refuse(path+".arn", "not supported; use id or filters")
		return true
	}
	if idOf(ref) != "" && len(ref.Filters) > 0 {
		f.Warn(path+".filters", "has no effect beside id")
		return true
	}
	for n, filter := range ref.Filters {
		if filter.Name == "" || len(filter.Values) == 0 {
			f.Refuse(fmt.Sprintf("%s.filters[%d]", path, n), "needs a name and at least one value")
		}
	}
	return usable
}

func (f *findings) checkImage(ami machinev1.AWSResourceReference) {
	earlier := len(f.Findings)
	usable := f.checkSearchable("ami", ami, "ami-")
	for n := earlier; n < len(f.Findings); n++ {
		// The original takes only an ID, so that is what it misses when the ARN or the filters are wrong.
		if found := &f.Findings[n]; ami.ID == nil && found.Severity == cloud.SeverityError {
			found.AsRequired().At("providerSpec.ami")
		}
	}
	if !usable {
		f.Refuse("ami", "needs id or filters").AsRequired()
	}
	// A filter on tags is safe, because an account sees only the tags that it set itself.
	trusted := func(filter machinev1.Filter) bool {
		return strings.HasPrefix(filter.Name, "owner-") || strings.HasPrefix(filter.Name, "tag") ||
			filter.Name == "image-id"
	}
	if idOf(ami) == "" && len(ami.Filters) > 0 && !slices.ContainsFunc(ami.Filters, trusted) {
		f.Warn("ami.filters", "anyone can publish an image that matches; add an owner-id filter")
	}
}

func (f *findings) checkNetwork(c config) {
	if !f.checkSearchable("subnet", c.Subnet, "subnet-") {
		f.Warn("subnet", "not set, so the instance goes into a default subnet")
	}
	if len(c.SecurityGroups) == 0 {
		f.Warn("securityGroups", "not set, so the instance gets the VPC's default group")
	}
	for n, group := range c.SecurityGroups {
		if path := fmt.Sprintf("securityGroups[%d]", n); !f.checkSearchable(path, group, "sg-") {
			f.Refuse(path, "needs id or filters")
		}
	}
	if c.DeviceIndex != 0 {
		f.Refuse("deviceIndex", "must be 0, because EC2 needs an instance's only interface there")
	}
	checkOneOf(f, "networkInterfaceType", c.NetworkInterfaceType,
		machinev1.AWSENANetworkInterfaceType, machinev1.AWSEFANetworkInterfaceType).AsInvalid(c.NetworkInterfaceType)
	for n, lb := range c.LoadBalancers {
		path := fmt.Sprintf("loadBalancers[%d]", n)
		if !balancerName.MatchString(lb.Name) {
			f.Refuse(path+".name", "want 1 to 32 letters, digits and hyphens, got %q", lb.Name)
		}
		if lb.Type == "" {
			f.Refuse(path+".type", "required")
		}
		checkOneOf(f, path+".type", lb.Type, machinev1.ClassicLoadBalancerType, machinev1.NetworkLoadBalancerType)
	}
}

func (f *findings) checkDevices(devices []machinev1.BlockDeviceMappingSpec) {
	var names []string
	for n, d := range devices {
		path, name := fmt.Sprintf("blockDevices[%d]", n), value(d.DeviceName)
		switch {
		case isEmptyDevice(d):
			f.Warn(path, "has no effect without ebs, noDevice or virtualName")
			continue
		case name == "" && d.EBS == nil:
			f.Refuse(path+".deviceName", "required with noDevice or virtualName")
		case name == "" && slices.Contains(names, name):
			f.Refuse(path+".deviceName", "required, because an earlier entry without one is the root device")
		case slices.Contains(names, name):
			f.Refuse(path+".deviceName", "%q is used twice", name)
		}
		names = append(names, name)
		if d.EBS != nil && d.NoDevice != nil {
			f.Warn(path+".noDevice", "has no effect beside ebs")
		}
		overridden := d.EBS != nil || d.NoDevice != nil
		if value(d.VirtualName) != "" && overridden {
			f.Warn(path+".virtualName", "has no effect beside ebs or noDevice")
		}
		if d.EBS != nil {
			f.checkVolume(path+".ebs", *d.EBS)
		}
	}
}

func (f *findings) checkVolume(path string, ebs machinev1.EBSBlockDeviceSpec) {
	kind := types.VolumeType(value(ebs.VolumeType))
	checkOneOf(f, path+".volumeType", kind, kind.Values()...)
	f.checkRange(path+".volumeSize", value(ebs.VolumeSize), 1, math.MaxInt32)
	f.checkRange(path+".iops", value(ebs.Iops), 1, math.MaxInt32)
	throughput := value(ebs.ThroughputMib)
	f.checkRange(path+".throughputMib", int64(throughput), 125, 2000).AsInvalid(throughput)
	f.checkNamed(path+".kmsKey", ebs.KMSKey)
	needsIOPS := kind == types.VolumeTypeIo1 || kind == types.VolumeTypeIo2
	switch iops := value(ebs.Iops); {
	case iops != 0 && !takesIOPS(kind):
		f.Warn(path+".iops", "has no effect unless volumeType is io1, io2 or gp3")
	case iops == 0 && needsIOPS:
		f.Refuse(path+".iops", "required for %s", kind)
	}
	if throughput != 0 && kind != types.VolumeTypeGp3 {
		f.Warn(path+".throughputMib", "has no effect unless volumeType is gp3")
	}
	deletes := ebs.DeprecatedDeleteOnTermination //nolint:staticcheck // read only to warn
	if deletes != nil && !*deletes {
		f.Warn(path+".deleteOnTermination", "has no effect; volumes are always deleted with the instance")
	}
}

func (f *findings) checkPlacement(c config) {
	region, zone := c.region(), c.Placement.AvailabilityZone
	switch {
	case region == "":
		f.Refuse("placement.region", "required, because the cluster has no AWS region of its own").AsRequired()
	case !regionName.MatchString(region):
		f.Refuse("placement.region", "%q is not the name of a region", region)
	case zone != "" && !strings.HasPrefix(zone, region) && idOf(c.Subnet) == "":
		f.Refuse("placement.availabilityZone", "%q is not in region %s", zone, region)
	}
	checkOneOf(f, "placement.tenancy", c.Placement.Tenancy, machinev1.DefaultTenancy, machinev1.DedicatedTenancy,
		machinev1.HostTenancy).AsInvalid(c.Placement.Tenancy).At("providerSpec.tenancy")
	partition := value(c.PlacementGroupPartition)
	f.checkRange("placementGroupPartition", int64(partition), 1, 7).AsInvalid(partition)
	if partition != 0 && c.PlacementGroupName == "" {
		f.Refuse("placementGroupPartition", "needs placementGroupName").AsInvalid(partition)
	}
}

func (f *findings) checkHost(c config) {
	host := c.Placement.Host
	if host == nil {
		return
	}
	if c.Placement.Tenancy != machinev1.HostTenancy {
		f.Refuse("placement.host", "needs placement.tenancy host").AsForbidden().At(originalHost)
	}
	checkOneOf(f, "placement.host.affinity", value(host.Affinity), machinev1.HostAffinityAnyAvailable,
		machinev1.HostAffinityDedicatedHost).AsInvalid(host.Affinity).At(originalHost + ".affinity")
	const path = "placement.host.dedicatedHost"
	dedicated := c.dedicatedHost()
	switch {
	case host.DedicatedHost == nil && value(host.Affinity) == machinev1.HostAffinityDedicatedHost:
		f.Refuse(path, "required when affinity is DedicatedHost").AsRequired().At(originalDedicated)
	case host.DedicatedHost == nil:
	case c.dynamicHost() && dedicated.ID != "":
		f.Refuse(path+".id", "not allowed when allocationStrategy is Dynamic").
			AsForbidden().At(originalDedicated + ".id")
	case c.dynamicHost():
		const tagsPath = path + ".dynamicHostAllocation.tags"
		tags := c.ownHostTags()
		f.checkTagCount(tagsPath, c.hostTags()).AsInvalid(len(tags)).At(originalHostTags)
		f.checkTags(tagsPath, tags, c.hostTags())
	case dedicated.DynamicHostAllocation != nil:
		f.Refuse(path+".dynamicHostAllocation", "needs allocationStrategy Dynamic").
			AsInvalid(dedicated.ID).At(originalDedicated + ".dynamicHostAllocation")
	case dedicated.ID == "":
		f.Refuse(path+".id", "required unless allocationStrategy is Dynamic").AsRequired().At(originalDedicated + ".id")
	}
	f.checkPrefix(path+".id", dedicated.ID, "h-").AsInvalid(dedicated.ID).At(originalDedicated + ".id")
	checkOneOf(f, path+".allocationStrategy", value(dedicated.AllocationStrategy),
		machinev1.AllocationStrategyUserProvided, machinev1.AllocationStrategyDynamic).
		AsInvalid(dedicated.AllocationStrategy).At(originalDedicated + ".allocationStrategy")
}

func (f *findings) checkMarket(c config) {
	checkOneOf(f, "marketType", c.MarketType, machinev1.MarketTypeOnDemand, machinev1.MarketTypeSpot,
		machinev1.MarketTypeCapacityBlock).AsInvalid(c.MarketType)
	f.checkPrefix("capacityReservationId", c.CapacityReservationID, "cr-").AsInvalid(c.CapacityReservationID)
	switch {
	case c.SpotMarketOptions != nil && c.MarketType != "" && c.MarketType != machinev1.MarketTypeSpot:
		f.Refuse("spotMarketOptions", "not allowed when marketType is %s", c.MarketType).
			AsInvalid(c.MarketType).At(originalMarket)
	case c.MarketType == machinev1.MarketTypeSpot && c.CapacityReservationID != "":
		f.Refuse("capacityReservationId", "not allowed for a spot instance").AsInvalid(c.MarketType).At(originalMarket)
	case c.spot() && c.CapacityReservationID != "":
		f.Refuse("capacityReservationId", "not allowed for a spot instance").AsInvalid(c.CapacityReservationID)
	case c.spot() && c.Placement.Tenancy == machinev1.HostTenancy:
		f.Refuse("placement.tenancy", "a spot instance cannot run on a dedicated host")
	case c.MarketType == machinev1.MarketTypeCapacityBlock && c.CapacityReservationID == "":
		f.Refuse("capacityReservationId", "required when marketType is CapacityBlock").
			AsInvalid(c.MarketType).At(originalMarket)
	}
	if price := value(value(c.SpotMarketOptions).MaxPrice); price != "" {
		if amount, _ := strconv.ParseFloat(price, 64); !decimal.MatchString(price) || amount == 0 {
			f.Refuse("spotMarketOptions.maxPrice", "want a price in US dollars such as \"0.12\", got %q", price)
		}
	}
}

// checkTagCount refuses more tags than EC2 allows.
func (f *findings) checkTagCount(path string, sent map[string]string) *cloud.Finding {
	usual := maps.Clone(sent)
	maps.DeleteFunc(usual, func(key, _ string) bool { return isMusterTag(key) })
	if len(usual) > maxTags {
		return f.Refuse(path, "%d tags with Name and the cluster's; EC2 allows %d", len(usual), maxTags)
	}
	if len(sent) > maxTags {
		// The original launches such a spec, and its instances must still be kept up once they are adopted.
		f.Warn(path, tooManyTags, len(sent), maxTags)
	}
	return nil
}

// checkTags checks the tags that the spec asks for against those that would be sent.
func (f *findings) checkTags(path string, asked []machinev1.TagSpecification, sent map[string]string) {
	for n, t := range asked {
		at := fmt.Sprintf("%s[%d]", path, n)
		got, kept := sent[t.Name]
		switch {
		case t.Name == "" || utf8.RuneCountInString(t.Name) > 128:
			f.Refuse(at+".name", "want 1 to 128 characters")
		case utf8.RuneCountInString(t.Value) > 256:
			f.Refuse(at+".value", "want at most 256 characters")
		case isMusterTag(t.Name) || strings.HasPrefix(strings.ToLower(t.Name), "aws:"):
			f.Refuse(at+".name", "%q is reserved", t.Name)
		case kept && got == t.Value:
		case isIdentityTag(t.Name):
			f.Warn(at, "has no effect; Name and cluster tags come from the Machine")
		default:
			f.Warn(at, "has no effect; an earlier tag has the same name")
		}
	}
}
