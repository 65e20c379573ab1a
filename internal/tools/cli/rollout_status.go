package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/report"
)

// unobservedPatience is how long a controller may take to notice a change before
// the wait says that none has.
const unobservedPatience = 10 * time.Second

// stallPatience is how long a stall must last to end a wait. One refused write is a
// stall too, until it is tried again.
const stallPatience = 5 * time.Second

// A rolloutWatch is all that there is to know of one set's rollout.
type rolloutWatch struct {
	set      *machinev1.MachineSet
	sets     *feed[*machinev1.MachineSet]
	policies *feed[*v1alpha1.MachineSetPolicy]
	machines *feed[*machinev1.Machine]
	selector labels.Selector
	nodes    nodeFeed
	printer  *progressPrinter

	// observed is when the status was last current, and told that its lag has been mentioned.
	observed time.Time
	told     bool
	// stalled is when the present stall was first seen, or zero.
	stalled time.Time
	// policy is the last that was current.
	policy *v1alpha1.MachineSetPolicy
}

func (o *rolloutOptions) follow(
	ctx context.Context, c client.WithWatch, set *machinev1.MachineSet, p *progressPrinter,
) error {
	ctx, cancel := o.bound(ctx)
	defer cancel()
	w := &rolloutWatch{set: set, printer: p, observed: time.Now()}
	err := w.load(ctx, c)
	if err == nil && !o.wait {
		return w.once()
	}
	if err == nil {
		err = followAll(ctx, time.Second, p.note, w.step, w.sets, w.policies, w.machines, w.nodes)
	}
	p.close()
	switch {
	case err == nil:
		return w.conclude()
	case ctx.Err() != nil:
		return o.cutShort(ctx, fmt.Sprintf(", and the rollout of %s is not complete%s", set.Name, w.lastSeen()))
	}
	return err
}

func (w *rolloutWatch) load(ctx context.Context, c client.WithWatch) error {
	var err error
	if w.selector, err = machinesetrules.Selector(w.set); err != nil {
		return fmt.Errorf("MachineSet %s cannot roll until it is corrected: %w", w.set.Name, err)
	}
	scope := client.ListOptions{Namespace: w.set.Namespace}
	w.sets = &feed[*machinev1.MachineSet]{client: c, resource: setResource, options: scope}
	w.policies = &feed[*v1alpha1.MachineSetPolicy]{client: c, resource: policyResource, options: scope}
	w.machines = &feed[*machinev1.Machine]{client: c, resource: machineResource, options: scope}
	for _, load := range []func(context.Context) error{w.sets.load, w.policies.load, w.machines.load} {
		if err := load(ctx); err != nil {
			return adviseOn(err)
		}
	}
	w.nodes, err = loadNodes(ctx, c)
	return err
}

// look returns the progress, or nil while the status is about an earlier spec.
func (w *rolloutWatch) look() (*report.Progress, error) {
	sets := w.sets.items()
	n := slices.IndexFunc(sets, func(s *machinev1.MachineSet) bool { return s.UID == w.set.UID })
	if n < 0 {
		return nil, fmt.Errorf("MachineSet %s was deleted", w.set.Name)
	}
	set, policy := sets[n], policiesIn(optional[*v1alpha1.MachineSetPolicy]{w.policies})[client.ObjectKeyFromObject(w.set)]
	if err := rolls(set, policy); err != nil {
		return nil, err
	}
	if err := cannotRoll(set, policy); err != nil || !report.Current(set, policy) {
		return nil, err
	}
	w.policy, w.observed, w.told = policy, time.Now(), false
	return new(report.Rolling(set, policy, machinesOf(set, w.selector, w.machines.items()), w.nodes.byName(),
		time.Now())), nil
}

const unobserved = "no controller has acted on the latest change: check that Muster runs, and watches this namespace"

func (w *rolloutWatch) step() (done bool, err error) {
	progress, err := w.look()
	if progress == nil {
		w.stalled = time.Time{}
		if err == nil && !w.told && time.Since(w.observed) >= unobservedPatience {
			w.told = true
			w.printer.note("Waiting, because " + unobserved + ".")
		}
		return false, err
	}
	switch err := w.stall(); {
	case err == nil:
		w.stalled = time.Time{}
	case w.stalled.IsZero():
		w.stalled = time.Now()
		return false, nil
	case time.Since(w.stalled) < stallPatience:
		return false, nil
	default:
		return false, err
	}
	w.printer.show(*progress)
	return progress.Done, w.printer.out.err
}

// once prints where the rollout is, and fails only if it has stalled.
func (w *rolloutWatch) once() error {
	progress, err := w.look()
	out := w.printer.out
	switch {
	case err != nil:
		return err
	case progress == nil:
		out.line(plainSpan("The rollout of %s is not known yet, because %s.", w.set.Name, unobserved))
		return out.err
	case progress.Done:
		return w.conclude()
	}
	s := report.Rollout(w.policy)
	if !report.UnderWay(w.policy) {
		s = report.Policy(w.policy)
	}
	out.line(levelSpan(s.Level, s.Headline), plainSpan(": %s", progress))
	return errors.Join(out.err, w.stall())
}

func (w *rolloutWatch) stall() error {
	if status, s := w.policy.Status, report.Policy(w.policy); !report.UnderWay(w.policy) &&
		status.UpdatedAvailable < status.Desired &&
		(status.Stuck > 0 || s.Reason == v1alpha1.ReasonScalingFailed) {
		return fmt.Errorf("MachineSet %s matches its template, but does not work: %s\n%s", w.set.Name,
			report.Printable(s.Detail), asInvoked(w.printer.cmd, s.Advice))
	}
	s := report.Rollout(w.policy)
	if s.Reason != v1alpha1.ReasonRolloutStalled {
		return nil
	}
	return fmt.Errorf("the rollout of %s has stalled: %s\n%s", w.set.Name, report.Printable(s.Detail),
		asInvoked(w.printer.cmd, s.Advice))
}

func (w *rolloutWatch) conclude() error {
	status := w.policy.Status
	text := fmt.Sprintf("MachineSet %s is up to date: %d of %d updated and available", w.set.Name,
		status.UpdatedAvailable, status.Desired)
	if status.Fallback > 0 {
		text += fmt.Sprintf(", %d as a fallback", status.Fallback)
	}
	w.printer.out.line(levelSpan(report.Healthy, text+"."))
	return w.printer.out.err
}

func (w *rolloutWatch) lastSeen() string {
	if w.policy == nil || w.told {
		return "; " + unobserved
	}
	return w.printer.lastSeen()
}
