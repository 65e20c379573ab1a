package autoscaler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const rolloutReplicas = 2

// eagerScaleDown makes the autoscaler remove an empty Node within seconds, and not after ten minutes.
var eagerScaleDown = []string{
	"--scan-interval=2s", "--scale-down-unneeded-time=5s", "--scale-down-delay-after-add=0s",
	"--unremovable-node-recheck-timeout=2s", "--node-delete-delay-after-taint=1s",
}

// A rollout is a set whose Nodes are all full, and whose policy allows no Machine to be unavailable.
type rollout struct {
	*world
	set    *machinev1.MachineSet
	policy *v1alpha1.MachineSetPolicy
	app    *appsv1.Deployment
	// idle is a set that cannot run the pods. Its Node shows when the autoscaler removes empty Nodes.
	idle *machinev1.MachineSet
}

func newRollout(t *testing.T, minReadySeconds int32) rollout {
	t.Helper()
	w := newWorld(t, cloudsim.AWS)
	r := rollout{
		world: w, set: w.scalableSet("rolling", w.offer.first, rolloutReplicas),
		idle: w.scalableSet("idle", w.offer.first, 0), app: w.workload("app", rolloutReplicas),
	}
	r.set.Spec.MinReadySeconds = minReadySeconds
	r.idle.Spec.Template.Spec.Labels = nil
	r.policy = w.createPolicy(r.set, v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{
		MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
	}})
	w.Create(r.set, r.idle)
	w.awaitSize(r.set, rolloutReplicas)
	w.Create(r.app)
	w.awaitPods(r.app)
	w.startAutoscaler(openShift, []*machinev1.MachineSet{r.set, r.idle}, eagerScaleDown...)
	return r
}

// start changes the template, and waits for the first new Machine.
func (r rollout) start() {
	r.t.Helper()
	r.Update(r.set, func() { r.setType(r.set, r.offer.second) })
	r.Eventually("a new Machine", func() error {
		if len(r.machines.first(func(*machinev1.Machine) bool { return true })) <= rolloutReplicas {
			return errors.New("there is none")
		}
		return nil
	})
}

func (r rollout) isNew(m *machinev1.Machine) bool {
	return m.Labels[mapi.InstanceTypeLabel] == r.offer.second
}

// awaitScaleDownElsewhere waits until the autoscaler has removed an empty Node that is younger than the
// rollout's first new Node. By then it would have removed that one too.
func (r rollout) awaitScaleDownElsewhere() {
	r.t.Helper()
	r.Eventually("a new Node", func() error {
		if len(
			r.machines.first(func(m *machinev1.Machine) bool { return r.isNew(m) && m.Status.NodeRef != nil }),
		) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	r.Update(r.idle, func() { r.idle.Spec.Replicas = new(int32(1)) })
	r.awaitSize(r.idle, 0)
}

// requireHarmlessEnd waits for the rollout to end. It requires that no pod waited for a Node, that each
// Machine was replaced once, and that the autoscaler can then shrink the set.
func (r rollout) requireHarmlessEnd() {
	r.t.Helper()
	r.Eventually("the old Machines to go", func() error {
		for _, m := range r.Machines() {
			if !r.isNew(&m) {
				return fmt.Errorf("%s is not of the new type", m.Name)
			}
		}
		return nil
	})
	r.awaitSize(r.set, rolloutReplicas)
	r.awaitPods(r.app)
	if waited := r.pods.first(isUnschedulable); len(waited) > 0 {
		r.t.Errorf("there was no Node for %v", slices.Sorted(maps.Keys(waited)))
	}
	r.requireMade(r.set, 2*rolloutReplicas)

	r.Update(r.app, func() { r.app.Spec.Replicas = new(int32(0)) })
	r.awaitSize(r.set, 0)
}

func TestNewNodeOutlastsMinReadySeconds(t *testing.T) {
	r := newRollout(t, 30)
	r.start()
	r.awaitScaleDownElsewhere()
	r.requireHarmlessEnd()
}

func TestNewNodeOutlastsAPause(t *testing.T) {
	r := newRollout(t, 0)
	// The first new Machine cannot launch until the rollout is paused.
	r.Inject(cloudsim.Fault{Kind: cloudsim.Throttle, Action: "RunInstances"})
	r.start()
	r.Update(r.policy, func() { r.policy.Spec.Rollout.Paused = true })
	r.ClearFaults()
	r.awaitScaleDownElsewhere()
	r.Update(r.policy, func() { r.policy.Spec.Rollout.Paused = false })
	r.requireHarmlessEnd()
}

func TestNewNodeOutlastsABlockedDrain(t *testing.T) {
	r := newRollout(t, 0)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "app"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)), Selector: r.app.Spec.Selector,
		},
	}
	r.Create(budget)
	r.Await(budget, "to count its pods", func() bool { return budget.Status.CurrentHealthy == rolloutReplicas })
	r.start()
	r.awaitScaleDownElsewhere()
	if evicted := r.pods.first(isEvicted); len(evicted) > 0 {
		t.Fatalf("the budget did not protect %v", slices.Sorted(maps.Keys(evicted)))
	}
	r.Delete(budget)
	r.requireHarmlessEnd()
}
