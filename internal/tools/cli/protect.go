package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

type protectOptions struct {
	cluster *clusterFlags
	length  forFlag
	reason  string
}

func newProtect() *cobra.Command {
	var o protectOptions
	cmd := &cobra.Command{
		Use:   "protect MACHINE... [--for DURATION] [--reason TEXT]",
		Short: "Keep Muster from replacing or repairing Machines",
		Example: `  muster protect gpu-a-7xk2p --for 4h --reason "training run 81"
  muster unprotect gpu-a-7xk2p`,
		RunE: o.run,
	}
	o.cluster = addClusterFlags(cmd, false)
	cmd.ValidArgsFunction = machineResource.completeMany(o.cluster)
	cmd.Flags().Var(&o.length, "for", "how long, such as 4h or 2d (default: until unprotect)")
	cmd.Flags().StringVar(&o.reason, "reason", "", "`text` for whoever wonders why the Machine stays")
	return cmd
}

// forEachMachine calls do for each Machine that the arguments name. It goes on after a failure, so that one
// mistyped name does not leave the other Machines as they were.
func forEachMachine(
	cmd *cobra.Command, c client.WithWatch, namespace string, args []string, do func(*machinev1.Machine) error,
) error {
	names, err := machineResource.namesIn(args)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("name at least one Machine")
	}
	machines, err := machineResource.getNamed(cmd.Context(), c, namespace, names)
	for _, m := range machines {
		err = errors.Join(err, do(m))
	}
	return err
}

func (o *protectOptions) run(cmd *cobra.Command, args []string) error {
	now := time.Now()
	until := o.length.end(now)
	value := cmp.Or(mapi.ProtectionValue(o.reason, until), "true")
	if read := protectionIn(value, now); read == nil || !read.Until.Equal(until) {
		return errors.New("--reason would be read as the end of the protection: give that with --for")
	}
	c, namespace, err := o.cluster.open()
	if err != nil {
		return err
	}
	out, protected := newScreen(cmd.OutOrStdout()), false
	err = forEachMachine(cmd, c, namespace, args, func(m *machinev1.Machine) error {
		earlier, wasSet := m.Annotations[mapi.DoNotDisruptAnnotation]
		if err := protect(cmd, c, m, value); err != nil {
			return err
		}
		protected = true
		out.line(plainSpan("Machine %s is protected %s.", m.Name, describeEnd(cmd, until, "unprotect")))
		if was := protectionIn(earlier, now); wasSet && was != nil && earlier != value {
			out.line(plainSpan("  That replaces its protection%s.", describeEarlier(was.Until, was.Reason)))
		}
		if cmp.Or(m.Annotations[mapi.DeleteAnnotation], m.Annotations[mapi.OldDeleteAnnotation]) != "" {
			warn(cmd, "Machine %s has the delete annotation, so a scale-down takes it first all the same.", m.Name)
		}
		return nil
	})
	if !protected {
		return err
	}
	out.line(plainSpan("Muster neither replaces nor repairs a protected Machine, even if its instance dies."))
	out.line(plainSpan("A scale-down can still take it, as the last of the set's working Machines."))
	return errors.Join(err, out.err, checkLeader(cmd, c, namespace, "the protection"))
}

func protect(cmd *cobra.Command, c client.Client, m *machinev1.Machine, value string) error {
	if wait := disruptionrules.AuthorityWait(m); wait != nil {
		return fmt.Errorf("cannot protect Machine %s: %s, and only Muster obeys a protection", m.Name, wait.Message)
	}
	if m.DeletionTimestamp == nil {
		if err := annotateMachine(cmd.Context(), c, m, mapi.DoNotDisruptAnnotation, &value); err != nil {
			return err
		}
	}
	// The reply to the patch also shows a deletion that began after the Machine was read.
	if m.DeletionTimestamp != nil {
		return fmt.Errorf("cannot protect Machine %s: it is already being deleted, which cannot be undone", m.Name)
	}
	return nil
}

// protectionIn returns the protection that a value of the annotation gives, or nil if that has ended.
func protectionIn(value string, now time.Time) *mapi.Protection {
	annotated := &metav1.ObjectMeta{Annotations: map[string]string{mapi.DoNotDisruptAnnotation: value}}
	return mapi.ProtectionOf(annotated, "it", now)
}

// describeEnd words the end of a protection or a freeze. lift is the subcommand that ends it.
func describeEnd(cmd *cobra.Command, until time.Time, lift string) string {
	if until.IsZero() {
		return fmt.Sprintf("until `%s %s`", cmd.Root().DisplayName(), lift)
	}
	return "until " + conditions.Time(until)
}

// describeEarlier words the end and the reason of a protection or a freeze that no longer applies.
func describeEarlier(until time.Time, reason string) string {
	if until.IsZero() {
		return " without an end" + describeReason(reason)
	}
	return " until " + conditions.Time(until) + describeReason(reason)
}

func describeReason(reason string) string {
	if reason == "" || reason == "true" {
		return ""
	}
	return " (" + reason + ")"
}
