package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// unobservedAfter is how long a controller may take to notice a change before the command says that none has.
const unobservedAfter = 10 * time.Second

// stallTimeout is how long a stall must last to end the wait. Even one refused write shows as a stall until
// the controller tries again.
const stallTimeout = 5 * time.Second

// A rolloutWatch follows one set's rollout.
type rolloutWatch struct {
	*rolloutFeeds
	set      *machinev1.MachineSet
	selector labels.Selector
	printer  *progressPrinter
	// endsAtCanary is true if a canary that is ready to be promoted ends the wait.
	endsAtCanary bool

	// lastCurrent is when the policy's status last described the present specs.
	lastCurrent time.Time
	// lagReported is true once the user has been told that the status lags behind.
	lagReported bool
	// stalledSince is when the present stall was first seen, or zero.
	stalledSince time.Time
	// policy is the latest copy whose status described the present specs.
	policy *v1alpha1.MachineSetPolicy
	// progress is nil while the policy's status lags behind.
	progress *report.Progress
	// sawMarks is true once a Machine of the set has been seen marked for replacement.
	sawMarks bool
	// ended is true once the wait has succeeded, and failure is why it has failed.
	ended   bool
	failure error
}

// refresh takes the latest policy from the feeds, and measures the rollout's progress.
func (w *rolloutWatch) refresh() error {
	w.progress = nil
	set, exists := w.sets.latest(w.set)
	if !exists {
		return fmt.Errorf("MachineSet %s was deleted", w.set.Name)
	}
	policy, _ := w.policies.Get(client.ObjectKeyFromObject(set))
	if err := requirePolicy(set, policy); err != nil {
		return err
	}
	if err := checkRolloutInForce(set, policy); err != nil {
		return err
	}
	machines := machinesOf(set, w.selector, w.machines.Sorted())
	marked := slices.ContainsFunc(machinesetrules.Members(set, machines), isMarked)
	w.sawMarks = w.sawMarks || marked
	if statusLags(set, policy, marked) {
		return nil
	}
	idle := policy.Spec.Rollout == nil && !report.RolloutUnderWay(policy)
	followedWithoutRollout := w.policy != nil && w.policy.Spec.Rollout == nil
	followedReplacements := w.sawMarks || followedWithoutRollout
	if idle && policy.Status.Outdated > 0 && !followedReplacements {
		// Nothing will ever replace those Machines, so success would mislead whoever has changed the template.
		return requireRollout(set, policy)
	}
	now := time.Now()
	w.policy = policy
	w.lastCurrent, w.lagReported = now, false
	w.progress = new(w.reporter.RolloutProgress(set, policy, machines, w.nodes.byName(), now))
	if idle {
		w.progress.Done = policy.Status.Available >= policy.Status.Desired
	}
	return nil
}

func isMarked(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, mapi.ReplaceAnnotation)
}

// statusLags reports whether a policy's status has yet to take in a change. A mark on a Machine and a promotion are
// changes too, though they raise no generation.
func statusLags(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy, marked bool) bool {
	promoted := policy.Status.Canary != "" && !awaitsPromotion(policy)
	markUnseen := marked && !report.RolloutUnderWay(policy)
	return !report.StatusIsCurrent(set, policy) || promoted || markUnseen
}

const unobserved = "no controller has acted on the latest change: check that Muster runs, and watches this namespace"

func (w *rolloutWatch) step() error {
	if err := w.refresh(); w.progress == nil {
		w.stalledSince = time.Time{}
		if err == nil && !w.lagReported && time.Since(w.lastCurrent) >= unobservedAfter {
			w.lagReported = true
			w.printer.note(w.printer.label + "Waiting, because " + unobserved + ".")
		}
		return err
	}
	switch err := w.stallError(); {
	case err == nil:
		w.stalledSince = time.Time{}
	case w.stalledSince.IsZero():
		w.stalledSince = time.Now()
		return nil
	case time.Since(w.stalledSince) < stallTimeout:
		return nil
	default:
		return err
	}
	w.printer.show(*w.progress)
	switch state := w.state(); {
	case state == rolloutComplete:
		w.ended = true
		w.printComplete()
	case state == rolloutCanaryReady && w.endsAtCanary:
		w.ended = true
		w.printer.clearBar()
		w.printer.out.line(levelSpan(report.Healthy, fmt.Sprintf("The canary of %s is ready.", w.set.Name)))
	}
	return w.printer.out.err
}

// printOnce prints the rollout's progress without waiting, and fails if the rollout has stalled.
func (w *rolloutWatch) printOnce() error {
	if err := w.refresh(); err != nil {
		return err
	}
	out, state := w.printer.out, w.state()
	switch state {
	case rolloutUnknown:
		out.line(plainSpan("The rollout of %s is not known yet, because %s.", w.set.Name, unobserved))
		return out.err
	case rolloutComplete:
		w.printComplete()
		return out.err
	}
	s := w.summary()
	out.line(span{text: w.printer.label}, levelSpan(s.Level, s.Headline), plainSpan(": %s", w.progress))
	if state == rolloutHeld || state == rolloutCanaryReady {
		// The line above has the counts that the message starts with.
		_, cause, _ := strings.Cut(s.Detail, " updated and available; ")
		out.line(plainSpan("  %s", cmp.Or(cause, s.Detail)))
	}
	return errors.Join(out.err, w.stallError())
}

// summary describes the rollout while it is under way, and otherwise the whole policy.
func (w *rolloutWatch) summary() report.Summary {
	if report.RolloutUnderWay(w.policy) {
		return report.Rollout(w.policy)
	}
	return report.Policy(w.policy)
}

// stallError returns why waiting longer would not help, or nil.
func (w *rolloutWatch) stallError() error {
	if w.progress.Done {
		return nil
	}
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

func (w *rolloutWatch) printComplete() {
	w.printer.clearBar()
	status := w.policy.Status
	text := fmt.Sprintf("MachineSet %s is up to date: %d of %d updated and available", w.set.Name,
		status.UpdatedAvailable, status.Desired)
	if w.policy.Spec.Rollout == nil && status.Outdated > 0 {
		text = fmt.Sprintf("MachineSet %s has no Machine due for replacement. It has no spec.rollout, so it keeps "+
			"%d that the template has left behind", w.set.Name, status.Outdated)
	} else if status.Fallback > 0 {
		text += fmt.Sprintf(", %d as a fallback", status.Fallback)
	}
	w.printer.out.line(levelSpan(report.Healthy, text+"."))
	if older := report.OlderImages(w.policy); older != "" {
		w.printer.out.line(levelSpan(report.Warning, asInvoked(w.printer.cmd, older)))
	}
}

func (w *rolloutWatch) lastSeen() string {
	if w.policy == nil || w.lagReported {
		return "; " + unobserved
	}
	return w.printer.lastSeen()
}
