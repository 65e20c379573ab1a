package aws

import "github.com/muster/muster/internal/cloud"

// BootImage takes any AMI that is named by its ID to be managed, because an ID does not show whose image it is.
func (provider) BootImage(m cloud.Machine) cloud.BootImage {
	c, _ := parse(m)
	image := cloud.BootImage{Managed: c.decoded && idOf(c.AMI) != ""}
	image.Erase.Remove("ami")
	image.Erase.Set("ami.id", "ami-0")
	return image
}
