package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/takeover"
	"github.com/muster/muster/internal/tools/report"
)

// checkPatience is how long a replica may take over its preflight, and then over taking the Leases.
const checkPatience = 5 * time.Minute

type takeoverCommand struct {
	changeOfHands
	// id is the request's. stage is its last stage, which it reached at since.
	id    string
	stage takeover.Stage
	since time.Time
}

func newTakeover() *cobra.Command {
	var t takeoverCommand
	cmd := &cobra.Command{
		Use:   "takeover",
		Short: "Have Muster take over from the original, which stays as a standby",
		Long: `Have a waiting Muster take the original's Leases, if preflight passes in Muster's own pod.

The original goes on working until it notices, and then restarts as a standby. That takes
about three minutes. A run that was interrupted can be repeated, and muster handback undoes it.`,
		Example: `  muster takeover --dry-run
  muster takeover`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.run(cmd, t.steps) },
	}
	t.addFlags(cmd, "show who holds the Leases and Muster's last preflight, and change nothing")
	return cmd
}

func (t *takeoverCommand) steps(ctx context.Context) error {
	l, err := t.read(ctx)
	switch {
	case err != nil:
		return err
	case len(l.musters)+len(l.others) == 0:
		return fmt.Errorf("namespace %s has none of the original's Leases, so there is nothing to take over; "+
			"there Muster leads as soon as it runs", t.store.Namespace)
	case l.musterHolds() && !l.taking():
		return t.keepLeading(ctx, l)
	case t.dryRun:
		return t.describe(l)
	case l.musterHolds() && l.Request.Stage == takeover.Taking:
		t.id = l.Request.ID
		t.progress("A take-over is under way already")
	default:
		t.id = rand.Text()
		_, err = t.store.Edit(ctx, func(r *takeover.Record) {
			r.Request = takeover.Request{ID: t.id, Stage: takeover.TakeoverAsked}
		})
		if err != nil {
			return err
		}
	}
	if err = t.follow(ctx, func(l leadership) (bool, error) { return t.step(ctx, l) }); err == nil {
		return nil
	}
	withdrawn := t.withdraw(ctx, t.id, takeover.TakeoverAsked, takeover.Checking, takeover.Passed, takeover.Confirmed)
	switch {
	case ctx.Err() == nil:
		return err
	case withdrawn:
		return t.unfinishedError(ctx, "; the request is withdrawn, and the original keeps its Leases")
	}
	return t.unfinishedError(ctx, "; the take-over goes on: run this again to follow it, or undo it with muster handback")
}

// keepLeading is the take-over by a Muster that has the Leases already. It cancels a hand-back that has not happened.
func (t *takeoverCommand) keepLeading(ctx context.Context, l leadership) error {
	t.out.line(plainSpan("Muster holds the Leases already, as %s.", holderOf(l.musters[0])))
	switch {
	case !l.Request.WantsHandback():
	case t.dryRun:
		t.out.line(plainSpan("Would cancel the hand-back that is waiting."))
	case t.withdraw(ctx, l.Request.ID, takeover.HandbackAsked, takeover.Settling):
		t.out.line(plainSpan("Cancelled the hand-back that was waiting."))
	default:
		return errors.New("a hand-back was waiting, and could not be cancelled; run this again")
	}
	return nil
}

func (t *takeoverCommand) describe(l leadership) error {
	if l.musterHolds() {
		t.out.line(plainSpan("A take-over is under way already. Would follow it."))
		return nil
	}
	t.out.line(plainSpan("Would ask Muster to run preflight again and, if it passes, to take the original's Leases:"))
	t.printHolders(l.others)
	if l.Preflight.AsOf.IsZero() {
		return errors.New("no waiting Muster has reported a preflight; " + noReplicaAdvice)
	}
	t.printPreflight(l.Preflight)
	if !l.Preflight.Passed {
		return errors.New("the last preflight failed, so the take-over would be refused unless that has been mended")
	}
	return nil
}

const noReplicaAdvice = "check that one runs in this namespace, without --shadow or --leader-elect=false, " +
	"and read its log"

func (t *takeoverCommand) printPreflight(p takeover.Preflight) {
	t.out.line(boldSpan(fmt.Sprintf("Preflight in %s, %s ago:", p.Replica, ageAt(p.AsOf, time.Now()))))
	for _, line := range p.Report {
		t.out.line(plainSpan("  %s", line))
	}
}

func (t *takeoverCommand) step(ctx context.Context, l leadership) (done bool, err error) {
	request := l.Request
	if request.ID != t.id {
		return false, errors.New("another run of muster takeover or muster handback has replaced this request")
	}
	entered := request.Stage != t.stage
	if entered {
		t.stage, t.since = request.Stage, time.Now()
	}
	switch request.Stage {
	case takeover.TakeoverAsked:
		t.progress("Asking a waiting Muster to run preflight")
		if time.Since(t.since) > answerPatience {
			return false, errors.New("no waiting Muster has answered; " + noReplicaAdvice)
		}
	case takeover.Checking:
		t.progress("Preflight is running in " + request.Replica)
	case takeover.Passed:
		if entered {
			t.printPreflight(l.Preflight)
		}
		_, err = t.store.Edit(ctx, func(r *takeover.Record) {
			if r.Request.ID == t.id && r.Request.Stage == takeover.Passed {
				r.Request.Stage = takeover.Confirmed
			}
		})
	case takeover.Refused:
		t.printPreflight(l.Preflight)
		return false, errors.New("preflight failed in Muster's pod, so the Leases are left to the original")
	case takeover.TakenOver:
		if l.musterHolds() && !l.taking() {
			t.out.line(levelSpan(report.Healthy, "Muster leads, as "+request.Replica+". The original is a standby."))
			return true, nil
		}
	default:
		t.showTaking(l)
	}
	if !l.taking() && time.Since(t.since) > checkPatience {
		err = fmt.Errorf("replica %s has stopped answering, or cannot take the Leases; read its log", request.Replica)
	}
	return false, err
}

func (t *takeoverCommand) showTaking(l leadership) {
	lines := []string{l.Request.Replica + " is taking the Leases"}
	for _, wait := range l.Request.Waits {
		lines = append(lines, "Waiting: "+wait)
	}
	t.progress(lines...)
}
