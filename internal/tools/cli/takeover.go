package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/takeover"
	"github.com/muster/muster/internal/tools/report"
)

// checkPatience is how long a replica may take over its preflight, and then over taking the Leases.
const checkPatience = 5 * time.Minute

type takeoverCommand struct {
	changeOfHands
	// id is the request's, and stage is its last stage.
	id    string
	stage takeover.Stage
	// renewal is the last version of a Lease that the replica has taken, or "" until it has taken them all.
	renewal string
	// since is when the stage or the renewal last changed.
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
	case len(l.musters)+len(l.others) == 0 && l.Version == 0:
		return fmt.Errorf("namespace %s has none of the original's Leases, so there is nothing to take over; "+
			"there Muster leads as soon as it runs", t.store.Namespace)
	case l.musterHolds() && !l.taking() && l.Leader == takeover.Original:
		return errors.New("a hand-back has yet to free the Leases; run this again once the original leads")
	case l.musterHolds() && !l.taking():
		return t.keepLeading(ctx, l)
	case t.dryRun:
		return t.describe(ctx, l)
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
	return t.unfinishedError(
		ctx,
		"; the take-over goes on: run this again to follow it, or undo it with muster handback",
	)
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

func (t *takeoverCommand) describe(ctx context.Context, l leadership) error {
	if l.musterHolds() {
		t.out.line(plainSpan("A take-over is under way already. Would follow it."))
		return nil
	}
	t.out.line(plainSpan("Would ask Muster to run preflight again and, if it passes, to take the original's Leases:"))
	t.printHolders(l.others)
	// A replica that has just started is still running its first preflight.
	err := t.follow(ctx, func(now leadership) (bool, error) {
		if l = now; !l.Preflight.AsOf.IsZero() {
			return true, nil
		}
		t.progress("Waiting for a Muster to report its first preflight")
		if time.Since(t.started) > 2*answerPatience {
			return false, errors.New("no waiting Muster has reported a preflight; " + noReplicaAdvice)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return t.unfinishedError(ctx, "")
	}
	if err != nil {
		return err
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
		return false, errReplaced
	}
	entered := request.Stage != t.stage
	if entered {
		t.stage, t.since = request.Stage, time.Now()
	}
	if l.taking() && l.musters[0].ResourceVersion != t.renewal {
		t.renewal, t.since = l.musters[0].ResourceVersion, time.Now()
	}
	if t.renewal != "" && len(l.others) > 0 && request.Stage != takeover.Refused {
		return false, errors.New("the take-over has ended, and the Leases are the original's again; " +
			"read Muster's log, and run this again")
	}
	switch request.Stage {
	case takeover.TakeoverAsked:
		return false, t.awaitAnswer(ctx)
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
	if time.Since(t.since) > checkPatience {
		err = fmt.Errorf("replica %s has stopped answering, or cannot take the Leases; read its log", request.Replica)
	}
	return false, err
}

// awaitAnswer returns an error once a replica should have answered. After a leader has died, no replica answers until
// that leader's Lease has run out.
func (t *takeoverCommand) awaitAnswer(ctx context.Context) error {
	lines := []string{"Asking a waiting Muster to run preflight"}
	if overdue := time.Since(t.since) - answerPatience; overdue > 0 {
		var own coordinationv1.Lease
		err := t.store.Client.Get(ctx, client.ObjectKey{Namespace: t.store.Namespace, Name: election.OwnLease}, &own)
		term := time.Duration(ptr.Deref(own.Spec.LeaseDurationSeconds, 0)) * time.Second
		if err != nil || holderOf(&own) == "" || overdue > term {
			return errors.New("no waiting Muster has answered; " + noReplicaAdvice)
		}
		lines = append(lines, fmt.Sprintf("Waiting up to %s for %s/%s to run out, which %s holds",
			term, leaseResource, own.Name, holderOf(&own)))
	}
	t.progress(lines...)
	return nil
}

func (t *takeoverCommand) showTaking(l leadership) {
	lines := []string{l.Request.Replica + " is taking the Leases"}
	for _, wait := range l.Request.Waits {
		lines = append(lines, "Waiting: "+wait)
	}
	t.progress(lines...)
}
