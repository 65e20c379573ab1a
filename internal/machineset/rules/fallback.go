package rules

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// An option is one thing that the policy lets a Machine launch.
type option struct {
	variant variant
	offer   offer
	spec    json.RawMessage
}

// varies reports whether there is more to launch than the template.
func (s *steward) varies() bool { return s.spec.Fallback != nil || len(s.spec.Zones) > 0 }

func (s *steward) fallback() v1alpha1.Fallback {
	return ptr.Deref(s.spec.Fallback, v1alpha1.Fallback{})
}

// options come best first, for a new Machine or one that moves. Another type keeps
// the zones even, another zone keeps the price, and on-demand comes last.
func (s *steward) options(moving *member) iter.Seq[option] {
	markets := []bool{false}
	if s.fallback().OnDemand {
		markets = append(markets, true)
	}
	zones, instanceTypes := s.emptiestZones(moving), append([]string{""}, s.fallback().InstanceTypes...)
	return func(yield func(option) bool) {
		for _, onDemand := range markets {
			for _, z := range zones {
				unusable := s.unusableZone(z)
				for _, instanceType := range instanceTypes {
					v := variant{instanceType, z.Name, z.Subnet, onDemand}
					if unusable && v.fallback() {
						continue
					}
					if spec, err := s.template.vary(cloud.Variant(v)); err == nil &&
						!yield(option{v, s.template.offerOf(spec), spec}) {
						return
					}
				}
			}
		}
	}
}

// firstPlentiful returns the best option that is not short, or else the best that is valid.
func (s *steward) firstPlentiful(options iter.Seq[option]) (best option, plentiful bool) {
	for o := range options {
		if s.shortage(o.offer) == nil {
			return o, true
		}
		if best.spec == nil || s.invalid(best.offer) && !s.invalid(o.offer) {
			best = o
		}
	}
	return best, false
}

// allows reports whether the policy still consents to a variant.
func (s *steward) allows(v variant) bool {
	return (!v.OnDemand || s.fallback().OnDemand) &&
		(v.InstanceType == "" || slices.Contains(s.fallback().InstanceTypes, v.InstanceType)) &&
		(v.Zone == "" || slices.Contains(s.spec.Zones, v1alpha1.Zone{Name: v.Zone, Subnet: v.Subnet}))
}

// steerWaiting edits the Machines that have no instance. The edit conflicts with the
// write that opens a launch, and a launch that is open is left to settle, so a
// Machine never has two under way.
func steerWaiting(s *steward) {
	kind, moves := cloud.KindOf(s.template.view.ProviderSpec), 0
	// Until one moves, Machines in the same plight get the same answer.
	stays := map[plight]bool{}
	for _, m := range s.staying {
		if !m.waiting || !m.ours() || cloud.KindOf(providerSpec(m.Machine.Spec)) != kind {
			continue
		}
		p := plight{m.assigned.variant, m.offer, m.zone, m.replaceable(), m.refusal != nil, m.turnedAway()}
		if stays[p] {
			continue
		}
		o, why := s.nextOption(m)
		if why == "" {
			stays[p] = true
			continue
		}
		clear(stays)
		if s.shortage(o.offer) == nil {
			m.trouble = ""
		}
		s.move(m, o)
		m.edit.Reason, m.edit.Message = "FallingBack", fmt.Sprintf("Machine %s tries %s: %s", m.Machine.Name, o.offer,
			why)
		if moves++; moves == maxBurst {
			return
		}
	}
}

// move gives a waiting Machine another option.
func (s *steward) move(m *member, o option) {
	s.weigh(s.load, m, -1)
	s.assign(m, m.change(), o)
	s.weigh(s.load, m, 1)
}

// A plight is all that nextOption's choice depends on in a Machine.
type plight struct {
	variant                          variant
	offer                            offer
	zone                             string
	replaceable, refused, turnedAway bool
}

// nextOption returns where a waiting Machine goes and why, or no reason if it stays.
func (s *steward) nextOption(m *member) (next option, why string) {
	allowed, otherError := s.allows(m.assigned.variant), m.refusal != nil && !m.turnedAway()
	if allowed && !otherError && s.shortage(m.offer) == nil {
		return option{}, ""
	}
	options := s.options(m)
	best, plentiful := s.firstPlentiful(options)
	switch {
	case !allowed:
		return best, "the policy no longer allows " + m.offer.String()
	case otherError:
		// Only a shortage falls back. But a stand-in that fails is no reason to stay away for good.
		if plentiful && m.assigned.fallback() && !best.variant.fallback() {
			return best, "its stand-in was refused: " + m.refusal.Message
		}
	case plentiful:
		if s.scouting(best.offer) {
			break
		}
		if x := s.shortage(m.offer); x.Reason != "" {
			return best, m.offer.String() + " was refused: " + x.Message
		}
		return best, "the cloud has no capacity for " + m.offer.String()
	case m.refusal != nil:
		// The Machine retries its own offer by itself. Of the others, the one that has
		// waited longest is next, or slow refusals would keep it among the first few.
		var stalest *v1alpha1.Shortage
		for o := range options {
			x := s.shortage(o.offer)
			if o.offer != m.offer && !s.invalid(o.offer) && (stalest == nil || x.LastSeen.Before(&stalest.LastSeen)) &&
				s.retryDue(x) {
				stalest, next, why = x, o, "nothing has capacity, so it goes round again"
			}
		}
		return next, why
	}
	return option{}, ""
}

// belies returns the labels that would be untrue of a variant, if the template has them.
func (v variant) belies() (labels []string) {
	if v.InstanceType != "" {
		labels = append(labels, mapi.InstanceTypeLabel, corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	}
	if v.Zone != "" {
		labels = append(labels, mapi.ZoneLabel, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
	}
	if v.OnDemand {
		labels = append(labels, mapi.InterruptibleLabel)
	}
	return labels
}
