package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/takeover"
	"github.com/muster/muster/internal/tools/report"
)

const (
	// originalDeployment runs the original's controllers.
	originalDeployment = "machine-api-controllers"
	// originalControllers is how many Leases the original holds: one each for Machines, sets, health checks and Nodes.
	originalControllers = 4
	// healthCheckLease is the one that stays free where a feature gate turns the original's health checks off.
	healthCheckLease = "cluster-api-provider-healthcheck-leader"
	// originalPatience is how long the original may take to notice that its Leases are free. It looks every 26 to 57 s.
	originalPatience = 90 * time.Second
	// mostWaits is how many unsettled objects are shown at a time.
	mostWaits = 10
)

type handbackCommand struct {
	changeOfHands
	force bool
}

func newHandback() *cobra.Command {
	var h handbackCommand
	cmd := &cobra.Command{
		Use:   "handback",
		Short: "Hand the Machines back to the original",
		Long: `Hand the Machines back to the original. No instance is touched.

Muster works on until no launch or deletion is under way and every tag is complete. It then
stops and frees the Leases, and this command removes what would mislead the original. A run
that was interrupted can be repeated, and muster takeover undoes it.`,
		Example: `  muster handback --dry-run
  muster handback`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return h.run(cmd, h.steps) },
	}
	h.addFlags(cmd, "show what the hand-back would wait for and remove, and change nothing")
	cmd.Flags().BoolVar(&h.force, "force", false,
		"do not wait for unsettled Machines or a ready original; instances may then leak")
	return cmd
}

func (h *handbackCommand) steps(ctx context.Context) error {
	l, err := h.read(ctx)
	if err != nil {
		return err
	}
	if err := h.checkOriginal(ctx, l); err != nil {
		return err
	}
	h.warnOfLimits(ctx)
	if h.dryRun {
		return h.describe(ctx, l)
	}
	if err := h.stopMuster(ctx, l); err != nil {
		return err
	}
	if err = h.removeLeftovers(ctx); err == nil {
		err = h.awaitOriginal(ctx)
	}
	switch {
	case err == nil:
		return h.warnOfLosses(ctx)
	case errors.Is(err, errReplaced):
		return err
	case ctx.Err() != nil:
		return h.unfinishedError(ctx, "; Muster has handed back, and the original may not lead yet: run this again")
	}
	return fmt.Errorf("%w; Muster has handed back: run this again to finish", err)
}

// checkOriginal refuses a hand-back that would leave the Machines to nobody.
func (h *handbackCommand) checkOriginal(ctx context.Context, l leadership) error {
	if len(l.musters)+len(l.others) == 0 {
		return fmt.Errorf("namespace %s has none of the Leases, so there is nothing to hand back", h.store.Namespace)
	}
	if h.force || !l.musterHolds() {
		return nil
	}
	var deployment appsv1.Deployment
	err := h.store.Client.Get(
		ctx,
		client.ObjectKey{Namespace: h.store.Namespace, Name: originalDeployment},
		&deployment,
	)
	switch name := "deployments.apps/" + originalDeployment; {
	case apierrors.IsNotFound(err) && l.Version == 0:
		return fmt.Errorf("there is no original to hand back to: Muster never took over, and there is no %s", name)
	case apierrors.IsNotFound(err):
		h.warn("Cannot tell whether the original runs, because there is no %s.", name)
	case err != nil:
		return fmt.Errorf("cannot tell whether the original runs: %w", err)
	case deployment.Status.ReadyReplicas == 0 && !l.taking():
		return fmt.Errorf("%s has no ready pod, so nothing would run the Machines; start it first", name)
	}
	return nil
}

func (h *handbackCommand) describe(ctx context.Context, l leadership) error {
	if l.musterHolds() && !h.force {
		waits, err := h.unsettled(ctx)
		if err != nil {
			return err
		}
		h.out.line(plainSpan("Would wait until Muster has seen every tag complete, and nothing is unsettled. "+
			"Unsettled now: %d", len(waits)))
		h.printList(waits)
	}
	if l.musterHolds() {
		h.out.line(plainSpan("Would have Muster stop and free the Leases:"))
		h.printHolders(l.musters)
	} else {
		h.out.line(plainSpan("Muster does not hold the Leases. Would record that it is not to lead."))
	}
	if err := h.removeLeftovers(ctx); err != nil {
		return err
	}
	return h.warnOfPolicies(ctx)
}

// unsettled is what the objects alone say. Only the leader knows about tags.
func (h *handbackCommand) unsettled(ctx context.Context) ([]string, error) {
	return takeover.Unsettled(ctx, h.store.Client, h.store.Namespace, func(*machinev1.Machine) bool { return true })
}

func (h *handbackCommand) printList(lines []string) {
	for _, line := range lines {
		h.out.line(plainSpan("  %s", line))
	}
}

// stopMuster returns once the Record says that the original is to lead, and Muster does not hold all the Leases.
func (h *handbackCommand) stopMuster(ctx context.Context, l leadership) error {
	if l.Leader == takeover.Original && l.Request.Stage == takeover.HandedBack && !l.musterHolds() {
		return nil
	}
	id, asked := rand.Text(), time.Now()
	_, err := h.store.Edit(ctx, func(r *takeover.Record) {
		r.Request = takeover.Request{ID: id, Stage: takeover.HandbackAsked, Force: h.force}
	})
	if err != nil {
		return err
	}
	err = h.follow(ctx, func(l leadership) (bool, error) {
		switch {
		case l.Request.ID != id:
			return false, errReplaced
		case len(l.others) > 0:
			// Whether Muster has freed the Leases or the original has resumed, no Muster acts. Leases that are
			// missing prove nothing, because a leader creates them again.
			record, err := h.store.Edit(ctx, func(r *takeover.Record) {
				if r.Request.ID == id {
					r.NoteHandedBack()
				}
			})
			return record.Request.ID == id, err
		}
		h.showSettling(l, time.Since(asked) > answerPatience)
		return false, nil
	})
	if err == nil {
		h.progress("Muster has stopped")
		return nil
	}
	withdrawn := h.withdraw(ctx, id, takeover.HandbackAsked, takeover.Settling)
	switch {
	case ctx.Err() == nil:
		return err
	case withdrawn:
		return h.unfinishedError(ctx, "; the request is withdrawn, and Muster keeps the Leases")
	}
	return h.unfinishedError(ctx, "; the hand-back may go on: run this again to finish it")
}

func (h *handbackCommand) showSettling(l leadership, overdue bool) {
	lines := []string{"Asking Muster to hand back"}
	if l.Request.Stage == takeover.HandbackAsked && overdue {
		lines = append(lines, "No Muster has answered. If none runs, the original resumes once the Leases run out")
	}
	waits := l.Request.Waits
	for _, wait := range waits[:min(len(waits), mostWaits)] {
		lines = append(lines, "Waiting for "+wait)
	}
	if len(waits) > mostWaits {
		lines = append(lines, "Waiting for more; --dry-run lists them")
	}
	h.progress(lines...)
}

func (h *handbackCommand) removeLeftovers(ctx context.Context) error {
	for _, leftover := range takeover.Leftovers {
		objects, err := leftover.Find(ctx, h.store.Client, h.store.Namespace)
		if err != nil {
			return err
		}
		what := fmt.Sprintf("%s from %d of the %s", leftover.What, len(objects), leftover.Resource)
		switch {
		case len(objects) == 0:
		case h.dryRun:
			h.out.line(plainSpan("Would remove %s.", what))
		default:
			h.progress("Removing " + what)
			if err := leftover.Remove(ctx, h.store.Client, objects); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *handbackCommand) awaitOriginal(ctx context.Context) error {
	freed := time.Now()
	return h.follow(ctx, func(l leadership) (bool, error) {
		held := slices.DeleteFunc(l.others, func(lease *coordinationv1.Lease) bool { return holderOf(lease) == "" })
		checksHealth := slices.ContainsFunc(held, func(lease *coordinationv1.Lease) bool {
			return lease.Name == healthCheckLease
		})
		switch {
		case l.Leader == takeover.Muster || l.taking():
			return false, errReplaced
		case len(held) >= originalControllers:
		case time.Since(freed) < originalPatience:
			h.progress("Waiting for the original to take its Leases, which can take a minute")
			return false, nil
		case len(held) == originalControllers-1 && !checksHealth:
			h.warn("Nobody holds %s/%s, so no health check repairs a Machine.", leaseResource, healthCheckLease)
		default:
			h.progress(fmt.Sprintf("The original holds only %d of its %d Leases. Check deployments.apps/%s, "+
				"or go back with muster takeover", len(held), originalControllers, originalDeployment))
			return false, nil
		}
		h.out.line(levelSpan(report.Healthy, "The original leads."))
		h.printHolders(held)
		return true, nil
	})
}

// warnOfLosses names what the original does not take care of.
func (h *handbackCommand) warnOfLosses(ctx context.Context) error {
	unsettled, err := h.unsettled(ctx)
	if err != nil {
		return err
	}
	if len(unsettled) > 0 {
		h.warn("These are not settled. Once the original is done with them, look for leaks with muster audit --cloud:")
		h.printList(unsettled)
	}
	return h.warnOfPolicies(ctx)
}

func (h *handbackCommand) warnOfPolicies(ctx context.Context) error {
	var policies v1alpha1.MachineSetPolicyList
	err := h.store.Client.List(ctx, &policies, client.InNamespace(h.store.Namespace))
	if err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("list machinesetpolicies.muster.dev: %w", err)
	}
	for _, policy := range policies.Items {
		h.warn("The original ignores machinesetpolicies.muster.dev/%s, whose status stops changing.", policy.Name)
	}
	return nil
}
