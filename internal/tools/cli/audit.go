package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/tools/audit"
)

type auditOptions struct {
	audit.Options
	cluster *clusterFlags
	output  *outputFlag
	files   []string
	cloud   bool
	recheck time.Duration
}

func newAudit() *cobra.Command {
	var o auditOptions
	cmd := &cobra.Command{
		Use:   "audit [-f FILE|DIR|-]...",
		Short: "Find dead, stuck and leaked machines, changing nothing",
		Long: `Find what is wrong in a fleet, whichever controller runs it. Nothing is changed.

The exit status is 0 when there are no findings, 1 when there are, and 2 when the
audit could not run.`,
		Example: `  muster audit
  muster audit --cloud
  muster audit -f must-gather.local.123/
  oc get machines.machine.openshift.io,nodes -A -o yaml | muster audit -f -`,
	}
	o.cluster = addClusterFlags(cmd, true)
	o.output = addOutputFlag(cmd, "json")
	f := cmd.Flags()
	f.StringArrayVarP(&o.files, "filename", "f", nil,
		"audit a saved `file` or folder, or - for standard input, instead of a cluster")
	f.BoolVar(&o.cloud, "cloud", false, "also read the cloud, with the credentials Secrets that the Machines name")
	f.DurationVar(&o.StuckAfter, "stuck-after", audit.DefaultStuckAfter,
		"how long a Machine may take to join, to go or to change hands")
	f.DurationVar(&o.recheck, "recheck", 5*time.Second,
		"on a cluster, report only the findings that last this long; 0 reads once")
	return asCheck(cmd, o.run)
}

func (o *auditOptions) run(cmd *cobra.Command, args []string) (failed bool, err error) {
	if err := o.check(cmd, args); err != nil {
		return false, err
	}
	var result audit.Report
	if len(o.files) > 0 {
		// The shell turns "-f *.yaml" into one flag and arguments.
		result, err = o.offline(cmd, slices.Concat(o.files, args))
	} else {
		result, err = o.live(cmd.Context())
	}
	if err != nil {
		return false, err
	}
	if err := printResult(cmd, o.output, result); err != nil {
		return false, err
	}
	if result.CloudIncomplete && len(result.Findings) == 0 {
		return false, errors.New("the cloud could not be read in full, so the audit is incomplete")
	}
	return len(result.Findings) > 0, nil
}

func (o *auditOptions) check(cmd *cobra.Command, args []string) error {
	switch {
	case len(o.files) == 0 && len(args) > 0:
		return fmt.Errorf("unexpected argument %q; name a file with -f", args[0])
	case o.StuckAfter <= 0:
		return fmt.Errorf("--stuck-after must be positive, not %s", o.StuckAfter)
	case o.recheck < 0:
		return fmt.Errorf("--recheck must not be negative, not %s", o.recheck)
	case len(o.files) > 0 && o.cloud:
		return errors.New(
			"--cloud cannot be used with -f: every instance launched since the dump would look like an orphan")
	}
	for _, name := range []string{"context", "recheck"} {
		if len(o.files) > 0 && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s cannot be used with -f, which reads no cluster", name)
		}
	}
	return nil
}

func (o *auditOptions) offline(cmd *cobra.Command, files []string) (audit.Report, error) {
	snapshot, err := audit.FromFiles(readManifests(cmd, files))
	if err != nil {
		return audit.Report{}, err
	}
	if !o.cluster.allNamespaces {
		o.Namespace = o.cluster.name
	}
	o.Providers = providers.All(os.Getenv)
	return audit.Run(snapshot, o.Options), nil
}

func (o *auditOptions) live(ctx context.Context) (audit.Report, error) {
	c, namespace, err := o.cluster.open()
	if err != nil {
		return audit.Report{}, err
	}
	o.Namespace = namespace
	live := audit.Live{Options: o.Options, Cluster: c, Recheck: o.recheck}
	live.Providers = providers.All(os.Getenv)
	if o.cloud {
		if err := o.connectCloud(ctx, &live); err != nil {
			return audit.Report{}, err
		}
	}
	return live.Run(ctx)
}

// connectCloud lets an audit read the clouds, with the same credentials and endpoints as the controller.
func (o *auditOptions) connectCloud(ctx context.Context, live *audit.Live) error {
	config, err := o.cluster.config()
	if err != nil {
		return err
	}
	if live.Providers, err = providersFor(ctx, config); err != nil {
		return err
	}
	source := kube.NewSource(live.Cluster, outsidePod())
	platform, err := source.Platform(ctx)
	live.Cloud = &audit.Cloud{Accounts: accounts.NewPool(live.Providers, source), Platform: platform}
	return err
}
