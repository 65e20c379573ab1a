//go:build clusterapi

package clusterapi

import (
	"errors"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestRemovedLabelsAndHooksStayRemoved(t *testing.T) {
	withMuster(t, func(w *world) {
		const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/"
		m := w.machine("a", machineAPI)
		m.Labels["early"], m.Labels["late"], m.Labels["kept"] = "yes", "yes", "yes"
		for _, name := range []string{"Early", "Kept", "Late"} {
			m.Spec.LifecycleHooks.PreDrain = append(m.Spec.LifecycleHooks.PreDrain,
				machinev1.LifecycleHook{Name: name, Owner: "tester"})
		}
		w.running(m)
		twin := w.twin(m)
		w.Await(twin, "to have them", func() bool {
			return twin.Labels["early"] == "yes" && twin.Annotations[hook+"Early"] == "tester"
		})

		w.Update(m, func() {
			delete(m.Labels, "early")
			m.Spec.LifecycleHooks.PreDrain = m.Spec.LifecycleHooks.PreDrain[1:]
		})
		w.request(clusterAPI, m)
		w.awaitAuthority(clusterAPI, m)
		must(t, w.patch(twin, `{"metadata": {"labels": {"late": null}, "annotations": {%q: null}}}`, hook+"Late"))
		w.request(machineAPI, m)
		w.awaitAuthority(machineAPI, m)
		w.request(clusterAPI, m)
		w.awaitAuthority(clusterAPI, m)

		w.Get(twin)
		for _, labels := range []map[string]string{m.Labels, twin.Labels} {
			if labels["early"]+labels["late"] != "" || labels["kept"] != "yes" {
				t.Errorf("the labels are %v", labels)
			}
		}
		hooks := m.Spec.LifecycleHooks.PreDrain
		if len(hooks) != 1 || hooks[0].Name != "Kept" ||
			twin.Annotations[hook+"Early"]+twin.Annotations[hook+"Late"] != "" {
			t.Errorf("the hooks are %v, and the twin's annotations %v", hooks, twin.Annotations)
		}

		// The hook that was kept holds Cluster API, and the mirror says so.
		w.Delete(m)
		w.Await(twin, "to wait for the hook", func() bool {
			c := meta.FindStatusCondition(twin.Status.Conditions, clusterv1.MachineDeletingCondition)
			return c != nil && c.Reason == clusterv1.MachineDeletingWaitingForPreDrainHookReason
		})
		w.AwaitPhase(m, machinev1.PhaseDeleting)
		must(t, w.patch(twin, `{"metadata": {"annotations": {%q: null}}}`, hook+"Kept"))
		w.awaitNothingLeft()
	})
}

func TestSettledPairsCauseNoWrites(t *testing.T) {
	withMuster(t, func(w *world) {
		for _, ofSet := range []machinev1.MachineAuthority{machineAPI, clusterAPI} {
			for _, ofMachines := range []machinev1.MachineAuthority{machineAPI, clusterAPI} {
				set := w.MachineSet(cloudsim.AWS, strings.ToLower(string(ofSet+"-"+ofMachines)), 1)
				set.Spec.Template.Spec.AuthoritativeAPI = ofMachines
				w.Create(set)
				w.Await(set, "to be ready", func() bool { return set.Status.ReadyReplicas == 1 })
				w.request(ofSet, set)
				w.awaitAuthority(ofSet, set)
			}
		}
		w.AwaitRunning(4)
		settled := w.awaitQuiet()

		// A new process looks at everything again. It has done so once it reads the cloud.
		w.muster.Restart()
		calls := len(w.Calls())
		w.Eventually("the new process to work", func() error {
			if len(w.Calls()) < calls+2 {
				return errors.New("it has not read the cloud")
			}
			return nil
		})
		w.awaitQuiet()
		if writes, _ := w.traffic.seen(); len(writes) > settled {
			t.Errorf("a restart cost the writes %q", writes[settled:])
		}
		w.requireLaunches(2, 2)
	})
}

func TestMachineCanBeDeletedFromEitherSideUnderEitherAuthority(t *testing.T) {
	withMuster(t, func(w *world) {
		ours, theirs := w.machine("ours", machineAPI), w.machine("theirs", clusterAPI)
		oursByTwin, theirsByTwin := w.machine("ours-by-twin", machineAPI), w.machine("theirs-by-twin", clusterAPI)
		w.running(ours, theirs, oursByTwin, theirsByTwin)
		w.Delete(ours, theirs, w.twin(oursByTwin), w.twin(theirsByTwin))
		w.awaitNothingLeft()
		w.requireLaunches(2, 2)
	})
}

func TestDeletingAMirrorSetSparesTheMachines(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground,
		metav1.DeletePropagationForeground} {
		t.Run(string(policy), func(t *testing.T) {
			withMuster(t, func(w *world) { deleteMirrorSets(w, client.PropagationPolicy(policy)) })
		})
	}
}

func deleteMirrorSets(w *world, policy client.DeleteOption) {
	// Each set ends up with Machines of its own API. Muster's has one of Cluster API's too.
	ours, theirs := w.MachineSet(cloudsim.AWS, "ours", 2), w.MachineSet(cloudsim.AWS, "theirs", 2)
	w.Create(ours, theirs)
	machines := w.awaitFleet(4, machineAPI)
	before := w.footings()
	w.request(clusterAPI, &machines[0], &machines[2], &machines[3], theirs)
	w.awaitAuthority(clusterAPI, &machines[0], &machines[2], &machines[3], theirs)

	mirror, survivor := w.twinSet(ours), w.twinSet(theirs)
	w.Get(mirror)
	deleted := mirror.UID
	must(w.t, errors.Join(w.Client.Delete(w.t.Context(), mirror, policy),
		w.Client.Delete(w.t.Context(), theirs, policy)))
	w.AwaitGone(theirs)
	w.Await(mirror, "to be made again", func() bool { return mirror.UID != deleted })
	w.awaitQuiet()
	// The garbage collector may take a mirror set's mirror Machines, and never what they copy.
	for _, m := range machines[2:] {
		twin := w.twin(&m)
		if w.Get(twin); twin.DeletionTimestamp != nil || w.footing(m.Name) != before[m.Name] {
			w.t.Errorf("Cluster API's Machine %s was disturbed", m.Name)
		}
		delete(before, m.Name)
	}
	w.requireUndisturbed(before)
	w.requireLaunches(4, 0)

	// The sets with authority still own them.
	w.Delete(ours, survivor)
	w.awaitNothingLeft()
}

func TestMachinesSurviveTheRemovalOfClusterAPIsNamespace(t *testing.T) {
	withMuster(t, func(w *world) {
		set, lone := w.MachineSet(cloudsim.AWS, "set", 1), w.machine("lone", machineAPI)
		w.Create(set, lone)
		machines := w.awaitFleet(2, machineAPI)
		before := w.footings()

		// Muster's role there goes with the namespace.
		w.refusalsExpected = true
		w.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.twinNamespace}})
		for _, m := range machines {
			w.Await(&m, "to say that it is not mirrored", func() bool {
				return !standingOf(&m).holds(conditions.Synchronized)
			})
		}
		w.awaitQuiet()
		w.requireUndisturbed(before)
		w.requireLaunches(2, 0)

		w.Delete(set, lone)
		w.AwaitGone(set, &machines[0], &machines[1])
		if live := w.LiveInstances(); len(live) > 0 {
			t.Errorf("the instance of %s leaked", live[0].Name)
		}
	})
}

// It is not parallel, so it comes before every test that installs Cluster API.
func TestClusterAPIMayBeInstalledAfterMusterStarts(t *testing.T) {
	if installation.done {
		t.Skip("an earlier run has installed it")
	}
	w := newWorld(t)
	w.startMuster()
	m := w.machine("a", clusterAPI)
	w.Create(m)
	w.Await(m, "to say what is missing", func() bool {
		return conditions.Get(m.Status.Conditions, conditions.Synchronized).Reason == conditions.ClusterAPINotInstalled
	})
	w.startClusterAPI()
	w.AwaitPhase(m, machinev1.PhaseRunning)
	w.requireLaunches(0, 1)
}
