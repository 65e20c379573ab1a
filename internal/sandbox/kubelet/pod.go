package kubelet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/sandbox/kubelet/marker"
)

func (f *fleet) syncPod(ctx context.Context, key string) error {
	object, exists, err := f.pods.GetByKey(key)
	if !exists {
		return err
	}
	pod := object.(*corev1.Pod)
	k := f.running(pod.Spec.NodeName)
	switch {
	case k == nil:
	case pod.DeletionTimestamp != nil:
		err = f.stopPod(ctx, key, pod)
	case pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed:
		err = f.runPod(ctx, k, pod)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (f *fleet) runPod(ctx context.Context, k *kubelet, old *corev1.Pod) error {
	pod := old.DeepCopy()
	status := &pod.Status
	status.Phase, status.HostIP = corev1.PodRunning, k.instance.PrivateIP
	status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}
	status.InitContainerStatuses = containerStatuses(pod.Spec.InitContainers, corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: *status.StartTime,
			FinishedAt: *status.StartTime},
	})
	status.ContainerStatuses = containerStatuses(pod.Spec.Containers, corev1.ContainerState{
		Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime},
	})
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady} {
		setCondition(status, kind, corev1.ConditionTrue)
	}
	setCondition(status, corev1.PodReady, readiness(pod))
	if equality.Semantic.DeepEqual(old.Status, pod.Status) {
		return nil
	}
	_, err := f.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func containerStatuses(containers []corev1.Container, state corev1.ContainerState) []corev1.ContainerStatus {
	var statuses []corev1.ContainerStatus
	for _, c := range containers {
		statuses = append(statuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: state, Ready: true, Started: new(state.Running != nil),
		})
	}
	return statuses
}

// readiness returns True unless one of the pod's readiness gates is not met.
func readiness(pod *corev1.Pod) corev1.ConditionStatus {
	for _, gate := range pod.Spec.ReadinessGates {
		open := func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}
		if !slices.ContainsFunc(pod.Status.Conditions, open) {
			return corev1.ConditionFalse
		}
	}
	return corev1.ConditionTrue
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, value corev1.ConditionStatus) {
	c := corev1.PodCondition{Type: kind, Status: value, LastTransitionTime: metav1.Now()}
	n := slices.IndexFunc(status.Conditions, func(old corev1.PodCondition) bool { return old.Type == kind })
	if n < 0 {
		status.Conditions = append(status.Conditions, c)
	} else if status.Conditions[n].Status != value {
		status.Conditions[n] = c
	}
}

// stopPod confirms a graceful deletion once the pod has had its time to stop.
func (f *fleet) stopPod(ctx context.Context, key string, pod *corev1.Pod) error {
	if pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0 {
		return nil // Only finalizers keep the pod.
	}
	if value, slow := pod.Annotations[marker.TerminationTime]; slow {
		takes, err := time.ParseDuration(value)
		if err != nil {
			klog.FromContext(ctx).Error(err, "The pod stops at once", "pod", key, "annotation", marker.TerminationTime)
		}
		grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		asked := pod.DeletionTimestamp.Add(-grace)
		if left := time.Until(asked.Add(min(takes, grace))); left > 0 {
			f.podQueue.AddAfter(key, left)
			return nil
		}
	}
	return f.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}
