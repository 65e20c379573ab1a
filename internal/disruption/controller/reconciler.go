// Package controller reports on a namespace's MachineDisruptionBudgets and its freeze, in status and in metrics.
// Nothing is decided from those reports, because the gate counts for itself. But a change to a budget's status is
// what wakes the sets that wait for a place.
//
// Start with reconciler.go. watches.go says which changes bring a pass.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/ledger"
	"github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// API reads caches. The objects that it returns are shared, and must not be changed.
type API interface {
	MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	Nodes(ctx context.Context) ([]*corev1.Node, error)

	Event(object runtime.Object, eventType, reason, message string)
}

// Budgets reads budgets from a cache, and writes their status.
type Budgets interface {
	Budgets(ctx context.Context, namespace string) rules.Budgets
	// PatchBudgetStatus conflicts unless from is current.
	PatchBudgetStatus(ctx context.Context, from, to *v1alpha1.MachineDisruptionBudget) error
}

// poll is the time between passes while the ledger cannot be read.
const poll = 30 * time.Second

// Reconciler must make one pass at a time.
type Reconciler struct {
	API     API
	Budgets Budgets
	Ledger  ledger.Getter
	Now     func() time.Time
	Metrics *Metrics

	budgeted namespaceSet
}

// Reconcile makes one pass over the key's namespace. It returns the delay until the next pass, or zero.
func (r *Reconciler) Reconcile(ctx context.Context, key loop.Key) (time.Duration, error) {
	in, err := r.gather(ctx, key.Namespace)
	r.Metrics.observeFreeze(key.Namespace, in)
	if err != nil {
		return 0, err
	}
	gate := rules.New(in)
	reports := gate.BudgetReports()
	r.Metrics.observeBudgets(key.Namespace, reports)
	for _, report := range reports {
		err = errors.Join(err, r.writeStatus(ctx, report.Budget, report.Status(in.Now)))
	}
	if in.Stored.Err != nil {
		return sched.Sooner(gate.ReportsChangeIn(), poll), err
	}
	return gate.ReportsChangeIn(), err
}

// gather reads the fleet only if there is a budget. Budgets that cannot be read count as none, because their watch
// logs the cause and brings a pass when it ends.
func (r *Reconciler) gather(ctx context.Context, namespace string) (in rules.Input, err error) {
	in = rules.Input{
		Now: r.Now(), Stored: ledger.Read(ctx, r.Ledger, namespace), Budgets: r.Budgets.Budgets(ctx, namespace),
	}
	// This precedes the reads, so that a change which they miss brings another pass.
	r.budgeted.set(namespace, len(in.Budgets.Items) > 0)
	if len(in.Budgets.Items) == 0 {
		return in, nil
	}
	if in.Sets, err = r.API.MachineSets(ctx, namespace); err != nil {
		return in, fmt.Errorf("list MachineSets: %w", err)
	}
	machines, err := r.API.Machines(ctx, namespace, labels.Everything())
	if err != nil {
		return in, fmt.Errorf("list Machines: %w", err)
	}
	nodes, err := r.API.Nodes(ctx)
	if err != nil {
		return in, fmt.Errorf("list Nodes: %w", err)
	}
	index := mapi.IndexNodes(nodes...)
	in.Machines = make([]rules.Machine, len(machines))
	for n, m := range machines {
		in.Machines[n] = rules.Describe(m, index.NodeOf(m))
	}
	return in, nil
}

// writeStatus also records an event for a fault that the stored status does not show yet, so a restart repeats none.
func (r *Reconciler) writeStatus(
	ctx context.Context, from *v1alpha1.MachineDisruptionBudget, status v1alpha1.MachineDisruptionBudgetStatus,
) error {
	if equality.Semantic.DeepEqual(from.Status, status) {
		return nil
	}
	to := from.DeepCopy()
	to.Status = status
	if err := r.Budgets.PatchBudgetStatus(ctx, from, to); err != nil {
		return loop.IgnoreLostRace(fmt.Errorf("write the status of MachineDisruptionBudget %s: %w", from.Name, err))
	}
	before := meta.FindStatusCondition(from.Status.Conditions, v1alpha1.Accepted)
	after := meta.FindStatusCondition(status.Conditions, v1alpha1.Accepted)
	isNew := before == nil || before.Message != after.Message
	if after.Status == metav1.ConditionFalse && isNew {
		r.API.Event(to, corev1.EventTypeWarning, after.Reason, after.Message)
	}
	return nil
}
