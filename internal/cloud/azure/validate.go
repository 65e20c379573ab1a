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
	// plainName is loose: it only keeps a name from changing the path that it is put in.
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
	c.validateGuest()
	c.validateOSDisk()
	c.validateDataDisks()
	c.validateSecurity()
	c.validateDiagnostics()
	c.validateTags()

	secret := of(c.spec.UserDataSecret)
	c.ignore(secret.Namespace != "" && secret.Namespace != c.Namespace, "userDataSecret.namespace",
		"(the Secret is read from the Machine's namespace)")
	c.ignore(!reflect.ValueOf(c.spec.ObjectMeta).IsZero(), "metadata", "on the VM")
}

func (c *config) name(path, value string) {
	c.refuse(value != "" && !plainName.MatchString(value), path, "%q is not a resource name", value)
}

func (c *config) id(path, value, kind string) {
	c.refuse(value != "" &&
		!isID(value, kind), path, "want /subscriptions/ID/resourceGroups/GROUP/providers/%s/NAME, got %q", kind, value)
}

func (c *config) validatePlacement() {
	s := c.spec
	c.refuse(s.VMSize == "", "vmSize", "is required")
	c.refuse(!regionName.MatchString(s.Location), "location", "%q is not a region", s.Location)
	c.name("resourceGroup", s.ResourceGroup)
	c.name("availabilitySet", s.AvailabilitySet)
	c.refuse(s.AvailabilitySet != "" && s.Zone != "", "availabilitySet", "cannot be combined with zone")
	c.id("capacityReservationGroupID", c.reservationGroup(), "Microsoft.Compute/capacityReservationGroups")
	if spot := s.SpotVMOptions; spot != nil {
		c.refuse(s.AvailabilitySet != "", "availabilitySet", "cannot be combined with spotVMOptions")
		c.refuse(s.CapacityReservationGroupID != "", "capacityReservationGroupID",
			"cannot be combined with spotVMOptions")
		c.refuse(spot.MaxPrice != nil && spot.MaxPrice.Sign() <= 0 && spot.MaxPrice.CmpInt64(-1) != 0,
			"spotVMOptions.maxPrice", "must be above zero, or -1 for the on-demand price")
	}
}

func (c *config) reservationGroup() string {
	return strings.TrimPrefix(c.spec.CapacityReservationGroupID, providerIDPrefix)
}

func (c *config) validateImage() {
	image := c.spec.Image
	oneOf(c, "image.type", image.Type, machinev1.AzureImageTypeID, machinev1.AzureImageTypeMarketplaceNoPlan,
		machinev1.AzureImageTypeMarketplaceWithPlan)
	byID, plan := image.ResourceID != "", image.Type == machinev1.AzureImageTypeMarketplaceWithPlan
	c.refuse(!byID && image.Type == machinev1.AzureImageTypeID, "image.resourceID", "is required when type is ID")
	c.refuse(byID && !strings.HasPrefix(image.ResourceID, "/"), "image.resourceID",
		"must start with /resourceGroups/ or /subscriptions/")
	for _, part := range []struct {
		path, value string
		needed      bool
	}{
		{"image.publisher", image.Publisher, !byID || plan},
		{"image.offer", image.Offer, !byID || plan},
		{"image.sku", image.SKU, !byID || plan},
		{"image.version", image.Version, !byID},
	} {
		c.refuse(part.needed && part.value == "", part.path, "is required for a marketplace image or plan")
		c.ignore(!part.needed && part.value != "", part.path, "beside image.resourceID")
	}
}

func (c *config) validateNetwork() {
	s := c.spec
	c.refuse(s.Vnet == "", "vnet", "is required")
	c.refuse(s.Subnet == "", "subnet", "is required")
	c.name("networkResourceGroup", s.NetworkResourceGroup)
	c.name("vnet", s.Vnet)
	c.name("subnet", s.Subnet)
	c.name("securityGroup", s.SecurityGroup)
	c.name("publicLoadBalancer", s.PublicLoadBalancer)
	c.name("internalLoadBalancer", s.InternalLoadBalancer)
	for n, group := range s.ApplicationSecurityGroups {
		c.refuse(!plainName.MatchString(group), fmt.Sprintf("applicationSecurityGroups[%d]", n),
			"%q is not a resource name", group)
	}
	c.refuse(of(s.NatRule) < 0, "natRule", "cannot be negative")
	c.ignore(s.NatRule != nil && s.PublicLoadBalancer == "", "natRule", "without publicLoadBalancer")
	if label := strings.ToLower(c.publicIPName(c.clusterNames()[0])); s.PublicIP && c.Name != "" {
		c.refuse(!dnsLabel.MatchString(label), "publicIP", "its name %q must be a DNS label of at most 63 characters",
			label)
	}
}

func (c *config) validateGuest() {
	s := c.spec
	c.refuse(c.windows() && len(c.Name) > 15, "osDisk.osType",
		"a Windows Machine's name has at most 15 characters, and %q has more", c.Name)
	if len(c.Name) > 64 {
		c.found.Add(cloud.SeverityError, "metadata.name", "the name of an Azure VM has at most 64 characters")
	}
	if strings.HasPrefix(s.ManagedIdentity, "/") {
		c.id("managedIdentity", s.ManagedIdentity, identityType)
	} else {
		c.name("managedIdentity", s.ManagedIdentity)
	}
	c.ignore(c.windows() && s.SSHPublicKey != "", "sshPublicKey", "on Windows")
	if s.SSHPublicKey != "" && !c.windows() {
		key, err := base64.StdEncoding.DecodeString(s.SSHPublicKey)
		if err == nil {
			_, _, _, _, err = ssh.ParseAuthorizedKey(key)
		}
		c.refuse(err != nil, "sshPublicKey", "must be an OpenSSH public key in base64")
	}
}

func (c *config) validateOSDisk() {
	disk := c.spec.OSDisk
	oneOf(c, "osDisk.osType", disk.OSType, armcompute.PossibleOperatingSystemTypesValues()...)
	oneOf(c, "osDisk.cachingType", disk.CachingType, armcompute.PossibleCachingTypesValues()...)
	oneOf(c, "osDisk.managedDisk.storageAccountType", disk.ManagedDisk.StorageAccountType,
		armcompute.PossibleStorageAccountTypesValues()...)
	oneOf(c, "osDisk.diskSettings.ephemeralStorageLocation", disk.DiskSettings.EphemeralStorageLocation,
		armcompute.DiffDiskOptionsLocal)
	c.refuse(disk.DiskSizeGB < 0 || disk.DiskSizeGB > 4095, "osDisk.diskSizeGB", "must be between 1 and 4095")
	c.refuse(disk.DiskSettings.EphemeralStorageLocation != "" && disk.CachingType != "" &&
		disk.CachingType != "ReadOnly",
		"osDisk.cachingType", "must be ReadOnly for an ephemeral disk")
	c.id("osDisk.managedDisk.diskEncryptionSet.id", of(disk.ManagedDisk.DiskEncryptionSet).ID, encryptionSetType)
	c.id("osDisk.managedDisk.securityProfile.diskEncryptionSet.id",
		disk.ManagedDisk.SecurityProfile.DiskEncryptionSet.ID, encryptionSetType)
}

func (c *config) validateDataDisks() {
	oneOf(c, "ultraSSDCapability", c.spec.UltraSSDCapability, machinev1.AzureUltraSSDCapabilityEnabled,
		machinev1.AzureUltraSSDCapabilityDisabled)
	luns, names := map[int32]bool{}, map[string]bool{strings.ToLower(c.osDiskName()): true}
	for n, disk := range c.spec.DataDisks {
		at, name := fmt.Sprintf("dataDisks[%d].", n), strings.ToLower(c.dataDiskName(disk))
		c.refuse(!nameSuffix.MatchString(disk.NameSuffix), at+"nameSuffix",
			"must be letters, digits, _, . and -, and start and end with a letter or digit")
		c.refuse(len(name) > 80, at+"nameSuffix", "makes a disk name of more than 80 characters")
		c.refuse(names[name], at+"nameSuffix", "%q is used by another disk", disk.NameSuffix)
		c.refuse(disk.DiskSizeGB < 4, at+"diskSizeGB", "must be at least 4")
		c.refuse(disk.Lun < 0 || disk.Lun > 63, at+"lun", "must be between 0 and 63")
		c.refuse(luns[disk.Lun], at+"lun", "%d is used by another disk", disk.Lun)
		c.refuse(disk.DeletionPolicy == "", at+"deletionPolicy", "is required")
		oneOf(c, at+"deletionPolicy", disk.DeletionPolicy, machinev1.DiskDeletionPolicyTypeDelete,
			machinev1.DiskDeletionPolicyTypeDetach)
		oneOf(c, at+"cachingType", disk.CachingType, armcompute.PossibleCachingTypesValues()...)
		oneOf(c, at+"managedDisk.storageAccountType", disk.ManagedDisk.StorageAccountType,
			armcompute.PossibleStorageAccountTypesValues()...)
		c.id(at+"managedDisk.diskEncryptionSet.id", of(disk.ManagedDisk.DiskEncryptionSet).ID, encryptionSetType)
		if isUltra(disk) {
			c.refuse(disk.CachingType != "" &&
				disk.CachingType != machinev1.CachingTypeNone, at+"cachingType", "must be None for UltraSSD_LRS")
			c.refuse(c.spec.UltraSSDCapability == machinev1.AzureUltraSSDCapabilityDisabled, "ultraSSDCapability",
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
		c.ignore(uri != "", uriPath, "when storageAccountType is AzureManaged")
	case machinev1.CustomerManagedAzureDiagnosticsStorage:
		parsed, err := url.Parse(uri)
		c.refuse(err != nil || parsed.Scheme != "https" || parsed.Host == "", uriPath, "must be an https URL")
	default:
		c.refuse(true, "diagnostics.boot.storageAccountType", "must be AzureManaged or CustomerManaged")
	}
}
