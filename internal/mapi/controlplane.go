package mapi

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
)

// ControlPlaneLabels each mark a control-plane Node.
var ControlPlaneLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

// IsControlPlane reports whether a Machine or its Node belongs to the control plane. Either may
// be nil. Any one sign is enough: the Machine's role, a label that the Machine asks for on its
// Node, or a label that the Node has.
func IsControlPlane(m *machinev1.Machine, node *corev1.Node) bool {
	if node != nil && marksControlPlane(node.Labels) {
		return true
	}
	if m == nil {
		return false
	}
	return isControlPlaneRole(m.Labels[RoleLabel]) || isControlPlaneRole(m.Labels[MachineTypeLabel]) ||
		marksControlPlane(m.Spec.Labels)
}

func isControlPlaneRole(role string) bool { return role == "master" || role == "control-plane" }

func marksControlPlane(nodeLabels map[string]string) bool {
	return slices.ContainsFunc(ControlPlaneLabels, func(label string) bool {
		_, ok := nodeLabels[label]
		return ok
	})
}
