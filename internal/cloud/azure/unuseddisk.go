package azure

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/cloud"
)

// An unused disk is a data disk with the policy Detach that was created for a VM that never ran. It outlives
// that VM, is billed, and has a name that the next launch needs. Only the VM shows that the disk is unused,
// and the disk can be deleted only after the VM. OpenShift's role can neither read nor tag disks. So the fact
// is kept in a tag on the VM's NIC, and the NIC is deleted only after the disks.

const (
	// unusedDisksTag has the name suffixes of the unused disks, separated by spaces.
	unusedDisksTag = "muster-unused-disks"
	maxTagValue    = 256
)

// newDetachedDisks returns the names of the disks that are created with a VM and outlive it.
func newDetachedDisks(disks []*armcompute.DataDisk) (names []string) {
	for disk := range nonNil(disks) {
		if of(disk.CreateOption) == armcompute.DiskCreateOptionTypesEmpty &&
			of(disk.DeleteOption) == armcompute.DiskDeleteOptionTypesDetach {
			names = append(names, of(disk.Name))
		}
	}
	return names
}

// unusedDisks returns the names of the disks that a NIC records.
func unusedDisks(nicName string, nic resourceState) (names []string) {
	for suffix := range strings.FieldsSeq(nic.tags.get(unusedDisksTag)) {
		names = append(names, strings.TrimSuffix(nicName, nicSuffix)+"_"+suffix)
	}
	return names
}

// recordUnusedDisks tags the NIC of a VM that is about to be deleted. It also removes the tag that an earlier
// attempt left, if the VM has run since.
func (a *account) recordUnusedDisks(ctx context.Context, at location, vm armcompute.VirtualMachine) error {
	disks := newDetachedDisks(of(of(vm.Properties).StorageProfile).DataDisks)
	owner := tags(vm.Tags).get(cloud.OwnerTag)
	if len(disks) == 0 || owner == "" || statusOf(&vm).provisioning == deleting {
		return nil
	}
	unused, err := a.neverAllocated(ctx, at, &vm)
	if err != nil {
		return err
	}
	var record string
	for _, name := range disks {
		if suffix, ours := strings.CutPrefix(name, at.name+"_"); unused && ours && len(record+suffix) < maxTagValue {
			record = strings.TrimSpace(record + " " + suffix)
		}
	}
	name := at.name + nicSuffix
	nic, err := a.nic(at.group, name).read(ctx)
	// A launch may have reused a NIC from the original, which has no owner tag.
	reused := nic.tags.get(cloud.OwnerTag) == "" && locate(nic.attachedTo).lower() == at.lower()
	ours := reused || nic.tags.get(cloud.OwnerTag) == owner
	if err != nil || !ours || nic.tags.get(unusedDisksTag) == record {
		return err
	}
	updated := tags{}
	maps.Copy(updated, nic.tags)
	if updated.set(unusedDisksTag, record); record == "" {
		delete(updated, unusedDisksTag)
	}
	_, err = a.nics.UpdateTags(ctx, at.group, name, armnetwork.TagsObject{Tags: updated}, nil)
	// A policy that forbids the tag must not keep the VM from being deleted. Its disks then stay.
	forbidden := record != "" && refusalIn(err).status == http.StatusForbidden
	if err == nil || forbidden {
		return nil
	}
	return changeError("tag network interface "+name, err)
}

// neverAllocated reports whether Azure found no host for a new VM. A VM that ran once and later found no host
// has the power state deallocated.
func (a *account) neverAllocated(ctx context.Context, at location, vm *armcompute.VirtualMachine) (bool, error) {
	if statusOf(vm).provisioning != failed || a.memory.get(vmID(vm)).ran {
		return false, nil
	}
	viewed, err := a.readVM(ctx, at, withStatus())
	if viewed == nil {
		return false, err
	}
	s := statusOf(viewed)
	return s.vmID == vmID(vm) && s.power == "" && s.failure.class() == cloud.NoCapacity &&
		s.failedAtCreation(of(of(viewed.Properties).TimeCreated)), nil
}

// deleteUnusedDisks succeeds when all the disks are gone.
func (a *account) deleteUnusedDisks(ctx context.Context, group string, names []string) error {
	var remaining []string
	for _, name := range names {
		disk := a.disk(group, name)
		gone, err := deleteWithoutReading(ctx, disk)
		if err != nil {
			return changeError("delete "+disk.label, err)
		}
		if !gone {
			remaining = append(remaining, disk.label+" is being deleted")
		}
	}
	if len(remaining) > 0 {
		return blocked("%s", strings.Join(remaining, "; "))
	}
	return nil
}
