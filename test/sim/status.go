package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// promptly is how soon status follows the cloud.
const promptly = 10 * time.Second

// overdue returns a check of each Machine that Muster has had time and means to
// tell the truth about: nothing has changed it, or blinded the controller, lately.
func overdue(w *world, judge func(*machinev1.Machine, *cloudsim.Instance) string) func() string {
	// A Machine that is being written at this instant is between a pass's two writes.
	edited, written := map[string]time.Duration{}, map[string]time.Duration{}
	w.api.Machines.Watch(func(c machineChange) {
		m := c.Object()
		if written[m.Name] = w.now; w.actor == nil || c.Old == nil ||
			(c.Old.DeletionTimestamp == nil) != (m.DeletionTimestamp == nil) ||
			c.Old.Status.AuthoritativeAPI == migrating && machineIsOurs(m) {
			edited[m.Name] = w.now
		}
	})
	w.api.Nodes.Watch(func(c nodeChange) { edited[w.machineNameOf(c.Object())] = w.now })
	return func() string {
		if w.now-w.lastBlur <= promptly {
			return ""
		}
		for _, m := range w.api.Machines.Items {
			if w.now-edited[m.Name] <= promptly || written[m.Name] == w.now {
				continue
			}
			i := w.instanceOf(m)
			if w.behindZoneOutage(m, i) {
				continue
			}
			// A copy inherits the instance that it names when its owner goes.
			changing := i
			if i == nil {
				changing = w.cloud.newest(func(i *cloudsim.Instance) bool { return i.ProviderID == providerIDOf(m) })
			}
			if changing != nil {
				if last, _ := changing.Seen(cloudsim.Truth, w.time()); w.time().Sub(last.At) <= promptly {
					continue
				}
			}
			if wrong := judge(m, i); wrong != "" {
				return wrong
			}
		}
		return ""
	}
}

func watchTrueStatus(w *world) checks {
	// agree remembers the last version of each Machine whose two states were compared.
	agree := map[string]*machinev1.Machine{}
	disagreement := func(m *machinev1.Machine) string {
		if agree[m.Name] != m {
			agree[m.Name] = m
			if annotation, status := m.Annotations[mapi.StateAnnotation], providerState(m); annotation != status {
				return fmt.Sprintf("the annotation of %s says %q, and providerStatus says %q", m.Name, annotation,
					status)
			}
		}
		return ""
	}
	w.api.Machines.Watch(func(c machineChange) {
		if m := c.New; w.actor != nil && c.Old != nil && m != nil && machineIsOurs(c.Old) && m.Status.NodeRef != nil &&
			len(c.Old.Status.Addresses) > 0 && len(m.Status.Addresses) == 0 {
			w.violate(trueStatus, m.Name+" has lost the addresses that its Node is known by")
		}
		// The status write is a pass's last.
		if m := c.New; w.actor != nil && c.Old != nil && m != nil && machineIsOurs(c.Old) &&
			!reflect.DeepEqual(m.Status.ProviderStatus, c.Old.Status.ProviderStatus) {
			w.violate(trueStatus, disagreement(m))
		}
	})
	return checks{always: overdue(w, func(m *machinev1.Machine, i *cloudsim.Instance) string {
		if !machineIsOurs(m) {
			return ""
		}
		return cmp.Or(disagreement(m), w.falsehood(m, i))
	})}
}

func providerState(m *machinev1.Machine) string {
	var status struct{ InstanceState, VMState string }
	if raw := m.Status.ProviderStatus; raw != nil {
		must(json.Unmarshal(raw.Raw, &status))
	}
	return status.InstanceState + status.VMState
}

// falsehood compares what a Machine says with its instance, which may be nil.
func (w *world) falsehood(m *machinev1.Machine, i *cloudsim.Instance) string {
	state, exists := m.Annotations[mapi.StateAnnotation], conditionOf(m, machinev1.InstanceExistsCondition)
	outage := w.cloud.outage
	switch {
	case i == nil || !w.cloud.live(i):
		if exists.Status == corev1.ConditionTrue || state == w.flavour.words[cloudsim.Running] {
			return fmt.Sprintf("%s has no instance, and says %q with InstanceExists=%s", m.Name, state, exists.Status)
		}
	case exists.Reason == machinev1.ErrorCheckingProviderReason:
		if state != "" && state != mapi.UnknownState {
			return fmt.Sprintf("%s says that the cloud cannot be read, and that its instance is %q", m.Name, state)
		}
	case w.now < outage.until && w.now-outage.from > promptly+w.rest():
		return fmt.Sprintf("the cloud has been unreadable for %s, and %s does not say so", w.now-outage.from, m.Name)
	case state != w.flavour.words[w.cloud.state(i)] && i.Tags[duplicateTag] == "":
		return fmt.Sprintf("instance %s is %s, and %s says %q", i.ID, w.cloud.state(i), m.Name, state)
	}
	return ""
}

// working reports whether a Machine has a running instance and a ready Node.
func (w *world) working(m *machinev1.Machine) bool {
	i := w.instanceOf(m)
	return i != nil && w.cloud.state(i) == cloudsim.Running && nodeReady(w.api.Nodes.Find(i.NodeName))
}

func watchNeverStuck(w *world) checks {
	return checks{always: overdue(w, func(m *machinev1.Machine, _ *cloudsim.Instance) string {
		ready := conditionOf(m, conditions.Ready)
		switch {
		case ready.Status == corev1.ConditionTrue && (m.DeletionTimestamp != nil || !machineIsOurs(m) || !w.working(m)):
			return m.Name + " is waiting, and says that it is ready"
		case ready.Status != corev1.ConditionTrue &&
			(ready.Reason == "" || ready.Message == "" || ready.LastTransitionTime.IsZero()):
			return m.Name + " does not say what it is waiting for"
		case machineIsOurs(m) && ready.Reason == conditions.NotAuthoritative:
			return m.Name + " is Muster's, and says that it is not"
		}
		return ""
	})}
}

// watchNodeMetadata judges each Machine that turns Ready for the first time. Muster's first write to a Node has the
// annotation together with the labels and taints.
func watchNodeMetadata(w *world) checks {
	wasReady := map[types.UID]bool{}
	w.api.Machines.Watch(func(c machineChange) {
		m := c.New
		if m == nil || wasReady[m.UID] || conditionOf(m, conditions.Ready).Status != corev1.ConditionTrue {
			return
		}
		wasReady[m.UID] = true
		node := w.api.Nodes.Find(nodeNameOf(m))
		if w.actor != nil && node != nil && node.UID == m.Status.NodeRef.UID &&
			node.Annotations[mapi.MachineAnnotation] == "" {
			w.violate(labelledFirst, m.Name+" is Ready, and its Node has nothing from its spec")
		}
	})
	return checks{}
}

// watchConvergence says how each Machine must end up.
func watchConvergence(w *world) checks {
	// leftovers maps each Node that should have gone to the Machine that did.
	leftovers := map[types.UID]string{}
	w.api.Machines.Watch(func(c machineChange) {
		// Muster finds a Node that it has not linked in its cache alone.
		_, stale := w.cacheTrouble[w.api.Nodes.Resource]
		if c.New != nil || w.actor == nil {
			return
		}
		m, record := c.Old, recordOf(c.Old)
		launched := record.Machine.UID == m.UID && record.Launch.Token != ""
		for _, node := range w.api.Nodes.Items {
			if node.Spec.ProviderID == record.Instance.ProviderID && (m.Status.NodeRef != nil || launched && !stale) {
				leftovers[node.UID] = m.Name
			}
		}
	})
	return checks{atRest: func() string {
		for _, m := range w.api.Machines.Items {
			if want := w.restingPhase(m); m.DeletionTimestamp != nil || want != "" && phaseOf(m) != want {
				return fmt.Sprintf("%s is %q: %s", m.Name, phaseOf(m), conditionOf(m, conditions.Ready).Message)
			}
			if ready := conditionOf(m, conditions.Ready); w.working(m) && !w.givenUp(m) &&
				ready.Status != corev1.ConditionTrue ||
				conditionOf(m, machinev1.InstanceExistsCondition).Reason == machinev1.ErrorCheckingProviderReason {
				return fmt.Sprintf("%s is not ready: %s", m.Name, ready.Message)
			}
			if record := recordOf(m); record.Machine.UID == m.UID && record.Instance.Gone() &&
				len(record.Memberships) > 0 {
				return m.Name + " has yet to take its gone instance out of its load balancers"
			}
			if w.flavour.pools && w.working(m) && !w.givenUp(m) &&
				decodeSpec(m.Spec.ProviderSpec.Value.Raw).Type != "" && !w.joined(w.instanceOf(m)) {
				return m.Name + " works, and is in no load balancer"
			}
		}
		for _, node := range w.api.Nodes.Items {
			if name, ok := leftovers[node.UID]; ok {
				return fmt.Sprintf("Node %s has outlived %s", node.Name, name)
			}
		}
		return ""
	}}
}

// givenUp reports whether a Machine has rightly failed although its instance lives.
func (w *world) givenUp(m *machinev1.Machine) bool {
	i := w.instanceOf(m)
	return i != nil && phaseOf(m) == machinev1.PhaseFailed && (w.excusedByDoubleFault(i) || w.original.hasFailed(m))
}

func (w *world) joined(i *cloudsim.Instance) bool {
	_, ok := w.cloud.Get(i.Account, memberKind, i.Zone+"/"+i.Name)
	return ok
}

// restingPhase returns the phase that a Machine must reach, or "" for any.
func (w *world) restingPhase(m *machinev1.Machine) string {
	i := w.instanceOf(m)
	switch {
	case w.trespasses(m) || w.givenUp(m):
		return ""
	case i == nil || !w.cloud.live(i):
		return machinev1.PhaseFailed
	case w.api.Nodes.Find(i.NodeName) != nil || m.Status.NodeRef != nil:
		return machinev1.PhaseRunning
	}
	return machinev1.PhaseProvisioned
}
