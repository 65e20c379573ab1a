package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func autoscaled(least, most string) func(*fixture) {
	return func(f *fixture) {
		f.Set.Annotations = map[string]string{mapi.AutoscalerMinAnnotation: least, mapi.AutoscalerMaxAnnotation: most}
	}
}

func (f *fixture) wantAnnotated(key string, want ...string) {
	f.Helper()
	var got []string
	for _, m := range f.Members {
		if metav1.HasAnnotation(m.Machine.ObjectMeta, key) {
			got = append(got, m.Machine.Name)
		}
	}
	if !slices.Equal(got, want) {
		f.Fatalf("%v have %s, want %v", got, key, want)
	}
}

// giveUp does what the Machine controller does with a Machine that has GiveUpAnnotation.
func (f *fixture) giveUp(name string) {
	f.fail(name)
	f.machine(name).Status.ErrorReason = new(machinev1.InsufficientResourcesMachineError)
	f.setCondition(name, conditions.False(conditions.Ready, conditions.LeftToAutoscaler, "the cloud says no"))
}

// refusedScaleUp has one Machine that works, and m1, for which there is no quota.
func refusedScaleUp(t *testing.T, prepare func(*fixture)) *fixture {
	f := newFixture(t, 1, policySpec{ReplaceFailed: true}, prepare)
	f.scale(2)
	f.rest()
	f.refuse("m1", cloud.Quota)
	f.rest()
	return f
}

func TestOnlyASetThatTheAutoscalerManagesGivesUp(t *testing.T) {
	for _, ignored := range [][2]string{{"0", "0"}, {"3", "2"}, {"-1", "2"}, {"one", "2"}, {"0", ""}} {
		refusedScaleUp(t, autoscaled(ignored[0], ignored[1])).wantAnnotated(mapi.GiveUpAnnotation)
	}
	f := refusedScaleUp(t, autoscaled("1", "2"))
	f.wantAnnotated(mapi.GiveUpAnnotation, "m1")
	f.Set.Annotations = nil
	f.rest()
	f.wantAnnotated(mapi.GiveUpAnnotation)
}

func TestAMachineThatNoAutoscalerRemovesIsReplaced(t *testing.T) {
	f := refusedScaleUp(t, autoscaled("0", "5"))
	// The wait begins when the Machine fails, which a slow last launch can delay.
	f.wait(time.Hour)
	f.giveUp("m1")
	if plan := f.pass(); !plan.Idle() || plan.Requeue != autoscalerPatience {
		t.Fatalf("it plans %+v, and looks again in %s", plan.Step, plan.Requeue)
	}
	f.wait(autoscalerPatience)
	if step := f.stepWithoutPolicy(); len(step.Delete) != 1 || len(step.Create) != 1 {
		t.Errorf("without a policy, it plans %+v", step)
	}
	f.rest()
	f.wantDeleted("m1")
	f.wantCreated(3)
}

func TestATemplateCopiedFromAMachineGivesNothingUp(t *testing.T) {
	f := newFixture(t, 0, policySpec{SyncNodeMetadata: true})
	f.template().Annotations = map[string]string{mapi.GiveUpAnnotation: "x", mapi.NoScaleDownAnnotation: "true"}
	f.scale(1)
	f.run(f.join)
	f.wantAnnotated(mapi.GiveUpAnnotation)
	f.wantAnnotated(mapi.NoScaleDownAnnotation)
}

func TestScaleDownIsForbiddenOnlyWhileARolloutNeedsTheRoom(t *testing.T) {
	rolling := func(prepare ...func(*fixture)) *fixture {
		f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, prepare...)
		newImage(f)
		f.rest()
		return f
	}
	rolling().wantAnnotated(mapi.NoScaleDownAnnotation)

	f := rolling(autoscaled("0", "5"))
	f.wantAnnotated(mapi.NoScaleDownAnnotation, "m0", "m1", "m2")
	if step := f.stepWithoutPolicy(); len(step.Delete) != 1 {
		t.Fatalf("without a policy, it plans %+v", step)
	}
	f.wait(time.Hour)
	f.rest()
	f.wantAnnotated(mapi.NoScaleDownAnnotation)

	f.join("m2")
	f.rest()
	f.wantAnnotated(mapi.NoScaleDownAnnotation, "m1", "m2")
	if step := f.stepWithoutPolicy(); len(step.Patch) != 2 {
		t.Fatalf("without a policy, it plans %+v", step)
	}
	f.Leaving = nil
	f.run(f.join)
	f.wantAnnotated(mapi.NoScaleDownAnnotation)
}

func TestARolloutWhoseNodeIsNeverReadyAllowsScaleDown(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, autoscaled("0", "5"))
	newImage(f)
	f.rest()
	f.join("m2")
	f.setNode("m2", corev1.NodeReady, corev1.ConditionFalse)
	f.setCondition("m2", conditions.False(conditions.Ready, conditions.NodeNotReady, "no network plugin"))
	f.wait(time.Hour)
	f.rest()
	f.wantAnnotated(mapi.NoScaleDownAnnotation)
}

func TestAQuotaThatTheSetIsAboutToFreeIsWaitedFor(t *testing.T) {
	f := newFixture(t, 3, policySpec{}, autoscaled("0", "5"))
	f.remove("m0")
	f.rest()
	f.refuse("m3", cloud.Quota)
	f.rest()
	f.wantAnnotated(mapi.GiveUpAnnotation)
	f.wait(quotaPatience)
	f.rest()
	f.wantAnnotated(mapi.GiveUpAnnotation, "m3")
}

func TestARefusedRolloutWithOneSlowDrainCostsOnlyItsUnavailability(t *testing.T) {
	f := newFixture(t, 8, policySpec{Rollout: rollout("1", "1")}, autoscaled("0", "20"))
	newImage(f)
	f.rest()
	f.join("m8")
	f.rest()
	for range 10 {
		// A budget blocks the first drain, which takes the surge's room. The other drains end.
		f.Leaving = f.Leaving[:1]
		f.rest()
		for _, name := range f.starting() {
			f.refuse(name, cloud.NoCapacity)
		}
		f.rest()
		for _, name := range f.starting() {
			if f.machine(name).Annotations[mapi.GiveUpAnnotation] != "" {
				f.giveUp(name)
				f.annotate(name, mapi.DeleteAnnotation, "now")
				f.scale(*f.Set.Spec.Replicas - 1)
				f.rest()
			}
		}
		f.wait(time.Minute)
	}
	if got := *f.Set.Spec.Replicas; got != 7 {
		t.Fatalf("the replicas went from 8 to %d, and the set deleted %v", got, f.deleted)
	}
}
