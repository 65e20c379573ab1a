package armsim

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A vmDisk is a managed disk that a VM's request creates or attaches.
type vmDisk struct {
	address address
	attach  bool
	// A deleted disk is deleted with the VM. A kept disk is a data disk that is meant to outlive the VM,
	// so it is no leak. An OS disk that stays behind is neither, and counts as a leak.
	deleted, kept bool
}

func disksOf(at address, vm armcompute.VirtualMachine) []vmDisk {
	storage := vm.Properties.StorageProfile
	var disks []vmDisk
	// An ephemeral OS disk lives on the host, and is not a resource of its own.
	if os := storage.OSDisk; os.DiffDiskSettings == nil {
		disks = append(disks, vmDisk{
			address: at.sibling(diskType, deref(os.Name)),
			deleted: deref(os.DeleteOption) == armcompute.DiskDeleteOptionTypesDelete,
		})
	}
	for _, data := range storage.DataDisks {
		deleted := deref(data.DeleteOption) == armcompute.DiskDeleteOptionTypesDelete
		disk := vmDisk{address: at.sibling(diskType, deref(data.Name)), deleted: deleted, kept: !deleted}
		if deref(data.CreateOption) == armcompute.DiskCreateOptionTypesAttach {
			disk.address, disk.attach = parseAddress(deref(deref(data.ManagedDisk).ID)), true
		}
		disks = append(disks, disk)
	}
	return disks
}

func (sim *simulator) checkDisks(q *request, vm armcompute.VirtualMachine) *reply {
	for _, d := range disksOf(q.address, vm) {
		s, exists := sim.load(q.account, diskType, d.address)
		switch {
		case exists && !d.attach:
			return fail(http.StatusConflict, "ConflictingUserInput",
				"Disk '%s' already exists in resource group '%s'. Only CreateOption.Attach is supported.",
				d.address.name, q.group)
		case !exists && d.attach:
			return fail(http.StatusNotFound, "NotFound", "Disk %s is not found.", d.address.path)
		case exists && zoneOf(decodeStored[armcompute.Disk](s.Body).Zones) != zoneOf(vm.Zones):
			return fail(http.StatusBadRequest, "BadRequest",
				"Disk %s cannot be attached to the VM because it is not in the same zone as the VM.", s.Path)
		}
		if refusal := sim.checkDiskFree(s); refusal != nil {
			return refusal
		}
	}
	return nil
}

// attachDisks attaches the VM's disks, and creates those that do not exist. A new disk gets the VM's tags.
func (sim *simulator) attachDisks(i cloudsim.Instance, at address, vm armcompute.VirtualMachine) {
	for _, d := range disksOf(at, vm) {
		s, exists := sim.load(i.Account, diskType, d.address)
		if !exists {
			s.Tags, s.Body = i.Tags, encode(armcompute.Disk{Location: vm.Location, Zones: vm.Zones})
		}
		s.AttachedTo, s.Side, s.Instance = i.ID, !d.kept, ""
		if d.deleted {
			s.Instance = i.ID
		}
		sim.store(s)
	}
}

func (sim *simulator) getDisk(q *request) *reply {
	return getSide(sim, q, diskType, func(s sideResource) armcompute.Disk {
		disk := decodeStored[armcompute.Disk](s.Body)
		disk.ID = new(parseAddress(s.Path).withUpperCaseGroup())
		disk.Name, disk.Type, disk.Tags = s.name(), new(diskType), wireTags(s.Tags)
		disk.Properties = &armcompute.DiskProperties{ProvisioningState: new(sim.provisioningState(s)),
			DiskState: new(armcompute.DiskStateUnattached)}
		if vm := sim.attachedVM(s); vm != "" {
			disk.ManagedBy, disk.Properties.DiskState = &vm, new(armcompute.DiskStateAttached)
		}
		return disk
	})
}

func (sim *simulator) deleteDisk(q *request) *reply {
	return sim.remove(q, diskType, sim.checkDiskFree)
}

func (sim *simulator) checkDiskFree(disk sideResource) *reply {
	if vm := sim.attachedVM(disk); vm != "" {
		return fail(http.StatusConflict, "OperationNotAllowed", "Disk %s is attached to VM %s.", *disk.name(), vm)
	}
	return nil
}
