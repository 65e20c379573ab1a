package azure

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// Canonical rewrites only the fields in which two values can mean the same. Any other field is
// compared as it is.
func (provider) Canonical(m cloud.Machine) string {
	c, _ := parse(m)
	if !c.decoded {
		return sdkutil.CanonicalUnreadable(m.ProviderSpec)
	}
	s, credentials := c.spec, of(c.spec.CredentialsSecret)
	s.TypeMeta, s.ObjectMeta = metav1.TypeMeta{}, metav1.ObjectMeta{}
	s.CredentialsSecret = &corev1.SecretReference{Namespace: cmp.Or(credentials.Namespace, m.Namespace),
		Name: cmp.Or(credentials.Name, usualCredentials)}
	s.UserDataSecret = &corev1.SecretReference{Name: of(s.UserDataSecret).Name}
	s.NetworkResourceGroup = cmp.Or(s.NetworkResourceGroup, of(m.Platform.Status.Azure).NetworkResourceGroupName)
	if spot := s.SpotVMOptions; spot != nil && spot.MaxPrice != nil && spot.MaxPrice.CmpInt64(-1) == 0 {
		spot.MaxPrice = nil
	}
	if s.PublicLoadBalancer == "" {
		s.NatRule = nil
	}
	boot := s.Diagnostics.Boot
	if boot != nil && boot.StorageAccountType == machinev1.AzureManagedAzureDiagnosticsStorage {
		boot.CustomerManaged = nil
	}
	c.normaliseImage()
	c.normaliseDisks()
	c.normaliseSecurity()
	c.normaliseNames()
	return sdkutil.Canonical(s)
}

func (c *config) normaliseImage() {
	switch image := &c.spec.Image; {
	case c.plan() != nil:
	case image.ResourceID != "":
		*image = machinev1.Image{ResourceID: image.ResourceID}
	case image.Type == machinev1.AzureImageTypeMarketplaceNoPlan:
		image.Type = ""
	}
}

func (c *config) normaliseDisks() {
	s, os := c.spec, &c.spec.OSDisk
	os.OSType = cmp.Or(os.OSType, string(armcompute.OperatingSystemTypesLinux))
	os.ManagedDisk.DiskEncryptionSet = sdkutil.Optional(of(os.ManagedDisk.DiskEncryptionSet))
	if os.DiskSettings.EphemeralStorageLocation != "" {
		os.CachingType = cmp.Or(os.CachingType, string(armcompute.CachingTypesReadOnly))
	}
	ultraByDefault := machinev1.AzureUltraSSDCapabilityDisabled
	for n, disk := range s.DataDisks {
		s.DataDisks[n].ManagedDisk.DiskEncryptionSet = sdkutil.Optional(of(disk.ManagedDisk.DiskEncryptionSet))
		if isUltra(disk) {
			ultraByDefault = machinev1.AzureUltraSSDCapabilityEnabled
			s.DataDisks[n].CachingType = cmp.Or(disk.CachingType, machinev1.CachingTypeNone)
		}
	}
	s.UltraSSDCapability = cmp.Or(s.UltraSSDCapability, ultraByDefault)
	s.DataDisks = sdkutil.Unordered(s.DataDisks)
}

func (c *config) normaliseSecurity() {
	normal := func(s machinev1.UEFISettings) machinev1.UEFISettings {
		s.SecureBoot = cmp.Or(s.SecureBoot, machinev1.SecureBootPolicyDisabled)
		s.VirtualizedTrustedPlatformModule = cmp.Or(s.VirtualizedTrustedPlatformModule,
			machinev1.VirtualizedTrustedPlatformModulePolicyDisabled)
		return s
	}
	given := of(c.spec.SecurityProfile)
	c.spec.SecurityProfile = &machinev1.SecurityProfile{
		EncryptionAtHost: new(of(given.EncryptionAtHost)),
		Settings: machinev1.SecuritySettings{
			SecurityType: given.Settings.SecurityType,
			ConfidentialVM: &machinev1.ConfidentialVM{
				UEFISettings: normal(of(given.Settings.ConfidentialVM).UEFISettings),
			},
			TrustedLaunch: &machinev1.TrustedLaunch{
				UEFISettings: normal(of(given.Settings.TrustedLaunch).UEFISettings),
			},
		},
	}
}

// normaliseNames puts in lower case the names whose case Resource Manager ignores.
func (c *config) normaliseNames() {
	s := c.spec
	s.Location = strings.ReplaceAll(s.Location, " ", "")
	s.CapacityReservationGroupID = c.reservationGroup()
	for _, name := range []*string{
		&s.Location, &s.VMSize, &s.ResourceGroup, &s.NetworkResourceGroup, &s.Vnet, &s.Subnet, &s.SecurityGroup,
		&s.PublicLoadBalancer, &s.InternalLoadBalancer, &s.ManagedIdentity, &s.AvailabilitySet,
		&s.CapacityReservationGroupID, &s.Image.ResourceID, &s.Image.Publisher, &s.Image.Offer, &s.Image.SKU,
	} {
		*name = strings.ToLower(*name)
	}
	for n, group := range s.ApplicationSecurityGroups {
		s.ApplicationSecurityGroups[n] = strings.ToLower(group)
	}
	s.ApplicationSecurityGroups = sdkutil.Unordered(s.ApplicationSecurityGroups)
}
