package gcp

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/cloud"
)

// openShiftProjects have the images that the machine-config operator writes, on OpenShift and on OKD.
var openShiftProjects = []string{"rhcos-cloud", "fedora-coreos-cloud"}

// BootImage leaves out the images of other disks, which the machine-config operator never changes.
func (provider) BootImage(m cloud.Machine) (image cloud.BootImage) {
	s, err := decode(m)
	if err != nil {
		return image
	}
	for n, disk := range s.Disks {
		if disk != nil && disk.Boot {
			ref, _ := parseImage(disk.Image)
			image.Managed = image.Managed || slices.Contains(openShiftProjects, ref.project)
			image.Erase.Set(fmt.Sprintf("disks.%d.image", n), "placeholder")
		}
	}
	return image
}
