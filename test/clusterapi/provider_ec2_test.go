//go:build clusterapi

package clusterapi

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// providerToken begins the client token of every launch by the stand-in.
const providerToken = "cluster-api-"

func launchedByClusterAPI(i cloudsim.Instance) bool { return strings.HasPrefix(i.Token, providerToken) }

type awsMachineSpec struct {
	ProviderID         string            `json:"providerID"`
	InstanceID         string            `json:"instanceID"`
	AMI                reference         `json:"ami"`
	InstanceType       string            `json:"instanceType"`
	IAMInstanceProfile string            `json:"iamInstanceProfile"`
	Subnet             reference         `json:"subnet"`
	SecurityGroups     []reference       `json:"additionalSecurityGroups"`
	AdditionalTags     map[string]string `json:"additionalTags"`
}

type reference struct {
	ID      string `json:"id"`
	Filters []struct {
		Name   string   `json:"name"`
		Values []string `json:"values"`
	} `json:"filters"`
}

func (r reference) filters(idFilter string) []types.Filter {
	if r.ID != "" {
		return []types.Filter{{Name: &idFilter, Values: []string{r.ID}}}
	}
	var filters []types.Filter
	for _, f := range r.Filters {
		filters = append(filters, types.Filter{Name: &f.Name, Values: f.Values})
	}
	return filters
}

// An ec2Account is the stand-in's view of one account in the simulated EC2.
type ec2Account struct{ *ec2.Client }

// find returns an AWSMachine's instance. Like the real provider, it knows another's
// instance only by the providerID: without one, it looks for a launch of its own.
func (a ec2Account) find(ctx context.Context, m *awsMachine) (*types.Instance, error) {
	query := ec2.DescribeInstancesInput{InstanceIds: []string{path.Base(m.Spec.ProviderID)}}
	if m.Spec.ProviderID == "" {
		query = ec2.DescribeInstancesInput{Filters: []types.Filter{{Name: new("client-token"),
			Values: []string{providerToken + string(m.UID)}}}}
	}
	found, err := a.DescribeInstances(ctx, &query)
	if err != nil || len(found.Reservations) == 0 {
		return nil, err
	}
	return &found.Reservations[0].Instances[0], nil
}

func (a ec2Account) launch(
	ctx context.Context, m *awsMachine, machine *clusterv1.Machine, userData []byte,
) (*types.Instance, error) {
	if len(userData) == 0 {
		return nil, errors.New(`the bootstrap Secret has no "value"`)
	}
	subnets, err := a.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: m.Spec.Subnet.filters("subnet-id")})
	if err != nil {
		return nil, err
	}
	if len(subnets.Subnets) == 0 {
		return nil, fmt.Errorf("no subnet matches %v", m.Spec.Subnet)
	}
	input := &ec2.RunInstancesInput{
		ClientToken:        new(providerToken + string(m.UID)),
		MinCount:           new(int32(1)),
		MaxCount:           new(int32(1)),
		ImageId:            &m.Spec.AMI.ID,
		InstanceType:       types.InstanceType(m.Spec.InstanceType),
		IamInstanceProfile: &types.IamInstanceProfileSpecification{Name: &m.Spec.IAMInstanceProfile},
		SubnetId:           subnets.Subnets[0].SubnetId,
		Placement:          &types.Placement{AvailabilityZone: &machine.Spec.FailureDomain},
		UserData:           new(base64.StdEncoding.EncodeToString(userData)),
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeInstance,
			Tags: tagsOf(m, machine.Spec.ClusterName)}},
	}
	for _, group := range m.Spec.SecurityGroups {
		groups, err := a.DescribeSecurityGroups(ctx,
			&ec2.DescribeSecurityGroupsInput{Filters: group.filters("group-id")})
		if err != nil {
			return nil, err
		}
		for _, g := range groups.SecurityGroups {
			input.SecurityGroupIds = append(input.SecurityGroupIds, *g.GroupId)
		}
	}
	launched, err := a.RunInstances(ctx, input)
	if err != nil {
		return nil, err
	}
	return &launched.Instances[0], nil
}

func tagsOf(m *awsMachine, cluster string) (list []types.Tag) {
	tags := map[string]string{
		"Name":                             m.Name,
		"kubernetes.io/cluster/" + cluster: "owned",
		"sigs.k8s.io/cluster-api-provider-aws/cluster/" + cluster: "owned",
	}
	maps.Copy(tags, m.Spec.AdditionalTags)
	for key, value := range tags {
		list = append(list, types.Tag{Key: &key, Value: &value})
	}
	return list
}

func (a ec2Account) terminate(ctx context.Context, id string) error {
	_, err := a.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	return err
}
