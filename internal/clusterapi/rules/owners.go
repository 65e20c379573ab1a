package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const setNoun = "MachineSet"

// ControllingSet returns the name of the set that controls a Machine of either API, or "".
func ControllingSet(m metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil && owner.Kind == setNoun {
		return owner.Name
	}
	return ""
}

// SetNames returns the names that Sets must hold.
func (in MachinePair) SetNames() (names []string) {
	if in.Machine != nil {
		names = append(names, ControllingSet(in.Machine))
	}
	if in.Twin != nil {
		names = append(names, ControllingSet(in.Twin))
	}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// ownSet returns the set that controls the Machine, or nil if none does or it is gone.
func (p *machinePass) ownSet() *machinev1.MachineSet {
	if set := p.in.Sets[ControllingSet(p.own)].Set; set != nil && metav1.IsControlledBy(p.own, set) {
		return set
	}
	return nil
}

// twinsSet is ownSet for the twin.
func (p *machinePass) twinsSet() *clusterv1.MachineSet {
	if set := p.in.Sets[ControllingSet(p.twin)].Twin; set != nil && metav1.IsControlledBy(p.twin, set) {
		return set
	}
	return nil
}

// mirrored reports whether two sets are a pair, and will stay one.
func (p *pass) mirrored(s Sets) bool {
	return s.Set != nil && s.Twin != nil && paired(s.Set) && p.Marked(s.Twin) && !deleted(s.Set) && !deleted(s.Twin)
}

func controlledBy(set *machinev1.MachineSet) metav1.OwnerReference {
	return *metav1.NewControllerRef(set, machinev1.GroupVersion.WithKind(setNoun))
}

func (p *pass) ownedByCluster() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind,
		Name: p.Cluster.Name, UID: p.Cluster.UID, BlockOwnerDeletion: new(true),
	}
}

// twinOwners returns the twin of the Machine's set, or else the Cluster. A twin that
// Cluster API runs under a mirror set has both: the garbage collector spares whatever
// has an owner left, so not even a foreground deletion of that set reaches it.
func (p *machinePass) twinOwners() []metav1.OwnerReference {
	sets := p.in.Sets[ControllingSet(p.own)]
	if p.ownSet() == nil || !p.mirrored(sets) {
		return []metav1.OwnerReference{p.ownedByCluster()}
	}
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(sets.Twin, clusterv1.GroupVersion.WithKind(setNoun))}
	if held(sets.Twin) && p.stored.asks() {
		owners = append(owners, p.ownedByCluster())
	}
	return owners
}

// ownersDiffer copies membership from the side whose set has authority, whichever has the Machine.
func (p *machinePass) ownersDiffer() bool {
	if p.twin == nil || p.unavailable || p.deleting() {
		return false
	}
	ours, theirs := p.in.Sets[ControllingSet(p.own)], p.twinsSet()
	controller := metav1.GetControllerOfNoCopy(p.twin)
	switch {
	case controller != nil && controller.Kind != setNoun:
		return false
	case theirs != nil && !held(theirs):
		return p.setOwners(p.twin, *controller) || p.followTwinsSet(p.in.Sets[theirs.Name])
	case controller == nil && p.mirrored(ours) && !held(ours.Twin):
		return p.followTwinsSet(Sets{})
	}
	return p.setOwners(p.twin, p.twinOwners()...)
}

func (p *machinePass) followTwinsSet(sets Sets) bool {
	switch owner := metav1.GetControllerOfNoCopy(p.own); {
	case owner != nil && owner.Kind != setNoun:
		return false
	case p.mirrored(sets):
		return p.setOwners(p.own, controlledBy(sets.Set))
	}
	return p.setOwners(p.own)
}

// setOwners replaces the sets and the Cluster among an object's owners, and keeps any other.
func (p *pass) setOwners(o Object, owners ...metav1.OwnerReference) bool {
	among := func(list []metav1.OwnerReference, r metav1.OwnerReference) bool {
		return slices.ContainsFunc(list, func(other metav1.OwnerReference) bool { return other.UID == r.UID })
	}
	return p.edit(o, func(o Object) {
		kept := slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool {
			return (r.Kind == setNoun || r.Kind == clusterv1.ClusterKind) && !among(owners, r)
		})
		for _, r := range owners {
			if !among(kept, r) {
				kept = append(kept, r)
			}
		}
		o.SetOwnerReferences(kept)
	})
}

// orphan takes a mirror set from the owners of its Machines, before it goes. One that is
// already deleted keeps it, which is how its own pass tells that it was collected.
func orphan[M Object](p *pass, set Object, machines []M) (wrote bool) {
	for _, m := range machines {
		if !deleted(m) && metav1.IsControlledBy(m, set) {
			wrote = p.edit(m, func(o Object) {
				o.SetOwnerReferences(slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool {
					return r.UID == set.GetUID()
				}))
			})
		}
	}
	return wrote
}
