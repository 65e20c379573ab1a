//go:build clusterapi

package clusterapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The provider notes in these annotations what it has applied.
const (
	appliedTags       = "sigs.k8s.io/cluster-api-provider-aws-last-applied-tags"
	appliedVolumeTags = "sigs.k8s.io/cluster-api-provider-last-applied-tags-on-volumes"
	appliedGroups     = "sigs.k8s.io/cluster-api-provider-aws-last-applied-security-groups"
)

// enforce makes the changes that the provider makes to an instance on every pass, whoever launched it.
func (a ec2Account) enforce(ctx context.Context, m *awsMachine, instance *types.Instance) error {
	if ending(instance) {
		return nil
	}
	if err := a.enforceTags(ctx, m, instance); err != nil {
		return err
	}
	if err := a.enforceGroups(ctx, m); err != nil {
		return err
	}
	tokens, hops := cmp.Or(m.Spec.Metadata.Tokens, "optional"), cmp.Or(m.Spec.Metadata.HopLimit, 1)
	if have := instance.MetadataOptions; have.HttpTokens == tokens && *have.HttpPutResponseHopLimit == hops {
		return nil
	}
	_, err := a.ModifyInstanceMetadataOptions(ctx, &ec2.ModifyInstanceMetadataOptionsInput{
		InstanceId: instance.InstanceId, HttpTokens: tokens, HttpPutResponseHopLimit: &hops,
	})
	return err
}

// enforceTags compares the wanted tags with the provider's notes, and never with the cloud.
func (a ec2Account) enforceTags(ctx context.Context, m *awsMachine, instance *types.Instance) error {
	want := m.Spec.AdditionalTags
	if applied := noted[map[string]string](m, appliedTags); !maps.Equal(applied, want) {
		if err := a.retag(ctx, *instance.InstanceId, applied, want); err != nil {
			return err
		}
		note(m, appliedTags, want)
	}
	applied, volumes := noted[map[string]map[string]string](m, appliedVolumeTags), map[string]map[string]string{}
	for _, device := range instance.BlockDeviceMappings {
		id := *device.Ebs.VolumeId
		if err := a.retag(ctx, id, applied[id], want); err != nil {
			return err
		}
		volumes[id] = want
	}
	if len(volumes) > 0 {
		note(m, appliedVolumeTags, volumes)
	}
	return nil
}

func (a ec2Account) retag(ctx context.Context, id string, applied, want map[string]string) (err error) {
	added, removed := maps.Clone(want), maps.Clone(applied)
	maps.DeleteFunc(added, func(key, value string) bool { old, ok := applied[key]; return ok && old == value })
	maps.DeleteFunc(removed, func(key, _ string) bool { _, ok := want[key]; return ok })
	if len(added) > 0 {
		_, err = a.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tagList(added)})
	}
	if err == nil && len(removed) > 0 {
		_, err = a.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: tagList(removed)})
	}
	return err
}

// enforceGroups replaces the security groups of an interface that has the provider's tag, and of no other.
func (a ec2Account) enforceGroups(ctx context.Context, m *awsMachine) error {
	want, err := a.findGroups(ctx, m)
	if err != nil {
		return err
	}
	found, err := a.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{
		Filters: []types.Filter{filter("attachment.instance-id", m.Spec.InstanceID)},
	})
	if err != nil {
		return err
	}
	for _, nic := range found.NetworkInterfaces {
		have := map[string]struct{}{}
		for _, group := range nic.Groups {
			have[*group.GroupId] = struct{}{}
		}
		if maps.Equal(have, want) {
			continue
		}
		if slices.ContainsFunc(
			nic.TagSet,
			func(t types.Tag) bool { return strings.HasPrefix(*t.Key, providerClusterTag) },
		) {
			if _, err := a.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
				NetworkInterfaceId: nic.NetworkInterfaceId, Groups: slices.Collect(maps.Keys(want)),
			}); err != nil {
				m.setPartOfReady(groupsReady, "SecurityGroupsSyncFailed", err.Error())
				return err
			}
		}
		note(m, appliedGroups, want)
	}
	m.setPartOfReady(groupsReady, "", "")
	return nil
}

func (a ec2Account) findGroups(ctx context.Context, m *awsMachine) (map[string]struct{}, error) {
	ids := map[string]struct{}{}
	for _, group := range m.Spec.SecurityGroups {
		if group.ID != "" {
			ids[group.ID] = struct{}{}
			continue
		}
		found, err := a.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: group.filters()})
		if err != nil {
			return nil, err
		}
		for _, g := range found.SecurityGroups {
			ids[*g.GroupId] = struct{}{}
		}
	}
	return ids, nil
}
