package rules

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// twinMissing makes the twin, always paused. Whatever the authority, unpausing is a
// step of its own, which a stale pass cannot take.
func (p *machinePass) twinMissing() bool {
	s := p.standing()
	if p.twin != nil || p.trouble != nil || s.Deleted ||
		s.Source() == authority.ClusterAPI && s.Requested == authority.MachineAPI {
		return false
	}
	switch {
	case p.in.Infra != nil:
		p.trouble = p.infraInTheWay()
	case len(p.in.Rivals) > 0 && s.Source() == authority.ClusterAPI:
		p.trouble = found(conditions.TwinConflict,
			"Machine %s has the same providerID, and Cluster API would take its instance", p.in.Rivals[0])
	}
	twin, _, findings := p.convert.MachineToCAPI(p.in.Machine, nil, nil)
	if p.trouble != nil || !p.converted(p.kind.toCAPI, findings) {
		return false
	}
	twin.OwnerReferences, twin.Finalizers = p.twinOwners(), []string{clusterv1.MachineFinalizer}
	p.markTwin(twin)
	p.hold(twin)
	return p.edit(p.own, p.markOwn) || p.write(Create, nil, twin)
}

// infraUnfit makes a held twin's InfraMachine, and remakes one whose spec has changed,
// for providers refuse most edits. Under a twin that runs, it is Cluster API's to make.
func (p *machinePass) infraUnfit() bool {
	m, infra := p.in.Machine, p.in.Infra
	if p.twin == nil || !held(p.twin) || infra != nil && !held(infra) || p.deleting() {
		return false
	}
	if infra != nil && (deleted(infra) || !metav1.IsControlledBy(infra, p.twin)) {
		// To unpause it would end the instance.
		p.incomplete = true
		p.trouble = found(conditions.TwinConflict, "%s %s/%s is still being deleted", infra.Kind, p.Namespace,
			infra.Name)
		return p.discard(infra)
	}
	if infra != nil && p.source() == authority.ClusterAPI {
		return false
	}
	p.incomplete = infra == nil
	if p.trouble != nil {
		return false
	}
	twin, want, findings := p.convert.MachineToCAPI(m, p.in.Twin, infra)
	switch {
	case !p.converted(p.kind.toCAPI, findings):
		return false
	case infra == nil:
		want.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(p.twin,
			clusterv1.GroupVersion.WithKind("Machine"))}
		// With the provider's finalizer from the start, no deletion can outrun its first pass.
		want.Finalizers = []string{p.convert.Converter.InfraKinds().Finalizer}
		p.markTwin(want)
		p.hold(want)
		return p.write(Create, nil, want)
	case bytes.Equal(want.Spec, infra.Spec):
		return false
	}
	id := twin.Spec.ProviderID
	return (id == "" || !bytes.Equal(want.Spec, p.convert.Converter.Identify(infra.Spec, id))) && p.discard(infra)
}

// unpaired puts the finalizers on a pair that was not made together. The Machine's comes
// last, so that it never stands for a twin that could still vanish unnoticed.
func (p *machinePass) unpaired() bool {
	if p.twin == nil || p.deleting() {
		return false
	}
	for _, o := range p.parts {
		p.edit(o.Object, func(to Object) {
			if p.markTwin(to); held(to) && to.GetUID() != p.twin.GetUID() {
				finalize(to, p.convert.Converter.InfraKinds().Finalizer)
			}
		})
	}
	p.edit(p.own, p.markOwn)
	return len(p.plan.Writes) > 0
}

func (p *machinePass) twinOutdated() bool {
	if p.twin == nil || p.trouble != nil || p.deleting() || p.source() != authority.MachineAPI {
		return false
	}
	twin, infra, findings := p.convert.MachineToCAPI(p.in.Machine, p.in.Twin, p.in.Infra)
	if !p.converted(p.kind.toCAPI, findings) {
		return false
	}
	if set := p.twinsSet(); set != nil && !held(set) {
		yieldToSet(twin, infra, p.in.Twin, set.Spec.Template)
	}
	p.write(Patch, p.in.Infra, infra)
	p.write(Patch, p.in.Twin, twin)
	return len(p.plan.Writes) > 0
}

// yieldToSet keeps what a running Cluster API set forces on all its Machines, paused or
// not. Otherwise the two controllers would undo each other's writes without end.
func yieldToSet(
	twin *clusterv1.Machine, infra *convert.Infra, stored *clusterv1.Machine, template clusterv1.MachineTemplateSpec,
) {
	for _, o := range []*metav1.ObjectMeta{&twin.ObjectMeta, &infra.ObjectMeta} {
		maps.Copy(o.Labels, template.Labels)
		maps.Copy(o.Annotations, template.Annotations)
	}
	forced := template.Spec
	if forced.Bootstrap.DataSecretName != nil {
		twin.Spec.Bootstrap.DataSecretName = forced.Bootstrap.DataSecretName
	}
	if forced.Deletion.NodeDrainTimeoutSeconds != nil {
		twin.Spec.Deletion.NodeDrainTimeoutSeconds = forced.Deletion.NodeDrainTimeoutSeconds
	}
	taints := append(slices.DeleteFunc(twin.Spec.Taints, func(t clusterv1.MachineTaint) bool {
		return slices.ContainsFunc(forced.Taints, func(f clusterv1.MachineTaint) bool {
			return f.Key == t.Key && f.Effect == t.Effect
		})
	}), forced.Taints...)
	twin.Spec.Taints = stored.Spec.Taints
	if len(taints) != len(stored.Spec.Taints) || slices.ContainsFunc(taints, func(t clusterv1.MachineTaint) bool {
		return !slices.Contains(stored.Spec.Taints, t)
	}) {
		twin.Spec.Taints = taints
	}
}

func (p *machinePass) twinStatusOutdated() bool {
	if p.twin == nil || p.source() != authority.MachineAPI {
		return false
	}
	twin := p.in.Twin.DeepCopy()
	status, infraStatus := p.convert.MachineStatusToCAPI(p.in.Machine, p.in.Twin, p.in.Infra)
	if infra := p.in.Infra; infra != nil && !equality.Semantic.DeepEqual(infra.Status, infraStatus) {
		to := infra.DeepCopy()
		to.Status = infraStatus
		p.write(PatchStatus, infra, to)
	}
	// The time alone is no news, or a Machine in flux would never get past this rule.
	twin.Status = status
	if twin.Status.LastUpdated = p.in.Twin.Status.LastUpdated; !same(twin, p.in.Twin) {
		twin.Status = status
		p.write(PatchStatus, p.in.Twin, twin)
	}
	return len(p.plan.Writes) > 0
}

// mirrorOutdated copies from Cluster API. What the Machine needs in order to be taken
// back safely is written even when the rest cannot be converted.
func (p *machinePass) mirrorOutdated() bool {
	if s := p.standing(); p.twin == nil || s.Source() != authority.ClusterAPI || !s.LetGo || !paired(p.own) {
		return false
	}
	m := p.in.Machine.DeepCopy()
	if ref := p.in.Twin.Spec.InfrastructureRef; p.in.Infra == nil && p.trouble == nil && !p.deleting() {
		p.trouble = found(conditions.FailedToGetCAPIInfraResources, "%s %s/%s does not exist", ref.Kind, p.Namespace,
			ref.Name)
	}
	if p.in.Infra != nil && p.trouble == nil {
		if want, findings := p.convert.MachineFromCAPI(p.in.Twin, p.in.Infra, m); p.converted(p.kind.toMAPI, findings) {
			m = want
		}
	}
	if id := p.in.Twin.Spec.ProviderID; id != "" {
		m.Spec.ProviderID = &id
	}
	if providerIDOf(m) != "" {
		// With the finalizer and no record, the lifecycle adopts the instance by its providerID.
		finalize(m, machinev1.MachineFinalizer)
		if record, err := launchrecord.Decode(m.Annotations[launchrecord.Annotation]); err != nil ||
			!strings.EqualFold(record.Instance.ProviderID, providerIDOf(m)) {
			delete(m.Annotations, launchrecord.Annotation)
		}
	}
	return p.write(Patch, p.own, m)
}

// mirrorMissing gives a mirror to a Machine that a mirrored set made in Cluster API.
func (p *machinePass) mirrorMissing() bool {
	twin, sets := p.in.Twin, p.in.Sets[ControllingSet(p.in.Twin)]
	if deleted(twin) || p.in.Infra == nil || p.twinsSet() == nil || !p.mirrored(sets) || p.clusterTrouble() != nil {
		return false
	}
	// Starting from the set's template keeps the user's spelling of whatever means the same.
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.MachineNamespace, Name: twin.Name,
		OwnerReferences: []metav1.OwnerReference{controlledBy(sets.Set)},
		Annotations:     map[string]string{authority.NewMirrorAnnotation: ""},
	}}
	m.Spec.AuthoritativeAPI, m.Spec.ProviderSpec = authority.ClusterAPI, *sets.Set.Spec.Template.Spec.ProviderSpec.DeepCopy()
	m, findings := p.convert.MachineFromCAPI(twin, p.in.Infra, m)
	if err := findings.Err(); err != nil {
		p.plan.Events = []Event{{On: sets.Set, Warning: true, Reason: p.kind.toMAPI,
			Message: conditions.Clip("Machine " + twin.Name + ": " + err.Error())}}
		return true
	}
	return p.write(Create, nil, m)
}
