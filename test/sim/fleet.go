package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/test/sim/apimodel"
)

// The actions in this file are what users do to a fleet of several sets, and to its budgets.

// A fleetSet describes a set and its policy. The invariants of a single set ignore any name but setName.
type fleetSet struct {
	name     string
	replicas int32
	// zone is the template's, and tier the value of its tierLabel.
	zone, tier string
	spot       bool
	policy     policySpec
}

func addSet(s fleetSet) action {
	return act(func(w *world) {
		set := w.newSet(s.replicas)
		labels := maps.Clone(set.Spec.Template.Labels)
		labels[mapi.SetLabel], labels[tierLabel] = s.name, s.tier
		set.Name, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = s.name, labels, labels
		spec := templateOf(set)
		spec.Zone, spec.Spot = s.zone, s.spot
		setSpec(&set.Spec.Template.Spec, spec)
		must(errorOf(w.policies.Create(&policy{ObjectMeta: named(s.name), Spec: s.policy})))
		must(errorOf(w.api.Sets.Create(set)))
	}, "a user adds the set %s of %d in %s, of tier %q, spot %t, with the policy %s",
		s.name, s.replicas, s.zone, s.tier, s.spot, asJSON(s.policy))
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func asJSON[T any](value T) string {
	text, err := json.Marshal(value)
	must(err)
	return string(text)
}

func scaleSet(name string, replicas int32) action {
	return act(func(w *world) {
		edit(w.api.Sets, name, func(set *machinev1.MachineSet) { set.Spec.Replicas = &replicas })
	}, "a user scales %s to %d", name, replicas)
}

func removeSet(name string) action {
	return act(func(w *world) { remove(w.api.Sets, name) }, "a user deletes the set %s", name)
}

// retype changes the instance type in some sets' templates.
func retype(instanceType string, sets ...string) action {
	return act(func(w *world) {
		for _, name := range sets {
			edit(w.api.Sets, name, func(set *machinev1.MachineSet) {
				spec := templateOf(set)
				spec.Type = instanceType
				setSpec(&set.Spec.Template.Spec, spec)
			})
		}
	}, "a user gives %v the type %s", sets, instanceType)
}

// evacuateOnly evacuates one of a set's zones, and ends any other evacuation.
func evacuateOnly(set, zone string) action {
	return act(func(w *world) {
		edit(w.policies, set, func(p *policy) {
			for n, z := range p.Spec.Zones {
				p.Spec.Zones[n].Evacuate = z.Name == zone
			}
		})
	}, "a user evacuates %s from zone %q alone", set, zone)
}

// promotedTypeAnnotation tells the invariants which template a promotion was for, without Muster's revisions.
const promotedTypeAnnotation = "promoted-type"

func promote(name string) action {
	return act(func(w *world) {
		set := w.api.Sets.Find(name)
		edit(w.policies, name, func(p *policy) {
			if set != nil && p.Status.Canary != "" && p.Status.ObservedSetGeneration == set.Generation {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, machinesetrules.PromotedAnnotation, p.Status.Canary)
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, promotedTypeAnnotation, templateOf(set).Type)
			}
		})
	}, "a user promotes the canary of %s", name)
}

// onMember takes an action on a set's nth Machine, counting round if it has fewer.
func onMember(set string, n int, to func(machine string) action) action {
	return act(func(w *world) {
		members := w.api.Machines.Select(func(m *machinev1.Machine) bool {
			return m.DeletionTimestamp == nil && m.Labels[mapi.SetLabel] == set
		})
		if len(members) > 0 {
			to(members[n%len(members)].Name).do(w)
		}
	}, "%s", to(fmt.Sprintf("%s[%d]", set, n)).name)
}

type budgetSpec = v1alpha1.MachineDisruptionBudgetSpec

func applyBudget(name string, spec budgetSpec) action {
	return act(func(w *world) {
		if w.budgets.Find(name) == nil {
			must(errorOf(w.budgets.Create(&budget{ObjectMeta: named(name), Spec: spec})))
		}
		edit(w.budgets, name, func(b *budget) { b.Spec = spec })
	}, "a user applies the budget %s: %s", name, asJSON(spec))
}

func deleteBudget(name string) action {
	return act(func(w *world) { remove(w.budgets, name) }, "a user deletes the budget %s", name)
}

func annotate[P apimodel.Object](kind *apimodel.Kind[P], name, key, value string) {
	edit(kind, name, func(o P) {
		annotations := map[string]string{key: value}
		for other, kept := range o.GetAnnotations() {
			if other != key {
				annotations[other] = kept
			}
		}
		o.SetAnnotations(annotations)
	})
}

func unannotate[P apimodel.Object](kind *apimodel.Kind[P], name, key string) {
	edit(kind, name, func(o P) { delete(o.GetAnnotations(), key) })
}

func markForReplacement(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		annotate(w.api.Machines, m.Name, mapi.ReplaceAnnotation, "a test")
	}, "a user marks %s for replacement")
}

func liftMarks(set string) action {
	return act(func(w *world) {
		for _, m := range w.api.Machines.Items {
			if m.Labels[mapi.SetLabel] == set {
				unannotate(w.api.Machines, m.Name, mapi.ReplaceAnnotation)
			}
		}
	}, "a user lifts the marks in %s", set)
}

// endAfter returns the end of a hold in whole seconds, or no end for a zero length.
func (w *world) endAfter(d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return w.time().Add(d).Truncate(time.Second)
}

// A bearer is the object that has a Machine's protection.
type bearer string

const (
	onItself bearer = "itself"
	onNode   bearer = "its Node"
	onPod    bearer = "its pod"
)

// protect protects a Machine for a time, or for good if that is zero.
func protect(on bearer, d time.Duration) func(name string) action {
	return func(name string) action {
		return onMachine(name, func(w *world, m *machinev1.Machine) {
			switch key, value := mapi.DoNotDisruptAnnotation, mapi.ProtectionValue("a job", w.endAfter(d)); on {
			case onItself:
				annotate(w.api.Machines, m.Name, key, value)
			case onNode:
				annotate(w.api.Nodes, nodeNameOf(m), key, value)
			case onPod:
				annotate(w.api.Pods, nodeNameOf(m), key, value)
			}
		}, "a user protects %s on %s for %s", on, d)
	}
}

var unprotectAll = act(func(w *world) {
	unprotectEach(w.api.Machines)
	unprotectEach(w.api.Nodes)
	unprotectEach(w.api.Pods)
}, "a user lifts every protection")

func unprotectEach[P apimodel.Object](kind *apimodel.Kind[P]) {
	for _, o := range kind.Items {
		unannotate(kind, o.GetName(), mapi.DoNotDisruptAnnotation)
	}
}

// freezeDeletions freezes the namespace for a time, or for good if that is zero.
func freezeDeletions(d time.Duration) action {
	return act(func(w *world) {
		stored := w.ledgers.Find(disruptionrules.LedgerName)
		next := disruptionrules.Decode(namespace, stored).WithFreeze(
			&disruptionrules.Freeze{Reason: "an incident", Until: w.endAfter(d)})
		if stored == nil {
			must(errorOf(w.ledgers.Create(next)))
		} else {
			must(errorOf(w.ledgers.Patch(stored, next)))
		}
	}, "a user freezes deletions for %s", d)
}

var unfreezeDeletions = act(func(w *world) {
	unannotate(w.ledgers, disruptionrules.LedgerName, disruptionrules.FreezeAnnotation)
}, "a user lifts the freeze")

func cordonFor(d time.Duration) func(name string) action {
	return func(name string) action {
		return onMachine(name, func(w *world, m *machinev1.Machine) {
			edit(w.api.Nodes, nodeNameOf(m), func(n *corev1.Node) { n.Spec.Unschedulable = true })
			w.disturb(d)
			w.after(d, func() {
				if now := w.api.Machines.Find(m.Name); now != nil && now.DeletionTimestamp == nil {
					edit(w.api.Nodes, nodeNameOf(m), func(n *corev1.Node) { n.Spec.Unschedulable = false })
				}
			})
		}, "a user cordons the Node of %s for %s", d)
	}
}

func interruptSpot(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if i := w.instanceOf(m); i != nil && i.Spot && w.cloud.live(i) && w.cloud.Interrupt(i.ID) == nil {
			w.cloud.changed("reclaims", i)
			w.disturb(shutdownTime)
		}
	}, "the cloud reclaims the instance of %s, if it is spot")
}
