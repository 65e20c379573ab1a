package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

func (w world) awaitSetReason(set *machinev1.MachineSet, reason, mention string) {
	w.t.Helper()
	w.Await(set, "to report "+reason, func() bool {
		c := conditions.Get(set.Status.Conditions, conditions.Ready)
		return c.Reason == reason && strings.Contains(c.Message, mention)
	})
}

func TestSetKeepsCountOfMachinesThatLeaveItsSelector(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set, types := w.MachineSet(cloudsim.AWS, "set", 1), catalogueOf[cloudsim.AWS].types
	set.Spec.Selector.MatchLabels[mapi.InstanceTypeLabel], set.Spec.Template.Labels[mapi.InstanceTypeLabel] = types[0], types[0]
	w.Create(set)
	first := &w.AwaitRunning(1)[0]
	w.Update(first, func() { delete(first.Labels, mapi.SetLabel) })

	w.setType(cloudsim.AWS, set, types[1])
	w.scale(set, 2)
	w.awaitReplicas(set, 2, 2)
	w.scale(set, 3)
	w.awaitReplicas(set, 3, 3)
	w.requireLaunches(3)

	// Without its owner too, it is released.
	w.Update(first, func() { first.OwnerReferences = nil })
	w.scale(set, 0)
	w.awaitReplicas(set, 0, 0)
	w.requireKept(append(w.awaitCount(1), *first))
}

func TestRestoredMachinesOutlastTheStandInsOfTheirSet(t *testing.T) {
	t.Parallel()
	for _, deletePolicy := range []string{"Random", "Newest", "Oldest"} {
		t.Run(deletePolicy, func(t *testing.T) {
			w := newWorld(t)
			muster := w.StartMuster()
			set := w.MachineSet(cloudsim.AWS, "set", 2)
			set.Spec.DeletePolicy = deletePolicy
			restoredSet := set.DeepCopy()
			w.Create(set)
			lost := w.AwaitRunning(2)

			muster.Stop()
			var backup []*machinev1.Machine
			for _, m := range lost {
				backup = append(backup, exported(&m, m.Name))
				w.Update(&m, func() { m.Finalizers = nil })
				w.deleteAndAwait(&m)
			}
			w.Delete(set)
			w.AwaitGone(set)
			muster.Start()

			w.Create(restoredSet)
			w.AwaitRunning(2)
			for _, m := range backup {
				w.running(m)
				w.AwaitRunning(2)
			}
			for _, m := range backup {
				w.requireKept([]machinev1.Machine{*m})
				w.requireRuns(m)
			}
			w.requireLaunches(4)
		})
	}
}

func TestScaleDownTakesStoppedMachinesAndThenThoseWithoutPods(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	w.Create(set)
	old := w.AwaitRunning(3)
	w.scale(set, 4)
	machines := w.AwaitRunning(4)
	youngest := machines[slices.IndexFunc(machines, func(m machinev1.Machine) bool {
		return !slices.ContainsFunc(old, func(o machinev1.Machine) bool { return o.UID == m.UID })
	})]
	w.runningPod(w.Pod("work", youngest.Status.NodeRef.Name))
	w.Act(control.Stop, w.Instance(old[1].Name))
	w.awaitReason(&old[1], conditions.InstanceStopped)

	w.scale(set, 3)
	w.AwaitGone(&old[1])
	w.scale(set, 1)
	w.AwaitGone(&old[0], &old[2])
	w.requireKept([]machinev1.Machine{youngest})
}

func TestMistypedReplicasAreRefusedOrWarnedOf(t *testing.T) {
	// In the shared sandbox, the writes to fifty Machines would delay other tests' Leases.
	w := newPrivateWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 2)
	w.Create(set)
	old := w.AwaitRunning(2)

	w.scale(set, 100000)
	w.awaitSetReason(set, conditions.InvalidSpec, fmt.Sprint(machinesetrules.MaxReplicas))
	w.awaitCount(2)

	// The Machines of the leap fail at once, which spares the sandbox their instances.
	w.setType(cloudsim.AWS, set, catalogueOf[cloudsim.AWS].broken)
	w.scale(set, 52)
	w.awaitEvent(set, "ReplicasLeap")
	w.scale(set, 2)
	w.awaitReplicas(set, 2, 2)
	w.requireKept(old)
}

func TestSetThatComesBeforeItsZonesPolicyIsSpread(t *testing.T) {
	// This test runs alone. The policy must follow its set before the Nodes join, and an API server
	// that other tests keep busy can take longer than that.
	w := world{harness.Shared(t).Tenant(t), t}
	w.StartMuster()
	w.running(w.Machine(cloudsim.AWS, "proof-that-muster-runs"))
	set, zones := w.MachineSet(cloudsim.AWS, "set", 3), catalogueOf[cloudsim.AWS].zones
	w.Create(set)
	w.Await(set, "to be seen", func() bool { return set.Status.ObservedGeneration > 0 })
	g := w.govern(cloudsim.AWS, set, v1alpha1.MachineSetPolicySpec{Zones: w.zonesOn(cloudsim.AWS)})
	w.requireLabelled(g.settle(), mapi.ZoneLabel, map[string]int{zones[0]: 1, zones[1]: 1, zones[2]: 1})
}

func TestSetsThatShrinkTogetherLeaveOneControlPlaneMachine(t *testing.T) {
	// The control plane is the whole cluster's, so no other test may add to it.
	w := newPrivateWorld(t)
	muster := w.StartMuster()
	sets := []*machinev1.MachineSet{w.MachineSet(cloudsim.AWS, "a", 1), w.MachineSet(cloudsim.AWS, "b", 2)}
	for _, set := range sets {
		set.Spec.Template.Spec.Labels = map[string]string{mapi.ControlPlaneLabels[0]: ""}
		w.Create(set)
	}
	w.AwaitRunning(3)

	muster.Stop()
	for _, set := range sets {
		w.scale(set, 0)
	}
	muster.Start()
	last := w.awaitCount(1)
	keeper := sets[slices.IndexFunc(sets,
		func(set *machinev1.MachineSet) bool { return set.Name == mapi.SetName(&last[0]) })]
	w.awaitSetReason(keeper, conditions.LastControlPlaneMachine, last[0].Name)
	w.requireKept(last)
}
