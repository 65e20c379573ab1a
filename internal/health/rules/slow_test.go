package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

func TestAZoneThatGoesDarkOneNodeAtATimeLosesOnlyTheBurst(t *testing.T) {
	w := newWard(t, 15)
	w.check.Spec.UnhealthyConditions[0].Timeout.Duration = time.Minute
	for n, m := range w.Machines {
		m.Labels[mapi.ZoneLabel] = []string{"a", "b", "c"}[n/5]
	}
	for n := range 5 {
		w.setReady(n, corev1.ConditionUnknown, 0)
		w.run(65 * time.Second)
	}
	w.run(time.Hour)
	w.wantLost(15, 2)
}

func TestAnAutoscalerThatGivesUpOnReplacementsDoesNotReopenTheBurst(t *testing.T) {
	w := newWard(t, 30)
	w.neverJoin = true
	for n := range 10 {
		w.setReady(n, corev1.ConditionUnknown, 0)
	}
	for range 5 {
		w.run(15 * time.Minute)
		before := len(w.Machines)
		w.Machines = slices.DeleteFunc(w.Machines, func(m *machinev1.Machine) bool { return m.Status.NodeRef == nil })
		gone := before - len(w.Machines)
		*w.set.Spec.Replicas -= int32(gone)
		w.run(10 * time.Second)
		for range gone {
			*w.set.Spec.Replicas++
			w.addMachine()
		}
	}
	w.wantLost(30, 2)
}

func TestNothingIsRepairedWhileTheUserDataIsMissing(t *testing.T) {
	w := newWard(t, 10)
	*w.set.Spec.Replicas++
	m := w.unjoined(time.Minute)
	m.Spec.ProviderID = nil
	w.say(m, string(machinerules.SecretUnavailable))
	w.darken(2)
	w.run(time.Minute)
	w.wantLost(10, 0)
}

func TestOneReplacementEndsOneRepair(t *testing.T) {
	w := newWard(t, 20)
	w.neverJoin = true
	w.darken(1)
	w.run(10 * time.Second)
	w.register(w.youngest(), corev1.ConditionUnknown)
	w.darken(2)
	w.run(3 * time.Minute)
	w.register(w.youngest(), corev1.ConditionTrue)
	w.run(2 * time.Second)
	w.darken(6)
	w.run(3 * time.Minute)
	w.wantLost(20, 3)
}

// replaceUnready has the check act on Nodes that say that they are not ready.
func (w *ward) replaceUnready() {
	w.check.Spec.UnhealthyConditions = append(w.check.Spec.UnhealthyConditions, machinev1.UnhealthyCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionFalse, Timeout: metav1.Duration{Duration: 5 * time.Minute},
	})
}

func TestNodesThatWereNeverReadyTakeNoPlaceInTheBurst(t *testing.T) {
	w := newWard(t, 20)
	w.replaceUnready()
	w.neverJoin = true
	for range 2 {
		*w.set.Spec.Replicas++
		w.register(w.addMachine(), corev1.ConditionFalse)
	}
	w.run(20 * time.Minute)
	w.setReady(0, corev1.ConditionUnknown, 0)
	if w.run(time.Hour); !slices.Contains(w.deleted, "m0") {
		t.Errorf("only %v were repaired", w.deleted)
	}
}

func TestAControlPlaneReplacementThatIsNeverReadyIsReplaced(t *testing.T) {
	w := newWard(t, 3)
	w.replaceUnready()
	w.setReady(0, corev1.ConditionUnknown, time.Hour)
	w.Machines[0].DeletionTimestamp = new(metav1.NewTime(w.Now))
	w.neverJoin = true
	w.register(w.addMachine(), corev1.ConditionFalse)
	for _, m := range w.Machines {
		m.Labels[mapi.RoleLabel] = "master"
	}
	if w.run(time.Hour); !slices.Contains(w.deleted, "m3") {
		t.Errorf("only %v were repaired", w.deleted)
	}
}
