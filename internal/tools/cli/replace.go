package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// maxMarksUnasked is how many Machines replace marks without asking first.
const maxMarksUnasked = 5

type replaceOptions struct {
	cluster  *clusterFlags
	selector string
	zone     string
	fallback bool
	reason   string
	dryRun   bool
	yes      bool
	cancel   bool

	cmd *cobra.Command
	out *screen
}

func newReplace() *cobra.Command {
	var o replaceOptions
	o.cmd = &cobra.Command{
		Use:   "replace (MACHINE... | [-l SELECTOR] [--zone ZONE] [--fallback])",
		Short: "Have Machines replaced, surge first and under the budgets",
		Long: `Mark Machines for replacement. Each one's set then starts a new Machine from its template,
and drains the old one once the new one is available and the budgets allow.`,
		Example: `  muster replace worker-a-7xk2p --reason "slow disk"
  muster replace --fallback --zone us-east-1a --dry-run
  muster replace --cancel worker-a-7xk2p`,
		RunE: o.run,
	}
	o.cluster = addClusterFlags(o.cmd, false)
	o.cmd.ValidArgsFunction = machineResource.completeMany(o.cluster)
	f := o.cmd.Flags()
	f.StringVarP(&o.selector, "selector", "l", "", "only Machines that match a label `query`, such as key=value")
	f.StringVar(&o.zone, "zone", "", "only Machines in this `zone`")
	f.BoolVar(&o.fallback, "fallback", false, "only Machines that fell back to another instance type or market")
	f.StringVar(&o.reason, "reason", "", "`text` for whoever wonders why the Machines go")
	f.BoolVar(&o.dryRun, "dry-run", false, "say what would happen, and change nothing")
	f.BoolVarP(&o.yes, "yes", "y", false, fmt.Sprintf("mark more than %d Machines without asking", maxMarksUnasked))
	f.BoolVar(&o.cancel, "cancel", false, "lift the marks instead")
	return o.cmd
}

func (o *replaceOptions) check(names []string) error {
	// An empty filter, as from a shell variable that is not set, would widen the choice of the others.
	for flag, value := range map[string]string{"selector": o.selector, "zone": o.zone} {
		if o.cmd.Flags().Changed(flag) && value == "" {
			return fmt.Errorf("--%s is empty", flag)
		}
	}
	switch filters := o.selector != "" || o.zone != "" || o.fallback; {
	case len(names) == 0 && !filters:
		return errors.New("name Machines, or choose them with --selector, --zone or --fallback")
	case len(names) > 0 && filters:
		return errors.New("give names, or --selector, --zone and --fallback, not both")
	case o.cancel && o.cmd.Flags().Changed("reason"):
		return errors.New("--reason has no effect with --cancel")
	}
	return nil
}

func (o *replaceOptions) run(cmd *cobra.Command, args []string) error {
	names, err := machineResource.namesIn(args)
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
	o.out = newScreen(cmd.OutOrStdout())
	machines := machineResource.newFeed(c, namespace)
	if err := machines.Load(ctx); err != nil {
		return withAdvice(err)
	}
	chosen, err := machineResource.getNamed(ctx, c, namespace, names)
	if len(names) == 0 {
		chosen = slices.DeleteFunc(
			machines.Sorted(),
			func(m *machinev1.Machine) bool { return !o.selects(selector, m) },
		)
	}
	switch {
	case err != nil:
		return err
	case len(chosen) == 0:
		return fmt.Errorf("no Machine in namespace %s is selected, apart from any that are being deleted", namespace)
	case o.cancel:
		return errors.Join(o.liftMarks(ctx, c, chosen), o.out.err)
	}
	return errors.Join(o.replace(ctx, c, chosen, machines.Sorted()), o.out.err)
}

func (o *replaceOptions) selects(selector labels.Selector, m *machinev1.Machine) bool {
	zoneMatches := o.zone == "" || m.Labels[mapi.ZoneLabel] == o.zone
	fallbackMatches := !o.fallback || machinesetrules.IsFallback(m)
	return m.DeletionTimestamp == nil && selector.Matches(labels.Set(m.Labels)) && zoneMatches && fallbackMatches
}

func (o *replaceOptions) replace(ctx context.Context, c client.WithWatch, chosen, all []*machinev1.Machine) error {
	namespace := chosen[0].Namespace
	fleet, err := loadReplaceFleet(ctx, c, namespace, all)
	if err != nil {
		return err
	}
	batches, err := fleet.groupBySet(chosen)
	if err != nil {
		if o.zone != "" {
			err = errors.Join(err, fmt.Errorf("-l %s leaves out the Machines that have no set", mapi.SetLabel))
		}
		return errors.Join(err, errNothingChanged)
	}
	for _, b := range batches {
		if b.policy, err = policyOf(ctx, c, b.set); err != nil {
			return err
		}
	}
	// The outlook comes first, so that the user knows it when asked.
	o.printOutlook(ctx, c, fleet, batches)
	if err := checkLeader(o.cmd, c, namespace, "the marks"); err != nil {
		// The marks would lie unnoticed, and replace the Machines after a take-over.
		return errors.Join(err, errNothingChanged)
	}
	if len(chosen) > maxMarksUnasked && !o.yes && !o.dryRun {
		if err := confirm(o.cmd, fmt.Sprintf("%d Machines would be drained and replaced", len(chosen))); err != nil {
			return err
		}
	}
	// The policies come before any mark, because a mark without a policy does nothing.
	for _, b := range batches {
		if err := o.ensurePolicy(ctx, c, b); err != nil {
			return err
		}
	}
	for _, m := range chosen {
		err = errors.Join(err, o.mark(ctx, c, m))
	}
	if err == nil && !o.dryRun {
		o.printHowToFollow(batches)
	}
	return err
}

func (o *replaceOptions) ensurePolicy(ctx context.Context, c client.Client, b *replaceBatch) error {
	if b.policy != nil {
		return nil
	}
	did := "Would create"
	if !o.dryRun {
		policy := policyResource.newObject()
		policy.Namespace, policy.Name, did = b.set.Namespace, b.set.Name, "Created"
		if err := c.Create(ctx, policy); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("MachineSet %s needs a MachineSetPolicy for replacements, and no Machine was marked: %w",
				b.set.Name, withAdvice(err))
		}
	}
	o.out.line(plainSpan("%s an empty MachineSetPolicy for %s, which replaces marked Machines and no others.",
		did, b.set.Name))
	return nil
}

func (o *replaceOptions) mark(ctx context.Context, c client.Client, m *machinev1.Machine) error {
	earlier := m.Annotations[mapi.ReplaceAnnotation]
	keepsReason := o.reason == "" || o.reason == earlier
	switch {
	case isMarked(m) && keepsReason:
		o.out.line(plainSpan("Machine %s is already marked for replacement%s.", m.Name, describeReason(earlier)))
	case o.dryRun:
		o.out.line(plainSpan("Would mark Machine %s for replacement.", m.Name))
	default:
		if err := annotateMachine(ctx, c, m, mapi.ReplaceAnnotation, &o.reason); err != nil {
			return err
		}
		o.out.line(plainSpan("Machine %s is marked for replacement.", m.Name))
	}
	return nil
}

func (o *replaceOptions) printHowToFollow(batches []*replaceBatch) {
	command := "`muster rollout status"
	for _, b := range batches {
		command += " " + b.set.Name
	}
	o.out.line(plainSpan("Follow that with %s -n %s`.", asInvoked(o.cmd, command), batches[0].set.Namespace))
}

func (o *replaceOptions) liftMarks(ctx context.Context, c client.Client, chosen []*machinev1.Machine) (err error) {
	marked := slices.DeleteFunc(chosen, func(m *machinev1.Machine) bool { return !isMarked(m) })
	if len(marked) == 0 {
		o.out.line(plainSpan("None of those Machines is marked for replacement."))
	}
	for _, m := range marked {
		err = errors.Join(err, o.liftMark(ctx, c, m))
	}
	return err
}

func (o *replaceOptions) liftMark(ctx context.Context, c client.Client, m *machinev1.Machine) error {
	if m.DeletionTimestamp == nil && !o.dryRun {
		if err := annotateMachine(ctx, c, m, mapi.ReplaceAnnotation, nil); err != nil {
			return err
		}
	}
	switch {
	case m.DeletionTimestamp != nil:
		return fmt.Errorf("it is too late for Machine %s: it is already being deleted", m.Name)
	case o.dryRun:
		o.out.line(plainSpan("Would lift the mark of Machine %s.", m.Name))
	default:
		o.out.line(plainSpan("Machine %s is no longer marked for replacement.", m.Name))
	}
	return nil
}
