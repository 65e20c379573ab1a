package ec2sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A family is the instance types that share a prefix, such as "m6i".
type family struct {
	// names and sizes are separated by spaces. A size is a name such as "2xlarge", which implies its vCPUs.
	names, sizes string
	gibPerVCPU   float64
	// metal is the vCPUs of the size "metal", if there is one.
	metal int
	// gpus has the GPUs of each size, and mib the memory of the sizes that gibPerVCPU does not fit.
	gpus, mib map[string]int
}

const (
	upTo16    = "large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge"
	upTo24    = upTo16 + " 24xlarge"
	upTo32    = upTo24 + " 32xlarge"
	upTo48    = upTo32 + " 48xlarge"
	twoMetals = " 48xlarge metal-24xl metal-48xl"
	gpuSizes  = "xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge"
)

var gSeriesGPUs = map[string]int{
	"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1, "12xlarge": 4, "24xlarge": 4,
	"48xlarge": 8, "metal": 8,
}

// gibPerVCPU is for the families that do not give their own, by first letter.
var gibPerVCPU = map[byte]float64{'c': 2, 'm': 4, 'r': 8, 't': 4, 'g': 4}

var families = []family{
	{names: "m4", sizes: "large xlarge 2xlarge 4xlarge 10xlarge 16xlarge"},
	{names: "m5 m5d r5", sizes: upTo24, metal: 96},
	{names: "c5", sizes: "large xlarge 2xlarge 4xlarge 9xlarge 12xlarge 18xlarge 24xlarge", metal: 96},
	{names: "m5a c5a r5a", sizes: upTo24},
	{names: "m6i c6i r6i", sizes: upTo32, metal: 128},
	{names: "m6a c6a r6a", sizes: upTo48, metal: 192},
	{names: "m7i c7i r7i", sizes: upTo24 + twoMetals},
	{names: "m7a c7a r7a", sizes: "medium " + upTo48 + " metal-48xl"},
	{names: "m6g m6gd c6g r6g m7g c7g r7g", sizes: "medium " + upTo16, metal: 64},
	{names: "m8g c8g r8g", sizes: "medium " + upTo24 + twoMetals},
	{names: "t3 t3a t4g", sizes: "nano micro small medium large xlarge 2xlarge",
		mib: map[string]int{"nano": 512, "micro": 1024, "small": 2048, "medium": 4096}},
	{names: "g4dn", sizes: gpuSizes, metal: 96, gpus: gSeriesGPUs},
	{names: "g5 g6", sizes: gpuSizes + " 24xlarge 48xlarge", gpus: gSeriesGPUs},
	{names: "g6e", sizes: gpuSizes + " 24xlarge 48xlarge", gibPerVCPU: 8, gpus: gSeriesGPUs},
	{names: "p3", sizes: "2xlarge 8xlarge 16xlarge", gibPerVCPU: 7.625,
		gpus: map[string]int{"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}},
	{names: "p4d", sizes: "24xlarge", gibPerVCPU: 12, gpus: map[string]int{"24xlarge": 8}},
	{names: "p5", sizes: "48xlarge", mib: map[string]int{"48xlarge": 2048 << 10}, gpus: map[string]int{"48xlarge": 8}},
}

type gpuXML struct {
	Count        int    `xml:"gpus>item>count"`
	Manufacturer string `xml:"gpus>item>manufacturer"`
}

type typeXML struct {
	Name      string  `xml:"instanceType"`
	VCPUs     int     `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB int     `xml:"memoryInfo>sizeInMiB"`
	Arch      string  `xml:"processorInfo>supportedArchitectures>item"`
	GPU       *gpuXML `xml:"gpuInfo"`
}

var instanceTypes = func() map[string]typeXML {
	all := map[string]typeXML{}
	for _, f := range families {
		sizes := strings.Fields(f.sizes)
		if f.metal > 0 {
			sizes = append(sizes, "metal")
		}
		for name := range strings.FieldsSeq(f.names) {
			for _, size := range sizes {
				all[name+"."+size] = f.describe(name, size)
			}
		}
	}
	return all
}()

func (f family) describe(name, size string) typeXML {
	t := typeXML{Name: name + "." + size, VCPUs: f.vcpus(name, size), Arch: "x86_64"}
	t.MemoryMiB = cmp.Or(f.mib[size], int(float64(t.VCPUs<<10)*cmp.Or(f.gibPerVCPU, gibPerVCPU[name[0]])))
	// A "g" after the generation stands for Graviton.
	if strings.HasPrefix(name[2:], "g") {
		t.Arch = "arm64"
	}
	if count := f.gpus[size]; count > 0 {
		t.GPU = &gpuXML{Count: count, Manufacturer: "NVIDIA"}
	}
	return t
}

func (f family) vcpus(name, size string) int {
	switch multiple, _, isMultiple := strings.Cut(strings.TrimPrefix(size, "metal-"), "xl"); {
	case isMultiple:
		times, _ := strconv.Atoi(multiple) // no digits means once
		return 4 * max(times, 1)
	case size == "metal":
		return f.metal
	case size == "medium" && name[0] != 't':
		return 1
	}
	return 2
}

func checkInstanceType(name string) *apiError {
	if _, ok := instanceTypes[name]; !ok {
		return invalidValue("InstanceType", name)
	}
	return nil
}

// typesPerPage is the most that one answer has, even if the request sets no limit.
const typesPerPage = 100

type typesInput struct {
	search
	InstanceType []string
}

type typesReply struct {
	Types     []typeXML `xml:"instanceTypeSet>item"`
	NextToken string    `xml:"nextToken,omitempty"`
}

func (region) describeInstanceTypes(in typesInput) (out typesReply, err *apiError) {
	if err := in.Filter.check("instance-type", "processor-info.supported-architecture"); err != nil {
		return out, err
	}
	if len(in.InstanceType) == 0 {
		in.InstanceType = slices.Collect(maps.Keys(instanceTypes))
	}
	for _, name := range in.InstanceType {
		t, ok := instanceTypes[name]
		if !ok {
			return out, refuse("InvalidInstanceType", "The following supplied instance types do not exist: [%s]", name)
		}
		if in.Filter.match(
			map[string]string{"instance-type": name, "processor-info.supported-architecture": t.Arch},
			nil,
		) {
			out.Types = append(out.Types, t)
		}
	}
	in.MaxResults = cmp.Or(in.MaxResults, new(typesPerPage))
	out.Types, out.NextToken, err = page(in.search, typesPerPage, out.Types, func(t typeXML) string { return t.Name })
	return out, err
}
