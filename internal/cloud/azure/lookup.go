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
				return a.lookUp(forInventory(ctx), at, wanted[at])
			})
			return nil
		})
	}
	_ = reads.Wait()
	// The first error in the order of refs is returned, so that one outage always gives the same message.
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// locateRef trusts a recorded resource ID over a name and place.
func (a *account) locateRef(ref cloud.Ref) (location, error) {
	for _, id := range []string{strings.TrimPrefix(ref.ProviderID, providerIDPrefix), ref.StatusID} {
		if isID(id, vmType) {
			return locate(id).lower(), nil
		}
	}
	group, err := a.groupOr(ref.Place)
	return location{group, ref.Name}.lower(), err
}

// lookUp returns the VM that has the name. It adds a Terminated instance for each Ref whose VM Azure
// has finished deleting.
func (a *account) lookUp(ctx context.Context, at location, refs []cloud.Ref) ([]cloud.Instance, error) {
	found, err := a.observe(ctx, at)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		// Deletions are found by ID or token. A name could also belong to a newer VM that reads do not
		// show yet.
		d, ok := a.deletions.Get(cmp.Or(ref.ID, ref.Token))
		if !ok || slices.ContainsFunc(found, ref.Matches) {
			continue
		}
		if deleted := d.poll(ctx); deleted {
			found = append(found, d.terminated)
		}
	}
	return found, nil
}

// A lastRead is the latest direct read of a VM that exists. Azure allows twelve such reads of one VM a
// minute, but the inventory asks for an untagged VM twenty times a minute. So when that quota runs
// low, the last answer is repeated for up to six seconds.
type lastRead struct {
	instance cloud.Instance
	quota    *rate.Limiter
}

func (at location) key() string { return at.group + "/" + at.name }

func (a *account) observe(ctx context.Context, at location) ([]cloud.Instance, error) {
	last, seen := a.lastReads.Get(at.key())
	if !seen {
		last.quota = rate.NewLimiter(rate.Every(6*time.Second), 28)
	}
	if !last.quota.Allow() && last.instance.ID != "" {
		return []cloud.Instance{last.instance}, nil
	}
	// The old answer is dropped first, so that it cannot be repeated after a "not found" or an error.
	a.lastReads.Put(at.key(), lastRead{quota: last.quota})
	vm, err := a.readVM(ctx, at)
	if vm == nil {
		return nil, err
	}
	net, err := a.readNetwork(ctx, vm)
	if err != nil {
		return nil, err
	}
	last.instance = a.instance(vm, statusOf(vm), net)
	a.lastReads.Put(at.key(), last)
	return []cloud.Instance{last.instance}, nil
}

// readVM returns nil when no VM has the name.
func (a *account) readVM(ctx context.Context, at location) (*armcompute.VirtualMachine, error) {
	reply, err := a.vms.Get(ctx, at.group, at.name,
		&armcompute.VirtualMachinesClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	if isNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, readError("get VM "+at.name, err)
	}
	return &reply.VirtualMachine, nil
}
