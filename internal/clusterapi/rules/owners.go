package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/mapi"
)

const setNoun = "MachineSet"

// setOfMachine returns the set that controls the Machine, or nil if there is none or it is gone.
func (p *machinePass) setOfMachine() *machinev1.MachineSet {
	if set := p.in.Sets[mapi.SetName(p.object)].Set; set != nil && metav1.IsControlledBy(p.object, set) {
		return set
	}
	return nil
}

// setOfTwin returns the Cluster API set that controls the twin, or nil if there is none or it is gone.
func (p *machinePass) setOfTwin() *clusterv1.MachineSet {
	if set := p.in.Sets[mapi.SetName(p.twin)].Twin; set != nil && metav1.IsControlledBy(p.twin, set) {
		return set
	}
	return nil
}

// setsArePaired reports whether two sets are a pair, and neither is deleted.
func (p *pass) setsArePaired(s Sets) bool {
	return s.Set != nil && s.Twin != nil && paired(s.Set) && p.Marked(s.Twin) && !deleted(s.Set) && !deleted(s.Twin)
}

func (p *pass) clusterOwnerRef() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind,
		Name: p.Cluster.Name, UID: p.Cluster.UID, BlockOwnerDeletion: new(true),
	}
}

// twinOwners returns the twin of the Machine's set, or else the Cluster. A twin that Cluster API
// runs under a mirror set has both owners. The garbage collector spares an object that has an owner
// left, so not even a foreground deletion of the mirror set reaches that twin.
func (p *machinePass) twinOwners() []metav1.OwnerReference {
	sets := p.in.Sets[mapi.SetName(p.object)]
	if p.setOfMachine() == nil || !p.setsArePaired(sets) {
		return []metav1.OwnerReference{p.clusterOwnerRef()}
	}
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(sets.Twin, clusterv1.GroupVersion.WithKind(setNoun))}
	if pausedByMuster(sets.Twin) && p.stored.involvesClusterAPI() {
		owners = append(owners, p.clusterOwnerRef())
	}
	return owners
}

// syncOwners copies set membership from the API that has authority over the set. Which API has
// authority over the Machine does not matter.
func (p *machinePass) syncOwners() bool {
	if p.twin == nil || p.mirroringUnavailable || p.eitherDeleted() {
		return false
	}
	machineSets, twinSet := p.in.Sets[mapi.SetName(p.object)], p.setOfTwin()
	controller := metav1.GetControllerOfNoCopy(p.twin)
	switch {
	case controller != nil && controller.Kind != setNoun:
		return false
	case twinSet != nil && !pausedByMuster(twinSet):
		return p.setOwners(p.twin, *controller) || p.moveMachineInto(p.in.Sets[twinSet.Name])
	case controller == nil && p.setsArePaired(machineSets) && !pausedByMuster(machineSets.Twin):
		// Cluster API runs the Machine's set, and the twin has left that set.
		return p.moveMachineInto(Sets{})
	}
	return p.setOwners(p.twin, p.twinOwners()...)
}

// moveMachineInto makes the Machine a member of the Machine API set, or of no set if the sets are not a pair.
func (p *machinePass) moveMachineInto(sets Sets) bool {
	switch owner := metav1.GetControllerOfNoCopy(p.object); {
	case owner != nil && owner.Kind != setNoun:
		return false
	case p.setsArePaired(sets):
		return p.setOwners(p.object, mapi.ControllerRef(sets.Set))
	}
	return p.setOwners(p.object)
}

// setOwners replaces the sets and the Cluster among an object's owners, and keeps any other owner.
func (p *pass) setOwners(o Object, owners ...metav1.OwnerReference) bool {
	among := func(list []metav1.OwnerReference, r metav1.OwnerReference) bool {
		return slices.ContainsFunc(list, func(other metav1.OwnerReference) bool { return other.UID == r.UID })
	}
	return p.edit(o, func(o Object) {
		kept := slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool {
			isSetOrCluster := r.Kind == setNoun || r.Kind == clusterv1.ClusterKind
			return isSetOrCluster && !among(owners, r)
		})
		for _, r := range owners {
			if !among(kept, r) {
				kept = append(kept, r)
			}
		}
		o.SetOwnerReferences(kept)
	})
}

// detachMembers removes a mirror set from the owners of its Machines, so that the garbage collector
// does not delete them with the set. A Machine that is already deleted keeps the reference, by which
// its own pass can tell that it was deleted indirectly.
func detachMembers[M Object](p *pass, set Object, machines []M) (wrote bool) {
	isTheSet := func(r metav1.OwnerReference) bool { return r.UID == set.GetUID() }
	detach := func(o Object) { o.SetOwnerReferences(slices.DeleteFunc(o.GetOwnerReferences(), isTheSet)) }
	for _, m := range machines {
		if !deleted(m) && metav1.IsControlledBy(m, set) && p.edit(m, detach) {
			wrote = true
		}
	}
	return wrote
}
