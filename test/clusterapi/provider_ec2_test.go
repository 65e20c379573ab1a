//go:build clusterapi

package clusterapi

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The provider puts these tags on what it launches, and on nothing that it adopts.
const (
	providerRoleTag    = "sigs.k8s.io/cluster-api-provider-aws/role"
	providerClusterTag = "sigs.k8s.io/cluster-api-provider-aws/cluster/"
)

func launchedByClusterAPI(i cloudsim.Instance) bool { return i.Tags[providerRoleTag] != "" }

// An ec2Account is the stand-in's view of one account in the simulated EC2.
type ec2Account struct{ *ec2.Client }

var errNoSuchInstance = errors.New("no instance has the providerID")

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// find returns an AWSMachine's instance, or nil if it needs one. Another's instance is known only by
// the providerID. Without one, find looks for a live instance with the provider's own tags.
func (a ec2Account) find(ctx context.Context, m *subject) (*types.Instance, error) {
	query := ec2.DescribeInstancesInput{InstanceIds: []string{path.Base(m.Spec.ProviderID)}}
	if m.Spec.ProviderID == "" {
		query = ec2.DescribeInstancesInput{Filters: []types.Filter{
			filter("tag:"+providerClusterTag+m.cluster.Name, "owned"), filter("tag:Name", m.Name),
			filter("instance-state-name", "pending", "running"),
		}}
	}
	found, err := a.DescribeInstances(ctx, &query)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && refusal.ErrorCode() == "InvalidInstanceID.NotFound" {
		return nil, errNoSuchInstance
	}
	if err != nil || len(found.Reservations) == 0 {
		return nil, err
	}
	return &found.Reservations[0].Instances[0], nil
}

// launch leaves the client token to the SDK, so that a second call is a second instance.
func (a ec2Account) launch(ctx context.Context, m *subject, userData []byte) (*types.Instance, error) {
	inlineIgnition := m.Spec.Ignition != nil && m.Spec.Ignition.StorageType == "UnencryptedUserData"
	if !inlineIgnition && !m.Spec.CloudInit.SkipSecretsManager {
		return nil, errors.New("the user data would go through a bucket or Secrets Manager, which are not simulated")
	}
	subnet, err := a.findSubnet(ctx, m)
	if err != nil {
		return nil, err
	}
	nic := types.InstanceNetworkInterfaceSpecification{DeviceIndex: new(int32(0)), SubnetId: &subnet.ID,
		AssociatePublicIpAddress: m.Spec.PublicIP}
	// A group that is given by filters is added only after the launch.
	for _, group := range m.Spec.SecurityGroups {
		if group.ID != "" {
			nic.Groups = append(nic.Groups, group.ID)
		}
	}
	input := &ec2.RunInstancesInput{
		MinCount:           new(int32(1)),
		MaxCount:           new(int32(1)),
		ImageId:            &m.Spec.AMI.ID,
		InstanceType:       types.InstanceType(m.Spec.InstanceType),
		IamInstanceProfile: &types.IamInstanceProfileSpecification{Name: &m.Spec.IAMInstanceProfile},
		NetworkInterfaces:  []types.InstanceNetworkInterfaceSpecification{nic},
		MetadataOptions:    &types.InstanceMetadataOptionsRequest{HttpTokens: m.Spec.Metadata.Tokens},
		UserData:           new(base64.StdEncoding.EncodeToString(userData)),
	}
	for _, kind := range []types.ResourceType{"instance", "volume", "network-interface"} {
		input.TagSpecifications = append(input.TagSpecifications,
			types.TagSpecification{ResourceType: kind, Tags: tagList(m.launchTags())})
	}
	if m.Spec.SpotMarketOptions != nil {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: "spot"}
	}
	if m.Spec.HostAllocation != nil {
		if err := a.allocateHost(ctx, m, subnet.Zone); err != nil {
			return nil, err
		}
		input.Placement = &types.Placement{Tenancy: "host", Affinity: new("host"), HostId: &m.Status.Host.ID}
	}
	launched, err := a.RunInstances(ctx, input)
	if err != nil {
		return nil, err
	}
	return &launched.Instances[0], nil
}

// findSubnet takes a subnet from the AWSCluster's list if the AWSMachine names none. A public address
// needs a subnet that the list calls public.
func (a ec2Account) findSubnet(ctx context.Context, m *subject) (clusterSubnet, error) {
	candidates, public := m.subnets, ptr.Deref(m.Spec.PublicIP, false)
	filters := m.Spec.Subnet.filters()
	if m.Spec.Subnet.ID != "" {
		filters = append(filters, filter("subnet-id", m.Spec.Subnet.ID))
	}
	if len(filters) > 0 {
		found, err := a.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: filters})
		if err != nil {
			return clusterSubnet{}, err
		}
		candidates = nil
		for _, s := range found.Subnets {
			listed := slices.ContainsFunc(
				m.subnets,
				func(c clusterSubnet) bool { return c.ID == *s.SubnetId && c.Public },
			)
			candidates = append(candidates, clusterSubnet{*s.SubnetId, *s.AvailabilityZone, public && listed})
		}
	}
	for _, s := range candidates {
		inZone := m.machine.Spec.FailureDomain == "" || m.machine.Spec.FailureDomain == s.Zone
		if inZone && s.Public == public {
			return s, nil
		}
	}
	return clusterSubnet{}, fmt.Errorf("no subnet suits among %v", candidates)
}

func (m *subject) launchTags() map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, m.Spec.AdditionalTags)
	maps.Copy(tags, map[string]string{
		"Name": m.Name, "MachineName": m.Namespace + "/" + m.machine.Name, providerRoleTag: "node",
		"kubernetes.io/cluster/" + m.cluster.Name: "owned", providerClusterTag + m.cluster.Name: "owned",
	})
	return tags
}

func tagList(tags map[string]string) (list []types.Tag) {
	for key, value := range tags {
		list = append(list, types.Tag{Key: &key, Value: &value})
	}
	return list
}

// allocateHost gives the host no tag that names its Machine or cluster.
func (a ec2Account) allocateHost(ctx context.Context, m *subject, zone string) error {
	if m.Status.Host.ID != "" {
		return nil
	}
	input := &ec2.AllocateHostsInput{
		InstanceType:     &m.Spec.InstanceType,
		AvailabilityZone: &zone,
		Quantity:         new(int32(1)),
	}
	if tags := tagList(m.Spec.AdditionalTags); tags != nil {
		input.TagSpecifications = []types.TagSpecification{{ResourceType: "dedicated-host", Tags: tags}}
	}
	allocated, err := a.AllocateHosts(ctx, input)
	if err == nil {
		m.Status.Host.ID = allocated.HostIds[0]
	}
	return err
}

func (a ec2Account) releaseHost(ctx context.Context, id string) error {
	_, err := a.ReleaseHosts(ctx, &ec2.ReleaseHostsInput{HostIds: []string{id}})
	return err
}

func (a ec2Account) terminate(ctx context.Context, id string) error {
	_, err := a.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	return err
}
