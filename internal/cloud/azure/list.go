package azure

import (
	"context"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/cloud"
)

// A listedVM is one of the cluster's VMs, as its resource group's list shows it.
type listedVM struct {
	*armcompute.VirtualMachine
	at location
	// listed has the provisioning state. The list gives no power state.
	listed status
	// alive is true if the VM's kubelet renews its Lease.
	alive bool
	// unwatched is true if, unless it is alive, no Machine waits for news of the VM.
	unwatched bool
	// ignorePower is true if the caller has no use for the power state.
	ignorePower bool
	// gone is true if a direct read, which is newer than the list, did not find the VM.
	gone bool
}

// A listedGroup is the result of listing one resource group.
type listedGroup struct {
	name string
	// size counts all the group's VMs, and vms has the cluster's.
	size int
	vms  []*listedVM
}

// List pages only the cluster's resource groups, so other VMs in the subscription cost nothing. A VM
// whose power state or addresses are not known is left out, and the answer is then partial.
func (a *account) List(ctx context.Context, s cloud.Search) ([]cloud.Instance, error) {
	ctx = forInventory(ctx)
	a.memory.prune(a.now())
	groups, failures, err := a.listGroups(ctx, s)
	if err != nil {
		return nil, err
	}
	groupFailures := len(failures)
	var vms []*listedVM
	for _, group := range groups {
		vms = append(vms, group.vms...)
	}
	addressFailure := a.refreshAddresses(ctx, vms)
	a.refreshPower(ctx, groups)

	instances := make([]cloud.Instance, 0, len(vms))
	for _, vm := range vms {
		record := a.memory.get(vmID(vm.VirtualMachine))
		current, failure := a.currentStatus(vm, record)
		leftOut := failure != nil && failure.reach == postponed
		a.memory.update(vmID(vm.VirtualMachine), func(r *vmRecord) { r.leftOut = leftOut })
		switch {
		case vm.gone:
		case failure != nil:
			failures = append(failures, failure)
		case record.addresses == nil && addressFailure != nil:
			failures = append(failures, addressFailure)
		default:
			instances = append(instances, a.instance(vm.VirtualMachine, current, record.addresses))
		}
	}
	if len(failures) == 0 {
		return instances, nil
	}
	partial := &cloud.Partial{Cause: mainCause(failures)}
	// An empty place stands for the credentials' group, so only other groups can be named as the ones that are lacking.
	listed := func(place string) bool {
		return slices.ContainsFunc(groups, func(g listedGroup) bool { return strings.EqualFold(g.name, place) })
	}
	if ownListed := a.group == "" || listed(a.group); ownListed && len(failures) == groupFailures {
		partial.Places = slices.DeleteFunc(slices.Clone(s.Places), listed)
	}
	return instances, partial
}

// listGroups returns the groups that could be listed, and the failures of the others. The error is set
// instead if the failures leave nothing worth returning.
func (a *account) listGroups(ctx context.Context, s cloud.Search) ([]listedGroup, []*readFailure, error) {
	var names []string
	for _, name := range append([]string{a.group}, s.Places...) {
		names = cloud.AddPlaces(names, strings.ToLower(name))
	}
	if len(names) == 0 {
		return nil, nil, errNoGroup()
	}
	var groups []listedGroup
	var failures []*readFailure
	for _, name := range names {
		all, err := a.listVMs(ctx, name, nil)
		if err == nil {
			groups = append(groups, a.selectCluster(name, all, s))
			continue
		}
		failure := a.failureOf("list VMs in resource group "+name, name, err)
		if failure.reach == wholeAccount {
			return nil, nil, failure.cause
		}
		failures = append(failures, failure)
	}
	if len(groups) == 0 {
		return nil, nil, failures[0].cause
	}
	return groups, failures, nil
}

// listVMs takes a resource group that does not exist as empty.
func (a *account) listVMs(
	ctx context.Context, group string, options *armcompute.VirtualMachinesClientListOptions,
) ([]*armcompute.VirtualMachine, error) {
	all, err := readAll(ctx, a.vms.NewListPager(group, options),
		func(p armcompute.VirtualMachinesClientListResponse) []*armcompute.VirtualMachine { return p.Value })
	if refusalIn(err).is("ResourceGroupNotFound") {
		return nil, nil
	}
	return all, err
}

func (a *account) selectCluster(name string, all []*armcompute.VirtualMachine, s cloud.Search) listedGroup {
	group := listedGroup{name: name, size: len(all)}
	for _, vm := range all {
		if !slices.Contains(tags(vm.Tags).clusters(), s.ClusterID) {
			continue
		}
		listed := &listedVM{VirtualMachine: vm, at: location{name, of(vm.Name)}.lower(), listed: statusOf(vm),
			alive: s.Alive[vmID(vm)], unwatched: s.AtRest, ignorePower: s.IgnorePower}
		a.memory.note(listed.at, vm, a.now())
		a.memory.update(vmID(vm), func(r *vmRecord) { r.setAlive(listed.alive) })
		group.vms = append(group.vms, listed)
	}
	return group
}

// readAll returns every page of a list, or the SDK's error.
func readAll[Page, Item any](
	ctx context.Context, pager *runtime.Pager[Page], items func(Page) []*Item,
) ([]*Item, error) {
	var all []*Item
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		if slices.Contains(items(page), nil) {
			// Skipping the entry could make an instance look absent.
			return nil, blocked("a list from Azure has an empty entry")
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
