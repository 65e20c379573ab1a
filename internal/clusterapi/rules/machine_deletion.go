package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// twinAlone applies when there is no Machine API Machine.
func (p *machinePass) twinAlone() {
	switch t := p.in.Twin; {
	case p.Unreadable != nil:
	case t == nil:
		p.infraAlone()
	case annotated(t, PairAnnotation) && !p.Marked(t):
	case p.Marked(t) && mirrors(t):
		p.discardTwin()
	case p.Marked(t) && p.unpause():
	case p.convert.Converter != nil && p.mirrorMissing():
	default:
		p.releaseTwin()
	}
}

func (p *machinePass) infraAlone() bool {
	switch i := p.in.Infra; {
	case i == nil || !p.Marked(i):
		return false
	case held(i):
		return p.discard(i)
	default:
		return p.release(i)
	}
}

// leftoversInTheWay clears away what a late request, or an earlier Machine of this name, left.
func (p *machinePass) leftoversInTheWay() bool {
	t := p.in.Twin
	switch {
	case p.blind:
		return false
	case annotated(p.own, authority.NewMirrorAnnotation) && (p.twin == nil || deleted(t)) &&
		p.Covers(p.own.GetNamespace()):
		// Its twin went before they were paired. Kept, it would be given a new one.
		return p.delete(p.own)
	case t == nil:
		return p.infraAlone()
	case p.Marked(t) && deleted(t) && !held(t) && !paired(p.own):
		return p.release(t) || p.infraAlone()
	case p.twin == nil || !held(t):
		return false
	}
	anothers := !paired(p.own) && *p.stored.api != authority.Migrating && t.Spec.ProviderID != "" &&
		t.Spec.ProviderID != providerIDOf(p.in.Machine)
	if !anothers && (!deleted(t) || paired(t)) {
		return false
	}
	if p.discardTwin() {
		return true
	}
	p.hide(false,
		found(conditions.TwinConflict, "Cluster API's Machine %s/%s is still being deleted", p.Namespace, t.Name))
	return false
}

// deletionUnderMachineAPI keeps the twin until the lifecycle has ended the instance.
func (p *machinePass) deletionUnderMachineAPI() bool {
	switch {
	case *p.stored.api != authority.MachineAPI:
		return false
	case !p.deleting():
		// A deleted Cluster waits for every Machine with its label, and would wait for ever for a paused one.
		return p.Cluster != nil && deleted(p.Cluster) && p.discardTwin()
		//plant:twin-collected
	case !deleted(p.own) && p.twinCollected():
		return p.discardTwin()
	case !deleted(p.own):
		return p.delete(p.own)
	case has(p.own, machinev1.MachineFinalizer):
		return p.twin != nil && p.delete(p.twin)
	}
	return p.discardTwin() || p.release(p.own)
}

// twinCollected reports whether the twin's deletion was aimed at something else: at its mirror
// set, at Cluster API as a whole, or at a leftover while mirroring was off. That must not
// reach the Machine.
func (p *machinePass) twinCollected() bool {
	set := p.twinsSet()
	ofAnEarlierCluster := func(r metav1.OwnerReference) bool {
		return r.Kind == clusterv1.ClusterKind && r.UID != p.Cluster.UID
	}
	return !paired(p.own) || p.in.Dismantled || p.Cluster == nil || deleted(p.Cluster) ||
		slices.ContainsFunc(p.twin.GetOwnerReferences(), ofAnEarlierCluster) ||
		ControllingSet(p.twin) != "" && (set == nil || deleted(set) && held(set))
}

// deletionUnderClusterAPI keeps the mirror until Cluster API has ended the instance.
func (p *machinePass) deletionUnderClusterAPI() bool {
	s := p.standing()
	if s.API != authority.ClusterAPI || s.Unattended || p.blind {
		return false
	}
	if i := p.in.Infra; p.twin != nil && i != nil && deleted(i) && !inClusterAPIsHands(i) && p.release(i) {
		return true
	}
	switch {
	case !p.deleting() || !paired(p.own):
		return false
	case !deleted(p.own):
		return p.delete(p.own)
	case p.twin != nil && !deleted(p.twin) && !p.in.Dismantled && !p.mirrorCollected():
		return p.delete(p.twin)
	case s.Twin >= handover.TwinPartlyHeld, p.twin != nil && deleted(p.twin) && inClusterAPIsHands(p.twin):
		return false
	}
	// The lifecycle's finalizer goes while the twin still shows that the instance is dealt
	// with. The mirror goes last, so that a new Machine of its name finds nothing in the way.
	return p.edit(p.own,
		func(o Object) { unfinalize(o, func(f string) bool { return f == machinev1.MachineFinalizer }) }) ||
		p.releaseTwin() || p.release(p.own)
}

// mirrorCollected is twinCollected the other way round.
func (p *machinePass) mirrorCollected() bool {
	twinsSet, set := p.twinsSet(), p.ownSet()
	if twinsSet == nil || deleted(twinsSet) || ControllingSet(p.own) != twinsSet.Name {
		return false
	}
	if set == nil {
		return !held(twinsSet)
	}
	l := ledgerOf(set)
	return deleted(set) &&
		handover.Standing{Requested: l.requested, API: *l.api, Copied: *l.copied}.Source() == authority.ClusterAPI
}
