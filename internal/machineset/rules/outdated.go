package rules

import (
	"cmp"
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machineset/template"
)

// A Standing says whether a policy is to replace a Machine, and what holds that.
type Standing struct {
	// Due is zero for a Machine that may stay. A Machine that differs may stay if the policy has no rollout.
	Due Due
	// Difference says how the Machine differs from the template, and Fields says where. Both are empty if it does not.
	Difference string
	Fields     []template.Field
	// OlderImage is true if the Machine counts as up to date although its boot image is not the template's.
	OlderImage bool
	// Exemption says why the policy never replaces the Machine, or is nil.
	Exemption *Wait
	// LastingWait is the freeze, protection, window or budget that may keep a Machine that is due for days, or nil.
	LastingWait *Wait
}

// Why says why the Machine is out of date, or returns "" if it is not.
func (s Standing) Why() string { return cmp.Or(s.Due.Why, s.Difference) }

// Standings returns each member's standing, by Machine name. The input must have a policy, and needs no Platform. Only
// LastingWait depends on the Ledger, the Budgets and the Pods.
func Standings(in Input) map[string]Standing {
	if in.Policy.Status.OlderImage > 0 && in.Set != nil && !in.Platform.OpenShift() {
		// The controller counts older images only on OpenShift.
		in.Platform.InfrastructureName = in.Set.Spec.Template.Labels[machinev1.MachineClusterIDLabel]
	}
	p := newPass(in)
	standings := make(map[string]Standing, len(p.all))
	for _, m := range p.all {
		s := Standing{
			Due: m.due, Difference: m.difference, Fields: m.fields, OlderImage: m.olderImage, Exemption: m.exemption,
		}
		if m.awaitsRollout() || m.awaitsReturn() {
			s.LastingWait = p.gate().LastingWait(m.request(m.due.Cause))
		}
		standings[m.Machine.Name] = s
	}
	return standings
}

// Differences returns, by Machine name, why each member is out of date, if it is. The input is as for Standings.
func Differences(in Input) map[string]string {
	differences := map[string]string{}
	for name, s := range Standings(in) {
		if why := s.Why(); why != "" {
			differences[name] = why
		}
	}
	return differences
}

// compare fills in how a Machine that launched that providerSpec differs from the template.
func (p *policyPass) compare(m *member, launched json.RawMessage, keepOlderImage bool) {
	tolerance := template.Tolerance{
		Variants:  p.toleratedVariants(m),
		Applied:   m.assigned.Variant,
		BootImage: keepOlderImage,
		Metadata:  p.spec.SyncNodeMetadata,
	}
	tolerance.ProviderSpec = keepOlderImage && p.template.HasOlderImage(m.Machine, launched, tolerance.Variants)
	m.difference, m.fields = "", nil
	difference := p.template.Compare(m.Machine, launched, tolerance)
	if difference != template.NoDifference {
		m.fields = p.template.Fields(m.Machine, launched, tolerance)
		m.difference = "it differs from the template in " + template.ListPaths(m.fields)
	}
	if restart, own := p.restart(), m.Machine.Annotations[RestartAnnotation]; restart != "" && own != restart {
		m.fields = append(m.fields, template.AnnotationField(RestartAnnotation, own, restart))
		m.difference = cmp.Or(m.difference, "the rollout was restarted")
	}
	m.olderImage = tolerance.ProviderSpec && m.difference == ""
}

// toleratedVariants returns the variants that do not make a Machine out of date. The Machine may
// keep its assigned variant for as long as the template asks for what that variant replaced, and
// may be in any of the policy's zones.
func (p *policyPass) toleratedVariants(m *member) []template.Variant {
	assigned := m.assigned.Variant
	was, requested := m.assigned.InsteadOf, p.template.Requested()
	if was.InstanceType != requested.InstanceType {
		assigned.InstanceType = ""
	}
	templateMoved := was.Zone != requested.Zone || was.Subnet != requested.Subnet
	if len(p.Policy.Spec.Zones) == 0 && templateMoved {
		assigned.Zone, assigned.Subnet = "", ""
	}
	tolerated := []template.Variant{assigned}
	for _, z := range p.spec.Zones {
		if z.Name == m.zone {
			assigned.Zone, assigned.Subnet = z.Name, z.Subnet
			tolerated = append(tolerated, assigned)
		}
	}
	return tolerated
}
