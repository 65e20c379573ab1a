package gcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
)

// A membership's name is one of these prefixes and a resource's name. Machines store these names, so
// the prefixes never change.
const (
	poolPrefix  = "targetPools/"
	groupPrefix = "instanceGroups/"
)

func (a *account) Sync(ctx context.Context, m cloud.Machine, i cloud.Instance) error {
	// A spec that broke after the launch still says what to join.
	m.Place = i.Place
	s, _ := decode(m)
	return a.setMemberships(ctx, m, i, s.summary().Memberships, true)
}

func (a *account) Leave(ctx context.Context, m cloud.Machine, i cloud.Instance, memberships []string) error {
	return a.setMemberships(ctx, m, i, memberships, false)
}

// setMemberships joins or leaves every membership, even if some fail, and returns the first error.
func (a *account) setMemberships(
	ctx context.Context, m cloud.Machine, i cloud.Instance, memberships []string, join bool,
) error {
	if len(memberships) == 0 {
		return nil
	}
	// Pools and groups list instances by name. If another instance now has the name, the entry is that
	// instance's and must be left alone.
	existing, err := a.get(ctx, i.Place, i.Name)
	unreadable := existing == nil || isOtherInstance(existing, i)
	switch {
	case err != nil:
		return err
	case join && unreadable:
		return cloud.Errorf(cloud.Blocked, "instance %s cannot be read just now, so it cannot join %s", i.Name,
			strings.Join(memberships, ", "))
	case isOtherInstance(existing, i):
		return nil
	}
	instance := target{a, i.Place, fmt.Sprintf("projects/%s/zones/%s/instances/%s", a.project, i.Place, i.Name)}
	var first error
	for _, membership := range memberships {
		switch name := lastSegment(membership); {
		case membership == poolPrefix+name:
			err = instance.setPool(ctx, name, join)
		case membership == groupPrefix+name && join:
			err = instance.joinGroup(ctx, name, backendServiceOf(m))
		case membership == groupPrefix+name:
			err = instance.leaveGroup(ctx, name)
		default:
			err = cloud.Errorf(cloud.Blocked, "%q is neither a target pool nor an instance group", membership)
		}
		nothingToLeave := !join && isNotFound(err)
		if first == nil && !nothingToLeave {
			first = err
		}
	}
	return first
}

// backendServiceOf names the backend service that OpenShift's installer creates for the control plane.
func backendServiceOf(m cloud.Machine) string { return m.ClusterID + "-api-internal" }

// A target is an instance as load balancers refer to it.
type target struct {
	*account
	zone string
	// path is the instance's relative resource name.
	path string
}

// linksTo reports whether a link names the resource at path. It ignores the link's host, which depends
// on the endpoint.
func linksTo(link, path string) bool { return link == path || strings.HasSuffix(link, "/"+path) }

func (t target) is(link string) bool { return linksTo(link, t.path) }

func (t target) references() []*computepb.InstanceReference {
	return []*computepb.InstanceReference{{Instance: &t.path}}
}

func (t target) setPool(ctx context.Context, name string, join bool) error {
	region := regionOf(t.zone)
	asWanted := func(ctx context.Context) (bool, error) {
		pool, err := call(ctx, t.account, "targetPools.get", t.pacer.reads, compute.NewTargetPoolsRESTClient,
			func(c *compute.TargetPoolsClient) (*computepb.TargetPool, error) {
				return c.Get(ctx, &computepb.GetTargetPoolRequest{Project: t.project, Region: region, TargetPool: name},
					noRetry)
			})
		return err == nil && slices.ContainsFunc(pool.GetInstances(), t.is) == join, err
	}
	switch done, err := asWanted(ctx); {
	case err != nil || done:
		return err
	case join:
		return change(ctx, t.account, "targetPools.addInstance", compute.NewTargetPoolsRESTClient,
			func(c *compute.TargetPoolsClient) (*compute.Operation, error) {
				return c.AddInstance(ctx, &computepb.AddInstanceTargetPoolRequest{
					Project:    t.project,
					Region:     region,
					TargetPool: name,
					TargetPoolsAddInstanceRequestResource: &computepb.TargetPoolsAddInstanceRequest{
						Instances: t.references(),
					},
				}, noRetry)
			}, asWanted)
	}
	return change(ctx, t.account, "targetPools.removeInstance", compute.NewTargetPoolsRESTClient,
		func(c *compute.TargetPoolsClient) (*compute.Operation, error) {
			return c.RemoveInstance(ctx, &computepb.RemoveInstanceTargetPoolRequest{
				Project:    t.project,
				Region:     region,
				TargetPool: name,
				TargetPoolsRemoveInstanceRequestResource: &computepb.TargetPoolsRemoveInstanceRequest{
					Instances: t.references(),
				},
			}, noRetry)
		}, asWanted)
}

// inGroup reports whether the instance is in the group, even if the instance is stopped.
func (t target) inGroup(ctx context.Context, group string) (bool, error) {
	request := &computepb.ListInstancesInstanceGroupsRequest{Project: t.project, Zone: t.zone, InstanceGroup: group}
	instances, err := list(ctx, t.account, "instanceGroups.listInstances", t.pacer.reads,
		compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient, page string) ([]*computepb.InstanceWithNamedPorts, string, error) {
			return c.ListInstances(ctx, request, noRetry).InternalFetch(pageSize, page)
		})
	return slices.ContainsFunc(instances,
		func(i *computepb.InstanceWithNamedPorts) bool { return t.is(i.GetInstance()) }), err
}

// joinGroup adds the instance to its zone's group, and creates the group for the zone's first
// control-plane Machine. The instance joins before the group is added to the backend service, because
// a group takes its network from its first instance.
func (t target) joinGroup(ctx context.Context, group, service string) error {
	present, err := t.inGroup(ctx, group)
	if isNotFound(err) {
		err = t.createGroup(ctx, group)
	}
	if err == nil && !present {
		err = change(ctx, t.account, "instanceGroups.addInstances", compute.NewInstanceGroupsRESTClient,
			func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
				return c.AddInstances(ctx, &computepb.AddInstancesInstanceGroupRequest{
					Project:       t.project,
					Zone:          t.zone,
					InstanceGroup: group,
					InstanceGroupsAddInstancesRequestResource: &computepb.InstanceGroupsAddInstancesRequest{
						Instances: t.references(),
					},
				}, noRetry)
			}, nil)
	}
	if err != nil {
		return err
	}
	return t.addBackend(ctx, group, service)
}

func (t target) createGroup(ctx context.Context, group string) error {
	err := change(ctx, t.account, "instanceGroups.insert", compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
			return c.Insert(ctx, &computepb.InsertInstanceGroupRequest{
				Project: t.project, Zone: t.zone, InstanceGroupResource: &computepb.InstanceGroup{Name: &group},
			}, noRetry)
		}, nil)
	if hasStatus(err, http.StatusConflict) {
		// Another Machine in the zone created the group first.
		return nil
	}
	return err
}

// addBackend adds the group to the backend service. It sends the fingerprint that it read, so that it
// cannot drop a backend that somebody added meanwhile.
func (t target) addBackend(ctx context.Context, group, name string) error {
	region, path := regionOf(t.zone), fmt.Sprintf("projects/%s/zones/%s/instanceGroups/%s", t.project, t.zone, group)
	var service *computepb.BackendService
	added := func(ctx context.Context) (_ bool, err error) {
		service, err = call(ctx, t.account, "regionBackendServices.get", t.pacer.reads,
			compute.NewRegionBackendServicesRESTClient,
			func(c *compute.RegionBackendServicesClient) (*computepb.BackendService, error) {
				return c.Get(ctx, &computepb.GetRegionBackendServiceRequest{Project: t.project, Region: region,
					BackendService: name}, noRetry)
			})
		isGroup := func(b *computepb.Backend) bool { return linksTo(b.GetGroup(), path) }
		return slices.ContainsFunc(service.GetBackends(), isGroup), err
	}
	if done, err := added(ctx); err != nil || done {
		return err
	}
	// A backend's group must be a full link, with the same host as the service's own link.
	host, _, _ := strings.Cut(service.GetSelfLink(), "projects/")
	patch := &computepb.BackendService{
		Fingerprint: service.Fingerprint,
		Backends: append(service.GetBackends(),
			&computepb.Backend{Group: new(host + path), BalancingMode: new("CONNECTION")}),
	}
	return change(ctx, t.account, "regionBackendServices.patch", compute.NewRegionBackendServicesRESTClient,
		func(c *compute.RegionBackendServicesClient) (*compute.Operation, error) {
			return c.Patch(ctx, &computepb.PatchRegionBackendServiceRequest{
				Project: t.project, Region: region, BackendService: name, BackendServiceResource: patch,
			}, noRetry)
		}, added)
}

// leaveGroup takes the instance out of the group. The group and its backend remain, because they
// belong to the cluster.
func (t target) leaveGroup(ctx context.Context, group string) error {
	if present, err := t.inGroup(ctx, group); err != nil || !present {
		return err
	}
	return change(ctx, t.account, "instanceGroups.removeInstances", compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
			return c.RemoveInstances(ctx, &computepb.RemoveInstancesInstanceGroupRequest{
				Project:       t.project,
				Zone:          t.zone,
				InstanceGroup: group,
				InstanceGroupsRemoveInstancesRequestResource: &computepb.InstanceGroupsRemoveInstancesRequest{
					Instances: t.references(),
				},
			}, noRetry)
		}, nil)
}
