package rules

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

const (
	// restoreTimeout is how long a restored Machine has to show that it works.
	restoreTimeout = 10 * time.Minute
	// substituteLifetime is how long after a restore the substitutes for the restored Machines go
	// first. It outlasts an outage of the controller. After that, deletePolicy decides again.
	substituteLifetime = 24 * time.Hour
	// restoreOverlap allows for a pass that counted the members before the restore, and is still creating Machines.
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
		return mapi.ProviderID(m.Machine) != "" && len(m.Machine.Status.Conditions) == 0 &&
			m.Machine.Status.Phase == nil
	case record.Machine.UID != m.Machine.UID:
		return record.Machine.Name == m.Machine.Name
	}
	// The Machine controller has made the record the Machine's own, with an instance that the Machine never launched.
	return record.Number == 0 && record.Instance != launchrecord.OwnedInstance{}
}

// markRestores marks the restored Machines that it is too early to judge, and the Machines
// that the set may have created in the place of any restored Machine.
func markRestores(candidates []*Candidate, now time.Time) {
	var lastRestore time.Time
	var others []*Candidate
	for _, c := range candidates {
		created := c.Machine.CreationTimestamp.Time
		if !c.restored() {
			others = append(others, c)
			continue
		}
		if now.Before(created.Add(substituteLifetime)) {
			lastRestore = sched.Later(lastRestore, created)
		}
		if now.Before(created.Add(restoreTimeout)) && c.unconfirmed() {
			c.activity = restoreUnconfirmed
		}
	}
	for _, c := range others {
		created := c.Machine.CreationTimestamp.Time
		c.substitute = !lastRestore.IsZero() && created.Before(lastRestore.Add(restoreOverlap))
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

// pendingRestores are the restored Machines that a scale-down waits for, because it is too early to judge them.
type pendingRestores []*Candidate

// unconfirmedRestores leaves out the Machines that go whether or not they work: those with the
// delete annotation, and all Machines of a set that scales to zero.
func unconfirmedRestores(set *machinev1.MachineSet, candidates []*Candidate) (pending pendingRestores) {
	for _, c := range candidates {
		if c.activity == restoreUnconfirmed && !c.annotated && mapi.Replicas(set) > 0 {
			pending = append(pending, c)
		}
	}
	return pending
}

// mustWait reports whether the rest of the surplus, starting with next, must wait. Each restored Machine
// accounts for one of the surplus: if it works its substitute goes, and otherwise it goes itself.
func (pending pendingRestores) mustWait(next *Candidate, surplus int) bool {
	return surplus <= len(pending) && !next.annotated && next.activity != instanceLost
}

// wait names the restored Machine whose time runs out first.
func (pending pendingRestores) wait(now time.Time) Wait {
	oldest := slices.MinFunc(pending, func(a, b *Candidate) int { return oldestFirst(a.Machine, b.Machine) }).Machine
	until := oldest.CreationTimestamp.Add(restoreTimeout)
	message := fmt.Sprintf("has more Machines than it wants, and waits until %s at the latest "+
		"to see whether restored Machine %s works", conditions.Time(until), oldest.Name)
	return Wait{Reason: conditions.WaitingForRestore, Message: message, Requeue: until.Sub(now)}
}

// restoredWithFormerOwner reports whether a Machine came back from a backup that names the set's
// former UID. A Machine that is older than the set belongs to a deleted set of the same name.
func restoredWithFormerOwner(set *machinev1.MachineSet, m *machinev1.Machine) bool {
	return !m.CreationTimestamp.Before(&set.CreationTimestamp) && Member{Machine: m}.restored()
}

// ComesWithInstance reports whether a Machine that is being created is Muster's to run,
// and has an instance already, or a launch of an earlier Machine of its name.
func ComesWithInstance(m *machinev1.Machine) bool {
	// The API server keeps neither the UID nor the status from a backup.
	stored := machinev1.Machine{ObjectMeta: m.ObjectMeta, Spec: m.Spec}
	stored.UID = ""
	return authority.OfMachine(&stored).Ours() && Member{Machine: &stored}.restored()
}
