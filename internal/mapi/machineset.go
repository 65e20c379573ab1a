package mapi

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Replicas returns the number of Machines that a set asks for.
func Replicas(set *machinev1.MachineSet) int { return int(ptr.Deref(set.Spec.Replicas, 1)) }

// maxScaleSelector is the longest status.labelSelector that the CRD accepts.
const maxScaleSelector = 4096

// ScaleSelector returns the value of a set's status.labelSelector, which the scale subresource shows. It is ""
// if the selector is empty, does not parse or is too long, because a part of a selector would match other Machines.
func ScaleSelector(set *machinev1.MachineSet) string {
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	if err != nil || len(selector.String()) > maxScaleSelector {
		return ""
	}
	return selector.String()
}

// NewMachine returns a Machine made from the set's template.
func NewMachine(set *machinev1.MachineSet) *machinev1.Machine {
	template := set.Spec.Template.DeepCopy()
	return &machinev1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, GenerateName: set.Name + "-",
			Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{ControllerRef(set)},
		},
		Spec: template.Spec,
	}
}

// ControllerRef returns the owner reference by which a set controls a Machine.
func ControllerRef(set *machinev1.MachineSet) metav1.OwnerReference {
	return *metav1.NewControllerRef(set, machinev1.GroupVersion.WithKind("MachineSet"))
}
