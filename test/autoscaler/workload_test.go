package autoscaler

import (
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload returns a Deployment whose pods each fill a Node of the pool. It is not yet created.
func (w *world) workload(name string, replicas int32) *appsv1.Deployment {
	pod := w.Pod(name, "")
	pod.Spec.NodeSelector = map[string]string{poolLabel: "app"}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("3"), corev1.ResourceMemory: resource.MustParse("6Gi"),
	}
	return &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

func (w *world) awaitPods(app *appsv1.Deployment) {
	w.t.Helper()
	w.Await(app, "to have its pods", func() bool {
		return app.Status.ObservedGeneration == app.Generation && app.Status.ReadyReplicas == *app.Spec.Replicas
	})
}

// runPod runs one pod, logs how long it waited for a Node, and returns that Node's Machine. The wait is
// bounded by harness.Timeout, which is a fifth of the time for which the autoscaler waits for a Machine.
func (w *world) runPod(name string) *machinev1.Machine {
	w.t.Helper()
	app := w.workload(name, 1)
	w.Create(app)
	w.awaitPods(app)
	isOurs := func(p *corev1.Pod) bool { return p.Labels["app"] == name }
	var machine *machinev1.Machine
	w.Eventually("the pod's Machine", func() error {
		for pod, placed := range w.pods.first(func(p *corev1.Pod) bool { return isOurs(p) && p.Spec.NodeName != "" }) {
			for _, m := range w.machines.first(func(m *machinev1.Machine) bool {
				return m.Status.NodeRef != nil && m.Status.NodeRef.Name == placed.object.Spec.NodeName
			}) {
				machine = m.object
				w.t.Logf("pod %s was scheduled after %.0f s", name,
					placed.seen.Sub(w.pods.first(isOurs)[pod].seen).Seconds())
				return nil
			}
		}
		return fmt.Errorf("no Machine has the Node of %s", name)
	})
	return machine
}

func isUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

func isEvicted(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
