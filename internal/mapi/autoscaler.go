package mapi

import (
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The annotations of a MachineSet that give the cluster autoscaler its range.
const (
	AutoscalerMinAnnotation = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
	AutoscalerMaxAnnotation = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"
)

// The annotations by which a set asks the Machine controller to tell the cluster autoscaler something.
const (
	// GiveUpAnnotation makes a Machine fail, and not retry, when the cloud lacks the quota or capacity for it.
	GiveUpAnnotation = "muster.dev/give-up"
	// NoScaleDownAnnotation, on a Machine, gives its Node ScaleDownDisabledAnnotation. On that Node it keeps the
	// value that ScaleDownDisabledAnnotation had before, or "".
	NoScaleDownAnnotation = "muster.dev/no-scale-down"
)

// ScaleDownDisabledAnnotation keeps the cluster autoscaler from removing a Node, if its value is "true".
const ScaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// AutoscalerMin returns the size below which the cluster autoscaler does not take a set. managed is false if the
// autoscaler ignores the set, because it has no maximum or its range is invalid.
func AutoscalerMin(set *machinev1.MachineSet) (least int, managed bool) {
	most, err := strconv.Atoi(set.Annotations[AutoscalerMaxAnnotation])
	if value, found := set.Annotations[AutoscalerMinAnnotation]; found && err == nil {
		least, err = strconv.Atoi(value)
	}
	return least, err == nil && least >= 0 && most >= max(least, 1)
}

// GivenUp reports whether a Machine has failed because of GiveUpAnnotation. The cluster autoscaler has to see such a
// Machine before it tries another set, so no repair may delete it.
func GivenUp(m *machinev1.Machine) bool {
	return IsFailed(m) && metav1.HasAnnotation(m.ObjectMeta, GiveUpAnnotation) &&
		ptr.Deref(m.Status.ErrorReason, "") == machinev1.InsufficientResourcesMachineError
}
