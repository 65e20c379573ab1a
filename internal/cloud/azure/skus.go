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

// A catalogue is what one region offers.
type catalogue struct {
	region string
	// sizes is keyed by lower-case name.
	sizes        map[string]size
	zones        []string
	faultDomains int32
}

type size struct {
	shape              cloud.Shape
	zonal, accelerated bool
}

func (a *account) Shape(ctx context.Context, m cloud.Machine) (cloud.Shape, error) {
	// The size can be known whatever else is wrong with the spec.
	c, err := parse(m)
	if c.spec.VMSize == "" || !regionName.MatchString(c.spec.Location) {
		return cloud.Shape{}, err
	}
	_, s, err := a.size(ctx, c)
	return s.shape, err
}

func (a *account) size(ctx context.Context, c *config) (catalogue, size, error) {
	region := canonicalRegion(c.spec.Location)
	if region == "" {
		region = canonicalRegion(a.region)
	}
	if region == "" {
		return catalogue{}, size{}, blocked(
			"no region is known: set providerSpec.value.location, or azure_region in the credentials Secret")
	}
	offer, err := a.catalogues.Load(ctx, "the sizes in "+region, func() (catalogue, error) {
		return a.readCatalogue(ctx, region)
	})
	s, known := offer.sizes[strings.ToLower(c.spec.VMSize)]
	if err == nil && !known {
		err = cloud.InvalidField("vmSize", "Azure has no size %s in %s", c.spec.VMSize, region)
	}
	return offer, s, err
}

func (a *account) readCatalogue(ctx context.Context, region string) (catalogue, error) {
	offer := catalogue{region: region, sizes: map[string]size{}, faultDomains: 2}
	pager := a.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + region + "'")})
	skus, err := readAll(ctx, "list resource SKUs", pager,
		func(p armcompute.ResourceSKUsClientListResponse) []*armcompute.ResourceSKU { return p.Value })
	if err != nil {
		return offer, err
	}
	for _, sku := range skus {
		offer.add(sku)
	}
	if len(offer.sizes) == 0 {
		return offer, blocked("providerSpec.value.location: Azure lists no VM size in %q", region)
	}
	return offer, nil
}

func (offer *catalogue) add(sku *armcompute.ResourceSKU) {
	capabilities := map[string]string{}
	for capability := range present(sku.Capabilities) {
		capabilities[of(capability.Name)] = of(capability.Value)
	}
	number := func(name string) float64 {
		n, _ := strconv.ParseFloat(capabilities[name], 64) // an absent capability is none
		return n
	}
	if domains := number("MaximumPlatformFaultDomainCount"); of(sku.Name) == alignedSet && domains > 0 {
		offer.faultDomains = int32(domains)
	}
	if of(sku.ResourceType) != "virtualMachines" {
		return
	}
	s := size{
		accelerated: strings.EqualFold(capabilities["AcceleratedNetworkingEnabled"], "True"),
		shape: cloud.Shape{
			VCPUs: int64(number("vCPUs")), MemoryMiB: int64(math.Round(number("MemoryGB") * 1024)),
			GPUs: int64(number("GPUs")), Arch: "amd64",
		},
	}
	// A constrained size has fewer vCPUs than the size that it is cut from.
	if available := number("vCPUsAvailable"); available > 0 {
		s.shape.VCPUs = int64(available)
	}
	if strings.EqualFold(capabilities["CpuArchitectureType"], "Arm64") {
		s.shape.Arch = "arm64"
	}
	for info := range present(sku.LocationInfo) {
		for zone := range present(info.Zones) {
			s.zonal = true
			if !slices.Contains(offer.zones, of(zone)) {
				offer.zones = append(offer.zones, of(zone))
			}
		}
	}
	offer.sizes[strings.ToLower(of(sku.Name))] = s
}
