package rules

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// blockedWait gives an obstacle time to pass, and a Machine that has moved time to say so.
const blockedWait = time.Minute

// findUnusable holds a refusal against the stand-in or the zone that the policy chose,
// so that it does not block those after it. A zone is blamed only if the template has
// launched in another, and never for a quota.
func (s *steward) findUnusable() {
	if !s.varies() {
		return
	}
	launchedIn := map[string]bool{}
	for _, m := range s.all {
		if m.born() && m.outdated == "" {
			launchedIn[m.zone] = true
		}
	}
	for _, m := range s.all {
		standIn := m.assigned.fallback()
		elsewhere := len(launchedIn) > 1 || len(launchedIn) == 1 && !launchedIn[m.zone]
		if m.born() || m.outdated != "" || !m.ours() || !s.allows(m.assigned.variant) ||
			!standIn && (m.assigned.Zone == "" || !elsewhere) {
			continue
		}
		switch ready := conditions.ReadyOf(m.Machine); {
		case mapi.IsFailed(m.Machine) && errorReason(m.Machine) == machinev1.InvalidConfigurationMachineError:
			m.unusable, m.refusal = true, &cloud.Error{Class: cloud.Invalid, Message: m.trouble}
		case m.waiting && ready.Reason == string(cloud.Blocked) && s.due(m.assigned.At.Add(blockedWait)):
			// What cannot be resolved is never sent, so no intent records it.
			m.unusable, m.refusal = true, &cloud.Error{Class: cloud.Blocked, Message: ready.Message}
		case standIn && m.refusal != nil && m.refusal.Class == cloud.Quota:
			m.unusable = true
		}
	}
}

// invalid reports whether a Machine would fail on the offer.
func (s *steward) invalid(o offer) bool {
	x := s.shortage(o)
	return x != nil && x.Reason == string(cloud.Invalid)
}

// unusableZone reports whether the template itself was refused there for something
// other than capacity, which is no ground for a fallback.
func (s *steward) unusableZone(z v1alpha1.Zone) bool {
	spec, err := s.template.vary(cloud.Variant{Zone: z.Name, Subnet: z.Subnet})
	if err != nil {
		return false
	}
	x := s.shortage(s.template.offerOf(spec))
	return x != nil && x.Reason != ""
}

// replaceMisled deletes the Machines that the policy's own choice has failed, while
// another choice is left. They never had an instance.
func replaceMisled(s *steward) {
	misled := func(m *member) bool { return m.unusable && mapi.IsFailed(m.Machine) && m.pinned == "" }
	if !slices.ContainsFunc(s.staying, misled) {
		return
	}
	next, _ := s.firstPlentiful(s.options(nil))
	for _, m := range those(s.staying, misled) {
		if !s.invalid(next.offer) && s.mayDelete() {
			s.replace(m, disruptionrules.Fallback, fmt.Sprintf("%s cannot be used: %s", m.offer, m.trouble))
		}
	}
}
