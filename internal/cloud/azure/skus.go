package azure

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/cloud"
)

// A regionSKUs is what Azure's list of resource SKUs says about one region.
type regionSKUs struct {
	region string
	// sizes is keyed by lower-case name.
	sizes        map[string]size
	zones        []string
	faultDomains int32
}

type size struct {
	hardware    cloud.InstanceSize
	zones       []string
	accelerated bool
}

func (a *account) InstanceSize(ctx context.Context, m cloud.Machine) (cloud.InstanceSize, error) {
	// The size can be known whatever else is wrong with the spec.
	c, err := parse(m)
	if c.spec.VMSize == "" || !regionName.MatchString(c.spec.Location) {
		return cloud.InstanceSize{}, err
	}
	_, s, err := a.size(ctx, c)
	return s.hardware, err
}

func (a *account) size(ctx context.Context, c *config) (regionSKUs, size, error) {
	region := canonicalRegion(c.spec.Location)
	if region == "" {
		region = canonicalRegion(a.region)
	}
	if region == "" {
		return regionSKUs{}, size{}, errNoRegion()
	}
	skus, err := a.regions.Load(ctx, "the sizes in "+region, func() (regionSKUs, error) {
		return a.readRegionSKUs(ctx, region)
	})
	s, known := skus.sizes[strings.ToLower(c.spec.VMSize)]
	if err == nil && !known {
		err = cloud.InvalidField("vmSize", "Azure has no size %s in %s", c.spec.VMSize, region)
	}
	return skus, s, err
}

func errNoRegion() *cloud.Error {
	return blocked("no region is known: set providerSpec.value.location, or azure_region in the credentials Secret")
}

func (a *account) readRegionSKUs(ctx context.Context, region string) (regionSKUs, error) {
	skus := regionSKUs{region: region, sizes: map[string]size{}, faultDomains: 2}
	pager := a.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + region + "'")})
	listed, err := readAll(ctx, pager,
		func(p armcompute.ResourceSKUsClientListResponse) []*armcompute.ResourceSKU { return p.Value })
	if err != nil {
		return skus, readError("list resource SKUs", err)
	}
	for _, sku := range listed {
		skus.add(sku)
	}
	if len(skus.sizes) == 0 {
		return skus, blocked("providerSpec.value.location: Azure lists no VM size in %q", region)
	}
	return skus, nil
}

func (skus *regionSKUs) add(sku *armcompute.ResourceSKU) {
	capabilities := map[string]string{}
	for capability := range nonNil(sku.Capabilities) {
		capabilities[of(capability.Name)] = of(capability.Value)
	}
	number := func(name string) float64 {
		n, _ := strconv.ParseFloat(capabilities[name], 64) // A missing capability counts as zero.
		return n
	}
	if domains := number("MaximumPlatformFaultDomainCount"); of(sku.Name) == alignedSet && domains > 0 {
		skus.faultDomains = int32(domains)
	}
	if of(sku.ResourceType) != "virtualMachines" {
		return
	}
	s := size{
		accelerated: strings.EqualFold(capabilities["AcceleratedNetworkingEnabled"], "True"),
		hardware: cloud.InstanceSize{
			VCPUs: int64(number("vCPUs")), MemoryMiB: int64(math.Round(number("MemoryGB") * 1024)),
			GPUs: int64(number("GPUs")), Arch: "amd64",
		},
	}
	// A constrained size has fewer usable vCPUs than the size that it is based on.
	if available := number("vCPUsAvailable"); available > 0 {
		s.hardware.VCPUs = int64(available)
	}
	if strings.EqualFold(capabilities["CpuArchitectureType"], "Arm64") {
		s.hardware.Arch = "arm64"
	}
	for info := range nonNil(sku.LocationInfo) {
		for zone := range nonNil(info.Zones) {
			s.zones = append(s.zones, of(zone))
			if !slices.Contains(skus.zones, of(zone)) {
				skus.zones = append(skus.zones, of(zone))
			}
		}
	}
	skus.sizes[strings.ToLower(of(sku.Name))] = s
}
