package sim

import (
	"cmp"
	"encoding/json"
	"reflect"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// The methods in this file make the simulated providers a cloud.Varier.

func (provider) Defaults(cloud.Candidate) cloud.Defaults { return nil }
func (provider) Review(cloud.Candidate) cloud.Findings   { return nil }
func (provider) WarnsEarly() bool                        { return true }

func (provider) Schema() cloud.Schema { return cloud.Schema{Type: reflect.TypeFor[providerSpec]()} }

func (provider) Canonical(m cloud.Machine) string {
	return sdkutil.Canonical(decodeSpec(m.ProviderSpec))
}

func (provider) VariantOf(m cloud.Machine) cloud.Variant {
	s := decodeSpec(m.ProviderSpec)
	return cloud.Variant{InstanceType: s.Type, Zone: s.Zone, OnDemand: !s.Spot}
}

func (provider) Vary(m cloud.Machine, v cloud.Variant) (json.RawMessage, error) {
	s := decodeSpec(m.ProviderSpec)
	s.Type, s.Zone, s.Spot = cmp.Or(v.InstanceType, s.Type), cmp.Or(v.Zone, s.Zone), s.Spot && !v.OnDemand
	return json.Marshal(s)
}

func (provider) BootImage(cloud.Machine) cloud.BootImage {
	return cloud.BootImage{Managed: true, Erase: cloud.Defaults{{Path: "image"}}}
}
