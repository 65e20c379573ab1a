package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/preflight"
	"github.com/muster/muster/internal/run/manager"
)

// preflightFlags are the flags of muster run that change which permissions it needs, besides the event queues.
var preflightFlags = []string{
	"approve-certificates", "cluster-api", "cluster-api-namespace", "leader-elect", "leader-elect-resource-namespace",
	"shadow", "webhook-cert-dir", "webhook-port",
}

func newPreflight() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight",
		Short: "Check that Muster could run this fleet, changing nothing",
		Long: `Check, with the identity and network of wherever this runs, that Muster could sign in
to each cloud account, find every instance, launch from every MachineSet and use
Kubernetes. Say what it would do on leading. Nothing is changed.

Every flag of muster run is accepted, so pass the ones that Muster runs with.

The exit status is 0 when there are no findings, 1 when there are, and 2 when the
checks could not run.`,
		Example: `  muster preflight
  muster preflight -o json
  helm test muster -n openshift-machine-api --logs`,
	}
	cluster := addClusterFlags(cmd, true)
	output := addOutputFlag(cmd, "json")
	var o manager.Options
	addRunFlags(cmd.Flags(), &o)
	return asCheck(cmd, func(cmd *cobra.Command, args []string) (failed bool, err error) {
		if len(args) > 0 {
			return false, fmt.Errorf("unexpected argument %q", args[0])
		}
		if err := checkDurations(cmd.Flags()); err != nil {
			return false, err
		}
		result, err := runPreflight(cmd.Context(), cluster, o)
		if err != nil {
			return false, err
		}
		return !result.Passed(), printResult(cmd, output, result)
	})
}

// addRunFlags adds the flags of muster run that f lacks, so that a pod can be given the Deployment's own arguments.
func addRunFlags(f *pflag.FlagSet, o *manager.Options) {
	run := pflag.NewFlagSet("run", pflag.ContinueOnError)
	new(logOptions).addFlags(run)
	o.AddFlags(run)
	o.Events.AddFlags(run, providers.All(os.Getenv))
	run.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains(preflightFlags, flag.Name) && !strings.HasSuffix(flag.Name, "-event-queue")
	})
	f.AddFlagSet(run)
}

func runPreflight(ctx context.Context, cluster *clusterFlags, o manager.Options) (_ preflight.Report, err error) {
	// The forecast runs the controllers, whose log would be mistaken for things that happened.
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if o.Config, err = cluster.config(); err != nil {
		return preflight.Report{}, err
	}
	if o.Namespace, err = cluster.namespace(); err != nil {
		return preflight.Report{}, err
	}
	own, _, err := cluster.loader().Namespace()
	if err != nil {
		return preflight.Report{}, err
	}
	o.HomeNamespace, o.IgnoreEgress = cmp.Or(o.Namespace, own), outsidePod()
	starting, cancel := o.WaitForAPIServer(ctx)
	defer cancel()
	if o.Providers, err = providersFor(starting, o.Config); err != nil {
		return preflight.Report{}, err
	}
	return o.Preflight(ctx)
}
