package rules

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func setOf(replicas int32, policy string) *machinev1.MachineSet {
	return &machinev1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Name: "set", UID: "set"},
		Spec: machinev1.MachineSetSpec{
			Replicas:     &replicas,
			DeletePolicy: policy,
			Selector:     metav1.LabelSelector{MatchLabels: map[string]string{"set": "set"}},
			Template: machinev1.MachineTemplateSpec{
				ObjectMeta: machinev1.ObjectMeta{Labels: map[string]string{"set": "set"}},
			},
		},
	}
}

func TestBurstsAreBoundedAndADeletedSetCreatesNothing(t *testing.T) {
	set := setOf(5000, "")
	if step := Decide(Input{Set: set}).Step; len(step.Create) != maxBurst {
		t.Errorf("it creates %d at once", len(step.Create))
	}
	set.DeletionTimestamp = &metav1.Time{}
	if step := Decide(Input{Set: set}).Step; !step.Idle() {
		t.Errorf("a deleted set takes the step %+v", step)
	}
}

func TestALargeSetLosesAThirdInAPassOrAHundredWithAPolicy(t *testing.T) {
	f := newFixture(t, 600, policySpec{})
	f.scale(1)
	if got := len(f.stepWithoutPolicy().Delete); got != 200 {
		t.Errorf("without a policy it deletes %d at once", got)
	}
	if got := len(Decide(f.Input).Step.Delete); got != 100 {
		t.Errorf("with a policy it deletes %d at once", got)
	}
}

func BenchmarkAScaleDownOfTenThousandMachinesWithoutAPolicy(b *testing.B) {
	f := newFixture(b, MaxReplicas, policySpec{})
	f.scale(1)
	for b.Loop() {
		f.stepWithoutPolicy()
	}
}
