package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/cloud/sdkutil"
	"github.com/muster/muster/internal/health/termination"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/run/manager"
)

type terminationOptions struct {
	providers                        cloud.Providers
	cloud, endpoint, node, namespace string
	seconds                          int32
}

func newTerminationHandler() *cobra.Command {
	o := terminationOptions{providers: providers.All(os.Getenv)}
	var logs logOptions
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	cmd := &cobra.Command{
		Use:     "termination-handler",
		Short:   "On a spot instance, mark its Node when the cloud gives notice or warning",
		Example: "  muster termination-handler --cloud aws --node-name ip-10-0-1-4.ec2.internal",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			handler, err := o.handler()
			if err != nil {
				return err
			}
			log, err := logs.install(cmd.Context(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			cluster := manager.Options{Namespace: o.namespace}
			if err := connect(&cluster, loading); err != nil {
				return err
			}
			err = o.checkSandbox(logr.NewContext(cmd.Context(), log), cluster.Config)
			if err != nil || cmd.Context().Err() != nil {
				return err
			}
			core, err := corev1client.NewForConfig(cluster.Config)
			if err != nil {
				return err
			}
			handler.Nodes = core.Nodes()
			log = log.WithValues("node", o.node)
			log.Info("Watching for a notice", "cloud", o.cloud, "endpoint", o.endpoint)
			return handler.Run(logr.NewContext(cmd.Context(), log))
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.cloud, "cloud", "", "the instance's cloud: "+o.providers.Names()+" (required)")
	f.StringVar(&o.node, "node-name", "", "the instance's Node (required)")
	f.StringVar(&o.endpoint, "metadata-endpoint", "http://169.254.169.254", "URL of the instance's metadata service")
	f.Int32Var(&o.seconds, "poll-interval-seconds", 5, "time between questions to the metadata service")
	f.StringVar(&o.namespace, "namespace", "", "accepted for the original's sake: a Node has no namespace")
	f.StringVar(&loading.ExplicitPath, "kubeconfig", "",
		"kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	logs.addFlags(f)
	return cmd
}

func (o terminationOptions) handler() (*termination.Handler, error) {
	switch {
	case o.cloud == "":
		return nil, errors.New("--cloud is required: " + o.providers.Names())
	case o.node == "":
		return nil, errors.New("--node-name is required")
	case o.seconds <= 0:
		return nil, fmt.Errorf("--poll-interval-seconds must be positive, not %d", o.seconds)
	}
	sources, err := termination.Sources(o.providers, o.cloud, o.endpoint, o.node)
	return &termination.Handler{
		Source: sources.Termination, Early: sources.Rebalance, Node: o.node,
		Interval: time.Duration(o.seconds) * time.Second,
	}, err
}

// checkSandbox refuses to ask a real metadata service about a sandbox's Node. It waits for the API server
// instead of exiting, because the back-off before the pod restarts could outlast a termination notice.
func (o terminationOptions) checkSandbox(ctx context.Context, config *rest.Config) error {
	if endpoint, err := url.Parse(o.endpoint); err == nil && sdkutil.IsLoopback(endpoint.Hostname()) {
		return nil
	}
	for {
		sandbox, err := kube.SandboxEnv(ctx, config)
		switch {
		case sandbox != nil:
			return fmt.Errorf("the cluster is a sandbox, so --metadata-endpoint must be on loopback, not %s",
				o.endpoint)
		case err == nil:
			return nil
		}
		logr.FromContextOrDiscard(ctx).Error(err, "Waiting for the API server")
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}
