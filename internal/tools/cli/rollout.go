package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/tools/report"
)

func newRollout() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout (status | pause | resume | restart) SET",
		Short: "Follow or steer the rolling update of a MachineSet",
		Long: `A MachineSet rolls when a MachineSetPolicy of the same name has spec.rollout: each
change to its template then replaces its Machines, a few at a time.`,
		Example: `  muster rollout status worker-a
  muster rollout restart worker-a --wait`,
		// With RunE, a misspelt verb is an error. Without it, cobra would print the help and succeed.
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("say what to do: status, pause, resume or restart")
			}
			return fmt.Errorf("cannot %q a rollout: use status, pause, resume or restart", args[0])
		},
	}
	status, o := newRolloutVerb("status",
		"Wait until every Machine matches the template, and fail if the rollout stalls", nil)
	status.Flags().BoolVarP(&o.wait, "watch", "w", true, "wait for the end; --watch=false prints the progress once")
	o.addTimeout(status, 0)
	pause, _ := newRolloutVerb("pause", "Hold a rollout where it is", pauseRollout)
	resume, resuming := newRolloutVerb("resume", "Let a paused rollout go on", resumeRollout)
	restart, restarting := newRolloutVerb("restart", "Replace every Machine, even those that match the template",
		restartRollout)
	for verb, o := range map[*cobra.Command]*rolloutOptions{resume: resuming, restart: restarting} {
		verb.Flags().BoolVar(&o.wait, "wait", false, "then wait, as status does")
		o.addTimeout(verb, 0)
	}
	cmd.AddCommand(status, pause, resume, restart)
	return cmd
}

// A rolloutEdit changes a policy's rollout, and returns the outcome to print.
type rolloutEdit func(*v1alpha1.MachineSetPolicy) (outcome string, err error)

type rolloutOptions struct {
	waitFlags
	cluster *clusterFlags
	// edit is nil for the verb status.
	edit rolloutEdit
}

func newRolloutVerb(verb, short string, edit rolloutEdit) (*cobra.Command, *rolloutOptions) {
	o := &rolloutOptions{edit: edit}
	cmd := &cobra.Command{Use: verb + " SET", Short: short, RunE: o.run}
	o.cluster = addClusterFlags(cmd, false)
	cmd.ValidArgsFunction = setResource.completeOne(o.cluster)
	return cmd, o
}

func (o *rolloutOptions) run(cmd *cobra.Command, args []string) error {
	name, err := setResource.nameIn(args)
	if err := errors.Join(err, o.checkTimeout(cmd, "waiting")); err != nil {
		return err
	}
	c, namespace, err := o.cluster.open()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	out := newScreen(cmd.OutOrStdout())
	set, err := setResource.get(ctx, c, client.ObjectKey{Namespace: namespace, Name: name})
	if err != nil {
		return err
	}
	outcome, err := o.apply(ctx, c, set)
	if err != nil {
		return err
	}
	if o.edit != nil {
		out.line(span{text: asInvoked(cmd, outcome)})
		if !o.wait {
			return out.err
		}
	}
	return o.follow(ctx, c, set, &progressPrinter{out: out, cmd: cmd, started: time.Now()})
}

// apply edits the policy under a precondition, so that it never turns on a rollout that somebody has just turned off.
func (o *rolloutOptions) apply(
	ctx context.Context, c client.Client, set *machinev1.MachineSet,
) (outcome string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		policy, err := policyOf(ctx, c, set)
		if err != nil {
			return err
		}
		if err := requireRollout(set, policy); err != nil || o.edit == nil {
			return err
		}
		before := policy.DeepCopy()
		if outcome, err = o.edit(policy); err != nil {
			return err
		}
		if before.Spec.Rollout.Restart != policy.Spec.Rollout.Restart {
			// A restart that cannot begin now would be remembered, and would replace every Machine
			// unexpectedly once the obstacle had gone.
			if err := checkRolloutInForce(set, policy); err != nil {
				return err
			}
		}
		return withAdvice(c.Patch(ctx, policy,
			client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	})
	return outcome, err
}

// checkRolloutInForce fails for a rollout that is configured but cannot run. The error says why.
func checkRolloutInForce(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) error {
	var s report.Summary
	upToDate := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.UpToDate)
	notInForce := upToDate == nil || upToDate.Reason == v1alpha1.ReasonControlPlane
	switch {
	case set.DeletionTimestamp != nil:
		return fmt.Errorf("MachineSet %s does not roll: it is being deleted", set.Name)
	case !authority.OfSet(set).Ours():
		s = report.MachineSet(set)
	case report.StatusIsCurrent(set, policy) && notInForce:
		s = report.Rollout(policy)
	case report.StatusIsCurrent(set, policy) && report.Policy(policy).Reason == v1alpha1.ReasonControlPlane:
		s = report.Policy(policy)
	default:
		return nil
	}
	return fmt.Errorf("MachineSet %s does not roll: %s. %s", set.Name, s.Detail, s.Advice)
}

func pauseRollout(p *v1alpha1.MachineSetPolicy) (string, error) {
	if p.Spec.Rollout.Paused {
		return fmt.Sprintf("The rollout of %s is already paused.", p.Name), nil
	}
	p.Spec.Rollout.Paused = true
	return fmt.Sprintf("The rollout of %s is paused. "+
		"Launches and drains that have begun go on, and the set still scales.", p.Name), nil
}

func resumeRollout(p *v1alpha1.MachineSetPolicy) (string, error) {
	if !p.Spec.Rollout.Paused {
		return fmt.Sprintf("The rollout of %s is not paused.", p.Name), nil
	}
	p.Spec.Rollout.Paused = false
	return fmt.Sprintf("The rollout of %s goes on.", p.Name), nil
}

func restartRollout(p *v1alpha1.MachineSetPolicy) (string, error) {
	if p.Spec.Rollout.Paused {
		return "", fmt.Errorf("the rollout of %s is paused, so nothing would be replaced: resume it first", p.Name)
	}
	p.Spec.Rollout.Restart = time.Now().UTC().Format(time.RFC3339Nano)
	return fmt.Sprintf("Every Machine of %s will be replaced.", p.Name), nil
}
