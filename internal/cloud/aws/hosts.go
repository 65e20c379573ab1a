package aws

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/cloud"
)

// allocations remembers the dedicated hosts that this process allocated and has not yet released,
// because a search may not show a new host.
type allocations struct {
	mu     sync.Mutex
	owners map[string]string
}

func (s *allocations) add(host, owner string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners == nil {
		s.owners = map[string]string{}
	}
	s.owners[host] = owner
}

func (s *allocations) remove(host string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.owners, host)
}

func (s *allocations) of(owner string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.owners)), func(host string) bool {
		return s.owners[host] != owner
	})
}

// launchOnOwnHost launches on a dedicated host that is allocated for the Machine. If the launch is
// refused it releases the host, because an idle host costs as much as a full one.
func (a *account) launchOnOwnHost(ctx context.Context, l launch) (cloud.Instance, error) {
	var err error
	if l.host, err = a.acquireHost(ctx, l); err != nil {
		return cloud.Instance{}, err
	}
	instance, err := a.runOne(ctx, l)
	refusal := cloud.Classify(err)
	if refusal == nil || refusal.Class == cloud.Unknown {
		return instance, err
	}
	if err := a.releaseHost(ctx, l.host); err != nil {
		return cloud.Instance{}, cloud.Errorf(cloud.Unknown, "%v; its dedicated host is not released yet: %v", refusal,
			err)
	}
	// Each attempt has a new host, but a repeated refusal must have the same message.
	refusal.Message = strings.ReplaceAll(refusal.Message, l.host, "(released)")
	return cloud.Instance{}, refusal
}

// acquireHost reuses the host of an earlier launch where it fits, releases any
// other, and otherwise allocates one.
func (a *account) acquireHost(ctx context.Context, l launch) (string, error) {
	hosts, err := a.findHosts(ctx, l.config)
	if err != nil {
		return "", err
	}
	reused := ""
	for _, h := range hosts {
		if reused == "" && l.fits(h) {
			reused = value(h.HostId)
		} else if err := a.releaseHost(ctx, value(h.HostId)); err != nil {
			return "", err
		}
	}
	if reused != "" {
		return reused, nil
	}
	return a.allocateHost(ctx, l)
}

func (l launch) fits(h types.Host) bool {
	return value(h.AvailabilityZone) == l.choices.Zone &&
		value(value(h.HostProperties).InstanceType) == l.InstanceType &&
		h.State != types.AllocationStatePermanentFailure && h.State != types.AllocationStateUnderAssessment
}

// allocateHost is idempotent for one launch token. If a refusal released the token's host and the same
// launch is sent again, EC2 answers with the released host. The next client token is then derived from
// that host's ID, so that every replay arrives at the same new host.
func (a *account) allocateHost(ctx context.Context, l launch) (string, error) {
	for previous := "host"; ; {
		out, err := call(ctx, a, a.ec2.AllocateHosts, &ec2.AllocateHostsInput{
			ClientToken:      new(l.token + "-" + previous),
			AvailabilityZone: new(l.choices.Zone),
			InstanceType:     new(l.InstanceType),
			Quantity:         new(int32(1)),
			AutoPlacement:    types.AutoPlacementOff,
			TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeDedicatedHost,
				Tags: tagList(l.hostTags())}},
		})
		if err != nil {
			return "", l.blameSpec(err)
		}
		if len(out.HostIds) != 1 || out.HostIds[0] == previous {
			return "", cloud.Errorf(cloud.Unknown, "AllocateHosts: the answer does not name one new host")
		}
		id := out.HostIds[0]
		a.allocations.add(id, l.machine.Owner)
		// If the host cannot be read, the launch goes on, because RunInstances itself refuses a released host.
		if h, err := a.describeHost(ctx, id); err != nil || !released(value(h)) {
			return id, nil //nolint:nilerr // see above
		}
		a.allocations.remove(id)
		previous = id
	}
}

func released(h types.Host) bool {
	return h.State == types.AllocationStateReleased || h.State == types.AllocationStateReleasedPermanentFailure
}

func noSuchHost(code string) bool {
	code = strings.ToLower(strings.TrimPrefix(code, "Client."))
	return code == "invalidhostid.notfound" || code == "invalidhostid.malformed"
}

// describeHost returns nil for a host that EC2 does not know.
func (a *account) describeHost(ctx context.Context, id string) (*types.Host, error) {
	out, err := call(ctx, a, a.ec2.DescribeHosts, &ec2.DescribeHostsInput{HostIds: []string{id}})
	if noSuchHost(codeOf(err)) {
		return nil, nil
	}
	if err != nil || len(out.Hosts) == 0 {
		return nil, err
	}
	return &out.Hosts[0], nil
}

// findHosts returns the unreleased hosts that were allocated for a Machine, sorted by ID. It also
// drops released hosts from a.allocations.
func (a *account) findHosts(ctx context.Context, c config) ([]types.Host, error) {
	hosts, err := allPages(func(token *string) ([]types.Host, *string, error) {
		// tag-key is the only tag filter that DescribeHosts documents.
		in := &ec2.DescribeHostsInput{Filter: exactFilter("tag-key", cloud.OwnerTag), MaxResults: new(int32(500)),
			NextToken: token}
		out, err := call(ctx, a, a.ec2.DescribeHosts, in)
		return value(out).Hosts, value(out).NextToken, err
	})
	if err != nil {
		return nil, err
	}
	for _, id := range append(a.allocations.of(c.machine.Owner), c.machine.Host) {
		if id == "" || slices.ContainsFunc(hosts, func(h types.Host) bool { return value(h.HostId) == id }) {
			continue
		}
		h, err := a.describeHost(ctx, id)
		if err != nil {
			return nil, err
		}
		if h != nil {
			hosts = append(hosts, *h)
		}
	}
	for _, h := range hosts {
		if released(h) {
			a.allocations.remove(value(h.HostId))
		}
	}
	hosts = slices.DeleteFunc(hosts, func(h types.Host) bool { return released(h) || !c.ownsHost(h) })
	slices.SortFunc(hosts, func(x, y types.Host) int { return strings.Compare(value(x.HostId), value(y.HostId)) })
	return hosts, nil
}

// ownsHost reports whether a host was allocated for the Machine. The ID in providerStatus is not proof
// enough, because anyone may edit it.
func (c config) ownsHost(h types.Host) bool {
	m, tags := c.machine, tagMap(h.Tags)
	cluster := tags[clusterTagPrefix+m.ClusterID]
	if owner, tagged := tags[cloud.OwnerTag]; tagged {
		return owner == m.Owner && cluster == owned
	}
	// The original's host may have no tag at all.
	inNoCluster := cluster == "" && len(clustersOf(tags)) == 0
	tagsAllow := cluster == owned || inNoCluster
	return m.Adopted && c.dynamicHost() && value(h.HostId) == m.Host && tagsAllow
}

// releaseHost succeeds once the host is released, by this call or an earlier one.
func (a *account) releaseHost(ctx context.Context, id string) error {
	out, err := call(ctx, a, a.ec2.ReleaseHosts, &ec2.ReleaseHostsInput{HostIds: []string{id}})
	if err != nil {
		return err
	}
	if !slices.Contains(out.Successful, id) {
		// "Not found" does not prove a release, because a new host may not be readable yet.
		if h, err := a.describeHost(ctx, id); err != nil || !released(value(h)) {
			reason := "EC2 gave no reason"
			for _, item := range out.Unsuccessful {
				reason = value(value(item.Error).Code) + ": " + value(value(item.Error).Message)
			}
			return cloud.Errorf(cloud.Blocked, "ReleaseHosts: dedicated host %s remains: %s", id, reason)
		}
	}
	a.allocations.remove(id)
	return nil
}

func (a *account) DeleteSideResources(ctx context.Context, m cloud.Machine) error {
	// A broken spec must not keep a host from being released.
	c, _ := parse(m)
	if m.Adopted && m.Host == "" && !c.dynamicHost() {
		// There is no host, and the original's credentials may lack the permission to search for one.
		return nil
	}
	hosts, err := a.findHosts(ctx, c)
	if err != nil {
		return err
	}
	var remaining []error
	for _, h := range hosts {
		remaining = append(remaining, a.releaseHost(ctx, value(h.HostId)))
	}
	return joinErrors(remaining)
}

// tagHostShared tags a host that the user supplied, so that the cluster's uninstaller keeps it. If the
// permission for that is missing, the launch still goes ahead.
func (a *account) tagHostShared(ctx context.Context, id, clusterID string) error {
	h, err := a.describeHost(ctx, id)
	if key := clusterTagPrefix + clusterID; h != nil && tagMap(h.Tags)[key] == "" {
		err = a.tag(ctx, map[string]string{key: shared}, id)
	}
	if denied(err) {
		return nil
	}
	return err
}
