package azure

import (
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

const (
	securityTypePath   = "securityProfile.settings.securityType"
	encryptionTypePath = "osDisk.managedDisk.securityProfile.securityEncryptionType"
	confidentialPath   = "securityProfile.settings.confidentialVM.uefiSettings"
	trustedPath        = "securityProfile.settings.trustedLaunch.uefiSettings"
)

// uefi says which UEFI features are on. They are off unless enabled.
func uefi(s machinev1.UEFISettings) (secureBoot, vTPM bool) {
	return s.SecureBoot == machinev1.SecureBootPolicyEnabled,
		s.VirtualizedTrustedPlatformModule == machinev1.VirtualizedTrustedPlatformModulePolicyEnabled
}

func (c *config) validateSecurity() {
	settings, disk := of(c.spec.SecurityProfile).Settings, c.spec.OSDisk.ManagedDisk.SecurityProfile
	checkOneOf(c, securityTypePath, settings.SecurityType, machinev1.SecurityTypesTrustedLaunch,
		machinev1.SecurityTypesConfidentialVM).AsInvalid(settings.SecurityType)
	checkOneOf(c, encryptionTypePath, disk.SecurityEncryptionType, machinev1.SecurityEncryptionTypesVMGuestStateOnly,
		machinev1.SecurityEncryptionTypesDiskWithVMGuestState)
	c.validateUEFI(confidentialPath, of(settings.ConfidentialVM).UEFISettings, machinev1.SecurityTypesConfidentialVM)
	c.validateUEFI(trustedPath, of(settings.TrustedLaunch).UEFISettings, machinev1.SecurityTypesTrustedLaunch)

	if settings.SecurityType == machinev1.SecurityTypesConfidentialVM {
		c.validateConfidential()
		return
	}
	wrongType := c.refuseIf(disk.SecurityEncryptionType != "", securityTypePath,
		"must be ConfidentialVM when %s is set", encryptionTypePath)
	if c.spec.SecurityProfile == nil {
		wrongType.AsRequired().At("providerSpec.securityProfile")
	} else {
		wrongType.AsInvalid(settings.SecurityType)
	}
	c.warnIgnoredIf(disk.DiskEncryptionSet.ID != "", "osDisk.managedDisk.securityProfile.diskEncryptionSet.id",
		"on a VM that is not confidential")
	if settings.SecurityType == machinev1.SecurityTypesTrustedLaunch {
		secureBoot, vTPM := uefi(of(settings.TrustedLaunch).UEFISettings)
		c.refuseIf(settings.TrustedLaunch == nil, trustedPath, "is required for TrustedLaunch").
			AsRequired().At("providerSpec.securityProfile.settings.trustedLaunch")
		c.warnIgnoredIf(!secureBoot && !vTPM, securityTypePath, "unless secure boot or the vTPM is enabled")
	}
}

// validateUEFI refuses protection that is asked for and would not be given.
func (c *config) validateUEFI(path string, s machinev1.UEFISettings, needs machinev1.SecurityTypes) {
	checkOneOf(c, path+".secureBoot", s.SecureBoot, machinev1.SecureBootPolicyEnabled,
		machinev1.SecureBootPolicyDisabled)
	checkOneOf(c, path+".virtualizedTrustedPlatformModule", s.VirtualizedTrustedPlatformModule,
		machinev1.VirtualizedTrustedPlatformModulePolicyEnabled,
		machinev1.VirtualizedTrustedPlatformModulePolicyDisabled)
	secureBoot, vTPM := uefi(s)
	has := of(c.spec.SecurityProfile).Settings.SecurityType
	anyEnabled := secureBoot || vTPM
	if anyEnabled && has != needs {
		c.refuseIf(has == "", securityTypePath, "must be %s when %s enables anything", needs, path).AsInvalid(has)
		c.warnIgnoredIf(has != "", path, "when securityType is "+string(has))
	}
}

func (c *config) validateConfidential() {
	profile, encryption := c.spec.SecurityProfile, c.spec.OSDisk.ManagedDisk.SecurityProfile.SecurityEncryptionType
	settings := of(profile.Settings.ConfidentialVM).UEFISettings
	secureBoot, vTPM := uefi(settings)
	c.refuseIf(encryption == "", encryptionTypePath, "is required for a ConfidentialVM").AsRequired()
	noTPM := c.refuseIf(!vTPM, confidentialPath+".virtualizedTrustedPlatformModule",
		"must be Enabled for a ConfidentialVM")
	if profile.Settings.ConfidentialVM == nil {
		noTPM.AsRequired().At("providerSpec.securityProfile.settings.confidentialVM")
	} else {
		noTPM.AsInvalid(settings.VirtualizedTrustedPlatformModule)
	}
	if encryption == machinev1.SecurityEncryptionTypesDiskWithVMGuestState {
		c.refuseIf(!secureBoot, confidentialPath+".secureBoot", "must be Enabled for DiskWithVMGuestState").
			AsInvalid(settings.SecureBoot)
		c.refuseIf(of(profile.EncryptionAtHost), "securityProfile.encryptionAtHost",
			"cannot be combined with DiskWithVMGuestState").AsInvalid(true)
	}
}

func (c *config) securityProfile() *armcompute.SecurityProfile {
	given := of(c.spec.SecurityProfile)
	profile := armcompute.SecurityProfile{EncryptionAtHost: given.EncryptionAtHost}
	var secureBoot, vTPM bool
	switch given.Settings.SecurityType {
	case machinev1.SecurityTypesTrustedLaunch:
		secureBoot, vTPM = uefi(given.Settings.TrustedLaunch.UEFISettings)
	case machinev1.SecurityTypesConfidentialVM:
		secureBoot, vTPM = uefi(given.Settings.ConfidentialVM.UEFISettings)
	}
	if secureBoot || vTPM {
		profile.SecurityType = new(armcompute.SecurityTypes(given.Settings.SecurityType))
		profile.UefiSettings = &armcompute.UefiSettings{SecureBootEnabled: &secureBoot, VTpmEnabled: &vTPM}
	}
	return sdkutil.Optional(profile)
}
