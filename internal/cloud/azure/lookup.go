package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud"
)

const parallelReads = 8

func (a *account) Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	wanted := map[location][]cloud.Ref{}
	var order []location
	for _, ref := range refs {
		at, err := a.locateRef(ref)
		if err != nil {
			return nil, err
		}
		if wanted[at] == nil {
			order = append(order, at)
		}
		wanted[at] = append(wanted[at], ref)
	}

	found := make([][]cloud.Instance, len(order))
	errs := make([]error, len(order))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for n, at := range order {
		reads.Go(func() error {
			found[n], errs[n] = cloud.Guarded(func() ([]cloud.Instance, error) {
				return a.lookUp(watching(ctx), at, wanted[at])
			})
			return nil
		})
	}
	_ = reads.Wait()
	// The first error in the refs' order, so that one outage has one message.
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// locateRef trusts a recorded resource ID over a name and place.
func (a *account) locateRef(ref cloud.Ref) (location, error) {
	for _, id := range []string{strings.TrimPrefix(ref.ProviderID, providerIDPrefix), ref.StatusID} {
		if isID(id, vmType) {
			return locate(id).folded(), nil
		}
	}
	group, err := a.groupOr(ref.Place)
	return location{group, ref.Name}.folded(), err
}

// lookUp returns the VM that has the name, and the wanted ones that Azure says it has deleted.
func (a *account) lookUp(ctx context.Context, at location, refs []cloud.Ref) ([]cloud.Instance, error) {
	found, err := a.observe(ctx, at)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		// Only an ID or a token tells a deleted VM from a namesake that reads miss.
		if d, ok := a.deletions.Get(cmp.Or(ref.ID, ref.Token)); ok && !slices.ContainsFunc(found, ref.Matches) &&
			d.finished(ctx) {
			found = append(found, d.tombstone)
		}
	}
	return found, nil
}

// A sighting is the last direct read of a VM that exists. Compute allows twelve
// such reads of one VM a minute, and the inventory asks for an untagged VM twenty
// times, so an answer is repeated for up to six seconds once that quota runs low.
type sighting struct {
	instance cloud.Instance
	quota    *rate.Limiter
}

func (at location) key() string { return at.group + "/" + at.name }

func (a *account) observe(ctx context.Context, at location) ([]cloud.Instance, error) {
	last, seen := a.sightings.Get(at.key())
	if !seen {
		last.quota = rate.NewLimiter(rate.Every(6*time.Second), 28)
	}
	if !last.quota.Allow() && last.instance.ID != "" {
		return []cloud.Instance{last.instance}, nil
	}
	// Neither an absence nor an error may be followed by an older answer.
	a.sightings.Put(at.key(), sighting{quota: last.quota})
	vm, err := a.readVM(ctx, at)
	if vm == nil {
		return nil, err
	}
	net, err := a.readNetwork(ctx, vm)
	if err != nil {
		return nil, err
	}
	last.instance = a.instance(vm, statusOf(vm), net)
	a.sightings.Put(at.key(), last)
	return []cloud.Instance{last.instance}, nil
}

// readVM returns nil when no VM has the name.
func (a *account) readVM(ctx context.Context, at location) (*armcompute.VirtualMachine, error) {
	reply, err := a.vms.Get(ctx, at.group, at.name,
		&armcompute.VirtualMachinesClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, readError("get VM "+at.name, err)
	}
	return &reply.VirtualMachine, nil
}
