package rules

import (
	"cmp"
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machineset/template"
)

// Differences returns, by Machine name, why each member is out of date, if
// it is. The input must have a policy, and needs no Nodes and no Platform.
func Differences(in Input) map[string]string {
	if in.Policy.Status.OlderImage > 0 && in.Set != nil && !in.Platform.OpenShift() {
		// The controller counts older images only on OpenShift.
		in.Platform.InfrastructureName = in.Set.Spec.Template.Labels[machinev1.MachineClusterIDLabel]
	}
	differences := map[string]string{}
	for _, m := range filter(newPass(in).all, (*member).outdated) {
		differences[m.Machine.Name] = cmp.Or(m.due.Why, m.difference)
	}
	return differences
}

// differenceOf returns how a Machine that launched that providerSpec is out of date, or "". olderImage is true if
// the Machine is up to date only because the rollout keeps older images.
func (p *policyPass) differenceOf(m *member, launched json.RawMessage) (how string, olderImage bool) {
	variants := p.toleratedVariants(m)
	olderImage = p.keepsOlderImages() && p.template.HasOlderImage(m.Machine, launched, variants)
	difference := p.template.Compare(m.Machine, launched, template.Tolerance{
		Variants:     variants,
		ProviderSpec: olderImage,
		Applied:      m.assigned.Variant,
		Metadata:     p.spec.SyncNodeMetadata,
	})
	restart := p.restart()
	restarted := restart != "" && m.Machine.Annotations[RestartAnnotation] != restart
	if restarted && difference != template.ProviderSpecDiffers {
		return "the rollout was restarted", false
	}
	return difference.String(), olderImage && difference == template.NoDifference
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
