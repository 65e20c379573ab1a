package gcesim

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

var (
	namePattern   = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	regionPattern = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+$`)
	zonePattern   = regexp.MustCompile(`-[a-z]$`)

	// confidentialSeries lists the series that offer each technology.
	confidentialSeries = map[string][]string{"SEV": {"n2d", "c2d", "c3d"}, "SEV_SNP": {"n2d"}, "TDX": {"c3"}}

	diskTypes        = []string{"pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced"}
	acceleratorTypes = []string{"nvidia-tesla-t4", "nvidia-tesla-p4", "nvidia-tesla-p100", "nvidia-tesla-v100",
		"nvidia-l4"}
)

const imageSizeGB = 16

// namedMissing reports whether a name asks the simulator to treat its resource as absent.
func namedMissing(name string) bool { return strings.Contains(name, "missing") }

func (s scope) check() *refusal {
	regionExists := regionPattern.MatchString(s.region) && !namedMissing(s.region)
	zoneExists := regionExists && zonePattern.MatchString(s.zone)
	switch {
	case namedMissing(s.project):
		return notFound("projects/" + s.project)
	case s.zone != "" && !zoneExists:
		return invalid("zone", s.zone, "Unknown zone.")
	case s.region != "" && !regionExists:
		return invalid("region", s.region, "Unknown region.")
	}
	return nil
}

func architecture(arm bool) string {
	if arm {
		return "ARM64"
	}
	return "X86_64"
}

// withoutUEFI matches the names of images that lack the feature UEFI_COMPATIBLE: any with "bios" in it, and Red Hat's
// marketplace images of OpenShift 4.8. Its later images, and Google's current public ones, have the feature.
var withoutUEFI = regexp.MustCompile(`bios|^redhat-coreos-(ocp|opp|oke)-48-`)

// bootsByUEFI takes an image's name or path.
func bootsByUEFI(image string) bool {
	return !withoutUEFI.MatchString(image[strings.LastIndex(image, "/")+1:])
}

func imageArchitecture(image string) string {
	return architecture(strings.Contains(image, "aarch64") || strings.Contains(image, "arm64"))
}

func image(project, name string) *computepb.Image {
	i := &computepb.Image{
		Kind: new("compute#image"), Name: &name, SelfLink: scope{project: project}.link("images", name),
		Status: new("READY"), DiskSizeGb: new(int64(imageSizeGB)), Architecture: new(imageArchitecture(name)),
	}
	if bootsByUEFI(name) {
		i.GuestOsFeatures = append(i.GuestOsFeatures, &computepb.GuestOsFeature{Type: new("UEFI_COMPATIBLE")})
	}
	if strings.Contains(name, "windows") {
		i.GuestOsFeatures = append(i.GuestOsFeatures, &computepb.GuestOsFeature{Type: new("WINDOWS")})
	}
	return i
}

func getImage(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	if namedMissing(name) {
		return nil, notFound(r.path("images", name))
	}
	return image(r.project, name), nil
}

func getImageFamily(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	if namedMissing(name) {
		return nil, notFound(r.path("imageFamilyViews", name))
	}
	return &computepb.ImageFamilyView{Image: image(r.project, name+"-v1")}, nil
}

func getNetwork(r *request) (proto.Message, *refusal) {
	name, refused := r.implicitResource("networks")
	return &computepb.Network{Name: new(path.Base(name)), SelfLink: new(linkPrefix + name)}, refused
}

func getSubnetwork(r *request) (proto.Message, *refusal) {
	name, refused := r.implicitResource("subnetworks")
	return &computepb.Subnetwork{Name: new(path.Base(name)), SelfLink: new(linkPrefix + name)}, refused
}

func getDiskType(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	if !slices.Contains(diskTypes, name) {
		return nil, notFound(r.path("diskTypes", name))
	}
	return &computepb.DiskType{Name: &name, SelfLink: r.link("diskTypes", name)}, nil
}

func getAcceleratorType(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	if !slices.Contains(acceleratorTypes, name) {
		return nil, notFound(r.path("acceleratorTypes", name))
	}
	return &computepb.AcceleratorType{Name: &name, SelfLink: r.link("acceleratorTypes", name)}, nil
}
