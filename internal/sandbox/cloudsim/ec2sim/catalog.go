package ec2sim

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// rootDevice is the root device of every image.
const rootDevice = "/dev/xvda"

// buildDates are the builds of an image that is searched for by name.
var buildDates = []string{"2025-03-01T00:00:00.000Z", "2025-09-01T00:00:00.000Z", "2025-06-01T00:00:00.000Z"}

type imagesInput struct {
	search
	ImageID []string
}

type imageXML struct {
	ID         string `xml:"imageId"`
	State      string `xml:"imageState"`
	Created    string `xml:"creationDate"`
	RootDevice string `xml:"rootDeviceName"`
}

type imagesReply struct {
	Images    []imageXML `xml:"imagesSet>item"`
	NextToken string     `xml:"nextToken,omitempty"`
}

func (r region) describeImages(in imagesInput) (out imagesReply, err *apiError) {
	known := in.Filter.check("architecture", "description", "is-public", "name", "owner-alias", "owner-id",
		"root-device-type", "state", "virtualization-type")
	if err := cmp.Or(known, imageIDs.check(in.ImageID...)); err != nil {
		return out, err
	}
	for _, id := range in.ImageID {
		out.Images = append(out.Images, imageXML{id, "available", buildDates[0], rootDevice})
	}
	if len(in.ImageID) == 0 {
		for _, name := range namesIn(in.Filter, "name", "tag:Name") {
			for _, date := range buildDates {
				out.Images = append(out.Images, imageXML{r.idFor("ami", name, date), "available", date, rootDevice})
			}
		}
	}
	out.Images, out.NextToken, err = page(in.search, 1000, out.Images, func(i imageXML) string { return i.ID })
	return out, err
}

// typeName splits "m6gd.2xlarge" into class, features and size.
var typeName = regexp.MustCompile(`^([cgimprtxz])\d([a-z-]*)\.(nano|micro|small|medium|large|metal|(\d{0,2})xlarge)$`)

// gibPerVCPU is by class.
var gibPerVCPU = map[string]int{"c": 2, "m": 4, "t": 4, "g": 4, "i": 8, "p": 8, "r": 8, "z": 8, "x": 16}

// smallMiB is the memory of the small sizes, which gibPerVCPU does not give.
var smallMiB = map[string]int{"nano": 512, "micro": 1024, "small": 2048, "medium": 4096}

type gpuXML struct {
	Count int `xml:"gpus>item>count"`
}

type typeXML struct {
	Name      string  `xml:"instanceType"`
	VCPUs     int     `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB int     `xml:"memoryInfo>sizeInMiB"`
	Arch      string  `xml:"processorInfo>supportedArchitectures>item"`
	GPU       *gpuXML `xml:"gpuInfo"`
}

// instanceType derives a type's size from its name by EC2's naming rules, which the common types follow
// exactly.
func instanceType(name string) (typeXML, bool) {
	m := typeName.FindStringSubmatch(name)
	if m == nil || namedMissing(name) {
		return typeXML{}, false
	}
	class, features, size := m[1], m[2], m[3]
	t := typeXML{Name: name, VCPUs: 2, Arch: "x86_64"}
	if size == "metal" {
		t.VCPUs = 96
	} else if strings.HasSuffix(size, "xlarge") {
		times, _ := strconv.Atoi(m[4]) // no digits means once
		t.VCPUs = 4 * max(times, 1)
	}
	t.MemoryMiB = cmp.Or(smallMiB[size], t.VCPUs*gibPerVCPU[class]*1024)
	if strings.HasPrefix(features, "g") {
		t.Arch = "arm64"
	}
	if class == "g" || class == "p" {
		t.GPU = &gpuXML{Count: 1}
		if t.VCPUs%48 == 0 {
			t.GPU.Count = 4
		}
	}
	return t, true
}

func checkInstanceType(name string) *apiError {
	if _, ok := instanceType(name); !ok {
		return invalidValue("InstanceType", name)
	}
	return nil
}

type typesInput struct{ InstanceType []string }

type typesReply struct {
	Types []typeXML `xml:"instanceTypeSet>item"`
}

func (region) describeInstanceTypes(in typesInput) (out typesReply, _ *apiError) {
	for _, name := range in.InstanceType {
		t, ok := instanceType(name)
		if !ok {
			return out, refuse("InvalidInstanceType", "The following supplied instance types do not exist: [%s]", name)
		}
		out.Types = append(out.Types, t)
	}
	return out, nil
}
