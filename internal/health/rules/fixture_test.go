package rules

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// A ward is a namespace on a fake clock, with one set and one check. Plans are
// applied to it, and nothing but its objects lasts from one pass to the next.
type ward struct {
	*testing.T
	HealthInput
	set   *machinev1.MachineSet
	check *machinev1.MachineHealthCheck
	// neverJoin keeps new Machines from getting Nodes.
	neverJoin bool
	born      int
	// deleted lists the Machines that were remediated, and deletedAt when.
	deleted   []string
	deletedAt []time.Time
}

// newWard's Machines are m0, m1 and so on, and are a day old.
func newWard(t *testing.T, size int32) *ward {
	w := &ward{T: t, set: &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "set", UID: "set"}}}
	w.Config, w.Now = DefaultHealthConfig, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	w.Started, w.set.Spec.Replicas, w.Sets = w.Now, &size, []*machinev1.MachineSet{w.set}
	w.check = w.addCheck("workers", 5*time.Minute)
	for range size {
		w.addMachine()
	}
	w.Now = w.Now.Add(24 * time.Hour)
	return w
}

func (w *ward) addCheck(name string, timeout time.Duration) *machinev1.MachineHealthCheck {
	c := &machinev1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name),
		Annotations: map[string]string{}}}
	c.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: timeout}},
	}
	w.Checks = append(w.Checks, Check{MachineHealthCheck: c})
	return c
}

func (w *ward) addMachine() *machinev1.Machine {
	m := mapi.NewMachine(w.set)
	m.Name, m.CreationTimestamp = fmt.Sprint("m", w.born), metav1.NewTime(w.Now)
	m.UID, m.Spec.ProviderID, m.Labels, m.Annotations = types.UID(m.Name), new(
		"id:"+m.Name), map[string]string{}, map[string]string{}
	w.born++
	w.Machines = append(w.Machines, m)
	if !w.neverJoin {
		m.Status.NodeRef = &corev1.ObjectReference{Name: m.Name, UID: m.UID}
		w.Nodes = append(w.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: m.UID},
			Spec: corev1.NodeSpec{ProviderID: "id:" + m.Name}})
		w.setReady(len(w.Nodes)-1, corev1.ConditionTrue, 0)
	}
	return m
}

// setReady gives the nth Node ever made a status that began some time ago.
func (w *ward) setReady(n int, status corev1.ConditionStatus, ago time.Duration) {
	w.Nodes[n].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status,
		LastTransitionTime: metav1.NewTime(w.Now.Add(-ago))}}
}

// darken puts the first Nodes an hour past their last word.
func (w *ward) darken(count int) {
	for n := range count {
		w.setReady(n, corev1.ConditionUnknown, time.Hour)
	}
}

// unjoined adds a Machine that has been without a Node for a while.
func (w *ward) unjoined(age time.Duration) *machinev1.Machine {
	w.neverJoin = true
	m := w.addMachine()
	m.CreationTimestamp = metav1.NewTime(w.Now.Add(-age))
	return m
}

func (w *ward) say(m *machinev1.Machine, reason string) {
	conditions.Set(&m.Status.Conditions, conditions.False(conditions.Ready, reason, "because of "+reason), w.Now)
}

func (w *ward) fail(n int) { w.Machines[n].Status.Phase = new(machinev1.PhaseFailed) }

func (w *ward) reclaim(n int) {
	w.Machines[n].Labels[mapi.InterruptibleLabel] = ""
	w.say(w.Machines[n], conditions.InstanceStopped)
}

func (w *ward) giveNotice(n int) {
	w.Nodes[n].Status.Conditions = append(w.Nodes[n].Status.Conditions, corev1.NodeCondition{
		Type: conditions.NodeTerminating, Status: corev1.ConditionTrue,
		LastTransitionTime: metav1.NewTime(w.Now.Add(time.Minute)),
	})
}

func (w *ward) addSpotCheck() {
	w.addCheck("spot", 0).Spec.UnhealthyConditions[0] = machinev1.UnhealthyCondition{Type: conditions.NodeTerminating,
		Status: corev1.ConditionTrue}
}

// storedAfter returns what the next read finds, once a plan's ledger has been written.
func storedAfter(read disruptionrules.Stored, next *disruptionrules.Ledger) disruptionrules.Stored {
	if next == nil {
		return read
	}
	return disruptionrules.Decode("ns", read.ConfigMap(*next))
}

// pass applies one plan. The set replaces a deleted Machine a second later.
func (w *ward) pass() (plan HealthPlan, wrote bool) {
	plan = Heal(w.HealthInput)
	wrote = !plan.Idle() || len(plan.Sets) > 0
	w.Ledger = storedAfter(w.Ledger, plan.Ledger)
	for _, report := range plan.TakenOver {
		delete(report.Check.Annotations, disruptionrules.RecordAnnotation)
	}
	for _, report := range plan.Reports {
		wrote = wrote || !reflect.DeepEqual(report.Check.Status, report.Status)
		report.Check.Status = report.Status
	}
	for _, change := range plan.Sets {
		change.From.Status = change.To.Status
	}
	for _, remedy := range plan.Remedies {
		w.deleted, w.deletedAt = append(w.deleted, remedy.Machine.Name), append(w.deletedAt, w.Now)
		w.Machines = slices.DeleteFunc(w.Machines, func(m *machinev1.Machine) bool { return m == remedy.Machine })
	}
	if len(plan.Remedies) > 0 {
		w.Now = w.Now.Add(time.Second)
	}
	for range plan.Remedies {
		w.addMachine()
	}
	return plan, wrote
}

// run lets time pass, with a pass only after a write or when one was asked for.
func (w *ward) run(d time.Duration) {
	w.Helper()
	end := w.Now.Add(d)
	for range 1000 {
		plan, wrote := w.pass()
		switch next := w.Now.Add(plan.Recheck); {
		case wrote:
		case plan.Recheck == 0 || next.After(end):
			w.Now = sched.Later(w.Now, end)
			return
		default:
			w.Now = next
		}
	}
	w.Fatal("the checks never settle")
}

func (w *ward) wantDeleted(want int) {
	w.Helper()
	if len(w.deleted) != want {
		w.Fatalf("%v were remediated, want %d", w.deleted, want)
	}
}

// wantCondition takes "" for the reason of a condition that must be absent or plain.
func (w *ward) wantCondition(list []machinev1.Condition, t machinev1.ConditionType, reason, mention string) {
	w.Helper()
	if c := conditions.Get(list, t); c.Reason != reason || !strings.Contains(c.Message, mention) {
		w.Errorf("%s is %q: %s\nwant %q: %s", t, c.Reason, c.Message, reason, mention)
	}
}

func (w *ward) wantAllowed(reason, mention string) {
	w.Helper()
	w.wantCondition(w.check.Status.Conditions, machinev1.RemediationAllowedCondition, reason, mention)
}

// wantAtRest requires that nothing is left to write, to wait for or to remember.
func (w *ward) wantAtRest() {
	w.Helper()
	if plan, wrote := w.pass(); wrote || plan.Recheck != 0 || len(plan.Notices) > 0 || w.Ledger.Ledger.NeedsReview() {
		w.Errorf("not at rest: %+v with ledger %+v", plan, w.Ledger.Ledger)
	}
}
