package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/run/election"
)

// clockSlack allows for the difference between the clocks of the user's computer and of Muster's.
const clockSlack = time.Minute

// A leaderDoubt says why Muster may not be what acts on a namespace's Machines.
type leaderDoubt struct {
	message string
	// rival is true if another program is known to act on them, which ignores Muster's annotations.
	rival bool
}

// doubtLeader returns nil if the namespace's Leases show that Muster leads.
func doubtLeader(ctx context.Context, c client.Reader, namespace string) *leaderDoubt {
	l, err := readLeases(ctx, c, namespace)
	own := &coordinationv1.Lease{}
	if err == nil {
		err = client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: election.OwnLease}, own))
	}
	term := time.Duration(ptr.Deref(own.Spec.LeaseDurationSeconds, 0)) * time.Second
	held := slices.IndexFunc(l.others, func(lease *coordinationv1.Lease) bool { return holderOf(lease) != "" })
	switch renewed := own.Spec.RenewTime; {
	case held >= 0:
		return &leaderDoubt{rival: true, message: fmt.Sprintf("Muster does not lead: %s holds Lease %s",
			holderOf(l.others[held]), l.others[held].Name)}
	case err != nil:
		return &leaderDoubt{message: "Whether Muster leads could not be checked: " + err.Error()}
	case len(l.others) > 0:
		return &leaderDoubt{message: fmt.Sprintf("Muster does not lead: Lease %s is left for the original",
			l.others[0].Name)}
	case l.taking():
		return &leaderDoubt{message: "Muster is still taking over, and the original may act for a few minutes more"}
	case holderOf(own) == "":
		return &leaderDoubt{message: fmt.Sprintf("No Muster holds a Lease in namespace %s, "+
			"so check that one runs and watches it", namespace)}
	case renewed != nil && time.Since(renewed.Time) > term+clockSlack:
		return &leaderDoubt{message: fmt.Sprintf("Muster last renewed its Lease %s ago, so check that it runs",
			ageAt(renewed.Time, time.Now()))}
	}
	return nil
}

// checkLeader fails if another program leads, which ignores what the command has stored, and warns if Muster may not.
// stored names that, as in "the freeze".
func checkLeader(cmd *cobra.Command, c client.Reader, namespace, stored string) error {
	switch doubt := doubtLeader(cmd.Context(), c, namespace); {
	case doubt == nil:
	case doubt.rival:
		return fmt.Errorf("%s. The original ignores %s until `%s takeover`", doubt.message, stored,
			cmd.Root().DisplayName())
	default:
		warn(cmd, "%s. Only Muster obeys %s.", doubt.message, stored)
	}
	return nil
}
