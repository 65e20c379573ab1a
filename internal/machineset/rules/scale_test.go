package rules

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func setOf(replicas int32, policy string) *machinev1.MachineSet {
	return &machinev1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Name: "set", UID: "set"},
		Spec:       machinev1.MachineSetSpec{Replicas: &replicas, DeletePolicy: policy},
	}
}

func TestBurstsAreBoundedAndADeletedSetCreatesNothing(t *testing.T) {
	set := setOf(5000, "")
	if step := Scale(ScaleInput{Set: set}); len(step.Create) != maxBurst {
		t.Errorf("it creates %d at once", len(step.Create))
	}
	set.DeletionTimestamp = &metav1.Time{}
	if step := Scale(ScaleInput{Set: set}); !step.Idle() {
		t.Errorf("a deleted set takes the step %+v", step)
	}
}
