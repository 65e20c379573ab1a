package rules

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A PodAction is what a drain does with one pod.
type PodAction int

// The actions of a drain.
const (
	// Evict asks for the pod's eviction, which honours disruption budgets.
	Evict PodAction = iota
	// Await waits for the pod to finish shutting down.
	Await
	// Keep leaves the pod on the Node, with its volumes.
	Keep
	// CountAsGone is for a deleted pod whose end no kubelet will confirm.
	CountAsGone
	// EvictWithoutWaiting is for a pod that arrived after the cordon. Its replacement may arrive too, so the drain
	// needs only the consent of the pod's disruption budget, and does not wait for the pod to stop.
	EvictWithoutWaiting
)

// ActionFor returns what a round of a drain does with a pod. daemon is true if the pod's DaemonSet still exists, and so
// would only put the pod back.
func ActionFor(pod *corev1.Pod, daemon bool, drain Call) PodAction {
	atCordon := drain.LastRound.PodsAtCordon
	arrivedAfterCordon := atCordon != nil && !slices.Contains(atCordon, pod.UID)
	switch {
	case isMirrorPod(pod), daemon && !finished(pod):
		return Keep
	case arrivedAfterCordon && countsForBudget(pod):
		return EvictWithoutWaiting
	case arrivedAfterCordon:
		return Keep
	case pod.DeletionTimestamp == nil:
		return Evict
	case drain.NodeDead:
		return CountAsGone
	}
	return Await
}

// ProtectionRefusal says why a drain must neither evict a pod nor end while the pod runs. It is empty for most pods.
func ProtectionRefusal(pod *corev1.Pod, drain Call) string {
	protection := mapi.PodProtection(pod, drain.Now)
	if protection == nil || !drain.SparesProtected {
		return ""
	}
	protection.On = "it"
	return protection.String()
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isMirrorPod(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// IsWorkload reports whether a pod would have to move if its Node went.
func IsWorkload(pod *corev1.Pod) bool {
	return !finished(pod) && pod.DeletionTimestamp == nil && DaemonSetOf(pod) == "" && !isMirrorPod(pod)
}

func countsForBudget(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
}

// ToleratesCordon reports whether a pod, or its replacement, can be scheduled to a Node that has been drained. A
// disruption budget then counts that pod as healthy, although the pod will end with the Node.
func ToleratesCordon(pod *corev1.Pod) bool {
	return tolerates(pod, cordonTaint) && IsWorkload(pod)
}

// CouldRunOn reports whether a pod could move to a Node. The Node must be working, and its labels and taints must
// suit the pod.
func CouldRunOn(pod *corev1.Pod, node *corev1.Node) bool {
	untolerated := func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, t)
	}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // The API server has validated the terms.
	return matches && node.Name != pod.Spec.NodeName && !node.Spec.Unschedulable && node.DeletionTimestamp == nil &&
		conditions.NodeIsReady(node) && !slices.ContainsFunc(node.Spec.Taints, untolerated)
}

// DaemonSetOf returns the name of the DaemonSet that controls a pod, or "".
func DaemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner.Name
	}
	return ""
}

// PVCNamesOf returns the names of a pod's PersistentVolumeClaims.
func PVCNamesOf(pod *corev1.Pod) []string {
	var names []string
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			names = append(names, pod.Name+"-"+v.Name)
		}
	}
	return names
}
