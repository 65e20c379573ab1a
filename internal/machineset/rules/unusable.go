package rules

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi/conditions"
)

// blockedGrace is how long a Machine may be Blocked before its option is blamed. The obstacle may
// pass, and a Machine that has just moved may still show the reason from its previous option.
const blockedGrace = time.Minute

// markUnusableChoices blames a refusal on the fallback or the zone that the policy chose, so that
// the choice does not block the options after it. A zone is blamed only if the template has
// launched in another zone, and never for a quota.
func (p *policyPass) markUnusableChoices() {
	launchedIn := map[string]bool{}
	for _, m := range p.all {
		if m.hasProviderID() && m.difference == "" {
			launchedIn[m.zone] = true
		}
	}
	for _, m := range p.all {
		otherZones := len(launchedIn)
		if launchedIn[m.zone] {
			otherZones--
		}
		zoneSuspect := m.assigned.Zone != "" && otherZones > 0
		choiceSuspect := m.assigned.IsFallback() || zoneSuspect
		if choiceSuspect && !m.hasProviderID() && m.upToDate() && m.hasAuthority() && p.allows(m) {
			p.markIfUnusable(m)
		}
	}
}

func (p *policyPass) markIfUnusable(m *member) {
	ready := conditions.ReadyOf(m.Machine)
	blocked := m.movable && ready.Reason == string(cloud.Blocked)
	graceEnds := m.assigned.At.Add(blockedGrace)
	if blocked {
		p.requeueAt(graceEnds)
	}
	switch {
	case m.failed() && hasInvalidConfiguration(m.Machine):
		m.choiceUnusable = true
		m.refusal = &cloud.Error{Class: cloud.Invalid, Message: m.trouble}
	case blocked && p.reached(graceEnds):
		// A launch that cannot be resolved is never sent, so the launch record has no refusal for it.
		m.choiceUnusable = true
		m.refusal = &cloud.Error{Class: cloud.Blocked, Message: ready.Message}
	case m.assigned.IsFallback() && m.refusal != nil && m.refusal.Class == cloud.Quota:
		m.choiceUnusable = true
	}
}

func hasInvalidConfiguration(m *machinev1.Machine) bool {
	return ptr.Deref(m.Status.ErrorReason, "") == machinev1.InvalidConfigurationMachineError
}

// invalid reports whether a Machine that launched the offering would fail for good.
func (p *policyPass) invalid(o offering) bool {
	s := p.shortage(o)
	return s != nil && s.Reason == string(cloud.Invalid)
}

// zoneUnusable reports whether the template's own offering was refused in the zone for something
// other than capacity. Such a refusal is no reason to try a fallback in that zone.
func (p *policyPass) zoneUnusable(z v1alpha1.Zone) bool {
	providerSpec, err := p.template.Vary(template.Variant{Zone: z.Name, Subnet: z.Subnet})
	if err != nil {
		return false
	}
	s := p.shortage(p.offeringOf(providerSpec))
	return s != nil && s.Reason != ""
}

// replaceInvalidChoices deletes the Machines that failed because the policy chose an invalid
// option for them, as long as a valid option is left. Those Machines never had an instance.
func replaceInvalidChoices(p *policyPass) {
	failed := filter(p.staying, func(m *member) bool { return m.choiceUnusable && m.failed() && !m.exempt() })
	if len(failed) == 0 {
		return
	}
	next, _ := p.bestOption(p.options(nil))
	for _, m := range failed {
		if !p.invalid(next.offering) && p.mayDelete() {
			p.tryReplace(m, disruptionrules.Fallback, fmt.Sprintf("%s cannot be used: %s", m.offering, m.trouble))
		}
	}
}
