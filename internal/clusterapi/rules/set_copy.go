package rules

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
)

func (p *setPass) markPair() bool {
	if p.twin == nil || p.eitherDeleted() {
		return false
	}
	p.edit(p.twin, p.markTwin)
	p.edit(p.object, p.markObject)
	return len(p.plan.Writes) > 0
}

// copyToTwin creates or updates the twin. The InfraMachineTemplate is created first, so that the
// twin never refers to a template that does not exist.
func (p *setPass) copyToTwin() bool {
	s := p.state()
	needsFirstTwin := p.twin == nil && s.Requested == authority.ClusterAPI
	if s.Source() != authority.MachineAPI && !needsFirstTwin {
		return false
	}
	if p.syncFailure != nil || p.eitherDeleted() {
		return false
	}
	twin, template, findings := p.convert.SetToCAPI(p.in.Set, p.in.Twin, p.in.Template)
	if !p.acceptConversion(p.kind.toCAPI, findings) {
		return false
	}
	if p.edit(p.object, p.markObject) {
		return true
	}
	if template.UID == "" && !p.hasTemplate(template.Name) {
		template.OwnerReferences = []metav1.OwnerReference{p.clusterOwnerRef()}
		template.Annotations = map[string]string{clusterv1.PausedAnnotation: "", PairAnnotation: p.MachineNamespace}
		return p.write(Create, nil, template)
	}
	if p.twin != nil {
		return p.write(Patch, p.twin, twin) || p.deleteTemplatesExcept(template.Name)
	}
	twin.OwnerReferences = []metav1.OwnerReference{p.clusterOwnerRef()}
	twin.Finalizers = []string{clusterv1.MachineSetFinalizer}
	p.markTwin(twin)
	p.markPaused(twin)
	return p.write(Create, nil, twin)
}

func (p *setPass) hasTemplate(name string) bool {
	return slices.ContainsFunc(p.in.Templates, func(t *convert.Infra) bool { return t.Name == name })
}

func (p *setPass) copyStatusToTwin() bool {
	if p.twin == nil || p.eitherDeleted() || p.source() != authority.MachineAPI {
		return false
	}
	twin := p.in.Twin.DeepCopy()
	twin.Status = convert.SetStatusToCAPI(p.in.Set, p.in.Twin)
	return p.write(PatchStatus, p.twin, twin)
}

func (p *setPass) copyFromTwin() bool {
	if !p.copiesFromTwin() || p.syncFailure != nil || p.eitherDeleted() {
		return false
	}
	if p.in.Template == nil {
		p.syncFailure = p.infraMissing(p.in.Twin.Spec.Template.Spec.InfrastructureRef)
		return false
	}
	set, findings := p.convert.SetFromCAPI(p.in.Twin, p.in.Template, p.in.Set)
	return p.acceptConversion(p.kind.toMAPI, findings) && p.write(Patch, p.object, set)
}
