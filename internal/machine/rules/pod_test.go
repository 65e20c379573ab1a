package rules

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyPodsThatWouldHaveToMoveAreWorkloads(t *testing.T) {
	ownedBy := func(kind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: "owner",
			Controller: new(true)}}}
	}
	for name, pod := range map[string]corev1.Pod{
		"workload, bare": {}, "workload, owned": {ObjectMeta: ownedBy("ReplicaSet")},
		"daemon":   {ObjectMeta: ownedBy("DaemonSet")},
		"mirror":   {ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"}}},
		"deleted":  {ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}},
		"finished": {Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
	} {
		if got := IsWorkload(&pod); got != strings.HasPrefix(name, "workload") {
			t.Errorf("%s counts as a workload: %t", name, got)
		}
	}
}
