package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// MaxReplicas is the most Machines that a set may ask for: twice the Nodes that Kubernetes
// supports in a whole cluster.
const MaxReplicas = 10000

// Selector returns the set's selector, or why the set cannot be scaled.
// The error is a mapi.FieldError.
func Selector(set *machinev1.MachineSet) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	switch {
	case err != nil:
		return nil, mapi.InvalidField("spec.selector", "%v", err)
	case selector.Empty():
		return nil, mapi.InvalidField("spec.selector", "must not be empty, or the set would take every Machine")
	case !selector.Matches(labels.Set(set.Spec.Template.Labels)):
		return nil, mapi.InvalidField("spec.template.metadata.labels", "must match spec.selector, "+
			"or the selector would miss the set's own Machines")
	case mapi.Replicas(set) < 0:
		return nil, mapi.InvalidField("spec.replicas", "must not be negative")
	case mapi.Replicas(set) > MaxReplicas:
		return nil, mapi.InvalidField("spec.replicas", "must be at most %d, and is %d", MaxReplicas, mapi.Replicas(set))
	case ptr.Deref(set.Spec.Template.Spec.ProviderID, "") != "":
		return nil, mapi.InvalidField("spec.template.spec.providerID",
			"must be unset, or every Machine would claim one instance")
	}
	if _, ok := deletePolicies[set.Spec.DeletePolicy]; !ok {
		return nil, mapi.InvalidField("spec.deletePolicy", "%q is not Random, Newest or Oldest", set.Spec.DeletePolicy)
	}
	return selector, nil
}

// Members returns the Machines that count towards the set: those that it controls, whatever
// their labels, and those that it is to adopt. A Machine that is being deleted does not count,
// so its replacement starts at once.
func Members(set *machinev1.MachineSet, machines []*machinev1.Machine) []*machinev1.Machine {
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	if err != nil || selector.Empty() {
		selector = labels.Nothing()
	}
	belongs := func(m *machinev1.Machine) bool {
		switch owner := metav1.GetControllerOfNoCopy(m); {
		case owner == nil:
			//plant:selected-member
			return selector.Matches(labels.Set(m.Labels))
		case owner.UID == set.UID:
			//plant:owned-member
			return true
		}
		return mapi.SetName(m) == set.Name && restoredWithFormerOwner(set, m)
	}
	var members []*machinev1.Machine
	for _, m := range machines {
		if m.DeletionTimestamp == nil && m.Namespace == set.Namespace && belongs(m) {
			members = append(members, m)
		}
	}
	return members
}

// WithNodes pairs each Machine with its Node. If the Machine does not name a Node yet, the Node is
// found by the providerID in the launch record.
func WithNodes(machines []*machinev1.Machine, nodes []*corev1.Node) []Member {
	index := mapi.IndexNodes(nodes...)
	members := make([]Member, len(machines))
	for n, m := range machines {
		node := index.NodeOf(m)
		if node == nil {
			node = index.OfInstance(ProviderIDOf(m))
		}
		members[n] = Member{Machine: m, Node: node}
	}
	return members
}

// ProviderIDOf returns the providerID of a Machine's instance, or "". The launch record has
// the ID before the spec does, and a Node can join before a read shows its instance running.
func ProviderIDOf(m *machinev1.Machine) string {
	if id := mapi.ProviderID(m); id != "" {
		return id
	}
	record, own := launchrecord.OwnedBy(m)
	if !own || record.Stage != launchrecord.Launched {
		return ""
	}
	return record.Instance.ProviderID
}

// Leaving returns the Machines that the set controls and that are being deleted.
func Leaving(set *machinev1.MachineSet, machines []*machinev1.Machine) []*machinev1.Machine {
	var leaving []*machinev1.Machine
	for _, m := range machines {
		if m.DeletionTimestamp != nil && metav1.IsControlledBy(m, set) {
			leaving = append(leaving, m)
		}
	}
	return leaving
}

// toAdopt returns the members that the set does not control yet.
func toAdopt(set *machinev1.MachineSet, members []Member) (found []*machinev1.Machine) {
	for _, m := range members {
		if !metav1.IsControlledBy(m.Machine, set) {
			found = append(found, m.Machine)
		}
	}
	return found
}

// Adopted returns a copy of m that the set controls.
func Adopted(set *machinev1.MachineSet, m *machinev1.Machine) *machinev1.Machine {
	adopted := m.DeepCopy()
	adopted.OwnerReferences = append(
		slices.DeleteFunc(adopted.OwnerReferences, func(o metav1.OwnerReference) bool {
			return o.UID == set.UID || ptr.Deref(o.Controller, false)
		}),
		mapi.ControllerRef(set))
	return adopted
}
