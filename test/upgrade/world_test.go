package upgrade

import (
	"fmt"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// world is one story's tenant.
type world struct {
	*harness.Tenant
	t *testing.T
}

// start runs a controller whose waits for the clouds are seconds, where the defaults are minutes.
// It gives only flags that every version knows.
func (w world) start(flags ...string) {
	w.t.Helper()
	haste := []string{"--leader-elect=false", "--poll-interval=250ms", "--send-window=10s", "--settle-period=5s",
		"--absence-hold=2s"}
	w.StartMusterAsShipped(append(haste, flags...)...)
}

// onEachCloud returns a Machine for each cloud. They are not yet created.
func (w world) onEachCloud(role string) (machines []*machinev1.Machine) {
	for _, cloud := range harness.Clouds {
		machines = append(machines, w.Machine(cloud, role+"-"+string(cloud)))
	}
	return machines
}

func (w world) create(machines ...*machinev1.Machine) []*machinev1.Machine {
	w.t.Helper()
	for _, m := range machines {
		w.Create(m)
	}
	return machines
}

func (w world) record(m *machinev1.Machine) launchrecord.Record {
	w.t.Helper()
	value, found := m.Annotations[launchrecord.Annotation]
	if !found {
		return launchrecord.Record{}
	}
	record, err := launchrecord.Decode(value)
	must(w.t, err)
	return record
}

func (w world) awaitStage(stage launchrecord.Stage, machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Await(m, "to be "+string(stage), func() bool { return w.record(m).Stage == stage })
	}
}

// requireStage reads Machines, and checks that the fixture holds what its story says.
func (w world) requireStage(stage launchrecord.Stage, machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		if w.Get(m); w.record(m).Stage != stage {
			w.t.Fatalf("%s was stored as %q, want %q", m.Name, w.record(m).Stage, stage)
		}
	}
}

func isReady(m *machinev1.Machine) bool {
	return conditions.Get(m.Status.Conditions, conditions.Ready).Status == corev1.ConditionTrue
}

func (w world) awaitReady(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Await(m, "to be Ready", func() bool { return isReady(m) })
	}
}

func (w world) awaitLaunches(want int) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%d launches", want), func() error {
		if got := len(w.Instances()); got < want {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

// requireLaunches counts the launches of both versions together.
func (w world) requireLaunches(want int) {
	w.t.Helper()
	if got := len(w.Instances()); got != want {
		w.t.Fatalf("%d instances have been launched, want %d", got, want)
	}
}

// requireKept requires each Machine to be the same object, not deleted, with a running instance.
func (w world) requireKept(machines ...*machinev1.Machine) {
	w.t.Helper()
	live := w.LiveInstances()
	for _, m := range machines {
		now := m.DeepCopy()
		w.Get(now)
		providerID := ptr.Deref(m.Spec.ProviderID, "")
		runs := slices.ContainsFunc(live, func(i cloudsim.Instance) bool {
			return i.ProviderID == providerID && i.State(time.Now()) == cloudsim.Running
		})
		if now.UID != m.UID || now.DeletionTimestamp != nil || ptr.Deref(now.Spec.ProviderID, "") != providerID ||
			!runs {
			w.t.Fatalf("%s has not kept its instance %s, which runs: %v. It is %+v", m.Name, providerID, runs, now)
		}
	}
}

// requireCleanEnd deletes Machines, and requires that their records led to all that was made for them.
func (w world) requireCleanEnd(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Delete(m)
	}
	for _, m := range machines {
		w.AwaitGone(m)
	}
	if live, side := w.LiveInstances(), w.SideResources(); len(live)+len(side) > 0 {
		w.t.Fatalf("leaked %d instances and the side resources %v", len(live), side)
	}
}

func (w world) machines() (machines []*machinev1.Machine) {
	w.t.Helper()
	for _, m := range w.Machines() {
		machines = append(machines, &m)
	}
	return machines
}

func (w world) budgetOf(m *machinev1.Machine) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: m.Name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)),
			Selector:     &metav1.LabelSelector{MatchLabels: w.Pod(m.Name, "").Labels},
		},
	}
}

// guard blocks each Machine's drain with a pod of its name, until budgetOf it is deleted.
func (w world) guard(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		budget := w.budgetOf(m)
		w.Create(w.Pod(m.Name, m.Status.NodeRef.Name), budget)
		w.Await(budget, "to count its pod", func() bool { return budget.Status.CurrentHealthy == 1 })
	}
}
