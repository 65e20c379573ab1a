package gcesim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

var (
	namePattern   = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	regionPattern = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+$`)
	zonePattern   = regexp.MustCompile(`-[a-z]$`)
	sizedType     = regexp.MustCompile(`^([a-z0-9]+)-(standard|highmem|highcpu)-([1-9][0-9]{0,2})$`)
	customType    = regexp.MustCompile(`^(?:[a-z0-9]+-)?custom-([1-9][0-9]{0,2})-([1-9][0-9]{2,6})$`)

	x86Series = []string{"e2", "n1", "n2", "n2d", "n4", "c2", "c2d", "c3", "c3d", "c4", "t2d"}
	armSeries = []string{"t2a", "c4a", "n4a"}
	// confidentialSeries lists the series that offer each technology.
	confidentialSeries = map[string][]string{"SEV": {"n2d", "c2d", "c3d"}, "SEV_SNP": {"n2d"}, "TDX": {"c3"}}

	diskTypes        = []string{"pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced"}
	acceleratorTypes = []string{"nvidia-tesla-t4", "nvidia-tesla-p4", "nvidia-tesla-p100", "nvidia-tesla-v100",
		"nvidia-l4"}

	// fixedTypes are the machine types whose names do not give their size.
	fixedTypes = map[string]size{
		"e2-micro":      {cpus: 2, memoryMB: 1024},
		"e2-small":      {cpus: 2, memoryMB: 2048},
		"e2-medium":     {cpus: 2, memoryMB: 4096},
		"g2-standard-4": {cpus: 4, memoryMB: 16384, gpus: 1, gpu: "nvidia-l4"},
		"a2-highgpu-1g": {cpus: 12, memoryMB: 87040, gpus: 1, gpu: "nvidia-tesla-a100"},
		"a2-highgpu-2g": {cpus: 24, memoryMB: 174080, gpus: 2, gpu: "nvidia-tesla-a100"},
		"a3-highgpu-8g": {cpus: 208, memoryMB: 1916928, gpus: 8, gpu: "nvidia-h100-80gb"},
	}
	memoryPerCPU   = map[string]float64{"standard": 4096, "highmem": 8192, "highcpu": 1024}
	n1MemoryPerCPU = map[string]float64{"standard": 3840, "highmem": 6656, "highcpu": 921.6}
)

const imageSizeGB = 16

type size struct {
	cpus, memoryMB, gpus int32
	gpu                  string
}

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

func series(machineType string) string {
	name, _, _ := strings.Cut(machineType, "-")
	if name == "custom" {
		return "n1"
	}
	return name
}

func sizeOf(machineType string) (size, bool) {
	if s, ok := fixedTypes[machineType]; ok {
		return s, true
	}
	if !slices.Contains(slices.Concat(x86Series, armSeries), series(machineType)) {
		return size{}, false
	}
	number := func(digits string) int32 {
		n, _ := strconv.ParseInt(digits, 10, 32) // the patterns admit only short numbers
		return int32(n)
	}
	if m := customType.FindStringSubmatch(machineType); m != nil {
		return size{cpus: number(m[1]), memoryMB: number(m[2])}, true
	}
	m := sizedType.FindStringSubmatch(machineType)
	if m == nil {
		return size{}, false
	}
	memory := memoryPerCPU
	if m[1] == "n1" {
		memory = n1MemoryPerCPU
	}
	cpus := number(m[3])
	return size{cpus: cpus, memoryMB: int32(memory[m[2]] * float64(cpus))}, true
}

func architecture(arm bool) string {
	if arm {
		return "ARM64"
	}
	return "X86_64"
}

func typeArchitecture(machineType string) string {
	return architecture(slices.Contains(armSeries, series(machineType)))
}

func getMachineType(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	s, ok := sizeOf(name)
	if !ok {
		return nil, notFound(r.path("machineTypes", name))
	}
	t := &computepb.MachineType{
		Kind: new("compute#machineType"), Name: &name, Zone: &r.zone, SelfLink: r.link("machineTypes", name),
		GuestCpus: &s.cpus, MemoryMb: &s.memoryMB, Architecture: new(typeArchitecture(name)),
	}
	if s.gpus > 0 {
		t.Accelerators = []*computepb.Accelerators{{GuestAcceleratorType: &s.gpu, GuestAcceleratorCount: &s.gpus}}
	}
	return t, nil
}

func bootsByUEFI(image string) bool { return !strings.Contains(image, "bios") }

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
