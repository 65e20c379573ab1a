package azure

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
)

// A fleet is one cluster's VMs and their networks, as read after the subscription
// showed these statuses. Azure gives power states in one list and all else in
// others, which are read again only when a status changes or the fleet expires.
type fleet struct {
	statuses map[location]status
	vms      []*armcompute.VirtualMachine
	network  network
}

func (a *account) List(ctx context.Context, clusterID string) ([]cloud.Instance, error) {
	ctx = watching(ctx)
	listed, err := a.listVMs(ctx, "list VM statuses", new("true"))
	if err != nil {
		return nil, err
	}
	statuses := make(map[location]status, len(listed))
	for _, vm := range listed {
		statuses[locate(of(vm.ID)).folded()] = statusOf(vm)
	}
	f, known := a.fleets.Get(clusterID)
	if !known || !maps.Equal(f.statuses, statuses) {
		if f, err = a.readFleet(ctx, clusterID, statuses); err != nil {
			return nil, err
		}
	}
	instances := make([]cloud.Instance, len(f.vms))
	for n, vm := range f.vms {
		instances[n] = a.instance(vm, a.listedStatus(ctx, vm, statuses), f.network)
	}
	return instances, nil
}

func (a *account) listVMs(ctx context.Context, call string, statusOnly *string) ([]*armcompute.VirtualMachine, error) {
	pager := a.vms.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: statusOnly})
	return readAll(ctx, call, pager,
		func(p armcompute.VirtualMachinesClientListAllResponse) []*armcompute.VirtualMachine { return p.Value })
}

// readFleet keeps its result only if every list agreed: one that lagged must be asked again.
func (a *account) readFleet(ctx context.Context, clusterID string, statuses map[location]status) (*fleet, error) {
	a.fleets.Drop(clusterID)
	all, err := a.listVMs(ctx, "list VMs", nil)
	if err != nil {
		return nil, err
	}
	f, agreed := &fleet{statuses: statuses}, len(all) == len(statuses)
	for _, vm := range all {
		_, listed := listedFor(vm, statuses)
		agreed = agreed && listed
		if slices.Contains(tags(vm.Tags).clusters(), clusterID) {
			f.vms = append(f.vms, vm)
		}
	}
	if f.network, err = a.listNetwork(ctx, f.vms); err != nil {
		return nil, err
	}
	for _, vm := range f.vms {
		_, complete := f.network.addresses(vm)
		agreed = agreed && complete
	}
	if agreed {
		a.fleets.Put(clusterID, f)
	}
	return f, nil
}

// listedFor returns the status under the VM's name, unless it is a namesake's.
// Azure does not promise a vmId in that list.
func listedFor(vm *armcompute.VirtualMachine, statuses map[location]status) (status, bool) {
	s, found := statuses[locate(of(vm.ID)).folded()]
	s.vmID = cmp.Or(s.vmID, vmID(vm))
	return s, found && s.vmID == vmID(vm)
}

// listedStatus joins a VM with its status.
func (a *account) listedStatus(
	ctx context.Context, vm *armcompute.VirtualMachine, statuses map[location]status,
) status {
	s, listed := listedFor(vm, statuses)
	if !listed || s.provisioning == "" {
		s = statusOf(vm)
	}
	if s.provisioning != failed || s.power != "" {
		return s
	}

	// A VM that was never allocated has no power state, but lists also drop that
	// of a running one now and then. Only a direct read may call it broken.
	failure := vmID(vm) + " " + s.since.String()
	if _, confirmed := a.powerless.Get(failure); confirmed && !s.since.IsZero() {
		return s
	}
	direct, _ := a.readVM(ctx, locate(of(vm.ID)))
	if direct == nil || vmID(direct) != vmID(vm) {
		return status{faultDomain: s.faultDomain}
	}
	if statusOf(direct) == s {
		a.powerless.Put(failure, struct{}{})
	}
	return statusOf(direct)
}

// readAll returns every page of a list, or an error.
func readAll[Page, Item any](
	ctx context.Context, call string, pager *runtime.Pager[Page], items func(Page) []*Item,
) ([]*Item, error) {
	var all []*Item
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, readError(call, err)
		}
		if slices.Contains(items(page), nil) {
			// To skip it could make an instance look absent.
			return nil, blocked("%s: the reply has an empty entry", call)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
