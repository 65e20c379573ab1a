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
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// createTwin always creates the twin paused, whichever API has authority. Unpausing is a step of
// its own, which a pass that read stale objects cannot take.
func (p *machinePass) createTwin() bool {
	s := p.state()
	beingHandedBack := s.Source() == authority.ClusterAPI && s.Requested == authority.MachineAPI
	if p.twin != nil || p.syncFailure != nil || s.Deleted || beingHandedBack {
		return false
	}
	switch {
	case p.in.Infra != nil:
		p.syncFailure = p.infraInTheWay()
		return false
	case len(p.in.SameProviderID) > 0 && s.Source() == authority.ClusterAPI:
		p.syncFailure = blockedBy(conditions.TwinConflict,
			"Machine %s has the same providerID, and Cluster API would take its instance", p.in.SameProviderID[0])
		return false
	}
	twin, _, findings := p.convert.MachineToCAPI(p.in.Machine, nil, nil)
	if !p.acceptConversion(p.kind.toCAPI, findings) {
		return false
	}
	twin.OwnerReferences = p.twinOwners()
	twin.Finalizers = []string{clusterv1.MachineFinalizer}
	p.markTwin(twin)
	p.markPaused(twin)
	return p.edit(p.object, p.markObject) || p.write(Create, nil, twin)
}

// ensureInfraMachine creates the InfraMachine of a twin that Muster has paused. An InfraMachine whose
// spec must change is deleted and created again, because providers refuse most edits. While the twin
// runs, its InfraMachine is left to Cluster API.
func (p *machinePass) ensureInfraMachine() bool {
	if p.twin == nil || !pausedByMuster(p.twin) || p.eitherDeleted() {
		return false
	}
	infra := p.in.Infra
	if infra == nil {
		p.twinIncomplete = true
		return p.createInfraMachine()
	}
	switch {
	case !pausedByMuster(infra):
		return false
	case deleted(infra) || !metav1.IsControlledBy(infra, p.twin):
		// If this InfraMachine were unpaused, its deletion would end the instance.
		p.twinIncomplete = true
		p.syncFailure = blockedBy(conditions.TwinConflict,
			"%s %s/%s is still being deleted", infra.Kind, p.Namespace, infra.Name)
		return p.discard(infra)
	case p.source() == authority.ClusterAPI:
		return false
	}
	return p.discardOutdatedInfraMachine()
}

func (p *machinePass) createInfraMachine() bool {
	if p.syncFailure != nil {
		return false
	}
	_, infra, findings := p.convert.MachineToCAPI(p.in.Machine, p.in.Twin, nil)
	if !p.acceptConversion(p.kind.toCAPI, findings) {
		return false
	}
	owner := metav1.NewControllerRef(p.twin, clusterv1.GroupVersion.WithKind("Machine"))
	infra.OwnerReferences = []metav1.OwnerReference{*owner}
	// The provider's finalizer is there from the start, so that no deletion can outrun the provider's first pass.
	infra.Finalizers = []string{p.convert.Converter.InfraKinds().Finalizer}
	p.markTwin(infra)
	p.markPaused(infra)
	return p.write(Create, nil, infra)
}

func (p *machinePass) discardOutdatedInfraMachine() bool {
	if p.syncFailure != nil {
		return false
	}
	infra := p.in.Infra
	twin, want, findings := p.convert.MachineToCAPI(p.in.Machine, p.in.Twin, infra)
	if !p.acceptConversion(p.kind.toCAPI, findings) || bytes.Equal(want.Spec, infra.Spec) {
		return false
	}
	// Providers do accept the edit that names the instance, and copyToTwin makes it.
	id := twin.Spec.ProviderID
	onlyGainsProviderID := id != "" && bytes.Equal(want.Spec, p.convert.Converter.Identify(infra.Spec, id))
	return !onlyGainsProviderID && p.discard(infra)
}

// markPair puts the finalizers on a pair whose sides were not made together. The Machine gets its
// finalizer last, so that a Machine with the finalizer never has a twin that could vanish unnoticed.
func (p *machinePass) markPair() bool {
	if p.twin == nil || p.eitherDeleted() {
		return false
	}
	for _, o := range p.parts {
		p.edit(o.Object, func(to Object) {
			p.markTwin(to)
			if isInfraMachine := to.GetUID() != p.twin.GetUID(); isInfraMachine && pausedByMuster(to) {
				addFinalizer(to, p.convert.Converter.InfraKinds().Finalizer)
			}
		})
	}
	p.edit(p.object, p.markObject)
	return len(p.plan.Writes) > 0
}

func (p *machinePass) copyToTwin() bool {
	if p.twin == nil || p.syncFailure != nil || p.eitherDeleted() || p.source() != authority.MachineAPI {
		return false
	}
	twin, infra, findings := p.convert.MachineToCAPI(p.in.Machine, p.in.Twin, p.in.Infra)
	if !p.acceptConversion(p.kind.toCAPI, findings) {
		return false
	}
	if set := p.setOfTwin(); set != nil && !pausedByMuster(set) {
		applySetTemplate(twin, infra, p.in.Twin, set.Spec.Template)
	}
	p.write(Patch, p.in.Infra, infra)
	p.write(Patch, p.in.Twin, twin)
	return len(p.plan.Writes) > 0
}

// applySetTemplate keeps the values that a running Cluster API set forces on all its Machines, even
// on paused ones. Otherwise that set's controller and Muster would undo each other's writes without end.
func applySetTemplate(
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

	overridden := func(t clusterv1.MachineTaint) bool {
		return slices.ContainsFunc(forced.Taints, func(f clusterv1.MachineTaint) bool {
			return f.Key == t.Key && f.Effect == t.Effect
		})
	}
	twin.Spec.Taints = append(slices.DeleteFunc(twin.Spec.Taints, overridden), forced.Taints...)
	// The same taints in another order are no reason for a write.
	isNew := func(t clusterv1.MachineTaint) bool { return !slices.Contains(stored.Spec.Taints, t) }
	if len(twin.Spec.Taints) == len(stored.Spec.Taints) && !slices.ContainsFunc(twin.Spec.Taints, isNew) {
		twin.Spec.Taints = stored.Spec.Taints
	}
}

func (p *machinePass) copyStatusToTwin() bool {
	if p.twin == nil || p.source() != authority.MachineAPI {
		return false
	}
	status, infraStatus := p.convert.MachineStatusToCAPI(p.in.Machine, p.in.Twin, p.in.Infra)
	if infra := p.in.Infra; infra != nil && !equality.Semantic.DeepEqual(infra.Status, infraStatus) {
		to := infra.DeepCopy()
		to.Status = infraStatus
		p.write(PatchStatus, infra, to)
	}
	// A change of lastUpdated alone is not copied. Otherwise a Machine whose status keeps
	// changing would never get past this rule.
	twin := p.in.Twin.DeepCopy()
	twin.Status = status
	twin.Status.LastUpdated = p.in.Twin.Status.LastUpdated
	if !same(twin, p.in.Twin) {
		twin.Status.LastUpdated = status.LastUpdated
		p.write(PatchStatus, p.in.Twin, twin)
	}
	return len(p.plan.Writes) > 0
}

// copyFromTwin updates a Machine that is the mirror. The providerID and the finalizer, which the Machine
// needs in order to be taken back safely, are written even when the rest cannot be converted.
func (p *machinePass) copyFromTwin() bool {
	if !p.copiesFromTwin() || !paired(p.object) {
		return false
	}
	m := p.in.Machine.DeepCopy()
	switch {
	case p.syncFailure != nil:
	case p.in.Infra != nil:
		converted, findings := p.convert.MachineFromCAPI(p.in.Twin, p.in.Infra, m)
		if p.acceptConversion(p.kind.toMAPI, findings) {
			m = converted
		}
	case !p.eitherDeleted():
		p.syncFailure = p.infraMissing(p.in.Twin.Spec.InfrastructureRef)
	}
	if id := p.in.Twin.Spec.ProviderID; id != "" {
		m.Spec.ProviderID = &id
	}
	if id := mapi.ProviderID(m); id != "" {
		// Given its finalizer and no launch record, the Machine controller adopts the instance by providerID.
		addFinalizer(m, machinev1.MachineFinalizer)
		record, err := launchrecord.Decode(m.Annotations[launchrecord.Annotation])
		if err != nil || !strings.EqualFold(record.Instance.ProviderID, id) {
			delete(m.Annotations, launchrecord.Annotation)
		}
	}
	return p.write(Patch, p.object, m)
}

// createMirror creates a Machine for a Cluster API Machine that a mirrored set has made. It also
// reports true when it has planned an event to say why it cannot.
func (p *machinePass) createMirror() bool {
	twin := p.in.Twin
	sets := p.in.Sets[mapi.SetName(twin)]
	inMirroredSet := p.setOfTwin() != nil && p.setsArePaired(sets)
	if deleted(twin) || p.in.Infra == nil || !inMirroredSet || p.clusterMissing() != nil {
		return false
	}
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.MachineNamespace, Name: twin.Name,
		OwnerReferences: []metav1.OwnerReference{mapi.ControllerRef(sets.Set)},
		Annotations:     map[string]string{authority.NewMirrorAnnotation: ""},
	}}
	m.Spec.AuthoritativeAPI = authority.ClusterAPI
	// Starting from the set's template keeps the user's spelling of the providerSpec, if it means the same.
	m.Spec.ProviderSpec = *sets.Set.Spec.Template.Spec.ProviderSpec.DeepCopy()
	m, findings := p.convert.MachineFromCAPI(twin, p.in.Infra, m)
	if err := findings.Err(); err != nil {
		message := conditions.Clip("Machine " + twin.Name + ": " + err.Error())
		p.plan.Events = []Event{{On: sets.Set, Warning: true, Reason: p.kind.toMAPI, Message: message}}
		return true
	}
	return p.write(Create, nil, m)
}
