package apimodel_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/test/sim/apimodel"
)

// behaviours are all that the simulation takes for granted of an API server.
var behaviours = map[string]func(fixture){
	"creation sets the identity and drops the status": func(f fixture) {
		m := f.create(func(m *machinev1.Machine) {
			m.Name, m.GenerateName, m.UID, m.Status.Phase = "", "a-", "forged", new("Running")
		})
		f.that(strings.HasPrefix(m.Name, "a-") && m.UID != "forged" && m.Generation == 1 && m.Status.Phase == nil, m)
		f.fails(errorOf(f.CreateMachine(f.Context(), &machinev1.Machine{ObjectMeta: f.meta(m.Name)})),
			apierrors.IsAlreadyExists)
	},
	"a stale write conflicts": func(f fixture) {
		stale := f.create(nothing)
		f.patch(stale, label)
		f.fails(errorOf(f.PatchMachine(f.Context(), stale, changed(stale, hold))), apierrors.IsConflict)
		f.fails(errorOf(f.PatchMachineStatus(f.Context(), stale, changed(stale, provision))), apierrors.IsConflict)
	},
	"a write that changes nothing keeps the version": func(f fixture) {
		m := f.patchStatus(f.create(nothing), provision)
		same := f.patchStatus(f.patch(m, nothing), func(m *machinev1.Machine) {
			m.Status.Addresses = []corev1.NodeAddress{}
		})
		f.that(same.ResourceVersion == m.ResourceVersion, same)
	},
	"only the spec moves the generation": func(f fixture) {
		m := f.patchStatus(f.patch(f.create(nothing), label), provision)
		f.that(m.Generation == 1, m)
		m = f.patch(m, identify)
		f.that(m.Generation == 2, m)
	},
	"status and the rest are written apart": func(f fixture) {
		m := f.patch(f.create(nothing), provision)
		f.that(m.Status.Phase == nil, m)
		m = f.patchStatus(m, func(m *machinev1.Machine) { label(m); identify(m); provision(m) })
		f.that(m.Status.Phase != nil && len(m.Labels) == 0 && m.Spec.ProviderID == nil, m)
	},
	"times lose their fractions": func(f fixture) {
		fine := metav1.NewTime(time.Unix(1_900_000_000, 5e8))
		m := f.patchStatus(f.create(nothing), func(m *machinev1.Machine) {
			m.Status.LastUpdated = &fine
			m.Status.Conditions = []machinev1.Condition{{Type: "Ready", Status: "True", LastTransitionTime: fine}}
		})
		want := metav1.Unix(fine.Unix(), 0)
		f.that(*m.Status.LastUpdated == want && m.Status.Conditions[0].LastTransitionTime == want &&
			m.CreationTimestamp.Nanosecond() == 0, m)
	},
	"a finalizer holds a deletion": func(f fixture) {
		m := f.create(hold)
		f.ok(f.DeleteMachine(f.Context(), m))
		m = f.get(m)
		f.that(m.DeletionTimestamp != nil && m.Generation == 2, m)
		f.ok(f.DeleteMachine(f.Context(), m))
		f.that(f.get(m).ResourceVersion == m.ResourceVersion, m)

		more := changed(m, func(m *machinev1.Machine) { m.Finalizers = append(m.Finalizers, "example.com/late") })
		f.fails(errorOf(f.PatchMachine(f.Context(), m, more)), apierrors.IsInvalid)
		f.patch(m, func(m *machinev1.Machine) { m.Finalizers = nil })
		f.fails(errorOf(f.FreshMachine(f.Context(), key(m))), apierrors.IsNotFound)
		f.fails(errorOf(f.PatchMachineStatus(f.Context(), m, changed(m, provision))), apierrors.IsNotFound)
	},
	"a Machine that was read without a finalizer is deleted only as it was read": func(f fixture) {
		old := f.create(nothing)
		held := f.patch(old, hold)
		f.fails(f.DeleteMachine(f.Context(), old), apierrors.IsConflict)
		f.patchStatus(held, provision)
		f.ok(f.DeleteMachine(f.Context(), held))
	},
	"a namesake is neither deleted nor written": func(f fixture) {
		old := f.create(nothing)
		f.ok(f.DeleteMachine(f.Context(), old))
		f.fails(f.DeleteMachine(f.Context(), old), apierrors.IsNotFound)
		f.create(nothing)
		f.fails(f.DeleteMachine(f.Context(), old), apierrors.IsConflict)
		f.fails(errorOf(f.PatchMachine(f.Context(), old, changed(old, hold))), apierrors.IsConflict)
	},
	"authority is defaulted and guarded, or pruned": func(f fixture) {
		give := func(api machinev1.MachineAuthority) func(*machinev1.Machine) {
			return func(m *machinev1.Machine) { m.Status.AuthoritativeAPI = api }
		}
		m := f.patchStatus(f.create(nothing), give(machinev1.MachineAuthorityClusterAPI))
		if f.stock {
			f.that(m.Spec.AuthoritativeAPI == "" && m.Status.AuthoritativeAPI == "", m)
			return
		}
		f.that(m.Spec.AuthoritativeAPI == machinev1.MachineAuthorityMachineAPI, m)
		for _, api := range []machinev1.MachineAuthority{machinev1.MachineAuthorityMachineAPI, ""} {
			f.fails(errorOf(f.PatchMachineStatus(f.Context(), m, changed(m, give(api)))), apierrors.IsInvalid)
		}
		f.patchStatus(f.patchStatus(m, give(machinev1.MachineAuthorityMigrating)),
			give(machinev1.MachineAuthorityMachineAPI))
	},
	"a set is defaulted, and its status has a precondition": func(f fixture) {
		set := f.createSet()
		f.that(*set.Spec.Replicas == 1 && (set.Spec.Template.Spec.AuthoritativeAPI == "") == f.stock, set)
		next := changed(set, func(set *machinev1.MachineSet) { set.Status.Replicas = 1 })
		f.ok(f.PatchMachineSetStatus(f.Context(), set, next))
		f.fails(f.PatchMachineSetStatus(f.Context(), set, next), apierrors.IsConflict)
	},
	"a set's Machines are deleted after it": func(f fixture) {
		set := f.createSet()
		owned := f.create(func(m *machinev1.Machine) { *m = *mapi.NewMachine(set); hold(m) })
		other := f.create(nothing)
		f.deleteSet(set)
		f.eventually("garbage collection", func() error {
			if f.get(owned).DeletionTimestamp == nil {
				return errors.New("the Machine is not deleted")
			}
			return nil
		})
		f.that(f.get(other).DeletionTimestamp == nil, other)
	},
	"a Node keeps its first status, and has preconditions": func(f fixture) {
		addresses := []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}}
		f.add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.namespace},
			Status: corev1.NodeStatus{Addresses: addresses}})
		node, err := f.FreshNode(f.Context(), f.namespace)
		f.ok(err)
		f.that(len(node.Status.Addresses) == 1, node)
		cordoned := changed(node, func(n *corev1.Node) { n.Spec.Unschedulable = true })
		_ = f.PatchNode(f.Context(), node, cordoned) // a controller's taint may come first, with the same result
		f.fails(f.PatchNode(f.Context(), node, cordoned), apierrors.IsConflict)
		f.fails(f.DeleteNode(f.Context(), changed(node, func(n *corev1.Node) { n.UID = "another" })),
			apierrors.IsConflict)
		f.ok(f.DeleteNode(f.Context(), node))
	},
	"an eviction marks a pod for its kubelet": func(f fixture) {
		pod := f.createPod()
		f.fails(f.Evict(f.Context(), changed(pod, func(p *corev1.Pod) { p.UID = "another" }), nil),
			apierrors.IsConflict)
		f.ok(f.Evict(f.Context(), pod, nil))
		pod = f.onlyPod()
		f.that(pod.DeletionTimestamp != nil, pod)
	},
	"a budget refuses an eviction, and says so": func(f fixture) {
		pod := f.createPod()
		f.forbidEvictions()
		f.fails(f.Evict(f.Context(), pod, nil), func(err error) bool {
			return apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
		})
	},
}

func nothing(*machinev1.Machine)     {}
func label(m *machinev1.Machine)     { m.Labels = map[string]string{"a": "b"} }
func hold(m *machinev1.Machine)      { m.Finalizers = []string{"example.com/hold"} }
func identify(m *machinev1.Machine)  { m.Spec.ProviderID = new("aws:///i-1") }
func provision(m *machinev1.Machine) { m.Status.Phase = new(machinev1.PhaseProvisioning) }

func changed[P apimodel.Object](o P, change func(P)) P {
	o = apimodel.Copy(o)
	change(o)
	return o
}

func key(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

type fixture struct {
	*testing.T
	server
	namespace string
	stock     bool
}

func (f fixture) ok(err error) {
	f.Helper()
	f.fails(err, func(err error) bool { return err == nil })
}

func (f fixture) fails(err error, as func(error) bool) {
	f.Helper()
	if !as(err) {
		f.Fatalf("got error %v", err)
	}
}

func (f fixture) that(holds bool, o metav1.Object) {
	f.Helper()
	if !holds {
		f.Fatalf("got %+v", o)
	}
}

func (f fixture) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.namespace, Name: name}
}

func (f fixture) machine(m *machinev1.Machine, err error) *machinev1.Machine {
	f.Helper()
	f.ok(err)
	return m
}

func (f fixture) create(change func(*machinev1.Machine)) *machinev1.Machine {
	f.Helper()
	return f.machine(f.CreateMachine(f.Context(), changed(&machinev1.Machine{ObjectMeta: f.meta("a")}, change)))
}

func (f fixture) get(m *machinev1.Machine) *machinev1.Machine {
	f.Helper()
	return f.machine(f.FreshMachine(f.Context(), key(m)))
}

func (f fixture) patch(m *machinev1.Machine, change func(*machinev1.Machine)) *machinev1.Machine {
	f.Helper()
	return f.machine(f.PatchMachine(f.Context(), m, changed(m, change)))
}

func (f fixture) patchStatus(m *machinev1.Machine, change func(*machinev1.Machine)) *machinev1.Machine {
	f.Helper()
	return f.machine(f.PatchMachineStatus(f.Context(), m, changed(m, change)))
}

func (f fixture) createSet() *machinev1.MachineSet {
	f.Helper()
	set := &machinev1.MachineSet{ObjectMeta: f.meta("set")}
	set.Spec.Selector.MatchLabels = map[string]string{"a": "b"}
	set.Spec.Template.Labels = set.Spec.Selector.MatchLabels
	f.add(set)
	stored, err := f.FreshMachineSet(f.Context(), key(set))
	f.ok(err)
	return stored
}

func (f fixture) createPod() *corev1.Pod {
	f.Helper()
	f.add(&corev1.Pod{ObjectMeta: f.meta("pod"), Spec: corev1.PodSpec{
		NodeName: f.namespace, Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1.0"}},
	}})
	return f.onlyPod()
}

func (f fixture) onlyPod() *corev1.Pod {
	f.Helper()
	pods, err := f.PodsOn(f.Context(), f.namespace)
	if err != nil || len(pods) != 1 {
		f.Fatalf("got %d pods and error %v, want one pod", len(pods), err)
	}
	return pods[0]
}
