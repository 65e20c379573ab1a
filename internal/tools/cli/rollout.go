package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/tools/report"
)

func newRollout() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout (status | pause | resume | restart) (SET... | -l SELECTOR | --all)",
		Short: "Follow or steer the rolling updates of MachineSets",
		Long: `A MachineSet rolls when a MachineSetPolicy of the same name has spec.rollout: each
change to its template then replaces its Machines, a few at a time.`,
		Example: `  muster rollout status worker-a
  muster rollout restart worker-a worker-b --wait
  muster rollout status --all --until canary && muster rollout resume --all`,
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
		"Wait until every Machine is up to date, and fail if a rollout stalls", nil)
	status.Flags().BoolVarP(&o.wait, "watch", "w", true, "wait for the end; --watch=false prints the progress once")
	o.addWaitFlags(status)
	o.output = addOutputFlag(status, "json")
	pause, _ := newRolloutVerb("pause", "Hold rollouts where they are", pauseRollout)
	resume, resuming := newRolloutVerb("resume", "Let paused rollouts go on, or promote their canaries", resumeRollout)
	restart, restarting := newRolloutVerb("restart", "Replace every Machine, even those that match the template",
		restartRollout)
	for verb, o := range map[*cobra.Command]*rolloutOptions{resume: resuming, restart: restarting} {
		verb.Flags().BoolVar(&o.wait, "wait", false, "then wait, as status does")
		o.addWaitFlags(verb)
	}
	cmd.AddCommand(status, pause, resume, restart)
	return cmd
}

// The values of --until.
const (
	untilComplete = "complete"
	untilCanary   = "canary"
)

type rolloutOptions struct {
	waitFlags
	cluster  *clusterFlags
	output   *outputFlag
	selector string
	all      bool
	until    string
	// edit is nil for the verb status.
	edit rolloutEdit

	cmd *cobra.Command
	// skipped are the sets that --selector or --all chose, and that do not roll.
	skipped []skippedSet
}

func newRolloutVerb(verb, short string, edit rolloutEdit) (*cobra.Command, *rolloutOptions) {
	o := &rolloutOptions{edit: edit, until: untilComplete, output: &outputFlag{}}
	o.cmd = &cobra.Command{Use: verb + " (SET... | -l SELECTOR | --all)", Short: short, RunE: o.run}
	o.cluster = addClusterFlags(o.cmd, false)
	o.cmd.ValidArgsFunction = setResource.completeMany(o.cluster)
	o.cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "a label `query` for sets, such as key=value")
	o.cmd.Flags().BoolVar(&o.all, "all", false, "every set of the namespace that rolls")
	return o.cmd, o
}

func (o *rolloutOptions) addWaitFlags(cmd *cobra.Command) {
	o.addTimeout(cmd, 0)
	cmd.Flags().StringVar(&o.until, "until", untilComplete,
		"the `end` of the wait: complete, or canary to end also when a canary is ready to be promoted")
	_ = cmd.RegisterFlagCompletionFunc("until",
		cobra.FixedCompletions([]string{untilComplete, untilCanary}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *rolloutOptions) check(names []string) error {
	switch named, selects := len(names) > 0, o.selector != ""; {
	case !named && !selects && !o.all:
		return errors.New("name a MachineSet, or choose several with --selector or --all")
	case named && selects, named && o.all, selects && o.all:
		return errors.New("give only one of names, --selector and --all")
	case o.until != untilComplete && o.until != untilCanary:
		return fmt.Errorf("--until must be %s or %s, and is %q", untilComplete, untilCanary, o.until)
	case o.cmd.Flags().Changed("until") && !o.wait:
		return errors.New("--until has no effect without waiting")
	}
	return o.checkTimeout(o.cmd, "waiting")
}

func (o *rolloutOptions) run(cmd *cobra.Command, args []string) error {
	names, err := setResource.namesIn(args)
	if err != nil {
		return err
	}
	selector, err := parseSelector(o.selector)
	if err := errors.Join(err, o.check(names)); err != nil {
		return err
	}
	c, namespace, err := o.cluster.open()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	sets, err := chooseSets(ctx, c, namespace, names, selector)
	if err != nil {
		return err
	}
	if sets, err = o.checkEach(ctx, c, sets); err != nil {
		return err
	}
	if o.edit != nil {
		if err := o.editEach(ctx, c, sets); err != nil || !o.wait {
			return err
		}
	}
	return o.follow(ctx, c, sets)
}

// chooseSets returns the sets of those names or, without names, those that the selector matches.
func chooseSets(
	ctx context.Context, c client.WithWatch, namespace string, names []string, selector labels.Selector,
) ([]*machinev1.MachineSet, error) {
	if len(names) > 0 {
		return setResource.getNamed(ctx, c, namespace, names)
	}
	all := setResource.newFeed(c, namespace)
	all.Scope.LabelSelector = selector
	switch err := all.Load(ctx); {
	case err != nil:
		return nil, withAdvice(err)
	case len(all.Sorted()) > 0:
		return all.Sorted(), nil
	case selector.Empty():
		return nil, fmt.Errorf("namespace %s has no MachineSet", namespace)
	}
	return nil, fmt.Errorf("no MachineSet in namespace %s matches %s", namespace, selector)
}

// checkEach returns the sets that the verb applies to. It changes nothing, and fails if the verb would fail for any.
func (o *rolloutOptions) checkEach(
	ctx context.Context, c client.Client, sets []*machinev1.MachineSet,
) (rolling []*machinev1.MachineSet, err error) {
	var refusals []error
	for _, set := range sets {
		policy, err := policyOf(ctx, c, set)
		switch {
		case err != nil:
			return nil, err
		case o.edit == nil:
			err = requirePolicy(set, policy)
		default:
			_, err = o.tryEdit(set, policy)
		}
		if err == nil {
			rolling = append(rolling, set)
		} else if !o.skip(set, err) {
			refusals = append(refusals, err)
		}
	}
	switch {
	case len(refusals) > 0 && len(sets) > 1 && o.edit != nil:
		return nil, errors.Join(append(refusals, errNothingChanged)...)
	case len(refusals) == 0 && len(rolling) == 0:
		return nil, errNoneRolls
	}
	return rolling, errors.Join(refusals...)
}

var errNoneRolls = errors.New("none of the chosen MachineSets rolls")

// A notRollingError says why a set has no rollout to follow or steer.
type notRollingError struct {
	finding string
	// advice is empty, or follows the finding as a sentence of its own.
	advice string
}

func (e notRollingError) Error() string {
	return strings.TrimSuffix(e.finding+". "+e.advice, ". ")
}

// skip reports whether an error only means that a set, which the user did not name, is to be left out. It tells the
// user if so.
func (o *rolloutOptions) skip(set *machinev1.MachineSet, err error) bool {
	notRolling, ok := errors.AsType[notRollingError](err)
	named := !o.all && o.selector == ""
	if !ok || named {
		return false
	}
	o.skipped = append(o.skipped, skippedSet{Name: set.Name, Message: notRolling.finding})
	warn(o.cmd, "Skipped: %s.", notRolling.finding)
	return true
}

// checkRolloutInForce fails for a rollout that is configured but cannot run. The error says why.
func checkRolloutInForce(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) error {
	var s report.Summary
	notInForce := policy.Spec.Rollout != nil
	if upToDate := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.UpToDate); upToDate != nil {
		notInForce = upToDate.Reason == v1alpha1.ReasonControlPlane
	}
	switch {
	case set.DeletionTimestamp != nil:
		s.Detail = "it is being deleted"
	case !authority.OfSet(set).Ours():
		s = report.MachineSet(set)
	case report.StatusIsCurrent(set, policy) && notInForce:
		s = report.Rollout(policy)
	case report.StatusIsCurrent(set, policy) && report.Policy(policy).Reason == v1alpha1.ReasonControlPlane:
		s = report.Policy(policy)
	default:
		return nil
	}
	return notRollingError{fmt.Sprintf("MachineSet %s does not roll: %s", set.Name, s.Detail), s.Advice}
}
