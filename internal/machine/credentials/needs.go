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

// secretNames returns the Secrets through which a Machine's instance can be terminated: the Secret in
// its launch record, and the Secret in its spec. A Secret in another namespace is left out, because
// deleting the Machine's namespace does not delete that Secret.
func secretNames(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) []string {
	// A copy without the launch record gives the spec's Secret, even if the record cannot be read.
	unrecorded := *m
	unrecorded.Annotations = nil
	var names []string
	for _, version := range []*machinev1.Machine{m, &unrecorded} {
		ref := rules.Parse(version, providers, platform).InventoryKey().Account.Credentials
		if ref.Name != "" && ref.Namespace == m.Namespace {
			names = append(names, ref.Name)
		}
	}
	return slices.Compact(names)
}

// mayCallCloud reports whether Muster may still call the cloud for a Machine. During a hand-over that is
// so until Muster has reported the Machine as paused.
func mayCallCloud(m *machinev1.Machine) bool {
	if m.DeletionTimestamp != nil && !slices.Contains(m.Finalizers, machinev1.MachineFinalizer) {
		return false
	}
	paused := conditions.Get(m.Status.Conditions, conditions.Paused).Status
	return authority.OfMachine(m).Ours() || paused == corev1.ConditionFalse
}

// endsInstance reports whether a Machine is being deleted, and its credentials still work for that.
// A Secret whose keys do not work must be free to go, so that a new Secret can take its name.
func endsInstance(m *machinev1.Machine) bool {
	reason := conditions.Get(m.Status.Conditions, conditions.Ready).Reason
	return m.DeletionTimestamp != nil && reason != conditions.CloudUnreadable && reason != conditions.InstanceMissing
}

// sameNeeds reports, without parsing anything, that a write cannot have changed which
// Secrets a Machine needs. That is so for most writes, which are to its status.
func sameNeeds(old, current *machinev1.Machine) bool {
	sameSpec := old.UID == current.UID && old.Generation == current.Generation
	sameRecord := old.Annotations[launchrecord.Annotation] == current.Annotations[launchrecord.Annotation]
	return sameSpec && sameRecord && mayCallCloud(old) == mayCallCloud(current)
}
