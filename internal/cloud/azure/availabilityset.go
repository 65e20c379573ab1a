package azure

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// alignedSet is the SKU of an availability set for managed disks.
const alignedSet = "Aligned"

// availabilitySet describes an availability set as a side resource. The set counts as attached to vm
// if that VM is in it, and otherwise to any other VM in it.
func (a *account) availabilitySet(name string, vm location) sideResource {
	return sideResource{
		label: "availability set " + name,
		get: func(ctx context.Context) (resourceState, error) {
			set, err := a.sets.Get(ctx, vm.group, name, nil)
			state := resourceState{tags: set.Tags}
			for ref := range nonNil(of(set.Properties).VirtualMachines) {
				if id := of(ref.ID); state.attachedTo == "" || locate(id).lower() == vm.lower() {
					state.attachedTo = id
				}
			}
			return state, err
		},
		del: func(ctx context.Context) error { return dropPoller(a.sets.Delete(ctx, vm.group, name, nil)) },
	}
}

// ensureSet creates the availability set that spreads a MachineSet's VMs where there are no zones.
func (l *launch) ensureSet(ctx context.Context) error {
	if l.FaultDomains == 0 {
		return nil
	}
	set := l.account.availabilitySet(l.ownSetName(), l.at())
	if state, err := set.read(ctx); err != nil || state.exists {
		return err
	}
	updateDomains := int32(5)
	if l.FaultDomains == 1 {
		updateDomains = 1 // Azure allows no more beside a single fault domain.
	}
	request := armcompute.AvailabilitySet{
		Location: &l.Region,
		Tags:     l.tags(),
		SKU:      &armcompute.SKU{Name: new(alignedSet)},
		Properties: &armcompute.AvailabilitySetProperties{
			PlatformFaultDomainCount: &l.FaultDomains, PlatformUpdateDomainCount: &updateDomains,
		},
	}
	put := func(ctx context.Context) error {
		return dropPoller(l.account.sets.CreateOrUpdate(ctx, l.Group, l.ownSetName(), request, nil))
	}
	return set.create(ctx, put, func(s resourceState) bool { return s.exists })
}

// deleteSet deletes the MachineSet's availability set once it is empty. It does not matter which
// Machine created the set, or under which controller.
func (r cleanup) deleteSet(ctx context.Context) error {
	name := r.ownSetName()
	if name == "" || strings.EqualFold(name, r.spec.AvailabilitySet) {
		return nil
	}
	return r.deleteIfOurs(ctx, r.account.availabilitySet(name, r.vm), func(s resourceState) (own, inherited bool) {
		return false, r.owns(s.tags) || r.inCluster(s.tags) || r.inherited(s.tags)
	})
}
