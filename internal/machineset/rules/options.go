package rules

import (
	"encoding/json"
	"iter"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/template"
)

// An offering is an instance type, zone and market: what a cloud can be short of.
type offering struct {
	instanceType, zone string
	market             v1alpha1.Market
}

func (o offering) String() string {
	text := o.instanceType
	if o.market == v1alpha1.Spot {
		text = "spot " + text
	}
	if o.zone != "" {
		text += " in " + o.zone
	}
	return text
}

// offeringOf returns what a providerSpec launches, or zero if no provider can read the template.
func (p *policyPass) offeringOf(providerSpec json.RawMessage) offering {
	switch v, ok := p.template.Launches(providerSpec); {
	case !ok:
		return offering{}
	case v.OnDemand:
		return offering{v.InstanceType, v.Zone, v1alpha1.OnDemand}
	default:
		return offering{v.InstanceType, v.Zone, v1alpha1.Spot}
	}
}

// An option is a variant that the policy allows, and the offering that the variant launches.
type option struct {
	variant  template.Variant
	offering offering
}

// hasVariants reports whether the policy allows anything besides the template as it is.
func (p *policyPass) hasVariants() bool { return p.spec.Fallback != nil || len(p.spec.Zones) > 0 }

func (p *policyPass) fallback() v1alpha1.Fallback {
	return ptr.Deref(p.spec.Fallback, v1alpha1.Fallback{})
}

// allowsOnDemand reports whether a Machine that moves or, if moving is nil, a new Machine may fall back to on-demand.
func (p *policyPass) allowsOnDemand(moving *member) bool {
	return p.fallback().OnDemand && !p.onDemandFull(moving)
}

// allows reports whether the policy still allows what a Machine is to launch.
func (p *policyPass) allows(m *member) bool {
	v := m.assigned.Variant
	marketAllowed := !v.OnDemand || p.allowsOnDemand(m)
	typeAllowed := v.InstanceType == "" || slices.Contains(p.fallback().InstanceTypes, v.InstanceType)
	zoneAllowed := v.Zone == "" || slices.Contains(p.spec.Zones, v1alpha1.Zone{Name: v.Zone, Subnet: v.Subnet})
	return marketAllowed && typeAllowed && zoneAllowed && !p.evacuates(m.zone)
}

// options yields the options for a Machine that moves or, if moving is nil, for a new Machine.
// The best comes first. Another instance type is preferred because it keeps the zones even, then
// another zone because it keeps the price, and on-demand comes last.
func (p *policyPass) options(moving *member) iter.Seq[option] {
	markets := []bool{false}
	if p.allowsOnDemand(moving) {
		markets = append(markets, true)
	}
	zones := p.zonesByPreference(moving)
	instanceTypes := append([]string{""}, p.fallback().InstanceTypes...)
	return func(yield func(option) bool) {
		for _, onDemand := range markets {
			for _, z := range zones {
				unusable := p.zoneUnusable(z)
				for _, name := range instanceTypes {
					v := template.Variant{InstanceType: name, Zone: z.Name, Subnet: z.Subnet, OnDemand: onDemand}
					if unusable && v.IsFallback() {
						continue
					}
					providerSpec, err := p.template.Vary(v)
					if err == nil && !yield(option{v, p.offeringOf(providerSpec)}) {
						return
					}
				}
			}
		}
	}
}

// bestOption returns the first option that has no shortage. If all have one, it returns the first
// that is not invalid, or else the very first.
func (p *policyPass) bestOption(options iter.Seq[option]) (best option, hasCapacity bool) {
	var found bool
	for o := range options {
		if p.shortage(o.offering) == nil {
			return o, true
		}
		improves := p.invalid(best.offering) && !p.invalid(o.offering)
		if !found || improves {
			best, found = o, true
		}
	}
	return best, false
}
