package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestABudgetHoldsForPodsThatTolerateTheCordon(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set, pool := w.MachineSet(cloudsim.AWS, "set", 2), map[string]string{"pool": w.Namespace}
	set.Spec.Template.Spec.Labels = pool
	w.Create(set)
	for _, m := range w.awaitCount(2) {
		w.awaitReason(&m, conditions.NodeReady)
	}
	pod := w.Pod("agent", "")
	pod.Spec.NodeSelector, pod.Spec.Tolerations = pool, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	selector := &metav1.LabelSelector{MatchLabels: pod.Labels}
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: pod.ObjectMeta,
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: selector},
	}
	w.Create(budget, &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: selector,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}})
	w.Await(budget, "to count its pods", func() bool { return budget.Status.CurrentHealthy == 2 })

	w.scale(set, 0)
	last := &w.awaitCount(1)[0]
	w.awaitReason(last, conditions.DrainBlocked)
	w.Consistently("an instance to stay for the budget", 20*time.Second, func() error {
		if w.Get(last); len(w.LiveInstances()) == 0 {
			return errors.New("none does")
		}
		if reason := ready(last).Reason; reason != conditions.DrainBlocked && reason != conditions.Draining {
			return fmt.Errorf("the last Machine reports %s", reason)
		}
		return nil
	})
}
