package sim

import (
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const safeAlternation = "The original can resume"

// originalFaults are what the original has done that Muster could not have prevented.
type originalFaults struct {
	// failed has the Machines that it has failed.
	failed map[types.UID]bool
	// misled names the Machines whose instance one of its reads has missed.
	misled map[string]bool
	// orphaned names the Machines that it has released before something of theirs that it could not find.
	orphaned map[string]bool
}

// byMuster tells Muster's instances from the original's.
func byMuster(i *cloudsim.Instance) bool { return i.Token != "" }

// remaining returns the instances of a Machine's name that are not terminated.
func (w *world) remaining(name string) (instances []*cloudsim.Instance) {
	ledger := w.cloud.ledger()
	for n := range ledger {
		if i := &ledger[n]; inCluster(i) && i.Name == name && w.cloud.state(i) != cloudsim.Terminated {
			instances = append(instances, i)
		}
	}
	return instances
}

// watchAlternation requires Muster to keep the instance that a Machine names. At rest, Muster must have terminated any
// other of its own, and must report any other of the original's.
func watchAlternation(o *original) checks {
	o.api.Machines.Watch(func(c machineChange) {
		if o.actor == nil || c.Old == nil || c.New == nil || providerIDOf(c.New) == providerIDOf(c.Old) {
			return
		}
		if named := o.named(c.Old); named != nil && o.cloud.live(named) && !o.misled[c.Old.Name] &&
			providerIDOf(c.New) != named.ProviderID {
			o.violate(safeAlternation, fmt.Sprintf("%s goes from %s to %s", c.Old.Name, named.ID, providerIDOf(c.New)))
		}
	})
	return checks{atRest: func() string {
		for _, m := range o.api.Machines.Items {
			for _, i := range o.remaining(m.Name) {
				switch {
				case i.ProviderID == providerIDOf(m):
				case byMuster(i):
					return fmt.Sprintf("%s names %q, and Muster's instance %s lives on", m.Name, providerIDOf(m), i.ID)
				case phaseOf(m) == machinev1.PhaseFailed && providerIDOf(m) == "":
					// Muster looks for the original's lost launch when such a Machine is deleted.
				case conditionOf(m, conditions.InstanceUnique).Status != corev1.ConditionFalse:
					return fmt.Sprintf("%s does not report the duplicate %s", m.Name, i.ID)
				}
			}
		}
		return ""
	}}
}

// named returns the instance in a Machine's spec or else in its status, or nil.
func (o *original) named(m *machinev1.Machine) *cloudsim.Instance {
	if providerIDOf(m) != "" {
		return o.instanceOf(m)
	}
	id := o.statusOf(m).ID
	return o.cloud.newest(func(i *cloudsim.Instance) bool { return i.ID == id })
}

// noteMisleadingRead notes a read that missed an instance which it asked for.
func (o *original) noteMisleadingRead(m *machinev1.Machine, found []cloud.Instance) {
	id := o.statusOf(m).ID
	for _, i := range o.remaining(m.Name) {
		asked := o.flavour.byName || i.ID == id || id == "" && !nameless(i)
		if asked && !slices.ContainsFunc(found, func(seen cloud.Instance) bool { return seen.ID == i.ID }) {
			o.misled[m.Name] = true
		}
	}
}

// judgeLoss sees the original fail a Machine for having a providerID or addresses, and no instance.
func (o *original) judgeLoss(m *machinev1.Machine, found []cloud.Instance) {
	i := o.instanceOf(m)
	switch {
	case o.misled[m.Name] || len(found) > 1 || i == nil:
	case o.cloud.live(i) && providerIDOf(m) != "":
		o.violate(safeAlternation, fmt.Sprintf("the original fails %s, and cannot find %s", m.Name, i.ID))
	case providerIDOf(m) == "" && i.Timeline[len(i.Timeline)-1].Cause == cloudsim.ByAPI && !o.cloud.live(i):
		o.violate(safeAlternation, fmt.Sprintf("the original fails %s for %s, which Muster removed", m.Name, i.ID))
	}
}

// judgeWait sees the original refuse to launch, because providerStatus names an instance.
func (o *original) judgeWait(m *machinev1.Machine) {
	if i := o.named(m); recordOf(m).Stage == launchrecord.Closed && byMuster(i) && !o.cloud.live(i) {
		o.violate(safeAlternation, "the original waits for ever for a launch of "+m.Name+" that Muster has closed")
	}
}

// judgeTermination allows the original to leave a Node undrained only where it would by itself: if none is linked.
func (o *original) judgeTermination(m *machinev1.Machine, i *cloudsim.Instance) {
	pod := o.api.Pods.Find(i.NodeName)
	node := o.api.Nodes.Find(i.NodeName)
	if node != nil && m.Status.NodeRef != nil && m.Status.NodeRef.UID == node.UID &&
		node.CreationTimestamp.Before(m.DeletionTimestamp) && pod != nil && pod.DeletionTimestamp == nil &&
		!o.excusedByDoubleFault(i) {
		o.violate(safeAlternation, "the original terminates "+i.ID+" before its Node is drained")
	}
}

// judgeRelease excuses what the original cannot find: its own duplicate, an instance that a read has missed or has put
// behind a terminated one, and a batch's instance that Muster died too soon to name. No leak judges the rest.
func (o *original) judgeRelease(m *machinev1.Machine, found []cloud.Instance) {
	for _, i := range o.remaining(m.Name) {
		if !byMuster(i) || o.misled[m.Name] || len(found) > 1 || nameless(i) && i.ID != o.statusOf(m).ID {
			o.orphaned[m.Name] = true
		}
	}
}

// The methods below tell the other invariants what to make of a run with the original. A nil original excuses nothing.

// mayLaunchBeside reports whether i is the original's launch beside an instance that it could not find.
func (o *original) mayLaunchBeside(i, other *cloudsim.Instance) bool {
	if o == nil {
		return false
	}
	m := o.api.Machines.Find(i.Name)
	if byMuster(i) {
		return o.orphaned[i.Name]
	}
	return !byMuster(other) || o.misled[i.Name] || o.orphaned[i.Name] || nameless(other) && o.statusOf(m).ID != other.ID
}

func (o *original) leftOrphans(name string) bool { return o != nil && o.orphaned[name] }

func (o *original) hasFailed(m *machinev1.Machine) bool { return o != nil && o.failed[m.UID] }

// mayHaveCaused reports whether a shortage lasts for an hour because the original calls every refusal an invalid spec.
func (o *original) mayHaveCaused(s v1alpha1.Shortage) bool {
	return o != nil && len(o.failed) > 0 && s.Reason == string(cloud.Invalid)
}

// replaced reports whether i is an instance of Muster's, and its Machine has taken another.
func (o *original) replaced(i *cloudsim.Instance) bool {
	if o == nil || !byMuster(i) {
		return false
	}
	m := o.api.Machines.Find(i.Name)
	return m != nil && providerIDOf(m) != "" && providerIDOf(m) != i.ProviderID
}

// mayHaveUnreadLaunch reports whether reads that miss an instance would break what the election guarantees.
func (o *original) mayHaveUnreadLaunch() bool {
	return o != nil && (o.away || slices.ContainsFunc(o.api.Machines.Items, func(m *machinev1.Machine) bool {
		return providerIDOf(m) == "" &&
			slices.ContainsFunc(o.remaining(m.Name), func(i *cloudsim.Instance) bool { return !byMuster(i) })
	}))
}
