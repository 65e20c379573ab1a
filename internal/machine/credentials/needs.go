package credentials

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// secretNames returns the Secrets through which a Machine's instance can be ended: that of its
// launch record, and that of its spec. A Secret in another namespace is left out, because
// it does not go with the Machine's.
func secretNames(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) []string {
	// Without its record a Machine follows its spec, even if the record cannot be read.
	unrecorded := *m
	unrecorded.Annotations = nil
	var names []string
	for _, version := range []*machinev1.Machine{m, &unrecorded} {
		if ref := rules.Read(version, providers, platform).Home().Account.Credentials; ref.Name != "" &&
			ref.Namespace == m.Namespace {
			names = append(names, ref.Name)
		}
	}
	return slices.Compact(names)
}

// inCare reports whether Muster may yet call the cloud for a Machine. One that is being
// handed over is in its care until Muster has said that it is paused.
func inCare(m *machinev1.Machine) bool {
	if m.DeletionTimestamp != nil && !slices.Contains(m.Finalizers, machinev1.MachineFinalizer) {
		return false
	}
	paused := conditions.Get(m.Status.Conditions, conditions.Paused).Status
	return authority.OfMachine(m).Ours() || paused == corev1.ConditionFalse
}

// endsInstance reports whether a Machine is being deleted, and its credentials still serve for
// that. Those that do not must be free to go, so that others can take their place.
func endsInstance(m *machinev1.Machine) bool {
	reason := conditions.Get(m.Status.Conditions, conditions.Ready).Reason
	return m.DeletionTimestamp != nil && reason != conditions.CloudUnreadable && reason != conditions.InstanceMissing
}

// sameNeeds reports, without parsing anything, that a write cannot have changed which
// Secrets a Machine needs. That holds for most writes, which are to its status.
func sameNeeds(old, current *machinev1.Machine) bool {
	return old.UID == current.UID && old.Generation == current.Generation && inCare(old) == inCare(current) &&
		old.Annotations[launchrecord.Annotation] == current.Annotations[launchrecord.Annotation]
}
