package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/shadow"
)

func TestABudgetReportsItsUseAndAForecastStaysWithinIt(t *testing.T) {
	w := newWorld(t)
	budget := &v1alpha1.MachineDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "all"}}
	budget.Spec.MaxDisrupted = new(intstr.FromString("50%"))
	awaitStatus := func(reason string, selected, disrupted int32) {
		t.Helper()
		w.Await(budget, "to report "+reason, func() bool {
			s := budget.Status
			c := meta.FindStatusCondition(s.Conditions, v1alpha1.DisruptionAllowed)
			return c != nil && c.Reason == reason && s.Selected == selected && s.Disrupted == disrupted
		})
	}
	w.Create(budget)
	muster := w.StartMuster()
	awaitStatus(v1alpha1.ReasonNoMachinesSelected, 0, 0)

	var sets []governed
	for _, name := range []string{"a", "b"} {
		set := w.MachineSet(cloudsim.AWS, name, 1)
		sets = append(sets, w.govern(cloudsim.AWS, set, v1alpha1.MachineSetPolicySpec{
			Rollout: &v1alpha1.Rollout{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))},
		}))
		w.Create(set)
	}
	sets[0].settle()
	node := w.AwaitNode(sets[1].settle()[0].Status.NodeRef.Name, corev1.ConditionTrue)
	w.Update(node, func() { node.Spec.Unschedulable = true })
	awaitStatus(conditions.BudgetSpent, 2, 1)
	w.Update(node, func() { node.Spec.Unschedulable = false })
	awaitStatus(v1alpha1.ReasonAllowed, 2, 0)

	muster.Stop()
	for _, g := range sets {
		w.Update(g.policy, func() { g.policy.Spec.Rollout.Restart = "now" })
	}
	requireHeld := func(deletions int, by string) {
		t.Helper()
		report := w.preflight()
		w.requireForecast(report, shadow.DeleteMachine, deletions)
		if !slices.ContainsFunc(report.NotChecked, func(line string) bool { return strings.Contains(line, by) }) {
			t.Errorf("want a wait for %q, got\n%s", by, report.Text())
		}
	}
	requireHeld(1, "MachineDisruptionBudget all allows 1 at once")
	w.Create(disruptionrules.Decode(w.Namespace, nil).WithFreeze(&disruptionrules.Freeze{Reason: "an incident"}))
	requireHeld(0, "an incident")
}
