package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// words are a cloud's names for things.
type words struct{ running, stopped, launch string }

var wordsOf = map[cloudsim.Cloud]words{
	cloudsim.AWS:   {"running", "stopped", "RunInstances"},
	cloudsim.Azure: {"Running", "Deallocated", "VirtualMachines_CreateOrUpdate"},
	cloudsim.GCP:   {"RUNNING", "TERMINATED", "instances.insert"},
}

// running creates Machines and waits until they are Ready.
func (w world) running(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Create(m)
	}
	for _, m := range machines {
		w.awaitReason(m, conditions.NodeReady)
	}
}

func ready(m *machinev1.Machine) machinev1.Condition {
	return conditions.Get(m.Status.Conditions, conditions.Ready)
}

func phase(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

// awaitReason waits until the Machine's Ready condition has that reason, and
// mentions each of the words.
func (w world) awaitReason(m *machinev1.Machine, reason string, mentions ...string) {
	w.t.Helper()
	w.Await(m, fmt.Sprintf("to report %s %q", reason, mentions), func() bool {
		return ready(m).Reason == reason && containsAll(ready(m).Message, mentions)
	})
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// states returns the two places where a Machine shows its instance's state.
func states(m *machinev1.Machine) (annotation, status string) {
	var fields struct{ InstanceState, VMState string }
	if raw := m.Status.ProviderStatus; raw != nil {
		_ = json.Unmarshal(raw.Raw, &fields) // what does not decode fails the comparison
	}
	return m.Annotations[mapi.StateAnnotation], cmp.Or(fields.InstanceState, fields.VMState)
}

func (w world) awaitState(m *machinev1.Machine, want string) {
	w.t.Helper()
	w.Await(m, "to show state "+want+" in both places", func() bool {
		annotation, status := states(m)
		return annotation == want && status == want
	})
}

func (w world) requireLaunches(want int) {
	w.t.Helper()
	if got := len(w.Instances()); got != want {
		w.t.Fatalf("%d instances were launched, want %d", got, want)
	}
}

func (w world) awaitLaunches(want int) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%d launches", want), func() error { return atLeast(len(w.Instances()), want) })
}

func (w world) awaitCalls(want int, actions ...string) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%d calls %q", want, actions), func() error {
		return atLeast(len(w.Calls(actions...)), want)
	})
}

// awaitReads waits until the controller has had many chances to act on what it reads.
func (w world) awaitReads() {
	w.t.Helper()
	w.awaitCalls(len(w.Calls()) + 10)
}

func atLeast(got, want int) error {
	if got < want {
		return fmt.Errorf("there are %d", got)
	}
	return nil
}

// requireNothingLeft checks, without waiting, that the Machines took everything with them.
func (w world) requireNothingLeft() {
	w.t.Helper()
	if live, side := w.LiveInstances(), w.SideResources(); len(live)+len(side) > 0 {
		w.t.Fatalf("leaked %d instances and the side resources %v", len(live), side)
	}
}

func (w world) deleteAndAwait(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Delete(m)
	}
	for _, m := range machines {
		w.AwaitGone(m)
	}
}

// revoke takes the matching rules out of Muster's Role, until restore is called.
func (w world) revoke(matches func(rbacv1.PolicyRule) bool) (restore func()) {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "muster"}}
	w.Get(role)
	shipped := slices.Clone(role.Rules)
	w.Update(role, func() { role.Rules = slices.DeleteFunc(role.Rules, matches) })
	return func() { w.Update(role, func() { role.Rules = shipped }) }
}

func (w world) awaitEvent(object client.Object, reason string) {
	w.t.Helper()
	w.Eventually("event "+reason, func() error {
		var events corev1.EventList
		err := w.Client.List(w.t.Context(), &events, client.InNamespace(w.Namespace),
			client.MatchingFields{"involvedObject.name": object.GetName(), "reason": reason})
		return cmp.Or(err, atLeast(len(events.Items), 1))
	})
}

func (w world) annotate(object client.Object, key, value string) {
	w.t.Helper()
	w.Update(object, func() {
		meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
		metav1.SetMetaDataAnnotation(&meta, key, value)
		object.SetAnnotations(meta.Annotations)
	})
}

func (w world) scale(set *machinev1.MachineSet, replicas int32) {
	w.t.Helper()
	w.Update(set, func() { set.Spec.Replicas = &replicas })
}

func (w world) awaitCount(want int) []machinev1.Machine {
	w.t.Helper()
	var machines []machinev1.Machine
	w.Eventually(fmt.Sprintf("%d Machines", want), func() error {
		if machines = w.Machines(); len(machines) != want {
			return fmt.Errorf("there are %d", len(machines))
		}
		return nil
	})
	return machines
}

func editAWS(w world, spec *machinev1.MachineSpec, edit func(*machinev1.AWSMachineProviderConfig)) {
	w.t.Helper()
	harness.EditProviderSpec(w.Tenant, spec, edit)
}

func (w world) scope() control.Scope { return control.Scope{Account: w.Account} }
