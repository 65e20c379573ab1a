package cli

import (
	"context"
	"os"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/cloud/sdkutil"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/tools/report"
)

// providersFor returns the providers with which a command may connect to a cluster's clouds. For a sandbox,
// the providers call its simulators whatever the environment says, and can connect only to loopback.
func providersFor(ctx context.Context, config *rest.Config) (cloud.Providers, error) {
	sandbox, err := kube.SandboxEnv(ctx, config)
	if err != nil {
		return nil, err
	}
	if sandbox != nil {
		sandbox.Set(sdkutil.LoopbackOnlyVariable, "true")
	}
	return providers.All(func(name string) string {
		if sandbox.Has(name) {
			return sandbox.Get(name)
		}
		return os.Getenv(name)
	}), nil
}

// outsidePod reports whether the command must ignore the cluster's proxy, which is meant for its pods and may be out of
// reach from anywhere else.
func outsidePod() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") == "" }

// newReporter returns a Reporter for every cloud. It calls no cloud, so a sandbox needs no special providers.
func newReporter() *report.Reporter { return report.New(providers.All(os.Getenv)) }
