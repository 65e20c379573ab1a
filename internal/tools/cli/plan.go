package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/tools/plan"
	"github.com/muster/muster/internal/tools/yamlfile"
)

type planOptions struct {
	cluster      *clusterFlags
	output       *outputFlag
	files        []string
	horizon      model.Duration
	detailedExit bool
}

func newPlan() *cobra.Command {
	o := planOptions{horizon: model.Duration(plan.DefaultHorizon)}
	cmd := &cobra.Command{
		Use:   "plan -f FILE|DIR|-...",
		Short: "Say what manifests would do to the Machines, changing nothing",
		Long: `Say what kubectl apply of these manifests would do: which Machines would be created,
replaced, removed or changed in place, what would hold that up, and roughly when. It
runs the controller's own rules, changes nothing, and needs only read access.

The exit status is 0 with a plan, and 1 without. With --detailed-exitcode it is 2 if
the manifests change anything.`,
		Example: `  muster plan -f machinesets/
  kustomize build overlays/prod | muster plan -f - --detailed-exitcode -o json`,
		RunE: func(cmd *cobra.Command, args []string) error { return withAdvice(o.run(cmd, args)) },
	}
	o.cluster = addClusterFlags(cmd, false)
	o.output = addOutputFlag(cmd, "json")
	f := cmd.Flags()
	f.StringArrayVarP(&o.files, "filename", "f", nil, "a `file` or folder of manifests, or - for standard input")
	f.Var(&o.horizon, "horizon", "how far ahead to look for Machines that become due, as by maxAge")
	f.BoolVar(&o.detailedExit, "detailed-exitcode", false, "exit with 2 if the manifests change anything")
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command, args []string) error {
	// The shell turns "-f *.yaml" into one flag and arguments.
	files := slices.Concat(o.files, args)
	if len(files) == 0 {
		return errors.New("name a file or a folder with -f, or - for standard input")
	}
	namespace, err := o.cluster.namespace()
	if err != nil {
		return err
	}
	options := plan.Options{Providers: providers.All(os.Getenv), Horizon: time.Duration(o.horizon)}
	prepareToReadFiles()
	scope := plan.Scope{Namespace: namespace, Only: o.cluster.name != ""}
	manifests, err := plan.ReadManifests(yamlfile.ReadEveryKind(files, cmd.InOrStdin()), scope, options.Providers)
	if err != nil {
		return err
	}
	config, err := o.cluster.config()
	if err != nil {
		return err
	}
	reader, err := newClient(kube.ReadOnly(config), client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	snapshot, err := plan.Read(cmd.Context(), reader, manifests.Namespaces(), time.Now())
	if err != nil {
		return err
	}
	result, err := plan.Run(snapshot, manifests, options)
	if err != nil {
		return err
	}
	if err := printResult(cmd, o.output, result); err != nil {
		return err
	}
	if o.detailedExit && result.Changed {
		return exitError{code: 2}
	}
	return nil
}
