package rules

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

const (
	// restoreWait is how long a restored Machine has to show that it works.
	restoreWait = 10 * time.Minute
	// restoreMemory is how long after a restore its stand-ins go first. It outlasts an
	// outage of the controller, and then deletePolicy has its say again.
	restoreMemory = 24 * time.Hour
	// restoreOverlap covers a pass that counted before a Machine came back, and is still creating.
	restoreOverlap = time.Minute
)

// restored reports whether the Machine's instance is older than its object, as after a restore.
func (m Member) restored() bool {
	if m.Node != nil && m.Node.CreationTimestamp.Before(&m.Machine.CreationTimestamp) {
		return true
	}
	record, err := launchrecord.Decode(m.Machine.Annotations[launchrecord.Annotation])
	switch {
	case err != nil:
		return ptr.Deref(m.Machine.Spec.ProviderID, "") != "" && len(m.Machine.Status.Conditions) == 0 &&
			m.Machine.Status.Phase == nil
	case record.Machine.UID != m.Machine.UID:
		return record.Machine.Name == m.Machine.Name
	}
	// The record is the Machine's own by now, and holds an instance that it never launched.
	return record.Number == 0 && record.Instance != launchrecord.Held{}
}

// appraiseRestores finds the restored Machines that it is too early to judge, and the
// Machines that the set made in the place of any restored one.
func appraiseRestores(candidates []*Candidate, now time.Time) {
	var lastRestore time.Time
	var others []*Candidate
	for _, c := range candidates {
		created := c.Machine.CreationTimestamp.Time
		if !c.restored() {
			others = append(others, c)
			continue
		}
		if now.Before(created.Add(restoreMemory)) {
			lastRestore = sched.Later(lastRestore, created)
		}
		if now.Before(created.Add(restoreWait)) && c.unconfirmed() {
			c.activity = restoreUnconfirmed
		}
	}
	for _, c := range others {
		c.standIn = !lastRestore.IsZero() && c.Machine.CreationTimestamp.Time.Before(lastRestore.Add(restoreOverlap))
	}
}

// unconfirmed reports whether the cloud and the Node have yet to agree that the Machine
// works, and the cloud has not said that it does not. The backup may be older than the
// instance's end, and the Node may have yet to register again.
func (c *Candidate) unconfirmed() bool {
	if c.activity <= instanceStopped || c.activity == failedButAlive || !authority.OfMachine(c.Machine).Ours() {
		return false
	}
	ready := conditions.ReadyOf(c.Machine)
	return c.activity != working || ready.Status == "" || ready.Status == corev1.ConditionUnknown ||
		ready.Reason == conditions.InstanceMissing
}

// restoredWithFormerOwner reports whether a Machine came back from a backup that names
// the set's former UID. The Machines of a namesake that was deleted do not pass for that.
func restoredWithFormerOwner(set *machinev1.MachineSet, m *machinev1.Machine) bool {
	return !m.CreationTimestamp.Before(&set.CreationTimestamp) && Member{Machine: m}.restored()
}

// ComesWithInstance reports whether a Machine that is being created is Muster's to run,
// and has an instance already, or a launch of an earlier Machine of its name.
func ComesWithInstance(m *machinev1.Machine) bool {
	// The API server keeps neither the UID nor the status that a backup holds.
	stored := machinev1.Machine{ObjectMeta: m.ObjectMeta, Spec: m.Spec}
	stored.UID = ""
	return authority.OfMachine(&stored).Ours() && Member{Machine: &stored}.restored()
}
