package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// whoAmITimeout keeps the question of who freezes from delaying the freeze.
const whoAmITimeout = 2 * time.Second

// ledgerRetry is more patient than client-go's default, because controllers write the ledger most in an incident.
var ledgerRetry = wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Factor: 1.2, Jitter: 1}

type freezeOptions struct {
	cluster *clusterFlags
	length  forFlag
	reason  string
	shorten bool
}

func newFreeze() *cobra.Command {
	var o freezeOptions
	cmd := &cobra.Command{
		Use:   "freeze --reason TEXT [--for DURATION]",
		Short: "Stop every deletion that Muster originates in a namespace",
		Long: `Stop rollouts, repairs and every other deletion that Muster originates in a namespace.

Launches, approvals, scale-downs and your own deletions go on, as do deletions that have begun.`,
		Example: `  muster freeze --reason "incident 4711" --for 2h
  muster unfreeze`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	o.cluster = addClusterFlags(cmd, false)
	f := cmd.Flags()
	f.StringVar(&o.reason, "reason", "", "`text` for whoever wonders why nothing is replaced (required)")
	f.Var(&o.length, "for", "how long, such as 2h or 3d (default: until unfreeze)")
	f.BoolVar(&o.shorten, "shorten", false, "let --for bring the end of a freeze that is in force forward")
	return cmd
}

func (o *freezeOptions) run(cmd *cobra.Command, _ []string) error {
	switch {
	case strings.TrimSpace(o.reason) == "":
		return errors.New("say why with --reason")
	case o.shorten && o.length == "":
		return errors.New("--shorten has no effect without --for")
	}
	c, namespace, err := o.cluster.open()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	user, now := whoAmI(ctx, c), time.Now()
	asked := disruptionrules.Freeze{
		Reason: o.reason, By: user, Since: now.UTC().Truncate(time.Second), Until: o.length.end(now),
	}
	var freeze *disruptionrules.Freeze
	before, err := editFreeze(ctx, c, namespace, func(stored disruptionrules.Stored) *disruptionrules.Freeze {
		freeze = o.replacing(stored.FreezeAt(now), asked)
		return freeze
	})
	if err != nil {
		return fmt.Errorf("namespace %s is not frozen by this command: %w", namespace, err)
	}

	out := newScreen(cmd.OutOrStdout())
	out.line(plainSpan("Namespace %s is frozen %s: Muster begins no deletion there, not even a repair.",
		namespace, describeEnd(cmd, freeze.Until, "unfreeze")))
	out.line(plainSpan("Launches, scale-downs and your own deletions go on."))
	if earlier := before.FreezeAt(now); earlier != nil {
		out.line(plainSpan("That replaces %s.", describeEarlierFreeze(earlier)))
	}
	if !freeze.Until.Equal(asked.Until) {
		warn(cmd, "The earlier freeze lasts longer than --for, so its end is kept. To end sooner, add --shorten.")
	}
	if err := disruptionrules.Decode(namespace, before.WithFreeze(freeze)).Err; err != nil {
		warn(cmd, "The freeze is stored, though %v.", err)
	}
	err = checkFreezeReach(cmd, c, namespace, before.Ledger, out)
	return errors.Join(err, checkLeader(cmd, c, namespace, "the freeze"), out.err)
}

// replacing returns the freeze to store in place of the one in force, which may be nil. Somebody else may rely on
// that one, so its end comes forward only with --shorten.
func (o *freezeOptions) replacing(
	inForce *disruptionrules.Freeze, asked disruptionrules.Freeze,
) *disruptionrules.Freeze {
	if inForce == nil {
		return &asked
	}
	asked.Since = cmp.Or(inForce.Since, asked.Since)
	outlastsAsked := inForce.Until.IsZero() || inForce.Until.After(asked.Until)
	if !asked.Until.IsZero() && outlastsAsked && !o.shorten {
		asked.Until = inForce.Until
	}
	return &asked
}

func describeEarlierFreeze(f *disruptionrules.Freeze) string {
	text := "the freeze"
	if f.By != "" {
		text += " by " + f.By
	}
	return text + describeEarlier(f.Until, f.Reason)
}

// whoAmI returns the user's name, or "" if the cluster does not say.
func whoAmI(ctx context.Context, c client.Client) string {
	ctx, cancel := context.WithTimeout(ctx, whoAmITimeout)
	defer cancel()
	review := &authenticationv1.SelfSubjectReview{}
	_ = c.Create(ctx, review) // a failure leaves the name empty
	return review.Status.UserInfo.Username
}

// editFreeze stores the freeze that next returns for the ledger, or lifts the freeze for nil, and returns the ledger as
// it was just before. The write has the ledger's resourceVersion, so it loses no claim.
func editFreeze(
	ctx context.Context, c client.Client, namespace string, next func(disruptionrules.Stored) *disruptionrules.Freeze,
) (before disruptionrules.Stored, err error) {
	var updates bool
	lostRace := func(err error) bool {
		deleted := updates && apierrors.IsNotFound(err)
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || deleted
	}
	err = retry.OnError(ledgerRetry, lostRace, func() error {
		if before, err = fetchLedger(ctx, c, namespace); err != nil {
			return err
		}
		freeze := next(before)
		if freeze == nil && before.Freeze == nil {
			return nil
		}
		object := before.WithFreeze(freeze)
		if updates = object.ResourceVersion != ""; updates {
			return c.Update(ctx, object)
		}
		return c.Create(ctx, object)
	})
	return before, withAdvice(err)
}

func newUnfreeze() *cobra.Command {
	cmd := &cobra.Command{Use: "unfreeze", Short: "Lift a namespace's freeze", Args: cobra.NoArgs}
	cluster := addClusterFlags(cmd, false)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, namespace, err := cluster.open()
		if err != nil {
			return err
		}
		ctx, out := cmd.Context(), newScreen(cmd.OutOrStdout())
		before, err := editFreeze(
			ctx,
			c,
			namespace,
			func(disruptionrules.Stored) *disruptionrules.Freeze { return nil },
		)
		if err != nil {
			return err
		}
		if lifted := before.FreezeAt(time.Now()); lifted != nil {
			out.line(plainSpan("Namespace %s is no longer frozen. That lifts %s.", namespace,
				describeEarlierFreeze(lifted)))
		} else {
			out.line(plainSpan("Namespace %s was not frozen.", namespace))
		}
		if err := disruptionrules.Decode(namespace, before.WithFreeze(nil)).Err; err != nil {
			warn(cmd, "Deletions still wait, because %v.", err)
		}
		others, _ := otherNamespaces(ctx, c, namespace) // a failure only means that there is no hint
		for _, other := range others {
			if other.frozen {
				warn(cmd, "Namespace %s is still frozen: `muster unfreeze -n %[1]s` lifts that.", other.name)
			}
		}
		return out.err
	}
	return cmd
}
