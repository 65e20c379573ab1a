package cloud

// A BootImageReader is a Provider on whose cloud OpenShift's machine-config operator writes new boot images into the
// templates of MachineSets.
type BootImageReader interface {
	// BootImage describes the image that m.ProviderSpec boots from. It makes no network call.
	BootImage(m Machine) BootImage
}

// A BootImage is the image that a providerSpec boots from.
type BootImage struct {
	// Managed is true if the machine-config operator may have written the image.
	Managed bool
	// Erase puts one fixed placeholder in the image's place, so that two providerSpecs can be compared without it.
	Erase Defaults
}
