package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// decideWithoutMachine takes the place of machineRules when there is no Machine API Machine. A mirror
// is removed. A twin that an instance may depend on is unpaused, and then gets a new mirror or is unpaired.
func (p *machinePass) decideWithoutMachine() bool {
	twin := p.in.Twin
	switch {
	case p.Unreadable != nil:
		return false
	case twin == nil:
		return p.removeLeftoverInfraMachine()
	case p.markedForAnotherNamespace(twin):
		return false
	case p.removeRestoredFinalizers():
		return true
	case p.Marked(twin) && isMirror(twin):
		return p.discardTwin()
	}
	if p.Marked(twin) && p.unpauseTwin() {
		return true
	}
	if p.convert.Converter != nil && p.createMirror() {
		return true
	}
	return p.unpairTwin()
}

// removeLeftoverInfraMachine deals with an InfraMachine that has outlived its twin.
func (p *machinePass) removeLeftoverInfraMachine() bool {
	switch infra := p.in.Infra; {
	case infra == nil || !p.Marked(infra):
		return false
	case pausedByMuster(infra):
		return p.discard(infra)
	default:
		return p.unpair(infra)
	}
}

// removeLeftovers clears away what a late request, or an earlier Machine of the same name, left behind.
func (p *machinePass) removeLeftovers() bool {
	twin := p.in.Twin
	isNewMirror := annotated(p.object, authority.NewMirrorAnnotation) && p.Covers(p.object.GetNamespace())
	twinGone := p.twin == nil || deleted(twin)
	switch {
	case p.twinUnknown:
		return false
	case isNewMirror && twinGone:
		// The twin went before the two were paired. If the mirror stayed, it would be given a new twin.
		return p.delete(p.object)
	case twin == nil:
		return p.removeLeftoverInfraMachine()
	case p.Marked(twin) && deleted(twin) && !pausedByMuster(twin) && !paired(p.object):
		return p.unpair(twin) || p.removeLeftoverInfraMachine()
	case p.twin == nil || !pausedByMuster(twin):
		return false
	}
	namesOtherInstance := twin.Spec.ProviderID != "" && twin.Spec.ProviderID != mapi.ProviderID(p.in.Machine)
	ofEarlierMachine := namesOtherInstance && !paired(p.object) && *p.stored.current != authority.Migrating
	halfDiscarded := deleted(twin) && !paired(twin)
	if !ofEarlierMachine && !halfDiscarded {
		return false
	}
	if p.discardTwin() {
		return true
	}
	p.hideTwin(false, blockedBy(conditions.TwinConflict,
		"Cluster API's Machine %s/%s is still being deleted", p.Namespace, twin.Name))
	return false
}

// deleteUnderMachineAPI passes a deletion of either side on to the other, and keeps the twin until
// the Machine controller has ended the instance.
func (p *machinePass) deleteUnderMachineAPI() bool {
	switch {
	case *p.stored.current != authority.MachineAPI:
		return false
	case !p.eitherDeleted():
		// A deleted Cluster waits for every Machine with its label, and would wait for ever for a paused one.
		return p.Cluster != nil && deleted(p.Cluster) && p.discardTwin()
	//plant:twin-collected
	case !deleted(p.object) && p.twinDeletedIndirectly():
		return p.discardTwin()
	case !deleted(p.object):
		return p.delete(p.object)
	case hasFinalizer(p.object, machinev1.MachineFinalizer):
		return p.twin != nil && p.delete(p.twin)
	}
	return p.discardTwin() || p.unpair(p.object)
}

// twinDeletedIndirectly reports whether the twin's deletion was aimed at something else: at its mirror
// set, at its Cluster, at Cluster API as a whole, or at a leftover while mirroring was off. Such a
// deletion must not reach the Machine.
func (p *machinePass) twinDeletedIndirectly() bool {
	if !paired(p.object) || p.in.APIBeingRemoved || p.Cluster == nil || deleted(p.Cluster) {
		return true
	}
	isEarlierCluster := func(r metav1.OwnerReference) bool {
		return r.Kind == clusterv1.ClusterKind && r.UID != p.Cluster.UID
	}
	switch set := p.setOfTwin(); {
	case slices.ContainsFunc(p.twin.GetOwnerReferences(), isEarlierCluster):
		return true
	case mapi.SetName(p.twin) == "":
		return false
	case set == nil:
		return true
	default:
		return deleted(set) && pausedByMuster(set)
	}
}

// deleteUnderClusterAPI passes a deletion of either side on to the other, and keeps the Machine,
// which is the mirror, until Cluster API has ended the instance.
func (p *machinePass) deleteUnderClusterAPI() bool {
	s := p.state()
	if s.Current != authority.ClusterAPI || s.NeedsMachineAPIToDelete || p.twinUnknown {
		return false
	}
	infra := p.in.Infra
	providerFinished := p.twin != nil && infra != nil && deleted(infra) && !hasClusterAPIFinalizer(infra)
	if providerFinished && p.unpair(infra) {
		return true
	}
	switch {
	case !p.eitherDeleted() || !paired(p.object):
		return false
	case !deleted(p.object):
		return p.delete(p.object)
	case p.twin != nil && !deleted(p.twin) && !p.machineDeletedIndirectly():
		return p.delete(p.twin)
	case s.Twin.AnyPauseRequested():
		// finishHandOver unpauses the twin first.
		return false
	case p.twinDeleted() && hasClusterAPIFinalizer(p.twin):
		return false
	}
	// The Machine controller's finalizer is removed while the twin is still there to show that the instance
	// is dealt with. The Machine goes last, so that a new Machine of its name finds nothing in the way.
	removeMachineFinalizer := func(o Object) {
		removeFinalizers(o, func(f string) bool { return f == machinev1.MachineFinalizer })
	}
	return p.edit(p.object, removeMachineFinalizer) || p.unpairTwin() || p.unpair(p.object)
}

// machineDeletedIndirectly reports whether the Machine's deletion was aimed at its mirror set, or
// at the Machine API as a whole. Such a deletion must not reach the twin.
func (p *machinePass) machineDeletedIndirectly() bool {
	if p.in.APIBeingRemoved {
		return true
	}
	set, twinSet := p.setOfMachine(), p.setOfTwin()
	if twinSet == nil || deleted(twinSet) || mapi.SetName(p.object) != twinSet.Name {
		return false
	}
	if set == nil {
		return !pausedByMuster(twinSet)
	}
	f := authorityFieldsOf(set)
	s := handover.State{Requested: f.requested, Current: *f.current, Synchronized: *f.synchronized}
	return deleted(set) && s.Source() == authority.ClusterAPI
}
