package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/takeover"
	"github.com/muster/muster/internal/tools/report"
)

// This file has what muster takeover and muster handback share.

const (
	leasePoll = time.Second
	// answerPatience is how long a request may go unanswered. A replica looks every 2 s.
	answerPatience = 30 * time.Second
	// withdrawTimeout bounds the last write of a command that was interrupted.
	withdrawTimeout = 10 * time.Second
)

var errReplaced = errors.New("another run of muster takeover or muster handback has replaced this request, " +
	"or configmaps/" + takeover.ConfigMap + " was deleted")

// A changeOfHands is one run of muster takeover or muster handback.
type changeOfHands struct {
	waitFlags
	cluster *clusterFlags
	dryRun  bool

	store   takeover.Store
	out     *screen
	started time.Time
	// shown is the progress that was printed last.
	shown []string
}

func (h *changeOfHands) addFlags(cmd *cobra.Command, dryRun string) {
	h.wait = true
	h.cluster = addClusterFlags(cmd, false)
	cmd.Flags().BoolVar(&h.dryRun, "dry-run", false, dryRun)
	h.addTimeout(cmd, 15*time.Minute)
}

// run opens the cluster and calls steps, with the timeout.
func (h *changeOfHands) run(cmd *cobra.Command, steps func(context.Context) error) error {
	if err := h.checkTimeout(cmd, ""); err != nil {
		return err
	}
	c, namespace, err := h.cluster.open()
	if err != nil {
		return err
	}
	h.store = takeover.Store{Client: c, Namespace: namespace}
	h.out, h.started = newScreen(cmd.OutOrStdout()), time.Now()
	ctx, cancel := h.withTimeout(cmd.Context())
	defer cancel()
	if err := steps(ctx); err != nil {
		return err
	}
	return h.out.err
}

// progress prints the lines that the last call did not have.
func (h *changeOfHands) progress(lines ...string) {
	for _, line := range lines {
		if !slices.Contains(h.shown, line) {
			h.out.line(plainSpan("[%s] %s", ageAt(h.started, time.Now()), line))
		}
	}
	h.shown = lines
}

func (h *changeOfHands) warn(format string, args ...any) {
	h.out.line(levelSpan(report.Warning, fmt.Sprintf(format, args...)))
}

// A leadership is who holds the Leases that Muster and the original share, and what has been asked for.
type leadership struct {
	takeover.Record
	// musters and others are the Leases that exist, by whether Muster holds them.
	musters, others []*coordinationv1.Lease
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// musterHolds reports whether Muster has all the Leases. It may not lead yet, or may have died since.
func (l leadership) musterHolds() bool { return len(l.musters) > 0 && len(l.others) == 0 }

// taking reports whether Muster has all the Leases, and does not act on them yet.
func (l leadership) taking() bool {
	return l.musterHolds() && slices.ContainsFunc(l.musters, election.JustTaken)
}

func (h *changeOfHands) read(ctx context.Context) (l leadership, err error) {
	record, err := h.store.Load(ctx)
	if err == nil {
		l, err = readLeases(ctx, h.store.Client, h.store.Namespace)
	}
	l.Record = record
	return l, err
}

// readLeases returns a leadership without its Record.
func readLeases(ctx context.Context, c client.Reader, namespace string) (l leadership, _ error) {
	for _, key := range election.Replaced(namespace, providers.All(os.Getenv)) {
		lease := &coordinationv1.Lease{}
		switch err := c.Get(ctx, key, lease); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return l, fmt.Errorf("read %s/%s: %w", leaseResource, key.Name, err)
		case election.IsMuster(holderOf(lease), key.Namespace):
			l.musters = append(l.musters, lease)
		default:
			l.others = append(l.others, lease)
		}
	}
	return l, nil
}

const leaseResource = "leases.coordination.k8s.io"

func (h *changeOfHands) printHolders(leases []*coordinationv1.Lease) {
	for _, lease := range leases {
		if holder := holderOf(lease); holder != "" {
			h.out.line(plainSpan("  %s/%s is held by %s", leaseResource, lease.Name, holder))
		}
	}
}

// follow calls step with each reading until it is done or fails. A reading that fails is shown and repeated, because
// the change goes on in the cluster whether or not this command can see it.
func (h *changeOfHands) follow(ctx context.Context, step func(leadership) (done bool, _ error)) error {
	return wait.PollUntilContextCancel(ctx, leasePoll, true, func(ctx context.Context) (bool, error) {
		l, err := h.read(ctx)
		if err == nil {
			return step(l)
		}
		if ctx.Err() == nil {
			h.progress(err.Error())
		}
		return false, nil
	})
}

// withdraw removes this command's request if it is at one of the stages, and reports whether it was. It works after ctx
// has ended.
func (h *changeOfHands) withdraw(ctx context.Context, id string, stages ...takeover.Stage) (withdrawn bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	_, err := h.store.Edit(ctx, func(r *takeover.Record) {
		if withdrawn = r.Request.ID == id && slices.Contains(stages, r.Request.Stage); withdrawn {
			r.Request = takeover.Request{}
		}
	})
	return withdrawn && err == nil
}
