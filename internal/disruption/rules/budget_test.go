package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

type budgetSpec = v1alpha1.MachineDisruptionBudgetSpec

func atMost(limit string) budgetSpec { return budgetSpec{MaxDisrupted: new(intstr.Parse(limit))} }

func (r *fixture) addBudget(name string, spec budgetSpec) {
	r.Budgets.Items = append(r.Budgets.Items,
		&v1alpha1.MachineDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

// want makes one request. An empty reason wants it allowed.
func (r *fixture) want(cause Cause, name, reason string, mentions ...string) {
	r.Helper()
	_, wait := r.pass(Request{Cause: cause}, name)
	if wait == nil {
		wait = &Wait{}
	}
	missing := func(word string) bool { return !strings.Contains(wait.Message, word) }
	if wait.Reason != reason || slices.ContainsFunc(mentions, missing) {
		r.Fatalf("%s of %s gets %+v, want %q with %q", cause, name, wait, reason, mentions)
	}
}

func (r *fixture) goDown(name string) {
	m := r.machine(name)
	m.Node.Status.Conditions[0].Status, m.Healthy = corev1.ConditionUnknown, false
}

// split deals the Machines out to sets of equal size, named s0, s1 and so on. Each has a surge of one.
func (r *fixture) split(sets int) {
	r.Sets = nil
	for n := range sets {
		r.Sets = append(r.Sets, &machinev1.MachineSet{
			ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint("s", n))},
			Spec:       machinev1.MachineSetSpec{Replicas: new(int32(len(r.Machines)/sets - 1))},
		})
	}
	for n, m := range r.Machines {
		owner := &m.OwnerReferences[0]
		owner.UID = r.Sets[n%sets].UID
		owner.Name, owner.Kind, owner.APIVersion = string(owner.UID), "MachineSet", machinev1.GroupVersion.String()
	}
}

func TestLimitRoundsDownButNeverToNone(t *testing.T) {
	for limit, want := range map[string]int{"10%": 1, "1%": 1, "25%": 4, "100%": 19, "3": 3, "0": 0, "0%": 0} {
		r := newFixture(t, 19)
		// A surge does not raise a percentage.
		r.join(r.Now)
		r.addBudget("b", atMost(limit))
		var names []string
		for _, m := range r.Machines {
			names = append(names, m.Name)
		}
		if got, _ := r.pass(Request{Cause: Rollout}, names...); got != want {
			t.Errorf("%s lets %d of 19 go, want %d", limit, got, want)
		}
	}
}

func TestBudgetCountsWhateverIsOutOfService(t *testing.T) {
	for name, disrupt := range map[string]func(*fixture){
		"claimed":  func(r *fixture) { r.want(HealthCheck, "m0", "") },
		"deleted":  func(r *fixture) { r.machine("m0").DeletionTimestamp = &metav1.Time{Time: r.Now} },
		"unready":  func(r *fixture) { r.goDown("m0") },
		"cordoned": func(r *fixture) { r.machine("m0").Node.Spec.Unschedulable = true },
		"lost":     func(r *fixture) { r.machine("m0").Lost = true },
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, 10)
			r.addBudget("lax", atMost("5"))
			r.addBudget("strict", atMost("1"))
			disrupt(r)
			r.want(Rollout, "m1", conditions.BudgetSpent, "strict", "Machine m0")
		})
	}
}

func TestBudgetIgnoresMachinesThatItDoesNotSelect(t *testing.T) {
	r := newFixture(t, 10)
	spec := atMost("1")
	spec.Selector.MatchLabels = map[string]string{"pool": "gpu"}
	r.addBudget("gpu", spec)
	r.machine("m1").Labels, r.machine("m2").Labels = spec.Selector.MatchLabels, spec.Selector.MatchLabels
	r.goDown("m0")
	r.want(Rollout, "m1", "")
	r.want(Rollout, "m1", "")
	r.want(Rollout, "m2", conditions.BudgetSpent)
	r.want(Rollout, "m3", "")
}

func TestPlaceStaysTakenUntilTheReplacementHasJoined(t *testing.T) {
	r := newFixture(t, 10)
	r.addBudget("b", atMost("1"))
	r.want(Rollout, "m0", "")
	r.remove("m0")
	for range 2 {
		r.wait(time.Hour)
		r.want(Rollout, "m1", conditions.BudgetSpent, "m0 is gone")
	}
	r.join(r.Now)
	r.want(Rollout, "m1", "")
}

func TestMachinesThatAreDownGoNoFasterThanTheBudget(t *testing.T) {
	r := newFixture(t, 10)
	r.addBudget("b", atMost("1"))
	r.goDown("m0")
	r.goDown("m1")
	r.want(Rollout, "m0", "")
	r.want(Rollout, "m1", conditions.BudgetSpent)
}

func TestOneZoneAtATime(t *testing.T) {
	r := newFixture(t, 6)
	for n, m := range r.Machines {
		m.Labels = map[string]string{mapi.ZoneLabel: "ab"[n%2:][:1]}
	}
	r.addBudget("b", budgetSpec{OneZoneAtATime: true})
	r.want(Rollout, "m0", "")
	r.want(Rollout, "m1", conditions.OtherZoneDisrupted, "zone a", "m0")
	r.want(Rollout, "m2", "")
}

func TestWhatAWindowHolds(t *testing.T) {
	nightly := []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}}
	r := newFixture(t, 10)
	r.addBudget("b", budgetSpec{Windows: nightly})
	for _, cause := range []Cause{Rollout, Replace, MaxAge, Evacuation, Return, Surge} {
		r.want(cause, "m0", conditions.OutsideWindow, "until 2030-01-02T02:00:00Z")
	}
	r.want(HealthCheck, "m1", "")

	r.Budgets.Items[0].Spec.Reasons = []v1alpha1.DisruptionReason{v1alpha1.ForRepair, v1alpha1.ForRebalance}
	r.want(Rollout, "m0", "")
	r.want(Rebalance, "m2", "")
	r.want(HealthCheck, "m3", conditions.OutsideWindow)
	r.machine("m4").Lost = true
	r.want(HealthCheck, "m4", "")
	r.wait(2 * time.Hour)
	r.want(HealthCheck, "m3", "")
}

func TestInvalidBudgetHoldsPlannedWorkOnly(t *testing.T) {
	badSelector := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Is"}}}
	for mention, budgets := range map[string]func(*fixture){
		"schedule": func(r *fixture) {
			r.addBudget("b", budgetSpec{Windows: []v1alpha1.Window{{Schedule: "soon", Duration: "1h"}}})
		},
		"selector":     func(r *fixture) { r.addBudget("b", budgetSpec{Selector: badSelector}) },
		"maxDisrupted": func(r *fixture) { r.addBudget("b", atMost("few")) },
		"forbidden":    func(r *fixture) { r.Budgets.Err = errors.New("forbidden") },
	} {
		r := newFixture(t, 10)
		budgets(r)
		r.want(Rollout, "m0", conditions.BudgetInvalid, mention)
		r.want(HealthCheck, "m0", "")
	}
}

func TestSetsTakeTurns(t *testing.T) {
	r := newFixture(t, 12)
	r.split(3)
	r.addBudget("b", atMost("1"))
	r.want(Rollout, "m0", "")
	r.want(Rollout, "m2", conditions.BudgetSpent)
	r.want(Rollout, "m1", conditions.BudgetSpent)
	r.remove("m0")
	r.want(Rollout, "m3", conditions.BudgetSpent, "turn of MachineSet s2")
	r.want(Rollout, "m1", conditions.BudgetSpent, "turn of MachineSet s2")
	r.want(Rollout, "m2", "")
	r.remove("m2")
	if got := New(r.Input).BudgetReports()[0].Waiting; !slices.Equal(got, []string{"s1", "s0"}) {
		t.Fatalf("the queue is %v", got)
	}
	// A set that stops asking does not keep its place.
	r.wait(turnLifetime / 2)
	r.want(Rollout, "m3", conditions.BudgetSpent, "turn of MachineSet s1")
	r.wait(turnLifetime / 2)
	r.want(Rollout, "m3", "")
}
