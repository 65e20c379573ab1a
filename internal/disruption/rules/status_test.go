package rules

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

// storeStatus gives the first budget its status, and reports whether that changed it.
func (r *fixture) storeStatus() bool {
	stored := &r.Budgets.Items[0].Status
	before := *stored
	*stored = New(r.Input).BudgetReports()[0].Status(r.Now)
	return !reflect.DeepEqual(before, *stored)
}

func (r *fixture) inTwoZones() {
	for n, m := range r.Machines {
		m.Labels = map[string]string{mapi.ZoneLabel: "ab"[n%2:][:1]}
	}
}

func TestBudgetStatus(t *testing.T) {
	windows := func(schedule string, open v1alpha1.Duration) budgetSpec {
		return budgetSpec{Windows: []v1alpha1.Window{{Schedule: schedule, Duration: open}}}
	}
	selecting := func(labels map[string]string) budgetSpec {
		return budgetSpec{Selector: metav1.LabelSelector{MatchLabels: labels}}
	}
	oneDown := func(r *fixture) { r.goDown("m0") }
	for name, c := range map[string]struct {
		spec    budgetSpec
		prepare func(*fixture)
		// want is the start of Accepted's reason, and DisruptionAllowed's status, reason and message.
		want      string
		changesIn time.Duration
	}{
		"room":  {atMost("30%"), oneDown, "InForce True Allowed: the budget has room for 2 more (0 being", 0},
		"spent": {atMost("1"), oneDown, "InForce False BudgetSpent", 0},
		"claimed": {
			atMost("1"), func(r *fixture) { r.want(Rollout, "m0", "") }, "InForce False BudgetSpent", claimLifetime,
		},
		"queued": {
			atMost("1"), func(r *fixture) { r.goDown("m0"); r.want(Rollout, "m1", "BudgetSpent") },
			"InForce False BudgetSpent", turnLifetime,
		},
		"closed":      {windows("0 2 * * *", "1h"), nil, "InForce False OutsideWindow", 2 * time.Hour},
		"open":        {windows("0 0 * * *", "3h"), nil, "InForce True Allowed", 3 * time.Hour},
		"always open": {windows("*/10 * * * *", "1h"), nil, "InForce True Allowed", 10 * time.Minute},
		"no match":    {selecting(map[string]string{"a": "b"}), nil, "NoMachinesSelected True NoMachinesSelected", 0},
		"invalid": {
			selecting(map[string]string{"a": "-", "b": "-", "c": "-"}), nil, "BudgetInvalid False BudgetInvalid", 0,
		},
		"two zones": {
			budgetSpec{OneZoneAtATime: true}, func(r *fixture) { r.inTwoZones(); r.goDown("m0"); r.goDown("m1") },
			"InForce False OtherZoneDisrupted", 0,
		},
		"frozen": {
			atMost("1"), func(r *fixture) { r.Stored.Freeze = &Freeze{Until: r.Now.Add(time.Hour)} },
			"InForce False Frozen", time.Hour,
		},
		"no ledger": {
			atMost("1"), func(r *fixture) { r.Stored.Err = errors.New("damaged") }, "InForce False LedgerUnavailable", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, 10)
			r.addBudget("b", c.spec)
			if c.prepare != nil {
				c.prepare(r)
			}
			r.storeStatus()
			list := r.Budgets.Items[0].Status.Conditions
			accepted := meta.FindStatusCondition(list, v1alpha1.Accepted)
			allowed := meta.FindStatusCondition(list, v1alpha1.DisruptionAllowed)
			got := fmt.Sprintf("%s %s %s: %s", accepted.Reason, allowed.Status, allowed.Reason, allowed.Message)
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if got := New(r.Input).ReportsChangeIn(); got != c.changesIn {
				t.Errorf("it changes in %s, want %s", got, c.changesIn)
			}
			for range 20 {
				if r.wait(time.Second); r.storeStatus() {
					t.Fatal("the status changed with time alone")
				}
			}
			if r.wait(c.changesIn); r.storeStatus() != (c.changesIn > 0 && name != "always open") {
				t.Errorf("after %s, the status is %+v", c.changesIn, r.Budgets.Items[0].Status)
			}
		})
	}
}

func TestStatusChangesWhenOnlyTheDisruptedZoneDoes(t *testing.T) {
	r := newFixture(t, 4)
	r.inTwoZones()
	r.addBudget("b", budgetSpec{OneZoneAtATime: true})
	r.machine("m0").Node.Spec.Unschedulable = true
	r.storeStatus()
	r.machine("m0").Node.Spec.Unschedulable, r.machine("m1").Node.Spec.Unschedulable = false, true
	if !r.storeStatus() {
		t.Error("nothing would wake a set that waits in zone b")
	}
}
