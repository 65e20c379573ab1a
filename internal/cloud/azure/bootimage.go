package azure

import (
	"slices"

	"github.com/muster/muster/internal/cloud"
)

// openShiftPublishers publish the marketplace images that the machine-config operator writes, with and without a plan.
var openShiftPublishers = []string{"azureopenshift", "redhat", "redhat-limited"}

// BootImage covers the purchase plan too, which follows from the field image.
func (provider) BootImage(m cloud.Machine) cloud.BootImage {
	c, _ := parse(m)
	image := cloud.BootImage{Managed: c.decoded && slices.Contains(openShiftPublishers, c.spec.Image.Publisher)}
	image.Erase.Remove("image")
	image.Erase.Set("image.resourceID", "/placeholder")
	return image
}
