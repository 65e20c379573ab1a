package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Machine says what is true of a Machine. A nil node means that its Node is not
// known, not that it is gone.
//
// The Ready condition speaks unless the Machine's other fields contradict it. Those
// speak alone for a Machine that the original manages, which has no such condition.
func Machine(m *machinev1.Machine, node *corev1.Node) Summary {
	return facts{m: m, node: node}.summary()
}

// Nodes are all of a cluster's Nodes, by name. Nil means that they cannot be read.
type Nodes map[string]*corev1.Node

// Machine is like the function Machine, and can also tell that a Node is gone.
func (nodes Nodes) Machine(m *machinev1.Machine) Summary {
	node := nodes[mapi.NodeName(m)]
	return facts{m: m, node: node, nodeGone: nodes != nil && node == nil}.summary()
}

// facts are what is known of one Machine.
type facts struct {
	m        *machinev1.Machine
	node     *corev1.Node
	nodeGone bool
	instance Instance
}

func (f facts) summary() Summary {
	f.instance = InstanceOf(f.m)
	s := withMirroring(f.withDuplicates(f.judge()), authority.OfMachine(f.m).Ours(),
		f.m.Status.Conditions).finish(f.m.Namespace, f.m.Name, mapi.NodeName(f.m))
	s.Phase, s.State = f.phase(), f.instance.State()
	if s.Phase == machinev1.PhaseRunning {
		// It says that a Node once joined, and nothing about the instance now.
		s.Phase = "Provisioned as node"
	}
	return s
}

// withDuplicates leaves a deleted Machine's duplicates unsaid, for they go with it.
func (f facts) withDuplicates(s Summary) Summary {
	if c := f.condition(conditions.InstanceUnique); c.Status == corev1.ConditionFalse && f.m.DeletionTimestamp == nil {
		return s.orWorse(say(reasonDuplicates, c.Message, c.LastTransitionTime.Time))
	}
	return s
}

func (f facts) judge() Summary {
	evident := f.evident()
	if verdict := authority.OfMachine(f.m); !verdict.Ours() {
		s := handedOver(verdict, f.m.Spec.AuthoritativeAPI, f.m.Status.Conditions)
		if twin, ok := twinSays(verdict, f.m.Status.Conditions); ok {
			// The copied instance and Node can be worse than Cluster API has noticed.
			if evident.Level > twin.Level && evident.Level.NeedsAttention() && evident.Reason != reasonRefused &&
				f.m.DeletionTimestamp == nil {
				evident.Detail = join(evident.Detail, s.Detail)
				return evident
			}
			return twin
		}
		if evident.Level.NeedsAttention() {
			evident.Detail = join(evident.Detail, s.Detail)
			evident.Advice = s.Advice
			return evident
		}
		return s
	}
	ready := f.condition(conditions.Ready)
	if ready.Type == "" || f.outdated(ready) {
		return evident
	}
	s := sayCondition(ready)
	switch {
	case s.Reason == conditions.InstanceContested:
		// Its other fields were copied from the instance's true owner.
	case evident.Level > s.Level, evident.Reason == reasonNodeNew && s.Reason == conditions.NodeNotReady:
		return evident
	}
	return s
}

// handedOver words an object that Machine API has no authority over.
func handedOver(verdict authority.Verdict, wanted machinev1.MachineAuthority, list []machinev1.Condition) Summary {
	since := conditions.Get(list, conditions.Paused).LastTransitionTime.Time
	detail := fmt.Sprintf("authoritativeAPI is %s, so Machine API does not act on it", verdict.API)
	if verdict.API == machinev1.MachineAuthorityMigrating {
		if wanted == machinev1.MachineAuthorityMachineAPI {
			// The pause dates from the hand-over, not from this hand-back.
			since = time.Time{}
		}
		return say(conditions.Migrating, detail, since)
	}
	s := say(conditions.NotAuthoritative, detail, since)
	if verdict.API != machinev1.MachineAuthorityClusterAPI {
		s.Headline = "Managed by " + string(verdict.API)
	}
	return s
}

// outdated reports whether the Machine has moved on since its Ready condition was
// written, as it does when Muster is down or the original has taken over again.
func (f facts) outdated(ready machinev1.Condition) bool {
	running, deleted := strings.EqualFold(f.instance.State(), "running"), f.m.DeletionTimestamp != nil
	if leftByPause(ready) {
		return true
	}
	switch ready.Reason {
	case conditions.InstanceStopped, conditions.InstanceBroken:
		return running || deleted
	case conditions.Launching, conditions.WaitingForNode:
		return f.m.Status.NodeRef != nil || deleted
	case conditions.InstanceStarting:
		return running && f.m.Status.NodeRef != nil
	case conditions.NodeNotReady:
		return deleted || f.node != nil && sayNode(f.node).Level == Healthy
	case conditions.InstanceGone, conditions.NodeGone:
		return deleted
	}
	return false
}

// evident is what the fields that the original also writes say by themselves.
func (f facts) evident() Summary {
	exists := f.condition(machinev1.InstanceExistsCondition)
	switch reason := f.instance.reason(); {
	case f.m.DeletionTimestamp != nil:
		return f.deletion()
	case f.phase() == machinev1.PhaseFailed:
		return f.failure(exists)
	case reason != "" && wordings[reason].level == Critical:
		return say(reason, f.instance.describe(), time.Time{})
	case exists.Status == corev1.ConditionFalse && exists.Reason == machinev1.InstanceMissingReason &&
		f.m.Spec.ProviderID != nil:
		return say(conditions.InstanceMissing, exists.Message, exists.LastTransitionTime.Time)
	case exists.Status == corev1.ConditionUnknown && exists.Reason == machinev1.ErrorCheckingProviderReason:
		return say(conditions.CloudUnreadable, exists.Message, exists.LastTransitionTime.Time)
	case f.nodeGone && f.m.Status.NodeRef != nil:
		return f.joined()
	case reason == conditions.InstanceStateUnsure && f.phase() != machinev1.PhaseProvisioning:
		return say(reason, f.instance.describe(), time.Time{})
	case f.m.Status.NodeRef == nil && f.node == nil:
		return f.arrival()
	case reason == conditions.InstanceStarting:
		return say(reason, f.instance.describe(), f.lastUpdated())
	}
	return f.joined()
}

func (f facts) failure(exists machinev1.Condition) Summary {
	message := ptr.Deref(f.m.Status.ErrorMessage, "")
	if exists.Reason == machinev1.InstanceMissingReason || f.instance.reason() == conditions.InstanceGone ||
		strings.Contains(strings.ToLower(message), "find created instance") {
		return say(conditions.InstanceGone, cmp.Or(message, exists.Message), f.lastUpdated())
	}
	return say(reasonFailed, message, f.lastUpdated())
}

// arrival words a Machine that has no Node yet.
func (f facts) arrival() Summary {
	created := f.m.CreationTimestamp.Time
	switch refusal := f.instance.refusal; {
	case f.instance.reason() == conditions.InstanceStarting:
		return say(conditions.InstanceStarting, f.instance.describe(), created)
	case f.phase() == "":
		return say(reasonUnseen, "no controller has given it a phase", created)
	case f.phase() != machinev1.PhaseProvisioning:
		return say(conditions.WaitingForNode, "it has an instance, and no Node is linked to it", created)
	case refusal != nil && f.instance.State() == "" && !f.musterWaits():
		return say(reasonRefused, refusal.Message, refusal.LastTransitionTime.Time)
	}
	return say(conditions.Launching, "it has no running instance yet", created)
}

// joined words a Machine whose instance gives no cause for concern.
func (f facts) joined() Summary {
	s := say(reasonUnchecked,
		fmt.Sprintf("it joined as Node %s, whose readiness is not known here", mapi.NodeName(f.m)), time.Time{})
	if f.nodeGone {
		return say(conditions.NodeGone, fmt.Sprintf("its Node %s no longer exists", mapi.NodeName(f.m)), time.Time{})
	}
	if f.node != nil {
		s = sayNode(f.node)
	}
	return s
}

func sayNode(node *corev1.Node) Summary {
	ready := conditions.Node(node, corev1.NodeReady)
	since := ready.LastTransitionTime.Time
	if ready.Status == corev1.ConditionTrue {
		return say(conditions.NodeReady, "", since)
	}
	detail := fmt.Sprintf("Node %s is not ready: %s", node.Name,
		cmp.Or(ready.Message, ready.Reason, "its kubelet has reported nothing"))
	// Every Node registers unready, and that is no fault until it lasts.
	if created := node.CreationTimestamp.Time; ready.Status == corev1.ConditionFalse && !created.IsZero() &&
		since.Sub(created).Abs() <= time.Second {
		return say(reasonNodeNew, detail, since)
	}
	return say(conditions.NodeNotReady, detail, since)
}

// deletion follows the order of the steps that both controllers take.
func (f facts) deletion() Summary {
	since, hooks := f.m.DeletionTimestamp.Time, f.m.Spec.LifecycleHooks
	drained := f.condition(machinev1.MachineDrained)
	_, skip := f.m.Annotations[mapi.SkipDrainAnnotation]
	switch {
	case !slices.Contains(f.m.Finalizers, machinev1.MachineFinalizer) && len(f.m.Finalizers) > 0:
		return say(conditions.Released, "finalizers remain: "+strings.Join(f.m.Finalizers, ", "), since)
	case len(hooks.PreDrain) > 0:
		return sayHooks("preDrain", hooks.PreDrain, since)
	case drained.Reason == machinev1.MachineDrainError && drained.Status == corev1.ConditionFalse && !f.musterWaits():
		return say(conditions.DrainBlocked, drained.Message, drained.LastTransitionTime.Time)
	case drained.Status != corev1.ConditionTrue && f.m.Status.NodeRef != nil && !skip:
		return say(conditions.Draining,
			fmt.Sprintf("it is deleted, and Node %s is not drained yet", mapi.NodeName(f.m)), since)
	case len(hooks.PreTerminate) > 0:
		return sayHooks("preTerminate", hooks.PreTerminate, since)
	}
	return say(conditions.Terminating, "it is deleted, and its instance is not confirmed gone", since)
}

func sayHooks(point string, hooks []machinev1.LifecycleHook, since time.Time) Summary {
	var names []string
	for _, h := range hooks {
		names = append(names, fmt.Sprintf("%s (owner %s)", h.Name, h.Owner))
	}
	return say(conditions.WaitingForHook, fmt.Sprintf("%s hooks remain: %s", point, strings.Join(names, ", ")), since)
}

// musterWaits reports whether the Ready condition names a wait. It is then newer
// than a failure that another condition still remembers.
func (f facts) musterWaits() bool {
	return f.condition(conditions.Ready).Status == corev1.ConditionFalse
}

func (f facts) phase() string { return ptr.Deref(f.m.Status.Phase, "") }

func (f facts) lastUpdated() time.Time { return ptr.Deref(f.m.Status.LastUpdated, metav1.Time{}).Time }

func (f facts) condition(t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(f.m.Status.Conditions, t)
}
