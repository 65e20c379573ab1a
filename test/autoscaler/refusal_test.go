package autoscaler

import (
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// A choice is two empty sets that can hold the same pod, and an autoscaler with its default timing.
type choice struct {
	*world
	preferred, other *machinev1.MachineSet
}

func newChoice(t *testing.T, cloud cloudsim.Cloud) choice {
	t.Helper()
	w := newWorld(t, cloud)
	c := choice{w, w.scalableSet("preferred", w.offer.first, 0), w.scalableSet("other", w.offer.second, 0)}
	w.Create(c.preferred, c.other)
	w.startAutoscaler(openShift, []*machinev1.MachineSet{c.preferred, c.other})
	return c
}

func (c choice) requirePodRunsOn(set *machinev1.MachineSet, pod string) *machinev1.Machine {
	c.t.Helper()
	m := c.runPod(pod)
	if m.Labels[mapi.SetLabel] != set.Name {
		c.t.Fatalf("the pod runs on %s, want a Machine of %s", m.Name, set.Name)
	}
	return m
}

// requireFailover requires a new pod to run on the other set after one attempt on the preferred set, which
// keeps the Machines that it had.
func (c choice) requireFailover(had int32) {
	c.t.Helper()
	c.requirePodRunsOn(c.other, "app")
	created := c.machines.first(func(*machinev1.Machine) bool { return true })
	for name, failed := range c.machines.first(mapi.GivenUp) {
		c.t.Logf("Muster gave up the refused Machine after %.1f s", failed.seen.Sub(created[name].seen).Seconds())
	}
	c.awaitSize(c.preferred, had)
	c.awaitSize(c.other, 1)
	c.requireMade(c.preferred, int(had)+1)
	c.requireMade(c.other, 1)
	if evicted := c.pods.first(isEvicted); len(evicted) > 0 {
		c.t.Errorf("%d pods lost their Node", len(evicted))
	}
	c.requireNoLeak()
}

// requireNoLeak deletes the sets, and requires that nothing is left in the cloud.
func (c choice) requireNoLeak() {
	c.t.Helper()
	c.Delete(c.preferred, c.other)
	c.Eventually("the cloud to be empty", func() error {
		machines, instances, resources := c.Machines(), c.LiveInstances(), c.SideResources()
		if len(machines)+len(instances)+len(resources) > 0 {
			return fmt.Errorf("%d Machines, %d instances and %v are left", len(machines), len(instances), resources)
		}
		return nil
	})
}

func TestRefusedSetGivesWay(t *testing.T) {
	t.Parallel()
	for _, cloud := range harness.Clouds {
		for _, refusal := range []cloudsim.FaultKind{cloudsim.NoQuota, cloudsim.NoCapacity, cloudsim.LateFailure} {
			t.Run(fmt.Sprintf("%s/%s", cloud, refusal), func(t *testing.T) {
				c := newChoice(t, cloud)
				c.Inject(cloudsim.Fault{Kind: refusal, Type: c.offer.first})
				c.requireFailover(0)
			})
		}
	}
}

func TestRefusedSetKeepsItsNode(t *testing.T) {
	c := newChoice(t, cloudsim.AWS)
	c.requirePodRunsOn(c.preferred, "earlier")
	c.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota, Type: c.offer.first})
	c.requireFailover(1)
}

func TestHealthCheckLeavesTheRefusedMachineToTheAutoscaler(t *testing.T) {
	c := newChoice(t, cloudsim.AWS)
	c.Create(&machinev1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "all"},
		Spec: machinev1.MachineHealthCheckSpec{UnhealthyConditions: []machinev1.UnhealthyCondition{
			{
				Type:    corev1.NodeReady,
				Status:  corev1.ConditionUnknown,
				Timeout: metav1.Duration{Duration: 5 * time.Minute},
			},
		}},
	})
	c.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota, Type: c.offer.first})
	c.requireFailover(0)
}

func TestReplaceFailedLeavesTheRefusedMachineToTheAutoscaler(t *testing.T) {
	c := newChoice(t, cloudsim.AWS)
	c.createPolicy(c.preferred, v1alpha1.MachineSetPolicySpec{ReplaceFailed: true})
	c.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: c.offer.first})
	c.requireFailover(0)
}

func TestFallbackComesBeforeAnotherSet(t *testing.T) {
	c := newChoice(t, cloudsim.AWS)
	c.createPolicy(c.preferred,
		v1alpha1.MachineSetPolicySpec{Fallback: &v1alpha1.Fallback{InstanceTypes: []string{c.offer.third}}})
	c.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: c.offer.first})
	m := c.requirePodRunsOn(c.preferred, "earlier")
	if got := c.Instance(m.Name).Type; got != c.offer.third {
		t.Errorf("the pod runs on %s, want the fallback %s", got, c.offer.third)
	}
	c.requireMade(c.other, 0)

	c.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: c.offer.third})
	c.requireFailover(1)
}
