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

// A membership is one of these prefixes and a name. They are stored on Machines,
// so they never change.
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

// setMemberships tries every membership, so that one in trouble does not hold
// up the rest, and returns the first error.
func (a *account) setMemberships(
	ctx context.Context, m cloud.Machine, i cloud.Instance, memberships []string, join bool,
) error {
	if len(memberships) == 0 {
		return nil
	}
	// Members are listed by name, and a namesake's place is not ours to change.
	holder, err := a.get(ctx, i.Place, i.Name)
	switch {
	case err != nil:
		return err
	case join && (holder == nil || isNamesake(holder, i)):
		return cloud.Errorf(cloud.Blocked, "instance %s cannot be read just now, so it cannot join %s", i.Name,
			strings.Join(memberships, ", "))
	case isNamesake(holder, i):
		return nil
	}
	who := member{a, i.Place, fmt.Sprintf("projects/%s/zones/%s/instances/%s", a.project, i.Place, i.Name)}
	var first error
	for _, membership := range memberships {
		switch name := lastSegment(membership); {
		case membership == poolPrefix+name:
			err = who.setPool(ctx, name, join)
		case membership == groupPrefix+name && join:
			err = who.joinGroup(ctx, name, m.ClusterID+"-api-internal")
		case membership == groupPrefix+name:
			err = who.leaveGroup(ctx, name)
		default:
			err = cloud.Errorf(cloud.Blocked, "%q is neither a target pool nor an instance group", membership)
		}
		if first == nil && (join || !absent(err)) {
			first = err
		}
	}
	return first
}

// A member is an instance as load balancers know it.
type member struct {
	*account
	zone string
	// path is its relative name.
	path string
}

// leadsTo compares by relative name, because a link's host depends on the endpoint.
func leadsTo(link, path string) bool { return link == path || strings.HasSuffix(link, "/"+path) }

func (m member) is(link string) bool { return leadsTo(link, m.path) }

func (m member) references() []*computepb.InstanceReference {
	return []*computepb.InstanceReference{{Instance: &m.path}}
}

func (m member) setPool(ctx context.Context, name string, join bool) error {
	region := regionOf(m.zone)
	pool, err := call(ctx, m.account, "targetPools.get", m.pace.reads, compute.NewTargetPoolsRESTClient,
		func(c *compute.TargetPoolsClient) (*computepb.TargetPool, error) {
			return c.Get(ctx, &computepb.GetTargetPoolRequest{Project: m.project, Region: region, TargetPool: name},
				once)
		})
	switch {
	case err != nil || slices.ContainsFunc(pool.GetInstances(), m.is) == join:
		return err
	case join:
		return change(ctx, m.account, "targetPools.addInstance", compute.NewTargetPoolsRESTClient,
			func(c *compute.TargetPoolsClient) (*compute.Operation, error) {
				return c.AddInstance(ctx, &computepb.AddInstanceTargetPoolRequest{
					Project:    m.project,
					Region:     region,
					TargetPool: name,
					TargetPoolsAddInstanceRequestResource: &computepb.TargetPoolsAddInstanceRequest{
						Instances: m.references(),
					},
				}, once)
			})
	}
	return change(ctx, m.account, "targetPools.removeInstance", compute.NewTargetPoolsRESTClient,
		func(c *compute.TargetPoolsClient) (*compute.Operation, error) {
			return c.RemoveInstance(ctx, &computepb.RemoveInstanceTargetPoolRequest{
				Project:    m.project,
				Region:     region,
				TargetPool: name,
				TargetPoolsRemoveInstanceRequestResource: &computepb.TargetPoolsRemoveInstanceRequest{
					Instances: m.references(),
				},
			}, once)
		})
}

// inGroup counts stopped members too.
func (m member) inGroup(ctx context.Context, group string) (bool, error) {
	request := &computepb.ListInstancesInstanceGroupsRequest{Project: m.project, Zone: m.zone, InstanceGroup: group}
	members, err := list(ctx, m.account, "instanceGroups.listInstances", m.pace.reads,
		compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient, page string) ([]*computepb.InstanceWithNamedPorts, string, error) {
			return c.ListInstances(ctx, request, once).InternalFetch(pageSize, page)
		})
	return slices.ContainsFunc(members,
		func(i *computepb.InstanceWithNamedPorts) bool { return m.is(i.GetInstance()) }), err
}

// joinGroup creates the zone's group if this is its first control-plane Machine.
// The instance joins before the group is put behind the backend service, because
// a group takes its network from its first member.
func (m member) joinGroup(ctx context.Context, group, service string) error {
	present, err := m.inGroup(ctx, group)
	if absent(err) {
		err = m.createGroup(ctx, group)
	}
	if err == nil && !present {
		err = change(ctx, m.account, "instanceGroups.addInstances", compute.NewInstanceGroupsRESTClient,
			func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
				return c.AddInstances(ctx, &computepb.AddInstancesInstanceGroupRequest{
					Project:       m.project,
					Zone:          m.zone,
					InstanceGroup: group,
					InstanceGroupsAddInstancesRequestResource: &computepb.InstanceGroupsAddInstancesRequest{
						Instances: m.references(),
					},
				}, once)
			})
	}
	if err != nil {
		return err
	}
	return m.addBackend(ctx, group, service)
}

func (m member) createGroup(ctx context.Context, group string) error {
	err := change(ctx, m.account, "instanceGroups.insert", compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
			return c.Insert(ctx, &computepb.InsertInstanceGroupRequest{
				Project: m.project, Zone: m.zone, InstanceGroupResource: &computepb.InstanceGroup{Name: &group},
			}, once)
		})
	if hasStatus(err, http.StatusConflict) {
		// Another Machine of the zone was quicker.
		return nil
	}
	return err
}

// addBackend sends the fingerprint that it read, so that it cannot drop a
// backend that somebody added meanwhile.
func (m member) addBackend(ctx context.Context, group, name string) error {
	region, path := regionOf(m.zone), fmt.Sprintf("projects/%s/zones/%s/instanceGroups/%s", m.project, m.zone, group)
	service, err := call(ctx, m.account, "regionBackendServices.get", m.pace.reads,
		compute.NewRegionBackendServicesRESTClient,
		func(c *compute.RegionBackendServicesClient) (*computepb.BackendService, error) {
			return c.Get(ctx, &computepb.GetRegionBackendServiceRequest{Project: m.project, Region: region,
				BackendService: name}, once)
		})
	if err != nil || slices.ContainsFunc(service.GetBackends(), func(b *computepb.Backend) bool {
		return leadsTo(b.GetGroup(), path)
	}) {
		return err
	}
	// A backend's group must be a full link, on the host that the service's own has.
	host, _, _ := strings.Cut(service.GetSelfLink(), "projects/")
	patch := &computepb.BackendService{
		Fingerprint: service.Fingerprint,
		Backends: append(service.GetBackends(),
			&computepb.Backend{Group: new(host + path), BalancingMode: new("CONNECTION")}),
	}
	return change(ctx, m.account, "regionBackendServices.patch", compute.NewRegionBackendServicesRESTClient,
		func(c *compute.RegionBackendServicesClient) (*compute.Operation, error) {
			return c.Patch(ctx, &computepb.PatchRegionBackendServiceRequest{
				Project: m.project, Region: region, BackendService: name, BackendServiceResource: patch,
			}, once)
		})
}

// leaveGroup leaves the group and its backend in place: they are the cluster's.
func (m member) leaveGroup(ctx context.Context, group string) error {
	if present, err := m.inGroup(ctx, group); err != nil || !present {
		return err
	}
	return change(ctx, m.account, "instanceGroups.removeInstances", compute.NewInstanceGroupsRESTClient,
		func(c *compute.InstanceGroupsClient) (*compute.Operation, error) {
			return c.RemoveInstances(ctx, &computepb.RemoveInstancesInstanceGroupRequest{
				Project:       m.project,
				Zone:          m.zone,
				InstanceGroup: group,
				InstanceGroupsRemoveInstancesRequestResource: &computepb.InstanceGroupsRemoveInstancesRequest{
					Instances: m.references(),
				},
			}, once)
		})
}
