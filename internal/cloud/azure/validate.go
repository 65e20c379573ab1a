package azure

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/cloud"
)

var (
	// plainName is deliberately loose. It only keeps a name from changing the URL path that it is put in.
	plainName  = regexp.MustCompile(`^[^/\\?#%\s]*[^/\\?#%\s.]$`)
	nameSuffix = regexp.MustCompile(`^[a-zA-Z0-9]([\w.-]*[a-zA-Z0-9])?$`)
	dnsLabel   = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)
	regionName = regexp.MustCompile(`^[a-zA-Z0-9 ]*$`)
)

func (c *config) validate() {
	if _, err := namedCloud(of(c.Platform.Status.Azure).CloudName); err != nil {
		c.found.Add(cloud.SeverityError, cloud.SpecPath, "Infrastructure's status.platformStatus.azure.cloudName: %v",
			err)
	}
	c.validatePlacement()
	c.validateImage()
	c.validateNetwork()
	c.validateOSProfile()
	c.validateOSDisk()
	c.validateDataDisks()
	c.validateSecurity()
	c.validateDiagnostics()
	c.validateTags()

	secret := of(c.spec.UserDataSecret)
	c.warnIgnoredIf(secret.Namespace != "" && secret.Namespace != c.Namespace, "userDataSecret.namespace",
		"(the Secret is read from the Machine's namespace)")
	c.warnIgnoredIf(!reflect.ValueOf(c.spec.ObjectMeta).IsZero(), "metadata", "on the VM")
}

func (c *config) checkName(path, value string) {
	c.refuseIf(value != "" && !plainName.MatchString(value), path, "%q is not a resource name", value)
}

func (c *config) checkID(path, value, kind string) *cloud.Finding {
	return c.refuseIf(value != "" && !isID(value, kind), path,
		"want /subscriptions/ID/resourceGroups/GROUP/providers/%s/NAME, got %q", kind, value)
}

func (c *config) validatePlacement() {
	s := c.spec
	c.refuseIf(s.VMSize == "", "vmSize", "is required").AsRequired()
	c.refuseIf(!regionName.MatchString(s.Location), "location", "%q is not a region", s.Location)
	c.checkName("resourceGroup", s.ResourceGroup)
	c.checkName("availabilitySet", s.AvailabilitySet)
	c.refuseIf(s.AvailabilitySet != "" && s.Zone != "", "availabilitySet", "cannot be combined with zone")
	c.checkID("capacityReservationGroupID", c.reservationGroup(), reservationGroupType).
		AsInvalid(s.CapacityReservationGroupID)
	if spot := s.SpotVMOptions; spot != nil {
		c.refuseIf(s.AvailabilitySet != "", "availabilitySet", "cannot be combined with spotVMOptions")
		c.refuseIf(s.CapacityReservationGroupID != "", "capacityReservationGroupID",
			"cannot be combined with spotVMOptions")
		c.refuseIf(spot.MaxPrice != nil && spot.MaxPrice.Sign() <= 0 && spot.MaxPrice.CmpInt64(-1) != 0,
			"spotVMOptions.maxPrice", "must be above zero, or -1 for the on-demand price")
	}
}

func (c *config) reservationGroup() string {
	return strings.TrimPrefix(c.spec.CapacityReservationGroupID, providerIDPrefix)
}

func (c *config) validateImage() {
	image := c.spec.Image
	checkOneOf(c, "image.type", image.Type, machinev1.AzureImageTypeID, machinev1.AzureImageTypeMarketplaceNoPlan,
		machinev1.AzureImageTypeMarketplaceWithPlan)
	byID, plan := image.ResourceID != "", image.Type == machinev1.AzureImageTypeMarketplaceWithPlan
	c.refuseIf(!byID && image.Type == machinev1.AzureImageTypeID, "image.resourceID", "is required when type is ID")
	c.refuseIf(byID && !strings.HasPrefix(image.ResourceID, "/"), "image.resourceID",
		"must start with /resourceGroups/ or /subscriptions/")
	for _, part := range []struct {
		path, value string
		needed      bool
		// original is the original's path for the field.
		original string
	}{
		{"image.publisher", image.Publisher, !byID || plan, "providerSpec.image.Publisher"},
		{"image.offer", image.Offer, !byID || plan, "providerSpec.image.Offer"},
		{"image.sku", image.SKU, !byID || plan, "providerSpec.image.SKU"},
		{"image.version", image.Version, !byID, "providerSpec.image.Version"},
	} {
		missing := c.refuseIf(part.needed && part.value == "", part.path, "is required for a marketplace image or plan")
		if image == (machinev1.Image{}) {
			missing.AsRequired().At("providerSpec.image")
		} else if !byID {
			missing.AsRequired().At(part.original)
		}
		c.warnIgnoredIf(!part.needed && part.value != "", part.path, "beside image.resourceID")
	}
}

func (c *config) validateNetwork() {
	s := c.spec
	c.refuseIf(s.Vnet == "", "vnet", "is required").AsRequired()
	c.refuseIf(s.Subnet == "", "subnet", "is required").AsRequired()
	c.checkName("networkResourceGroup", s.NetworkResourceGroup)
	c.checkName("vnet", s.Vnet)
	c.checkName("subnet", s.Subnet)
	c.checkName("securityGroup", s.SecurityGroup)
	c.checkName("publicLoadBalancer", s.PublicLoadBalancer)
	c.checkName("internalLoadBalancer", s.InternalLoadBalancer)
	for n, group := range s.ApplicationSecurityGroups {
		c.refuseIf(!plainName.MatchString(group), fmt.Sprintf("applicationSecurityGroups[%d]", n),
			"%q is not a resource name", group)
	}
	c.refuseIf(of(s.NatRule) < 0, "natRule", "cannot be negative")
	c.warnIgnoredIf(s.NatRule != nil && s.PublicLoadBalancer == "", "natRule", "without publicLoadBalancer")
	if s.PublicIP && c.Name != "" {
		label := strings.ToLower(c.publicIPName(c.clusterNames()[0]))
		c.refuseIf(!dnsLabel.MatchString(label), "publicIP", "its name %q must be a DNS label of at most 63 characters",
			label)
	}
}

func (c *config) validateOSProfile() {
	s := c.spec
	c.refuseIf(c.windows() && len(c.Name) > 15, "osDisk.osType",
		"a Windows Machine's name has at most 15 characters, and %q has more", c.Name)
	if len(c.Name) > 64 {
		c.found.Add(cloud.SeverityError, "metadata.name", "the name of an Azure VM has at most 64 characters")
	}
	if strings.HasPrefix(s.ManagedIdentity, "/") {
		c.checkID("managedIdentity", s.ManagedIdentity, identityType)
	} else {
		c.checkName("managedIdentity", s.ManagedIdentity)
	}
	c.warnIgnoredIf(c.windows() && s.SSHPublicKey != "", "sshPublicKey", "on Windows")
	if s.SSHPublicKey != "" && !c.windows() {
		key, err := base64.StdEncoding.DecodeString(s.SSHPublicKey)
		if err == nil {
			_, _, _, _, err = ssh.ParseAuthorizedKey(key)
		}
		c.refuseIf(err != nil, "sshPublicKey", "must be an OpenSSH public key in base64")
	}
}

func (c *config) validateOSDisk() {
	disk := c.spec.OSDisk
	checkOneOf(c, "osDisk.osType", disk.OSType, armcompute.PossibleOperatingSystemTypesValues()...)
	checkOneOf(c, "osDisk.cachingType", disk.CachingType, armcompute.PossibleCachingTypesValues()...).
		AsInvalid(disk.CachingType)
	checkOneOf(c, "osDisk.managedDisk.storageAccountType", disk.ManagedDisk.StorageAccountType,
		armcompute.PossibleStorageAccountTypesValues()...)
	checkOneOf(c, "osDisk.diskSettings.ephemeralStorageLocation", disk.DiskSettings.EphemeralStorageLocation,
		armcompute.DiffDiskOptionsLocal).AsInvalid(disk.DiskSettings.EphemeralStorageLocation)
	c.refuseIf(disk.DiskSizeGB < 0 || disk.DiskSizeGB > 4095, "osDisk.diskSizeGB", "must be between 1 and 4095").
		AsInvalid(disk.DiskSizeGB)
	ephemeral := disk.DiskSettings.EphemeralStorageLocation != ""
	c.refuseIf(ephemeral && disk.CachingType != "" && disk.CachingType != "ReadOnly",
		"osDisk.cachingType", "must be ReadOnly for an ephemeral disk").AsInvalid(disk.CachingType)
	c.checkID("osDisk.managedDisk.diskEncryptionSet.id", of(disk.ManagedDisk.DiskEncryptionSet).ID, encryptionSetType)
	c.checkID("osDisk.managedDisk.securityProfile.diskEncryptionSet.id",
		disk.ManagedDisk.SecurityProfile.DiskEncryptionSet.ID, encryptionSetType)
}

func (c *config) validateDataDisks() {
	checkOneOf(c, "ultraSSDCapability", c.spec.UltraSSDCapability, machinev1.AzureUltraSSDCapabilityEnabled,
		machinev1.AzureUltraSSDCapabilityDisabled).AsInvalid(c.spec.UltraSSDCapability)
	luns, names := map[int32]bool{}, map[string]bool{strings.ToLower(c.osDiskName()): true}
	for n, disk := range c.spec.DataDisks {
		at, name := fmt.Sprintf("dataDisks[%d].", n), strings.ToLower(c.dataDiskName(disk))
		c.refuseIf(!nameSuffix.MatchString(disk.NameSuffix), at+"nameSuffix",
			"must be letters, digits, _, . and -, and start and end with a letter or digit").AsInvalid(disk.NameSuffix)
		c.refuseIf(len(name) > 80, at+"nameSuffix", "makes a disk name of more than 80 characters").
			AsInvalid(disk.NameSuffix)
		c.refuseIf(names[name], at+"nameSuffix", "%q is used by another disk", disk.NameSuffix).
			AsInvalid(disk.NameSuffix)
		c.refuseIf(disk.DiskSizeGB < 4, at+"diskSizeGB", "must be at least 4").AsInvalid(disk.DiskSizeGB)
		c.refuseIf(disk.Lun < 0 || disk.Lun > 63, at+"lun", "must be between 0 and 63").AsInvalid(disk.Lun)
		c.refuseIf(luns[disk.Lun], at+"lun", "%d is used by another disk", disk.Lun).AsInvalid(disk.Lun)
		c.refuseIf(disk.DeletionPolicy == "", at+"deletionPolicy", "is required").AsRequired()
		checkOneOf(c, at+"deletionPolicy", disk.DeletionPolicy, machinev1.DiskDeletionPolicyTypeDelete,
			machinev1.DiskDeletionPolicyTypeDetach).AsInvalid(disk.DeletionPolicy)
		checkOneOf(c, at+"cachingType", disk.CachingType, armcompute.PossibleCachingTypesValues()...)
		checkOneOf(c, at+"managedDisk.storageAccountType", disk.ManagedDisk.StorageAccountType,
			armcompute.PossibleStorageAccountTypesValues()...)
		c.checkID(at+"managedDisk.diskEncryptionSet.id", of(disk.ManagedDisk.DiskEncryptionSet).ID, encryptionSetType)
		if isUltra(disk) {
			caches := disk.CachingType != "" && disk.CachingType != machinev1.CachingTypeNone
			c.refuseIf(caches, at+"cachingType", "must be None for UltraSSD_LRS").AsInvalid(disk.CachingType)
			c.refuseIf(c.spec.UltraSSDCapability == machinev1.AzureUltraSSDCapabilityDisabled, "ultraSSDCapability",
				"is Disabled, and dataDisks[%d] is UltraSSD_LRS", n)
		}
		luns[disk.Lun], names[name] = true, true
	}
}

func isUltra(disk machinev1.DataDisk) bool {
	return disk.ManagedDisk.StorageAccountType == machinev1.StorageAccountUltraSSDLRS
}

func (c *config) validateDiagnostics() {
	boot := c.spec.Diagnostics.Boot
	if boot == nil {
		return
	}
	const uriPath = "diagnostics.boot.customerManaged.storageAccountURI"
	uri := of(boot.CustomerManaged).StorageAccountURI
	switch boot.StorageAccountType {
	case machinev1.AzureManagedAzureDiagnosticsStorage:
		c.warnIgnoredIf(uri != "", uriPath, "when storageAccountType is AzureManaged")
	case machinev1.CustomerManagedAzureDiagnosticsStorage:
		parsed, err := url.Parse(uri)
		bad := c.refuseIf(err != nil || parsed.Scheme != "https" || parsed.Host == "", uriPath, "must be an https URL")
		if boot.CustomerManaged == nil {
			bad.AsRequired().At("providerSpec.diagnostics.boot.customerManaged")
		} else if uri == "" {
			bad.AsRequired()
		}
	default:
		c.found.Refuse("diagnostics.boot.storageAccountType", "must be AzureManaged or CustomerManaged").
			AsInvalid(boot.StorageAccountType)
	}
}
