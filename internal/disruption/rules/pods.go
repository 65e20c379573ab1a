package rules

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

// Pods is what the pods on one Node mean for its Machine's deletion. The zero value says that they have not been read.
type Pods struct {
	Read bool
	// Workload is true if a workload's pod runs on the Node.
	Workload bool
	// Protection is that of the first pod that has one, or nil.
	Protection *mapi.Protection
	// Unevictable names a pod that its PodDisruptionBudget would not let go now, and that budget. It may be empty.
	Unevictable string
}

// A PodSurvey sums up pods by Node as they are read, so that they need not be kept.
type PodSurvey struct {
	now time.Time
	// spent has the PodDisruptionBudgets that allow no eviction, by namespace.
	spent  map[string][]spentPodBudget
	byNode map[string]Pods
}

type spentPodBudget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// NewPodSurvey returns a survey that has seen no pod.
func NewPodSurvey(budgets []policyv1.PodDisruptionBudget, now time.Time) *PodSurvey {
	s := &PodSurvey{now: now, spent: map[string][]spentPodBudget{}, byNode: map[string]Pods{}}
	for n := range budgets {
		b := &budgets[n]
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil &&
			b.Status.DisruptionsAllowed < 1 {
			s.spent[b.Namespace] = append(s.spent[b.Namespace], spentPodBudget{b, selector})
		}
	}
	return s
}

// Add counts a pod.
func (s *PodSurvey) Add(pod *corev1.Pod) {
	pods := s.byNode[pod.Spec.NodeName]
	if pods.Protection == nil {
		pods.Protection = mapi.PodProtection(pod, s.now)
	}
	if machinerules.IsWorkload(pod) {
		pods.Workload = true
		for _, b := range s.spent[pod.Namespace] {
			if pods.Unevictable == "" && b.holds(pod) {
				pods.Unevictable = "pod " + pod.Namespace + "/" + pod.Name + " under PodDisruptionBudget " + b.Name
			}
		}
	}
	s.byNode[pod.Spec.NodeName] = pods
}

// holds follows the API server, which evicts a pod that is pending or already leaving whatever its budget says.
func (b spentPodBudget) holds(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodPending && pod.DeletionTimestamp == nil &&
		b.selector.Matches(labels.Set(pod.Labels))
}

// On returns the sum of the pods that were added for a Node.
func (s *PodSurvey) On(node string) Pods {
	pods := s.byNode[node]
	pods.Read = true
	return pods
}
