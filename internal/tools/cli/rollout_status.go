package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/report"
)

// unobservedAfter is how long a controller may take to notice a change before the command says that none has.
const unobservedAfter = 10 * time.Second

// stallTimeout is how long a stall must last to end the wait. Even one refused write shows as a stall until
// the controller tries again.
const stallTimeout = 5 * time.Second

// A rolloutWatch follows one set's rollout.
type rolloutWatch struct {
	set      *machinev1.MachineSet
	sets     feed[*machinev1.MachineSet]
	policies feed[*v1alpha1.MachineSetPolicy]
	machines feed[*machinev1.Machine]
	selector labels.Selector
	nodes    nodeFeed
	reporter *report.Reporter
	printer  *progressPrinter

	// lastCurrent is when the policy's status last described the present specs.
	lastCurrent time.Time
	// lagReported is true once the user has been told that the status lags behind.
	lagReported bool
	// stalledSince is when the present stall was first seen, or zero.
	stalledSince time.Time
	// policy is the latest copy whose status described the present specs.
	policy *v1alpha1.MachineSetPolicy
}

func (o *rolloutOptions) follow(
	ctx context.Context, c client.WithWatch, set *machinev1.MachineSet, p *progressPrinter,
) error {
	ctx, cancel := o.withTimeout(ctx)
	defer cancel()
	w := &rolloutWatch{set: set, reporter: newReporter(), printer: p, lastCurrent: time.Now()}
	err := w.load(ctx, c)
	if err == nil && !o.wait {
		return w.printOnce()
	}
	if err == nil {
		err = followAll(ctx, time.Second, p.note, w.step, w.sets, w.policies, w.machines, w.nodes)
	}
	p.clearBar()
	switch {
	case err == nil:
		return w.printComplete()
	case ctx.Err() != nil:
		return o.unfinishedError(ctx, fmt.Sprintf(", and the rollout of %s is not complete%s", set.Name, w.lastSeen()))
	}
	return err
}

func (w *rolloutWatch) load(ctx context.Context, c client.WithWatch) error {
	var err error
	if w.selector, err = machinesetrules.Selector(w.set); err != nil {
		return fmt.Errorf("MachineSet %s cannot roll until it is corrected: %w", w.set.Name, err)
	}
	w.sets = setResource.newFeed(c, w.set.Namespace)
	w.policies = policyResource.newFeed(c, w.set.Namespace)
	w.machines = machineResource.newFeed(c, w.set.Namespace)
	for _, load := range []func(context.Context) error{w.sets.Load, w.policies.Load, w.machines.Load} {
		if err := load(ctx); err != nil {
			return withAdvice(err)
		}
	}
	w.nodes, err = loadNodes(ctx, c)
	return err
}

// refresh takes the latest policy from the feeds and returns the rollout's progress. The progress is nil
// while the policy's status describes an earlier spec.
func (w *rolloutWatch) refresh() (*report.Progress, error) {
	set, exists := w.sets.latest(w.set)
	if !exists {
		return nil, fmt.Errorf("MachineSet %s was deleted", w.set.Name)
	}
	policy, _ := w.policies.Get(client.ObjectKeyFromObject(set))
	if err := requireRollout(set, policy); err != nil {
		return nil, err
	}
	if err := checkRolloutInForce(set, policy); err != nil || !report.StatusIsCurrent(set, policy) {
		return nil, err
	}
	now := time.Now()
	w.policy = policy
	w.lastCurrent, w.lagReported = now, false
	machines := machinesOf(set, w.selector, w.machines.Sorted())
	return new(w.reporter.RolloutProgress(set, policy, machines, w.nodes.byName(), now)), nil
}

const unobserved = "no controller has acted on the latest change: check that Muster runs, and watches this namespace"

func (w *rolloutWatch) step() (done bool, err error) {
	progress, err := w.refresh()
	if progress == nil {
		w.stalledSince = time.Time{}
		if err == nil && !w.lagReported && time.Since(w.lastCurrent) >= unobservedAfter {
			w.lagReported = true
			w.printer.note("Waiting, because " + unobserved + ".")
		}
		return false, err
	}
	switch err := w.stallError(); {
	case err == nil:
		w.stalledSince = time.Time{}
	case w.stalledSince.IsZero():
		w.stalledSince = time.Now()
		return false, nil
	case time.Since(w.stalledSince) < stallTimeout:
		return false, nil
	default:
		return false, err
	}
	w.printer.show(*progress)
	return progress.Done, w.printer.out.err
}

// printOnce prints the rollout's progress without waiting, and fails if the rollout has stalled.
func (w *rolloutWatch) printOnce() error {
	progress, err := w.refresh()
	out := w.printer.out
	switch {
	case err != nil:
		return err
	case progress == nil:
		out.line(plainSpan("The rollout of %s is not known yet, because %s.", w.set.Name, unobserved))
		return out.err
	case progress.Done:
		return w.printComplete()
	}
	s := report.Rollout(w.policy)
	if !report.RolloutUnderWay(w.policy) {
		s = report.Policy(w.policy)
	}
	out.line(levelSpan(s.Level, s.Headline), plainSpan(": %s", progress))
	return errors.Join(out.err, w.stallError())
}

// stallError returns why waiting longer would not help, or nil.
func (w *rolloutWatch) stallError() error {
	status := w.policy.Status
	s := report.Policy(w.policy)
	cannotScale := status.Stuck > 0 || s.Reason == v1alpha1.ReasonScalingFailed
	if !report.RolloutUnderWay(w.policy) && status.UpdatedAvailable < status.Desired && cannotScale {
		return fmt.Errorf("MachineSet %s matches its template, but does not work: %s\n%s", w.set.Name,
			report.Printable(s.Detail), asInvoked(w.printer.cmd, s.Advice))
	}
	s = report.Rollout(w.policy)
	if s.Reason != v1alpha1.ReasonRolloutStalled {
		return nil
	}
	return fmt.Errorf("the rollout of %s has stalled: %s\n%s", w.set.Name, report.Printable(s.Detail),
		asInvoked(w.printer.cmd, s.Advice))
}

func (w *rolloutWatch) printComplete() error {
	status := w.policy.Status
	text := fmt.Sprintf("MachineSet %s is up to date: %d of %d updated and available", w.set.Name,
		status.UpdatedAvailable, status.Desired)
	if status.Fallback > 0 {
		text += fmt.Sprintf(", %d as a fallback", status.Fallback)
	}
	w.printer.out.line(levelSpan(report.Healthy, text+"."))
	if older := report.OlderImages(w.policy); older != "" {
		w.printer.out.line(levelSpan(report.Warning, asInvoked(w.printer.cmd, older)))
	}
	return w.printer.out.err
}

func (w *rolloutWatch) lastSeen() string {
	if w.policy == nil || w.lagReported {
		return "; " + unobserved
	}
	return w.printer.lastSeen()
}
