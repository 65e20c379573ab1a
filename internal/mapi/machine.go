package mapi

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Phase returns a Machine's phase, or "" before it has one.
func Phase(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

// IsFailed reports whether a Machine's phase is Failed.
func IsFailed(m *machinev1.Machine) bool { return Phase(m) == machinev1.PhaseFailed }

// ProviderID returns a Machine's spec.providerID, or "" before its instance has been seen running.
func ProviderID(m *machinev1.Machine) string { return ptr.Deref(m.Spec.ProviderID, "") }

// SetName returns the name of the MachineSet that controls a Machine, or "".
func SetName(m metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil && owner.Kind == "MachineSet" {
		return owner.Name
	}
	return ""
}
