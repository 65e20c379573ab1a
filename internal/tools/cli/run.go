package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/run/manager"
	"github.com/muster/muster/internal/tools/version"
)

func newRun() *cobra.Command {
	var o manager.Options
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	var logs logOptions
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkDurations(cmd.Flags()); err != nil {
				return err
			}
			log, err := logs.install(cmd.Context(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if err := connect(&o, loading); err != nil {
				return err
			}
			tuneMemory(o.Observability.Profiled())
			log.Info("Starting Muster", "version", version.Version(), "server", o.Config.Host, "namespace", o.Namespace)
			err = run(logr.NewContext(cmd.Context(), log), o)
			if cmd.Context().Err() != nil && causedByStop(cmd.Context(), err) {
				return nil
			}
			return err
		},
	}
	f := cmd.Flags()
	f.StringVar(&loading.ExplicitPath, "kubeconfig", "",
		"kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	logs.addFlags(f)
	o.AddFlags(f)
	o.Events.AddFlags(f, providers.All(os.Getenv))
	return cmd
}

func run(ctx context.Context, o manager.Options) (err error) {
	starting, cancel := o.WaitForAPIServer(ctx)
	defer cancel()
	if o.Providers, err = providersFor(starting, o.Config); err != nil {
		return err
	}
	return manager.Run(ctx, o)
}

func tuneMemory(profiled bool) {
	if os.Getenv("GOGC") == "" {
		// The heap is mostly caches, and a settled controller makes little garbage.
		debug.SetGCPercent(50)
	}
	if !profiled {
		// Without the profiling endpoint nobody could read the samples, which take memory for each stack that
		// allocates.
		runtime.MemProfileRate = 0
	}
}

// checkDurations refuses a zero or negative period, which would switch a guarantee off.
func checkDurations(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if d, notDuration := flags.GetDuration(f.Name); notDuration == nil && d <= 0 {
			err = fmt.Errorf("--%s must be positive, not %s", f.Name, d)
		}
	})
	return err
}

func connect(o *manager.Options, loading *clientcmd.ClientConfigLoadingRules) (err error) {
	config := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, &clientcmd.ConfigOverrides{})
	o.Config, err = config.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG")
	}
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	// The API server's priority and fairness limits requests better than a fixed rate in the client would.
	o.Config.QPS = -1
	o.Config.WarningHandlerWithContext = logf.NewKubeAPIWarningLogger(
		logf.KubeAPIWarningLoggerOptions{Deduplicate: true},
	)
	o.Config.UserAgent = "muster/" + version.Version()
	o.HomeNamespace = o.Namespace
	if o.HomeNamespace == "" {
		o.HomeNamespace, _, err = config.Namespace()
	}
	return err
}
