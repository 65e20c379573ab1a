package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (p *setPass) unpaired() bool {
	if p.twin == nil || p.deleting() {
		return false
	}
	p.edit(p.twin, p.markTwin)
	p.edit(p.own, p.markOwn)
	return len(p.plan.Writes) > 0
}

// twinOutdated copies to Cluster API: the template first, so that the twin never refers to none.
func (p *setPass) twinOutdated() bool {
	s := p.standing()
	wanted := s.Source() == authority.MachineAPI || p.twin == nil && s.Requested == authority.ClusterAPI
	if !wanted || p.trouble != nil || p.deleting() {
		return false
	}
	twin, template, findings := p.convert.SetToCAPI(p.in.Set, p.in.Twin, p.in.Template)
	if !p.converted(p.kind.toCAPI, findings) {
		return false
	}
	if p.edit(p.own, p.markOwn) {
		return true
	}
	if template.UID == "" && !p.hasTemplate(template.Name) {
		template.OwnerReferences = []metav1.OwnerReference{p.ownedByCluster()}
		template.Annotations = map[string]string{clusterv1.PausedAnnotation: "", PairAnnotation: p.MachineNamespace}
		return p.write(Create, nil, template)
	}
	if p.twin != nil {
		return p.write(Patch, p.twin, twin) || p.deleteTemplates(template.Name)
	}
	twin.OwnerReferences, twin.Finalizers = []metav1.OwnerReference{
		p.ownedByCluster(),
	}, []string{
		clusterv1.MachineSetFinalizer,
	}
	p.markTwin(twin)
	p.hold(twin)
	return p.write(Create, nil, twin)
}

func (p *setPass) hasTemplate(name string) bool {
	for _, t := range p.in.Templates {
		if t.Name == name {
			return true
		}
	}
	return false
}

// deleteTemplates deletes those that a mirror made for this set, but for one.
func (p *setPass) deleteTemplates(keep string) (wrote bool) {
	for _, t := range p.in.Templates {
		if originals := paused(t) && !annotated(t, PairAnnotation); t.Name != keep && (p.Marked(t) || originals) {
			wrote = p.delete(t) || wrote
		}
	}
	return wrote
}

func (p *setPass) twinStatusOutdated() bool {
	if p.twin == nil || p.deleting() || p.source() != authority.MachineAPI {
		return false
	}
	twin := p.in.Twin.DeepCopy()
	twin.Status = convert.SetStatusToCAPI(p.in.Set, p.in.Twin)
	return p.write(PatchStatus, p.twin, twin)
}

func (p *setPass) mirrorOutdated() bool {
	if s := p.standing(); p.twin == nil || p.trouble != nil || p.deleting() || s.Source() != authority.ClusterAPI ||
		!s.LetGo {
		return false
	}
	if ref := p.in.Twin.Spec.Template.Spec.InfrastructureRef; p.in.Template == nil {
		p.trouble = found(conditions.FailedToGetCAPIInfraResources, "%s %s/%s does not exist", ref.Kind, p.Namespace,
			ref.Name)
		return false
	}
	set, findings := p.convert.SetFromCAPI(p.in.Twin, p.in.Template, p.in.Set)
	return p.converted(p.kind.toMAPI, findings) && p.write(Patch, p.own, set)
}

// twinAlone applies when there is no Machine API set.
func (p *setPass) twinAlone() {
	switch t := p.in.Twin; {
	case p.Unreadable != nil:
	case t == nil:
		p.deleteTemplates("")
	case p.Marked(t) && mirrors(t):
		p.discardMirror()
	case p.Marked(t) && p.unpause():
	default:
		p.releaseTwin()
	}
}

func (p *setPass) discardMirror() bool {
	return p.twin != nil && (orphan(&p.pass, p.twin, p.in.Twins) || p.discardTwin())
}

// deletionUnderMachineAPI never passes a mirror's deletion on, for the set would take
// its Machines with it. The mirror is made again.
func (p *setPass) deletionUnderMachineAPI() bool {
	switch {
	case *p.stored.api != authority.MachineAPI || !p.deleting():
		return false
	case p.discardMirror():
		return true
	case !deleted(p.own):
		p.trouble = found(conditions.TwinConflict, "Cluster API's MachineSet %s/%s is still being deleted", p.Namespace,
			p.twin.GetName())
		return false
	}
	return p.in.Twin == nil && p.deleteTemplates("") || p.release(p.own)
}

// deletionUnderClusterAPI lets a mirror go without its Machines, and follows a deleted twin.
func (p *setPass) deletionUnderClusterAPI() bool {
	switch {
	case *p.stored.api != authority.ClusterAPI || !p.deleting() || p.blind || !paired(p.own):
		return false
	case !deleted(p.own):
		return p.delete(p.own)
	case orphan(&p.pass, p.own, p.in.Machines):
		return true
	case p.twin != nil && deleted(p.twin):
		return !inClusterAPIsHands(p.twin) && (p.deleteTemplates("") || p.releaseTwin() || p.release(p.own))
	}
	return p.releaseTwin() || p.release(p.own)
}
