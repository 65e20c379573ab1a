package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
)

// member returns a Machine that the set will adopt.
func (w world) member(set *machinev1.MachineSet, short string) *machinev1.Machine {
	m := w.Machine(cloudsim.AWS, short)
	m.Labels = maps.Clone(set.Spec.Template.Labels)
	return m
}

func (w world) awaitReplicas(set *machinev1.MachineSet, replicas, ready int32) {
	w.t.Helper()
	w.Await(set, "to count its Machines", func() bool {
		s := set.Status
		return s.ObservedGeneration == set.Generation && s.Replicas == replicas && s.ReadyReplicas == ready
	})
}

func TestSetScalesUpAndDownAndGoesWithItsMachines(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster("--absence-hold=2s")
		set := w.MachineSet(cloud, "set", 3)
		w.Create(set)
		w.awaitReplicas(set, 3, 3)
		w.requireLaunches(3)
		if s := set.Status; s.AvailableReplicas != 3 || s.FullyLabeledReplicas != 3 {
			w.t.Errorf("status is %+v", s)
		}
		w.Await(set, "to describe its instance type", func() bool {
			a := set.Annotations
			return a[mapi.CPUAnnotation] > "0" && a[mapi.MemoryAnnotation] > "0" && a[mapi.GPUAnnotation] == "0" &&
				a[mapi.NodeLabelsAnnotation] == "kubernetes.io/arch=amd64"
		})

		var scale autoscalingv1.Scale
		w.must(w.Client.SubResource("scale").Get(w.t.Context(), set, &scale))
		if scale.Status.Replicas != 3 || !strings.Contains(scale.Status.Selector, set.Name) {
			w.t.Errorf("the scale subresource has %+v", scale.Status)
		}
		w.scale(set, 1)
		w.AwaitRunning(1)

		w.Delete(set)
		w.awaitCount(0)
		w.requireLaunches(3)
		w.requireNothingLeft()
	})
}

func TestDefaultPolicyRemovesMachinesWithoutNodesFirst(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 10)
	unjoined := []*machinev1.Machine{w.member(set, "a"), w.member(set, "b")}
	for _, m := range unjoined {
		w.NeverJoin(&m.Spec)
		w.Create(m)
	}
	w.Create(set)
	w.awaitReplicas(set, 10, 8)
	if w.Get(unjoined[0]); !metav1.IsControlledBy(unjoined[0], set) {
		t.Errorf("its owners are %v", unjoined[0].OwnerReferences)
	}

	w.scale(set, 8)
	w.AwaitGone(unjoined[0], unjoined[1])
	w.AwaitRunning(8)
	w.requireLaunches(10)
}

func TestAnnotatedMachineGoesBeforeAFailedOne(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"Random", "Newest", "Oldest"} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t)
			w.StartMuster()
			set := w.MachineSet(cloudsim.AWS, "set", 3)
			set.Spec.DeletePolicy = policy
			w.Create(set)
			machines := w.AwaitRunning(3)
			annotated, failed := &machines[1], &machines[0]
			w.Act(control.Terminate, w.Instance(failed.Name))
			w.AwaitPhase(failed, machinev1.PhaseFailed)
			w.annotate(annotated, mapi.DeleteAnnotation, "true")

			w.scale(set, 2)
			w.AwaitGone(annotated)
			w.awaitReplicas(set, 2, 1)
			w.requireLaunches(3)
		})
	}
}

func TestSlowDrainAndFlappingNodesCostOneMachine(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	set.Spec.DeletePolicy = "Oldest"
	w.Create(set)
	machines := w.AwaitRunning(3)
	for n := range machines {
		w.guard(&machines[n])
	}
	kept := func() []machinev1.Machine {
		return slices.DeleteFunc(w.Machines(), func(m machinev1.Machine) bool { return m.DeletionTimestamp != nil })
	}

	w.scale(set, 2)
	w.awaitReplicas(set, 2, 2)
	for _, m := range kept() {
		w.Act(control.Stop, w.Instance(m.Name))
	}
	for _, m := range kept() {
		w.AwaitNode(m.Status.NodeRef.Name, corev1.ConditionUnknown)
	}
	w.awaitReplicas(set, 2, 0)
	for _, m := range kept() {
		w.Act(control.Start, w.Instance(m.Name))
	}
	w.awaitReplicas(set, 2, 2)
	if len(kept()) != 2 {
		t.Errorf("%d Machines are left undeleted", len(kept()))
	}
	w.requireLaunches(3)
}

func TestMachineIsAvailableAfterMinReadySeconds(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	set.Spec.MinReadySeconds = 4
	w.Create(set)
	w.Await(set, "to be available", func() bool { return set.Status.AvailableReplicas == 1 })
	node := w.AwaitNode(w.Machines()[0].Status.NodeRef.Name, corev1.ConditionTrue)
	if age := time.Since(conditions.Node(node, corev1.NodeReady).LastTransitionTime.Time); age < 4*time.Second {
		t.Errorf("it was available %s after its Node was ready", age)
	}
}

func TestSetWhoseSelectorMissesItsTemplateCreatesNothing(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	set.Spec.Selector.MatchLabels["example.com/absent"] = "true"
	w.Create(set)
	w.Await(set, "to name the field", func() bool {
		return strings.Contains(conditions.Get(set.Status.Conditions, conditions.Ready).Message,
			"spec.template.metadata.labels")
	})
	w.awaitEvent(set, "ReconcileError")
	w.awaitCount(0)
}
