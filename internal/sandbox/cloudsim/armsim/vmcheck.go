package armsim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/crypto/ssh"
)

// checkVM makes those of Compute's checks of a new VM that do not depend on any stored resource.
func checkVM(vm armcompute.VirtualMachine) *reply {
	p := deref(vm.Properties)
	nics := deref(p.NetworkProfile).NetworkInterfaces
	switch {
	case p.OSProfile == nil:
		return required("osProfile")
	case deref(p.StorageProfile).OSDisk == nil || deref(p.StorageProfile.OSDisk.Name) == "":
		return required("osDisk")
	case len(nics) == 0 || nics[0] == nil:
		return required("networkProfile")
	case slices.Contains(p.StorageProfile.DataDisks, nil):
		return required("dataDisk")
	}
	return firstRefusal(checkPlacement(vm), checkImage(vm), checkOS(p), checkOSDisk(p), checkOSDiskFits(p),
		checkDataDisks(p), checkSecurity(p), checkIdentity(vm.Identity), checkTerms(vm.Plan))
}

func required(target string) *reply {
	return invalidParameter(target, "Required parameter '%s' is missing (null).", target)
}

// oneOf refuses a value that the SDK's list for its type lacks.
func oneOf[T ~string](target string, value *T, allowed []T) *reply {
	if value == nil || slices.Contains(allowed, *value) {
		return nil
	}
	return invalidParameter(target, "The value '%s' of parameter '%s' is not allowed.", *value, target)
}

func checkLink(target string, id *string, kind string) *reply {
	switch a := parseAddress(deref(id)); {
	case !a.is(kind):
		return fail(http.StatusBadRequest, "LinkedInvalidPropertyId", "Property id '%s' at path '%s' is invalid.",
			a.path, target)
	case namedMissing(a.path):
		return fail(http.StatusNotFound, "NotFound", "The resource %s was not found.", a.path)
	}
	return nil
}

func checkPlacement(vm armcompute.VirtualMachine) *reply {
	p, zone := vm.Properties, zoneOf(vm.Zones)
	name := string(deref(deref(p.HardwareProfile).VMSize))
	_, known := findSize(name)
	hasSpotSettings := p.EvictionPolicy != nil || p.BillingProfile != nil
	switch {
	case !known:
		return invalidParameter("vmSize", "The value %s provided for the VM size is not valid.", name)
	case len(vm.Zones) > 0 && !slices.Contains(zonesOf(deref(vm.Location)), zone):
		return fail(http.StatusBadRequest, "AvailabilityZoneNotSupported",
			"The zone '%s' is not supported in location '%s'.", zone, deref(vm.Location))
	case !isSpot(vm) && hasSpotSettings:
		return invalidParameter("evictionPolicy",
			"Eviction policy and billing profile can be set only on Azure Spot Virtual Machines.")
	case p.CapacityReservation != nil && isSpot(vm):
		return invalidParameter("capacityReservation",
			"Capacity Reservation is not supported for Azure Spot Virtual Machines.")
	case p.CapacityReservation != nil:
		return checkLink("capacityReservation", deref(p.CapacityReservation.CapacityReservationGroup).ID,
			reservationGroupType)
	}
	return firstRefusal(
		oneOf("priority", p.Priority, armcompute.PossibleVirtualMachinePriorityTypesValues()),
		oneOf("evictionPolicy", p.EvictionPolicy, armcompute.PossibleVirtualMachineEvictionPolicyTypesValues()),
	)
}

func checkImage(vm armcompute.VirtualMachine) *reply {
	image := deref(vm.Properties.StorageProfile.ImageReference)
	urn := []string{deref(image.Publisher), deref(image.Offer), deref(image.SKU), deref(image.Version)}
	id := parseAddress(deref(image.ID))
	isImageID := id.is(imageType) || id.is(galleryImageType) || id.is(galleryVersionType)
	switch {
	case image.ID == nil && slices.Contains(urn, ""):
		return required("imageReference")
	case image.ID == nil && slices.ContainsFunc(urn, namedMissing):
		return fail(http.StatusNotFound, "PlatformImageNotFound", "The platform image '%s' is not available.",
			strings.Join(urn, ":"))
	case image.ID == nil:
		return nil
	case strings.Join(urn, "") != "" || !isImageID:
		return invalidParameter("imageReference", "The value of parameter imageReference.id is invalid.")
	case namedMissing(id.path):
		return fail(http.StatusNotFound, "ImageNotFound", "The image %s was not found.", id.path)
	}
	return nil
}

func checkOS(p armcompute.VirtualMachineProperties) *reply {
	os := p.OSProfile
	windows := deref(p.StorageProfile.OSDisk.OSType) == armcompute.OperatingSystemTypesWindows
	linux := deref(os.LinuxConfiguration)
	keys := deref(linux.SSH).PublicKeys
	data, err := base64.StdEncoding.DecodeString(deref(os.CustomData))
	name := deref(os.ComputerName)
	maxName := 64
	configuresOtherOS := os.WindowsConfiguration != nil
	if windows {
		maxName = 15
		configuresOtherOS = os.LinuxConfiguration != nil
	}
	switch {
	case name == "" || len(name) > maxName:
		return invalidParameter("computerName", "The computer name is empty or too long.")
	case deref(os.AdminUsername) == "":
		return required("adminUsername")
	case err != nil || len(data) > 65535:
		return invalidParameter("customData",
			"Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters.")
	case configuresOtherOS:
		return invalidParameter("osProfile", "The OS configuration does not match the OS type.")
	case deref(linux.DisablePasswordAuthentication) && len(keys) == 0:
		return invalidParameter("linuxConfiguration",
			"Authentication using either SSH or by user name and password must be enabled in Linux profile.")
	case !deref(linux.DisablePasswordAuthentication) && !complexEnough(deref(os.AdminPassword)):
		return invalidParameter("adminPassword", "The supplied password must be between 8-123 characters long "+
			"and must satisfy at least 3 of password complexity requirements.")
	}
	for _, key := range keys {
		_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(deref(deref(key).KeyData)))
		if err != nil || deref(key.Path) != "/home/"+*os.AdminUsername+"/.ssh/authorized_keys" {
			return invalidParameter("linuxConfiguration.ssh.publicKeys.keyData",
				"The value of parameter linuxConfiguration.ssh.publicKeys.keyData is invalid.")
		}
	}
	return nil
}

func complexEnough(password string) bool {
	kinds := 0
	for _, kind := range []func(rune) bool{unicode.IsUpper, unicode.IsLower, unicode.IsDigit, unicode.IsPunct} {
		if strings.ContainsFunc(password, kind) {
			kinds++
		}
	}
	return kinds >= 3 && len(password) >= 8 && len(password) <= 123
}

func checkOSDisk(p armcompute.VirtualMachineProperties) *reply {
	disk := p.StorageProfile.OSDisk
	sizeInRange := deref(disk.DiskSizeGB) >= 1 && deref(disk.DiskSizeGB) <= 4095
	switch {
	case deref(disk.CreateOption) != armcompute.DiskCreateOptionTypesFromImage:
		return invalidParameter("osDisk.createOption",
			"The OS disk of a VM with an image reference must be created from the image.")
	case disk.DiskSizeGB != nil && !sizeInRange:
		return invalidParameter("osDisk.diskSizeGB", "The value '%d' of parameter 'osDisk.diskSizeGB' is out of range.",
			*disk.DiskSizeGB)
	case disk.DiffDiskSettings != nil && deref(disk.Caching) != armcompute.CachingTypesReadOnly:
		return invalidParameter("osDisk.caching", "Ephemeral OS disk is supported only with ReadOnly caching.")
	}
	return firstRefusal(
		oneOf("osDisk.osType", disk.OSType, armcompute.PossibleOperatingSystemTypesValues()),
		checkManagedDisk("osDisk", disk.ManagedDisk, disk.Caching, disk.DeleteOption),
	)
}

// checkOSDiskFits checks the OS disk's size against the image, and against the local disk that is to hold it.
func checkOSDiskFits(p armcompute.VirtualMachineProperties) *reply {
	disk, imageGB := p.StorageProfile.OSDisk, int32(16)
	if deref(disk.OSType) == armcompute.OperatingSystemTypesWindows {
		imageGB = 127
	}
	diskGB := cmp.Or(deref(disk.DiskSizeGB), imageGB)
	size, _ := findSize(string(deref(deref(p.HardwareProfile).VMSize)))
	switch {
	case diskGB < imageGB:
		return armError{Code: "OperationNotAllowed", Target: "osDisk.diskSizeGB", Message: fmt.Sprintf(
			"The specified disk size %d GB is smaller than the size of the corresponding disk in the VM image: %d GB. "+
				"This is not allowed.", diskGB, imageGB)}.reply(http.StatusConflict)
	case disk.DiffDiskSettings == nil:
	case size.ephemeralGiB == 0:
		return fail(
			http.StatusConflict,
			"NotSupported",
			"Ephemeral OS disk is not supported for VM size %s.",
			size.name,
		)
	case float64(diskGB) > size.ephemeralGiB:
		return fail(http.StatusConflict, "NotSupported",
			"OS disk of Ephemeral VM with size greater than %g GB is not allowed for VM size %s.",
			size.ephemeralGiB, size.name)
	}
	return nil
}

// checkTerms refuses a plan whose terms have not been accepted. Only the details say so.
func checkTerms(plan *armcompute.Plan) *reply {
	if !strings.Contains(deref(deref(plan).Name), "unaccepted") {
		return nil
	}
	return armError{
		Code:    "MarketplacePurchaseEligibilityFailed",
		Message: "Marketplace purchase eligibility check returned errors. See inner errors for details.",
		Details: []armError{{Code: "BadRequest", Message: fmt.Sprintf(
			"Offer with PublisherId: '%s', OfferId: '%s' cannot be purchased due to validation errors. "+
				"You have not accepted the legal terms on this subscription.", deref(plan.Publisher), deref(plan.Product))}},
	}.reply(http.StatusBadRequest)
}

func checkDataDisks(p armcompute.VirtualMachineProperties) *reply {
	luns := map[int32]bool{}
	for _, disk := range p.StorageProfile.DataDisks {
		ultra := deref(deref(disk.ManagedDisk).StorageAccountType) == armcompute.StorageAccountTypesUltraSSDLRS
		isNew := deref(disk.CreateOption) != armcompute.DiskCreateOptionTypesAttach
		hasSizeAndName := deref(disk.DiskSizeGB) >= 1 && deref(disk.Name) != ""
		switch {
		case disk.Lun == nil || luns[*disk.Lun]:
			return invalidParameter("dataDisk.lun", "Each data disk needs a LUN of its own.")
		case isNew && !hasSizeAndName:
			return required("dataDisk.diskSizeGB")
		case ultra && !deref(deref(p.AdditionalCapabilities).UltraSSDEnabled):
			return invalidParameter("dataDisk.managedDisk.storageAccountType",
				"UltraSSD_LRS disks need additionalCapabilities.ultraSSDEnabled.")
		}
		luns[*disk.Lun] = true
		if refusal := checkManagedDisk("dataDisk", disk.ManagedDisk, disk.Caching, disk.DeleteOption); refusal != nil {
			return refusal
		}
	}
	return nil
}

func checkManagedDisk(
	target string, disk *armcompute.ManagedDiskParameters, caching *armcompute.CachingTypes,
	deletion *armcompute.DiskDeleteOptionTypes,
) *reply {
	managed := deref(disk)
	refusals := []*reply{
		oneOf(target+".caching", caching, armcompute.PossibleCachingTypesValues()),
		oneOf(target+".deleteOption", deletion, armcompute.PossibleDiskDeleteOptionTypesValues()),
		oneOf(target+".managedDisk.storageAccountType", managed.StorageAccountType,
			armcompute.PossibleStorageAccountTypesValues()),
	}
	for _, set := range []*armcompute.DiskEncryptionSetParameters{managed.DiskEncryptionSet,
		deref(managed.SecurityProfile).DiskEncryptionSet} {
		if set != nil {
			refusals = append(refusals,
				checkLink(target+".managedDisk.diskEncryptionSet", set.ID, encryptionSetType))
		}
	}
	return firstRefusal(refusals...)
}

func checkSecurity(p armcompute.VirtualMachineProperties) *reply {
	profile := deref(p.SecurityProfile)
	encryption := deref(deref(p.StorageProfile.OSDisk.ManagedDisk).SecurityProfile).SecurityEncryptionType
	confidential := deref(profile.SecurityType) == armcompute.SecurityTypesConfidentialVM
	lacksVTPM := confidential && !deref(deref(profile.UefiSettings).VTpmEnabled)
	switch {
	case profile.UefiSettings != nil && profile.SecurityType == nil:
		return invalidParameter("securityProfile.securityType", "UEFI settings need a security type.")
	case confidential != (encryption != nil) || lacksVTPM:
		return invalidParameter("securityProfile.securityType",
			"A confidential VM, and no other, has a security encryption type and needs a vTPM.")
	}
	return firstRefusal(
		oneOf("securityProfile.securityType", profile.SecurityType, armcompute.PossibleSecurityTypesValues()),
		oneOf("osDisk.managedDisk.securityProfile", encryption, armcompute.PossibleSecurityEncryptionTypesValues()),
	)
}

func checkIdentity(identity *armcompute.VirtualMachineIdentity) *reply {
	for id := range deref(identity).UserAssignedIdentities {
		if namedMissing(id) || !parseAddress(id).is(identityType) {
			return fail(http.StatusBadRequest, "FailedIdentityOperation",
				"Identity operation failed: the resource '%s' was not found.", id)
		}
	}
	return nil
}

// checkNICFitsVM refuses a NIC that does not suit the VM.
func checkNICFitsVM(vm armcompute.VirtualMachine, s sideResource) *reply {
	nic := decodeStored[armnetwork.Interface](s.Body)
	size, _ := findSize(string(*vm.Properties.HardwareProfile.VMSize))
	switch {
	case !strings.EqualFold(*nic.Location, *vm.Location):
		return fail(http.StatusBadRequest, "InvalidResourceReference", "Resource %s is not in the region of the VM.",
			s.Path)
	case deref(nic.Properties.EnableAcceleratedNetworking) && !size.accelerated:
		return fail(http.StatusBadRequest, "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
			"VM size %s is not compatible with enabling Accelerated Networking.", size.name)
	}
	return nil
}
