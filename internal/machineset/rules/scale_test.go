package rules

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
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

func TestCapacityKeepsTheUsersLabels(t *testing.T) {
	for have, want := range map[string]string{
		"":                                 "kubernetes.io/arch=arm64",
		"a=b":                              "a=b,kubernetes.io/arch=arm64",
		"a=b,kubernetes.io/arch=amd64,c=d": "a=b,kubernetes.io/arch=arm64,c=d",
	} {
		got := WithCapacity(map[string]string{LabelsAnnotation: have}, cloud.Shape{VCPUs: 4, MemoryMiB: 16384, Arch: "arm64"})
		if got[LabelsAnnotation] != want || got[CPUAnnotation] != "4" || got[MemoryAnnotation] != "16384" {
			t.Errorf("from %q: %v", have, got)
		}
	}
}
