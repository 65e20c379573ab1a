package upgrade

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/tools/report"
	"github.com/muster/muster/test/harness"
)

// growEverySet adds a replica to each set and waits for them all to settle. A stored status
// already says that a set is settled, so only a change shows that today's code has judged it.
// It returns how many sets there are.
func (w world) growEverySet() int {
	w.t.Helper()
	var sets machinev1.MachineSetList
	must(w.t, w.Client.List(w.t.Context(), &sets, client.InNamespace(w.Namespace)))
	total := 0
	for _, set := range sets.Items {
		w.Update(&set, func() { *set.Spec.Replicas++ })
		total += int(*set.Spec.Replicas)
	}
	w.awaitSettled(total)
	return len(sets.Items)
}

// awaitSettled waits for that many Running Machines, and for every policy to have nothing left to do.
func (w world) awaitSettled(machines int) {
	w.t.Helper()
	var policies v1alpha1.MachineSetPolicyList
	must(w.t, w.Client.List(w.t.Context(), &policies, client.InNamespace(w.Namespace)))
	for _, policy := range policies.Items {
		set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: policy.Namespace, Name: policy.Name}}
		w.Await(&policy, "to be settled", func() bool {
			w.Get(set)
			ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.Ready)
			return report.StatusIsCurrent(set, &policy) && ready != nil && ready.Reason == v1alpha1.ReasonSettled
		})
	}
	w.AwaitRunning(machines)
}

// The sandbox's own Muster has been running since the sandbox started, so the ledger of
// launches is what shows that it has replaced nothing.
func resumeExample(w world) {
	machines := w.machines()
	if len(machines) == 0 {
		w.t.Fatal("the example has no Machines")
	}
	added := w.growEverySet()
	w.requireKept(machines...)
	w.requireLaunches(len(machines) + added)
}

const (
	rolloutSize      = 4
	oldType, newType = "m6i.xlarge", "m5.xlarge"
)

// A rollout has replaced one Machine of four, and the second is draining beside its
// replacement. On each cloud another set is up to date under the same policy.
func beginRollout(w world) {
	rolling := w.MachineSet(cloudsim.AWS, "rolling", rolloutSize)
	sets := []*machinev1.MachineSet{rolling}
	for _, cloud := range harness.Clouds {
		sets = append(sets, w.MachineSet(cloud, string(cloud), 1))
	}
	for _, set := range sets {
		policy := &v1alpha1.MachineSetPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}}
		policy.Spec.Rollout = &v1alpha1.Rollout{}
		w.Create(policy, set)
	}
	w.start()
	w.awaitSettled(rolloutSize + 3)
	old, _ := w.splitRollout()
	w.guard(old...)
	w.Update(rolling, func() {
		raw := &rolling.Spec.Template.Spec.ProviderSpec.Value.Raw
		*raw = bytes.ReplaceAll(*raw, []byte(oldType), []byte(newType))
	})
	first := w.awaitDeleted()
	w.Delete(w.budgetOf(first))
	w.AwaitGone(first)
	w.awaitDeleted()
}

// splitRollout returns the Machines that the rollout has yet to replace, and all others.
func (w world) splitRollout() (old, others []*machinev1.Machine) {
	for _, m := range w.machines() {
		if m.Labels[mapi.SetLabel] == w.Name("rolling") && m.Labels[mapi.InstanceTypeLabel] == oldType {
			old = append(old, m)
		} else {
			others = append(others, m)
		}
	}
	return old, others
}

func isDeleted(m *machinev1.Machine) bool { return m.DeletionTimestamp != nil }

func (w world) awaitDeleted() (deleted *machinev1.Machine) {
	w.t.Helper()
	w.Eventually("a Machine to be deleted", func() error {
		machines := w.machines()
		n := slices.IndexFunc(machines, isDeleted)
		if n < 0 {
			return fmt.Errorf("all %d stay", len(machines))
		}
		deleted = machines[n]
		return nil
	})
	return deleted
}

func resumeRollout(w world) {
	old, others := w.splitRollout()
	if len(old) != rolloutSize-1 || len(others) != 2+3 || !slices.ContainsFunc(old, isDeleted) {
		w.t.Fatalf("%d old Machines and %d others were stored, or none is draining", len(old), len(others))
	}
	w.start()
	for range old {
		next := w.awaitDeleted()
		if left, _ := w.splitRollout(); len(slices.DeleteFunc(left,
			func(m *machinev1.Machine) bool { return !isDeleted(m) })) != 1 {
			w.t.Fatal("the rollout does not take one old Machine at a time")
		}
		w.Delete(w.budgetOf(next))
		w.AwaitGone(next)
	}
	w.awaitSettled(rolloutSize + 3)
	added := w.growEverySet()
	w.requireKept(others...)
	w.requireLaunches(2*rolloutSize + 3 + added)
}

const (
	brakeFleet = 6
	// brakeWindow is a century, because the record says until when each repair counts.
	brakeWindow = "--brake-window=876000h"
	// nodeSick is a Node condition that no kubelet resets.
	nodeSick corev1.NodeConditionType = "Sick"
)

func (w world) healthCheck() *machinev1.MachineHealthCheck {
	check := &machinev1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "all"}}
	check.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{
		{Type: nodeSick, Status: corev1.ConditionTrue, Timeout: metav1.Duration{Duration: time.Second}},
	}
	return check
}

func (w world) sicken(m *machinev1.Machine) {
	w.t.Helper()
	node := harness.Node(m.Status.NodeRef.Name)
	w.UpdateStatus(node, func() {
		node.Status.Conditions = append(node.Status.Conditions,
			corev1.NodeCondition{Type: nodeSick, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	})
}

// Two repairs have used up the brake's allowance, and their replacements have joined.
func beginBrake(w world) {
	w.start(brakeWindow)
	w.Create(w.MachineSet(cloudsim.AWS, "set", brakeFleet), w.healthCheck())
	sick := w.AwaitRunning(brakeFleet)[:2]
	w.sicken(&sick[0])
	w.sicken(&sick[1])
	w.AwaitGone(&sick[0], &sick[1])
	w.AwaitRunning(brakeFleet)
}

func resumeBrake(w world) {
	check, machines := w.healthCheck(), w.machines()
	if w.Get(check); check.Annotations["muster.dev/remediation"] == "" {
		w.t.Fatal("no record was stored")
	}
	w.start(brakeWindow)
	// One of the first Machines, so that no back-off of replacements is what holds it.
	third := slices.MinFunc(machines, func(a, b *machinev1.Machine) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	w.sicken(third)
	w.Await(check, "to be held by the brake", func() bool {
		w.requireKept(third)
		return slices.ContainsFunc(check.Status.Conditions, func(c machinev1.Condition) bool {
			return c.Reason == conditions.BrakeEngaged
		})
	})
	w.requireKept(machines...)
	w.requireLaunches(brakeFleet + 2)
}
