package console

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// maxCachedSpecs limits the memory of a placementReader.
const maxCachedSpecs = 1000

// A placement is the zone and instance type of a Machine, or of a set's Machines.
type placement struct {
	Zone string `json:"zone,omitempty"`
	Type string `json:"type,omitempty"`
}

// A placementReader finds placements. It is safe for concurrent use.
type placementReader struct {
	providers cloud.Providers

	mu sync.Mutex
	// bySpec caches the fields of each providerSpec. Reading them is slow, and a set's Machines share a spec.
	bySpec map[string]specFields
}

type specFields struct{ region, zone, instanceType string }

// read prefers a Machine's labels, which describe its instance. Until there is an instance, the providerSpec
// says where it is to be.
func (r *placementReader) read(labels map[string]string, spec machinev1.MachineSpec) placement {
	var requested specFields
	if value := spec.ProviderSpec.Value; value != nil {
		requested = r.cachedFields(value.Raw)
	}
	region := cmp.Or(labels[mapi.RegionLabel], requested.region)
	zone := cmp.Or(labels[mapi.ZoneLabel], requested.zone)
	if !strings.HasPrefix(zone, region) {
		// Some clouds only number their zones, or have regions without zones.
		zone = strings.TrimSpace(region + " " + zone)
	}
	return placement{Zone: zone, Type: cmp.Or(labels[mapi.InstanceTypeLabel], requested.instanceType)}
}

func (r *placementReader) cachedFields(providerSpec []byte) specFields {
	r.mu.Lock()
	defer r.mu.Unlock()
	if fields, ok := r.bySpec[string(providerSpec)]; ok {
		return fields
	}
	if r.bySpec == nil || len(r.bySpec) >= maxCachedSpecs {
		r.bySpec = map[string]specFields{}
	}
	fields := readSpecFields(r.providers, providerSpec)
	r.bySpec[string(providerSpec)] = fields
	return fields
}

// readSpecFields tries every cloud's field names on a providerSpec whose cloud cannot be told.
func readSpecFields(providers cloud.Providers, providerSpec []byte) specFields {
	if own := providers.ForSpec(providerSpec); own != nil {
		providers = cloud.Providers{own}
	}
	text := func(path string) (value string) {
		// A field that does not decode stays empty. The Machine's conditions report a broken spec.
		_ = json.Unmarshal(cloud.SpecField(providerSpec, path), &value)
		return value
	}
	var fields specFields
	for _, p := range providers {
		paths := p.Traits().Fields
		fields.region = cmp.Or(fields.region, text(paths.Region))
		fields.zone = cmp.Or(fields.zone, text(paths.Zone))
		fields.instanceType = cmp.Or(fields.instanceType, text(paths.InstanceType))
	}
	return fields
}
