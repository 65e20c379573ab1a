package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/cloud"
)

// launchOnOwnHost launches on a dedicated host that is allocated for the Machine. If the launch is
// refused it releases the host, because an idle host costs as much as a full one. Throttling is the
// exception: it passes soon, and every allocation is billed for at least a minute.
func (a *account) launchOnOwnHost(ctx context.Context, l launch) (cloud.Instance, error) {
	hosts, searched, err := a.findHosts(ctx, l.config)
	if err != nil {
		return cloud.Instance{}, err
	}
	if l.host, err = a.acquireHost(ctx, l, hosts); err != nil {
		return cloud.Instance{}, err
	}
	instance, err := a.runOne(ctx, l)
	switch refusal := cloud.Classify(err); {
	case refusal == nil:
		a.allocations.markVisible(l.host)
		return instance, nil
	case refusal.Class == cloud.Throttled && !searched:
		// After a restart only this launch's token leads to the host, and Unknown makes the core send it again.
		refusal.Class = cloud.Unknown
		return instance, refusal
	case refusal.Class == cloud.Throttled || refusal.Class == cloud.Unknown:
		return instance, err
	default:
		return instance, a.releaseAfter(ctx, refusal, l.host)
	}
}

// releaseAfter releases the host of a refused launch, and returns the launch's error.
func (a *account) releaseAfter(ctx context.Context, refusal *cloud.Error, host string) error {
	if err := a.releaseHost(ctx, host); err != nil {
		return cloud.Errorf(cloud.Unknown, "%v; its dedicated host is not released yet: %v", refusal, err)
	}
	// Each attempt has a new host, but a repeated refusal must have the same message.
	refusal.Message = strings.ReplaceAll(refusal.Message, host, "(released)")
	refusal.Billed = true
	return refusal
}

// acquireHost reuses one of the Machine's hosts if it fits, releases any other, and otherwise allocates one.
func (a *account) acquireHost(ctx context.Context, l launch, hosts []ownHost) (string, error) {
	reused := ""
	for _, h := range hosts {
		if reused == "" && h.zone == l.choices.Zone && h.instanceType == l.InstanceType {
			reused = h.id
		} else if err := a.releaseHost(ctx, h.id); err != nil {
			return "", err
		}
	}
	if reused != "" {
		return reused, nil
	}
	if err := a.dryRun(ctx, l); err != nil {
		return "", err
	}
	return a.allocateHost(ctx, l)
}

// dryRun returns an error if EC2 would refuse the launch on any host. The request names no host yet, so
// a refusal that its placement could explain does not count.
func (a *account) dryRun(ctx context.Context, l launch) error {
	in := l.input()
	in.DryRun = new(true)
	// The launch's own token must stay unused.
	in.ClientToken = new(l.token + "-dry-run")
	_, err := call(ctx, a, a.ec2.RunInstances, in)
	if err == nil {
		return cloud.Errorf(cloud.Blocked, "RunInstances: the endpoint does not honour DryRun")
	}
	field, _ := faultyField(err)
	switch e := cloud.Classify(err); {
	case codeOf(err) == dryRunPassed:
	case e.Class == cloud.Unknown:
		// Whatever became of a dry run, it started nothing.
		e.Class = cloud.Blocked
		return e
	case e.Class == cloud.Unauthorised || e.Class == cloud.Throttled || codeOf(err) == "":
		return err
	case field != "" && !strings.HasPrefix(field, "placement."):
		return l.blameSpec(err)
	}
	return nil
}

// allocateHost is idempotent for one launch token. If a refusal released the token's host and the same
// launch is sent again, EC2 answers with the released host. The next client token is then derived from
// that host's ID, so that every replay arrives at the same new host.
func (a *account) allocateHost(ctx context.Context, l launch) (string, error) {
	for previous := firstHost; ; {
		id, err := a.requestHost(ctx, l.machine, l.hostInput(previous))
		if err != nil {
			return "", l.blameSpec(err)
		}
		if id == previous {
			return "", cloud.Errorf(cloud.Unknown, "AllocateHosts: the answer names no new host")
		}
		// If the host cannot be read, the launch goes on, because RunInstances itself refuses a released host.
		if h, err := a.describeHost(ctx, id); err != nil || !released(value(h)) {
			return id, nil //nolint:nilerr // see above
		}
		a.allocations.remove(id)
		previous = id
	}
}

// firstHost ends the client token of a launch's first allocation.
const firstHost = "host"

func (l launch) hostInput(previous string) *ec2.AllocateHostsInput {
	return &ec2.AllocateHostsInput{
		ClientToken:      new(l.token + "-" + previous),
		AvailabilityZone: new(l.choices.Zone),
		InstanceType:     new(l.InstanceType),
		Quantity:         new(int32(1)),
		AutoPlacement:    types.AutoPlacementOff,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeDedicatedHost,
			Tags: tagList(l.hostTags())}},
	}
}

// requestHost calls AllocateHosts, and remembers the host, or else that the outcome is unknown.
func (a *account) requestHost(ctx context.Context, m cloud.Machine, in *ec2.AllocateHostsInput) (string, error) {
	out, err := call(ctx, a, a.ec2.AllocateHosts, in)
	if err == nil && len(out.HostIds) != 1 {
		err = cloud.Errorf(cloud.Unknown, "AllocateHosts: the answer does not name one host")
	}
	if err != nil {
		// Repeating a request that does not match its token would never get an answer.
		if cloud.Classify(err).Class == cloud.Unknown && codeOf(err) != "IdempotentParameterMismatch" {
			a.allocations.addUnanswered(m, in)
		}
		return "", err
	}
	host := ownHost{out.HostIds[0], value(in.AvailabilityZone), value(in.InstanceType)}
	a.allocations.add(allocation{host, hostOwnerOf(m), a.now().Add(hostLag)})
	a.allocations.removeUnanswered(m)
	return host.id, nil
}

// releaseHost succeeds once the host is released, by this call or an earlier one.
func (a *account) releaseHost(ctx context.Context, id string) error {
	out, err := call(ctx, a, a.ec2.ReleaseHosts, &ec2.ReleaseHostsInput{HostIds: []string{id}})
	code, reason := codeOf(err), "EC2 gave no reason"
	if err != nil && !noSuchHost(code) {
		return err
	}
	for _, item := range value(out).Unsuccessful {
		code = value(value(item.Error).Code)
		reason = code + ": " + value(value(item.Error).Message)
	}
	if !slices.Contains(value(out).Successful, id) && !a.releasedEarlier(ctx, id, code) {
		return cloud.Errorf(cloud.Blocked, "ReleaseHosts: dedicated host %s remains: %s", id, reason)
	}
	a.allocations.remove(id)
	return nil
}

// releasedEarlier reports whether a host that ReleaseHosts refused with that code is released already.
// "Not found" is also the answer for a new host that EC2 does not show yet.
func (a *account) releasedEarlier(ctx context.Context, id, code string) bool {
	h, err := a.describeHost(ctx, id)
	if denied(err) {
		return noSuchHost(code) && !a.allocations.mayBeInvisible(id, a.now())
	}
	return released(value(h))
}

func (a *account) DeleteSideResources(ctx context.Context, m cloud.Machine) error {
	// A broken spec must not keep a host from being released.
	c, _ := parse(m)
	if m.Adopted && m.Host == "" && !c.dynamicHost() {
		// The Machine never had a host.
		return nil
	}
	hosts, _, err := a.findHosts(ctx, c)
	if err != nil {
		return err
	}
	var remaining []error
	for _, h := range hosts {
		remaining = append(remaining, a.releaseHost(ctx, h.id))
	}
	return joinErrors(remaining)
}

// tagHostShared tags a host that the user supplied, so that the cluster's uninstaller keeps it. A host
// that may not be read is tagged regardless, as the original does. If tagging is denied too, the launch
// still goes ahead.
func (a *account) tagHostShared(ctx context.Context, id, clusterID string) error {
	h, err := a.describeHost(ctx, id)
	key := clusterTagPrefix + clusterID
	if untagged := h != nil && tagMap(h.Tags)[key] == ""; untagged || denied(err) {
		err = a.tag(ctx, map[string]string{key: shared}, id)
	}
	if denied(err) {
		return nil
	}
	return err
}
