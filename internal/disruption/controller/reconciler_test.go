package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
)

type budget = v1alpha1.MachineDisruptionBudget

// A cluster is one namespace, and a Reconciler for it.
type cluster struct {
	testing.TB
	r        *Reconciler
	now      time.Time
	budgets  []*budget
	machines []*machinev1.Machine
	nodes    []*corev1.Node
	ledger   *corev1.ConfigMap

	ledgerErr, patchErr error
	fleetReads, writes  int
	events              []string
}

func newCluster(t testing.TB, size int) *cluster {
	c := &cluster{TB: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	for n := range size {
		name := fmt.Sprint("m", n)
		id := "aws:///zone/i-" + name
		c.machines = append(c.machines, &machinev1.Machine{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)},
			Spec:       machinev1.MachineSpec{ProviderID: &id},
		})
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: id}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c.nodes = append(c.nodes, node)
	}
	c.restart()
	return c
}

func (c *cluster) restart() {
	c.r = &Reconciler{
		API: c, Budgets: c, Now: func() time.Time { return c.now }, Metrics: NewMetrics(),
		Ledger: func(context.Context, string) (*corev1.ConfigMap, error) { return c.ledger, c.ledgerErr },
	}
}

func (c *cluster) MachineSets(context.Context, string) ([]*machinev1.MachineSet, error) {
	return nil, nil
}
func (c *cluster) Nodes(context.Context) ([]*corev1.Node, error) { return c.nodes, nil }
func (c *cluster) Budgets(context.Context, string) rules.Budgets {
	return rules.Budgets{Items: c.budgets}
}
func (c *cluster) Event(_ runtime.Object, _, _, message string) { c.events = append(c.events, message) }

func (c *cluster) Machines(context.Context, string, labels.Selector) ([]*machinev1.Machine, error) {
	c.fleetReads++
	return c.machines, nil
}

func (c *cluster) PatchBudgetStatus(_ context.Context, from, to *budget) error {
	if c.patchErr == nil {
		c.budgets[slices.Index(c.budgets, from)] = to
		c.writes++
	}
	return c.patchErr
}

func (c *cluster) addBudget(name, limit string) {
	b := &budget{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	b.Spec.MaxDisrupted = new(intstr.Parse(limit))
	c.budgets = append(c.budgets, b)
}

func (c *cluster) pass() time.Duration {
	c.Helper()
	requeue, err := c.r.Reconcile(c.Context(), loop.Key{Namespace: "ns"})
	if err != nil {
		c.Fatal(err)
	}
	return requeue
}

// wantSeries compares every series, in the order of their names and without the prefix muster_.
func (c *cluster) wantSeries(want string) {
	c.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c.r.Metrics)
	families, err := registry.Gather()
	var series []string
	for _, f := range families {
		for _, m := range f.GetMetric() {
			series = append(
				series,
				fmt.Sprintf("%s=%v", strings.TrimPrefix(f.GetName(), "muster_"), m.GetGauge().GetValue()),
			)
		}
	}
	if got := strings.Join(series, " "); err != nil || got != want {
		c.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func (c *cluster) wakes(kind schema.GroupVersionKind, change loop.Change) (woken bool) {
	for _, w := range c.r.Controller().Watches {
		if w.Kind == kind {
			_ = w.Notify(c.Context(), change, func(key loop.Key, _ time.Duration) { woken = key.Namespace == "ns" })
		}
	}
	return woken
}

func TestStatusAndMetricsFollowTheFleetAndGoWithTheBudget(t *testing.T) {
	c := newCluster(t, 10)
	c.addBudget("b", "20%")
	c.nodes[0].Spec.Unschedulable = true
	c.pass()
	c.now = c.now.Add(time.Hour)
	c.restart()
	if requeue := c.pass(); requeue != 0 || c.writes != 1 {
		t.Errorf("a settled budget had %d writes, and a requeue of %s", c.writes, requeue)
	}
	c.wantSeries("budget_disrupted=1 budget_limit=2 budget_valid=1 budget_window_open=1")
	c.nodes[0].Spec.Unschedulable = false
	c.pass()
	if s := c.budgets[0].Status; s.Selected != 10 || *s.Limit != 2 || s.Disrupted != 0 {
		t.Errorf("got %+v", s)
	}
	c.budgets = nil
	c.pass()
	c.wantSeries("")
}

func TestEachFaultOfABudgetHasOneEvent(t *testing.T) {
	c := newCluster(t, 1)
	c.addBudget("b", "few")
	c.patchErr = apierrors.NewConflict(schema.GroupResource{}, "b", nil)
	c.pass()
	c.patchErr = nil
	c.pass()
	c.restart()
	c.machines = nil
	c.pass()
	c.wantSeries("budget_valid=0")
	for _, limit := range []string{"many", "1"} {
		c.budgets[0].Spec.MaxDisrupted = new(intstr.Parse(limit))
		c.pass()
	}
	if len(c.events) != 2 || !strings.Contains(c.events[0], "few") || !strings.Contains(c.events[1], "many") {
		t.Errorf("got %q", c.events)
	}
}

func TestARefusedWriteIsRetried(t *testing.T) {
	c := newCluster(t, 1)
	c.addBudget("b", "1")
	c.patchErr = errors.New("forbidden")
	if _, err := c.r.Reconcile(t.Context(), loop.Key{Namespace: "ns"}); !errors.Is(err, c.patchErr) {
		t.Errorf("got %v", err)
	}
}

func TestFreezeGaugeNeedsNoBudget(t *testing.T) {
	c := newCluster(t, 1)
	thawed := rules.Decode("ns", nil).WithFreeze(nil)
	c.ledger = rules.Decode("ns", thawed).WithFreeze(&rules.Freeze{Until: c.now.Add(time.Hour)})
	for _, change := range []loop.Change{{New: c.ledger}, {Old: thawed, New: c.ledger}, {Old: c.ledger, New: thawed}} {
		if !c.wakes(loop.Ledgers, change) {
			t.Errorf("no pass follows %+v", change)
		}
	}
	if requeue := c.pass(); requeue != time.Hour {
		t.Errorf("the next pass is in %s", requeue)
	}
	c.wantSeries("frozen=1")
	c.ledgerErr = errors.New("unreachable")
	if requeue := c.pass(); requeue != poll {
		t.Errorf("the next pass is in %s", requeue)
	}
	c.wantSeries("frozen=1")
	c.ledgerErr, c.now = nil, c.now.Add(time.Hour)
	c.pass()
	c.wantSeries("frozen=0")
	c.ledger = nil
	c.pass()
	c.wantSeries("")
}

func TestTheFleetCostsNothingWithoutABudget(t *testing.T) {
	c := newCluster(t, 1)
	node := c.nodes[0]
	heartbeat, cordoned, unready := node.DeepCopy(), node.DeepCopy(), node.DeepCopy()
	heartbeat.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(c.now)
	cordoned.Spec.Unschedulable = true
	unready.Status.Conditions[0].Status = corev1.ConditionUnknown
	woken := func() []bool {
		return []bool{
			c.wakes(loop.Machines, loop.Change{Old: c.machines[0]}), c.wakes(loop.Nodes, loop.Change{Old: node}),
			c.wakes(loop.Nodes, loop.Change{Old: node, New: cordoned}),
			c.wakes(loop.Nodes, loop.Change{Old: node, New: unready}),
		}
	}
	if c.pass(); c.fleetReads > 0 || slices.Contains(woken(), true) {
		t.Errorf("without a budget: %d reads, and wakes %v", c.fleetReads, woken())
	}
	c.addBudget("b", "1")
	if c.pass(); slices.Contains(woken(), false) || c.wakes(loop.Nodes, loop.Change{Old: node, New: heartbeat}) {
		t.Errorf("with a budget: wakes %v, or one for a heartbeat", woken())
	}
	c.budgets = nil
	if c.pass(); slices.Contains(woken(), true) {
		t.Errorf("after the budget has gone: wakes %v", woken())
	}
}

func BenchmarkPassOver5000Machines(b *testing.B) {
	c := newCluster(b, 5000)
	for _, name := range []string{"a", "b", "c"} {
		c.addBudget(name, "10%")
	}
	for b.Loop() {
		c.pass()
	}
}
