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
	// deleted disks go with the VM. Kept disks are meant to outlive it, so they
	// are no leak; an OS disk that merely stays behind is one.
	deleted, kept bool
}

func disksOf(at address, vm armcompute.VirtualMachine) []vmDisk {
	storage := vm.Properties.StorageProfile
	var disks []vmDisk
	// An ephemeral OS disk lives on the host, and is no resource.
	if os := storage.OSDisk; os.DiffDiskSettings == nil {
		disks = append(disks, vmDisk{
			address: at.sibling(diskType, of(os.Name)),
			deleted: of(os.DeleteOption) == armcompute.DiskDeleteOptionTypesDelete,
		})
	}
	for _, data := range storage.DataDisks {
		deleted := of(data.DeleteOption) == armcompute.DiskDeleteOptionTypesDelete
		disk := vmDisk{address: at.sibling(diskType, of(data.Name)), deleted: deleted, kept: !deleted}
		if of(data.CreateOption) == armcompute.DiskCreateOptionTypesAttach {
			disk.address, disk.attach = parseAddress(of(of(data.ManagedDisk).ID)), true
		}
		disks = append(disks, disk)
	}
	return disks
}

func (f *front) checkDisks(q *request, vm armcompute.VirtualMachine) *reply {
	for _, d := range disksOf(q.address, vm) {
		s, exists := f.load(q.account, diskType, d.address)
		switch {
		case exists && !d.attach:
			return fail(
				http.StatusConflict,
				"ConflictingUserInput",
				"Disk '%s' already exists in resource group '%s'. Only CreateOption.Attach is supported.",
				d.address.name,
				q.group,
			)
		case !exists && d.attach:
			return fail(http.StatusNotFound, "NotFound", "Disk %s is not found.", d.address.path)
		case exists && zoneOf(restore[armcompute.Disk](s.Body).Zones) != zoneOf(vm.Zones):
			return fail(http.StatusBadRequest, "BadRequest",
				"Disk %s cannot be attached to the VM because it is not in the same zone as the VM.", s.Path)
		}
		if refusal := f.diskHeld(s); refusal != nil {
			return refusal
		}
	}
	return nil
}

// attachDisks creates the VM's disks, which start with its tags.
func (f *front) attachDisks(i cloudsim.Instance, at address, vm armcompute.VirtualMachine) {
	for _, d := range disksOf(at, vm) {
		s, exists := f.load(i.Account, diskType, d.address)
		if !exists {
			s.Tags, s.Body = i.Tags, encode(armcompute.Disk{Location: vm.Location, Zones: vm.Zones})
		}
		s.Holder, s.Side, s.Instance = i.ID, !d.kept, ""
		if d.deleted {
			s.Instance = i.ID
		}
		f.store(s)
	}
}

func (f *front) getDisk(q *request) *reply {
	return getSide(f, q, diskType, func(s side) armcompute.Disk {
		disk := restore[armcompute.Disk](s.Body)
		disk.ID, disk.Name, disk.Type, disk.Tags = new(
			parseAddress(s.Path).shouted(),
		), s.name(), new(
			diskType,
		), wireTags(
			s.Tags,
		)
		disk.Properties = &armcompute.DiskProperties{ProvisioningState: new(f.provisioningState(s)),
			DiskState: new(armcompute.DiskStateUnattached)}
		if vm := f.attachedVM(s); vm != "" {
			disk.ManagedBy, disk.Properties.DiskState = &vm, new(armcompute.DiskStateAttached)
		}
		return disk
	})
}

func (f *front) deleteDisk(q *request) *reply { return f.remove(q, diskType, f.diskHeld) }

func (f *front) diskHeld(disk side) *reply {
	if vm := f.attachedVM(disk); vm != "" {
		return fail(http.StatusConflict, "OperationNotAllowed", "Disk %s is attached to VM %s.", *disk.name(), vm)
	}
	return nil
}
