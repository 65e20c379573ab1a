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

func TestAZoneThatLosesOneNodeAtATimeLosesOnlyTheBurst(t *testing.T) {
	f := newFixture(t, 15)
	f.check.Spec.UnhealthyConditions[0].Timeout.Duration = time.Minute
	for n, m := range f.Machines {
		m.Labels[mapi.ZoneLabel] = []string{"a", "b", "c"}[n/5]
	}
	for n := range 5 {
		f.setReady(n, corev1.ConditionUnknown, 0)
		f.run(65 * time.Second)
	}
	f.run(time.Hour)
	f.wantLost(15, 2)
}

func TestAnAutoscalerThatGivesUpOnReplacementsDoesNotReopenTheBurst(t *testing.T) {
	f := newFixture(t, 30)
	f.neverJoin = true
	for n := range 10 {
		f.setReady(n, corev1.ConditionUnknown, 0)
	}
	for range 5 {
		f.run(15 * time.Minute)
		before := len(f.Machines)
		f.Machines = slices.DeleteFunc(f.Machines, func(m *machinev1.Machine) bool { return m.Status.NodeRef == nil })
		gone := before - len(f.Machines)
		*f.set.Spec.Replicas -= int32(gone)
		f.run(10 * time.Second)
		for range gone {
			*f.set.Spec.Replicas++
			f.addMachine()
		}
	}
	f.wantLost(30, 2)
}

func TestNothingIsRepairedWhileTheUserDataIsMissing(t *testing.T) {
	f := newFixture(t, 10)
	*f.set.Spec.Replicas++
	m := f.unjoined(time.Minute)
	m.Spec.ProviderID = nil
	f.setReadyReason(m, string(machinerules.SecretUnavailable))
	f.silenceNodes(2)
	f.run(time.Minute)
	f.wantLost(10, 0)
}

func TestOneReplacementEndsOneRepair(t *testing.T) {
	f := newFixture(t, 20)
	f.neverJoin = true
	f.silenceNodes(1)
	f.run(10 * time.Second)
	f.register(f.youngest(), corev1.ConditionUnknown)
	f.silenceNodes(2)
	f.run(3 * time.Minute)
	f.register(f.youngest(), corev1.ConditionTrue)
	f.run(2 * time.Second)
	f.silenceNodes(6)
	f.run(3 * time.Minute)
	f.wantLost(20, 3)
}

// replaceUnready has the check act on Nodes that say that they are not ready.
func (f *fixture) replaceUnready() {
	f.check.Spec.UnhealthyConditions = append(f.check.Spec.UnhealthyConditions, machinev1.UnhealthyCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionFalse, Timeout: metav1.Duration{Duration: 5 * time.Minute},
	})
}

func TestNodesThatWereNeverReadyTakeNoPlaceInTheBurst(t *testing.T) {
	f := newFixture(t, 20)
	f.replaceUnready()
	f.neverJoin = true
	for range 2 {
		*f.set.Spec.Replicas++
		f.register(f.addMachine(), corev1.ConditionFalse)
	}
	f.run(20 * time.Minute)
	f.setReady(0, corev1.ConditionUnknown, 0)
	if f.run(time.Hour); !slices.Contains(f.deleted, "m0") {
		t.Errorf("only %v were repaired", f.deleted)
	}
}

func TestAControlPlaneReplacementThatIsNeverReadyIsReplaced(t *testing.T) {
	f := newFixture(t, 3)
	f.replaceUnready()
	f.setReady(0, corev1.ConditionUnknown, time.Hour)
	f.Machines[0].DeletionTimestamp = new(metav1.NewTime(f.Now))
	f.neverJoin = true
	f.register(f.addMachine(), corev1.ConditionFalse)
	for _, m := range f.Machines {
		m.Labels[mapi.RoleLabel] = "master"
	}
	if f.run(time.Hour); !slices.Contains(f.deleted, "m3") {
		t.Errorf("only %v were repaired", f.deleted)
	}
}
