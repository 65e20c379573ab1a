package rules

import (
	"path"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster/muster/internal/mapi/conditions"
)

// Fate is what a drain does with one pod.
type Fate int

// The fates of a pod.
const (
	// Evict asks for its eviction, which honours disruption budgets.
	Evict Fate = iota
	// Await waits for it to finish shutting down.
	Await
	// Keep leaves it on the Node, with its volumes.
	Keep
	// Forget counts it as gone: it is deleted, and no kubelet will confirm that.
	Forget
	// Dismiss asks for its eviction and does not wait. It came in spite of the cordon, so
	// its replacement may too, and only its budget's consent matters.
	Dismiss
)

// FateOf returns a pod's fate. daemon says that a DaemonSet that still exists
// controls it, and would only put it back.
func FateOf(pod *corev1.Pod, daemon bool, drain Call) Fate {
	arrivedAfterCordon := drain.Residents != nil && !slices.Contains(drain.Residents, pod.UID)
	switch {
	case isMirror(pod) || daemon && !finished(pod):
		return Keep
	case arrivedAfterCordon && countsForBudget(pod):
		return Dismiss
	case arrivedAfterCordon:
		return Keep
	case pod.DeletionTimestamp == nil:
		return Evict
	case drain.NodeDead:
		return Forget
	}
	return Await
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isMirror(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// IsWorkload reports whether a pod would have to move if its Node went.
func IsWorkload(pod *corev1.Pod) bool {
	return !finished(pod) && pod.DeletionTimestamp == nil && DaemonSetOf(pod) == "" && !isMirror(pod)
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

// ToleratesCordon reports whether a pod, or its replacement, can land on a Node that has been
// drained. A budget then counts it as healthy, although it ends with that Node.
func ToleratesCordon(pod *corev1.Pod) bool {
	return tolerates(pod, cordonTaint) && IsWorkload(pod)
}

// CouldRunOn reports whether a working Node would take a pod, as far as its labels and taints tell.
func CouldRunOn(pod *corev1.Pod, node *corev1.Node) bool {
	repels := func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, t) }
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // The API server has validated the terms.
	return matches && node.Name != pod.Spec.NodeName && !node.Spec.Unschedulable && node.DeletionTimestamp == nil &&
		conditions.NodeIsReady(node) && !slices.ContainsFunc(node.Spec.Taints, repels)
}

// DaemonSetOf returns the name of the DaemonSet that controls a pod, or "".
func DaemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner.Name
	}
	return ""
}

// ClaimsOf returns the names of a pod's PersistentVolumeClaims.
func ClaimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			claims = append(claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			claims = append(claims, pod.Name+"-"+v.Name)
		}
	}
	return claims
}

// HandleOf returns the cloud's name for a volume that attaches to Nodes, or "".
func HandleOf(pv *corev1.PersistentVolume) string {
	switch source := pv.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		return source.CSI.VolumeHandle
	case source.AWSElasticBlockStore != nil:
		return path.Base(source.AWSElasticBlockStore.VolumeID)
	case source.AzureDisk != nil:
		return path.Base(source.AzureDisk.DataDiskURI)
	case source.GCEPersistentDisk != nil:
		return source.GCEPersistentDisk.PDName
	}
	return ""
}
