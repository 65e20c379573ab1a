package azure

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// alignedSet is the SKU of an availability set for managed disks.
const alignedSet = "Aligned"

// availabilitySet is held by one of its members: by vm, if that is among them.
func (a *account) availabilitySet(name string, vm location) side {
	return side{
		label: "availability set " + name,
		get: func(ctx context.Context) (sideState, error) {
			set, err := a.sets.Get(ctx, vm.group, name, nil)
			state := sideState{tags: set.Tags}
			for member := range present(of(set.Properties).VirtualMachines) {
				if id := of(member.ID); state.holder == "" || locate(id).folded() == vm.folded() {
					state.holder = id
				}
			}
			return state, err
		},
		del: func(ctx context.Context) error { return sent(a.sets.Delete(ctx, vm.group, name, nil)) },
	}
}

// provideSet creates the set that spreads a MachineSet where there are no zones.
func (l *launch) provideSet(ctx context.Context) error {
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
		return sent(l.account.sets.CreateOrUpdate(ctx, l.Group, l.ownSetName(), request, nil))
	}
	return set.create(ctx, put, func(s sideState) bool { return s.exists })
}

// releaseSet deletes the MachineSet's availability set after its last member,
// whichever of its Machines, under whichever controller, created it.
func (r release) releaseSet(ctx context.Context) error {
	name := r.ownSetName()
	if name == "" || strings.EqualFold(name, r.spec.AvailabilitySet) {
		return nil
	}
	return r.free(ctx, r.account.availabilitySet(name, r.vm), func(s sideState) (own, inherited bool) {
		return false, r.owns(s.tags) || r.inCluster(s.tags) || r.inherited(s.tags)
	})
}
