package aws

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

func balancerOf(membership string) (name string, classic bool) {
	kind, name, _ := strings.Cut(membership, "/")
	return name, kind == string(machinev1.ClassicLoadBalancerType)
}

func (a *account) inClassic(ctx context.Context, name string, i cloud.Instance) (bool, error) {
	out, err := call(ctx, a, a.classic.DescribeLoadBalancers,
		&elb.DescribeLoadBalancersInput{LoadBalancerNames: []string{name}})
	return slices.ContainsFunc(value(out).LoadBalancerDescriptions, func(lb elbtypes.LoadBalancerDescription) bool {
		return slices.ContainsFunc(lb.Instances, func(instance elbtypes.Instance) bool {
			return value(instance.InstanceId) == i.ID
		})
	}), err
}

func (a *account) joinClassic(ctx context.Context, name string, i cloud.Instance) error {
	if joined, err := a.inClassic(ctx, name, i); err != nil || joined {
		return err
	}
	_, err := call(ctx, a, a.classic.RegisterInstancesWithLoadBalancer, &elb.RegisterInstancesWithLoadBalancerInput{
		LoadBalancerName: &name, Instances: []elbtypes.Instance{{InstanceId: &i.ID}},
	})
	return err
}

func (a *account) leaveClassic(ctx context.Context, name string, i cloud.Instance) error {
	if joined, err := a.inClassic(ctx, name, i); err != nil || !joined {
		return err
	}
	_, err := call(ctx, a, a.classic.DeregisterInstancesFromLoadBalancer, &elb.DeregisterInstancesFromLoadBalancerInput{
		LoadBalancerName: &name, Instances: []elbtypes.Instance{{InstanceId: &i.ID}},
	})
	// The original never makes this call, so its credentials may lack the permission. That does no
	// harm, because a classic load balancer drops a terminated instance by itself.
	if denied(err) || codeOf(err) == "InvalidInstance" {
		return nil
	}
	return err
}

// targetGroupsOf returns the target groups of a network load balancer that an instance can join.
func (a *account) targetGroupsOf(ctx context.Context, name string) ([]elbv2types.TargetGroup, error) {
	balancers, err := call(ctx, a, a.network.DescribeLoadBalancers,
		&elbv2.DescribeLoadBalancersInput{Names: []string{name}})
	if err != nil {
		return nil, err
	}
	if len(balancers.LoadBalancers) == 0 {
		return nil, cloud.Errorf(cloud.Blocked, "DescribeLoadBalancers: the answer does not show %s", name)
	}
	groups, err := allPages(func(marker *string) ([]elbv2types.TargetGroup, *string, error) {
		in := &elbv2.DescribeTargetGroupsInput{LoadBalancerArn: balancers.LoadBalancers[0].LoadBalancerArn,
			Marker: marker}
		out, err := call(ctx, a, a.network.DescribeTargetGroups, in)
		return value(out).TargetGroups, value(out).NextMarker, err
	})
	return slices.DeleteFunc(groups, func(g elbv2types.TargetGroup) bool {
		return g.TargetType != elbv2types.TargetTypeEnumInstance && g.TargetType != elbv2types.TargetTypeEnumIp
	}), err
}

// targetID returns the instance ID or address by which the group knows the instance. It returns "" if
// the instance has no address of the group's IP family.
func targetID(group elbv2types.TargetGroup, i cloud.Instance) string {
	if group.TargetType == elbv2types.TargetTypeEnumInstance {
		return i.ID
	}
	wantIPv6 := group.IpAddressType == elbv2types.TargetGroupIpAddressTypeEnumIpv6
	for _, a := range i.Addresses {
		ip, err := netip.ParseAddr(a.Address)
		if err == nil && a.Type == corev1.NodeInternalIP && ip.Is6() == wantIPv6 {
			return a.Address
		}
	}
	return ""
}

// registrations returns the target's entries in a group, one for each port. It leaves out draining
// entries, which have been deregistered already.
func (a *account) registrations(
	ctx context.Context, group elbv2types.TargetGroup, id string,
) ([]elbv2types.TargetDescription, error) {
	out, err := call(ctx, a, a.network.DescribeTargetHealth,
		&elbv2.DescribeTargetHealthInput{TargetGroupArn: group.TargetGroupArn})
	var found []elbv2types.TargetDescription
	for _, d := range value(out).TargetHealthDescriptions {
		target, state := value(d.Target), value(d.TargetHealth).State
		draining := state == elbv2types.TargetHealthStateEnumDraining ||
			state == elbv2types.TargetHealthStateEnumUnhealthyDraining
		if value(target.Id) == id && !draining {
			found = append(found, elbv2types.TargetDescription{Id: target.Id, Port: target.Port})
		}
	}
	return found, err
}

// groupsToJoin returns an error for a network load balancer that no instance can join.
func (a *account) groupsToJoin(ctx context.Context, name string) ([]elbv2types.TargetGroup, error) {
	return a.targetGroups.Load(ctx, name, func() ([]elbv2types.TargetGroup, error) {
		groups, err := a.targetGroupsOf(ctx, name)
		if err == nil && len(groups) == 0 {
			err = sdkutil.BlockedField("loadBalancers", "%s has no target group of instances or addresses", name)
		}
		return groups, err
	})
}

func (a *account) joinNetwork(ctx context.Context, name string, i cloud.Instance) error {
	groups, err := a.groupsToJoin(ctx, name)
	failures := []error{err}
	for _, group := range groups {
		failures = append(failures, a.joinGroup(ctx, group, i))
	}
	return errors.Join(failures...)
}

func (a *account) joinGroup(ctx context.Context, group elbv2types.TargetGroup, i cloud.Instance) error {
	id := targetID(group, i)
	if id == "" {
		return sdkutil.BlockedField("loadBalancers", "the instance has no address that %s takes",
			value(group.TargetGroupArn))
	}
	if found, err := a.registrations(ctx, group, id); err != nil || len(found) > 0 {
		return err
	}
	_, err := call(ctx, a, a.network.RegisterTargets, &elbv2.RegisterTargetsInput{
		TargetGroupArn: group.TargetGroupArn, Targets: []elbv2types.TargetDescription{{Id: &id}},
	})
	return err
}

// leaveNetwork reads the groups afresh, because this is the last chance to leave them.
func (a *account) leaveNetwork(ctx context.Context, name string, i cloud.Instance) error {
	groups, err := a.targetGroupsOf(ctx, name)
	if err != nil {
		return err
	}
	for _, group := range groups {
		found, err := a.registrations(ctx, group, targetID(group, i))
		if len(found) > 0 {
			_, err = call(ctx, a, a.network.DeregisterTargets,
				&elbv2.DeregisterTargetsInput{TargetGroupArn: group.TargetGroupArn, Targets: found})
		}
		if err != nil && codeOf(err) != "TargetGroupNotFound" {
			return err
		}
	}
	return nil
}
