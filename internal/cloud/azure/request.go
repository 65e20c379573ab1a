package azure

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

func (l *launch) vmRequest() armcompute.VirtualMachine {
	spec, vmTags := l.spec, l.tags()
	vmTags.set(cloud.TokenTag, l.token)
	dataDisks, nicDeletion := l.dataDisks(), armcompute.DeleteOptionsDelete
	if len(newDetachedDisks(dataDisks)) > 0 {
		// The NIC must outlive the VM, to record those disks if the launch fails.
		nicDeletion = armcompute.DeleteOptionsDetach
	}
	vm := armcompute.VirtualMachine{
		Location: &l.Region,
		Tags:     vmTags,
		Plan:     l.plan(),
		Identity: l.identity(),
		Properties: &armcompute.VirtualMachineProperties{
			HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(spec.VMSize))},
			StorageProfile: &armcompute.StorageProfile{ImageReference: l.image(), OSDisk: l.osDisk(),
				DataDisks: dataDisks},
			OSProfile: l.osProfile(),
			NetworkProfile: &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{
				ID: l.idInGroup(nicType, l.nicName()),
				Properties: &armcompute.NetworkInterfaceReferenceProperties{
					Primary: new(true), DeleteOption: &nicDeletion,
				},
			}}},
			SecurityProfile:        l.securityProfile(),
			AdditionalCapabilities: l.capabilities(),
			DiagnosticsProfile:     l.diagnostics(),
		},
	}
	l.place(&vm)
	return vm
}

// idInGroup returns the ID of a resource in the VM's resource group.
func (l *launch) idInGroup(kind, name string) *string { return new(l.account.id(l.Group, kind, name)) }

func (l *launch) place(vm *armcompute.VirtualMachine) {
	spec, p := l.spec, vm.Properties
	if spec.Zone != "" {
		vm.Zones = []*string{&spec.Zone}
	}
	if l.FaultDomains > 0 || spec.AvailabilitySet != "" {
		name := cmp.Or(spec.AvailabilitySet, l.ownSetName())
		p.AvailabilitySet = &armcompute.SubResource{ID: l.idInGroup(setType, name)}
	}
	if id := l.reservationGroup(); id != "" {
		p.CapacityReservation = &armcompute.CapacityReservationProfile{
			CapacityReservationGroup: &armcompute.SubResource{ID: &id},
		}
	}
	if spot := spec.SpotVMOptions; spot != nil {
		p.Priority = new(armcompute.VirtualMachinePriorityTypesSpot)
		p.EvictionPolicy = new(armcompute.VirtualMachineEvictionPolicyTypesDelete)
		if spot.MaxPrice != nil {
			// Azure takes five decimal places, and AsApproximateFloat64 would add more.
			price, _ := strconv.ParseFloat(spot.MaxPrice.AsDec().String(), 64)
			p.BillingProfile = &armcompute.BillingProfile{MaxPrice: &price}
		}
	}
}

func (l *launch) image() *armcompute.ImageReference {
	if image := l.spec.Image; image.ResourceID == "" {
		return &armcompute.ImageReference{Publisher: &image.Publisher, Offer: &image.Offer, SKU: &image.SKU,
			Version: &image.Version}
	}
	return &armcompute.ImageReference{ID: new(l.account.imageID(l.config))}
}

// imageID returns the full ID of an image that the spec names by ID.
func (a *account) imageID(c *config) string {
	id := c.spec.Image.ResourceID
	if hasPrefixFold(id, "/subscriptions/") {
		return id
	}
	return "/subscriptions/" + a.subscription + id
}

func (c *config) plan() *armcompute.Plan {
	image := c.spec.Image
	if image.Type != machinev1.AzureImageTypeMarketplaceWithPlan {
		return nil
	}
	return &armcompute.Plan{Publisher: &image.Publisher, Product: &image.Offer, Name: &image.SKU}
}

func (l *launch) identity() *armcompute.VirtualMachineIdentity {
	id := l.spec.ManagedIdentity
	if id == "" {
		return nil
	}
	if !isID(id, identityType) {
		id = *l.idInGroup(identityType, id)
	}
	return &armcompute.VirtualMachineIdentity{
		Type:                   new(armcompute.ResourceIdentityTypeUserAssigned),
		UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{id: {}},
	}
}

func (c *config) osDisk() *armcompute.OSDisk {
	given := c.spec.OSDisk
	disk := &armcompute.OSDisk{
		Name:         new(c.osDiskName()),
		OSType:       new(cmp.Or(armcompute.OperatingSystemTypes(given.OSType), armcompute.OperatingSystemTypesLinux)),
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage),
		DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
		DiskSizeGB:   sdkutil.Optional(given.DiskSizeGB),
		Caching:      sdkutil.Optional(armcompute.CachingTypes(given.CachingType)),
		ManagedDisk:  managedDisk(given.ManagedDisk.StorageAccountType, given.ManagedDisk.DiskEncryptionSet),
	}
	if given.DiskSettings.EphemeralStorageLocation != "" {
		disk.DiffDiskSettings = &armcompute.DiffDiskSettings{Option: new(armcompute.DiffDiskOptionsLocal)}
		disk.Caching = new(armcompute.CachingTypesReadOnly)
	}
	if security := given.ManagedDisk.SecurityProfile; security.SecurityEncryptionType != "" {
		disk.ManagedDisk.SecurityProfile = &armcompute.VMDiskSecurityProfile{
			SecurityEncryptionType: new(armcompute.SecurityEncryptionTypes(security.SecurityEncryptionType)),
			DiskEncryptionSet:      encryptionSet(&security.DiskEncryptionSet),
		}
	}
	return disk
}

func (l *launch) dataDisks() []*armcompute.DataDisk {
	var disks []*armcompute.DataDisk
	for _, given := range l.spec.DataDisks {
		name := l.dataDiskName(given)
		disk := &armcompute.DataDisk{
			Name:         &name,
			Lun:          &given.Lun,
			Caching:      sdkutil.Optional(armcompute.CachingTypes(given.CachingType)),
			DeleteOption: new(armcompute.DiskDeleteOptionTypes(given.DeletionPolicy)),
			CreateOption: new(armcompute.DiskCreateOptionTypesEmpty),
			DiskSizeGB:   &given.DiskSizeGB,
			ManagedDisk: managedDisk(string(given.ManagedDisk.StorageAccountType),
				given.ManagedDisk.DiskEncryptionSet),
		}
		if slices.Contains(l.keptDisks, name) {
			disk.CreateOption, disk.DiskSizeGB = new(armcompute.DiskCreateOptionTypesAttach), nil
			disk.ManagedDisk = &armcompute.ManagedDiskParameters{ID: l.idInGroup(diskType, name)}
		}
		disks = append(disks, disk)
	}
	return disks
}

func managedDisk(storageType string, set *machinev1.DiskEncryptionSetParameters) *armcompute.ManagedDiskParameters {
	return &armcompute.ManagedDiskParameters{
		StorageAccountType: sdkutil.Optional(armcompute.StorageAccountTypes(storageType)),
		DiskEncryptionSet:  encryptionSet(set),
	}
}

// encryptionSet treats an empty object as unset, because exported manifests contain one.
func encryptionSet(set *machinev1.DiskEncryptionSetParameters) *armcompute.DiskEncryptionSetParameters {
	return sdkutil.Optional(armcompute.DiskEncryptionSetParameters{ID: sdkutil.Optional(of(set).ID)})
}

func (c *config) capabilities() *armcompute.AdditionalCapabilities {
	if c.spec.UltraSSDCapability == "" && !slices.ContainsFunc(c.spec.DataDisks, isUltra) {
		return nil
	}
	return &armcompute.AdditionalCapabilities{
		UltraSSDEnabled: new(c.spec.UltraSSDCapability != machinev1.AzureUltraSSDCapabilityDisabled),
	}
}

func (c *config) diagnostics() *armcompute.DiagnosticsProfile {
	given := c.spec.Diagnostics.Boot
	if given == nil {
		return nil
	}
	boot := &armcompute.BootDiagnostics{Enabled: new(true)}
	if given.StorageAccountType == machinev1.CustomerManagedAzureDiagnosticsStorage {
		boot.StorageURI = &given.CustomerManaged.StorageAccountURI
	}
	return &armcompute.DiagnosticsProfile{BootDiagnostics: boot}
}
