package manager

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/admission/webhook"
	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/machineset/validity"
	"github.com/muster/muster/internal/preflight"
	"github.com/muster/muster/internal/run/kube"
)

// Preflight checks whether a Muster with these options could lead, and changes nothing. It registers nothing and
// leaves nothing running, so a process may call it any number of times.
func (o Options) Preflight(ctx context.Context) (preflight.Report, error) {
	// A shadow's flags are tried on a copy, because its client would refuse to send reviews and dry runs.
	trial := o
	if err := cmp.Or(trial.configureShadow(), o.Health.validate()); err != nil {
		return preflight.Report{}, err
	}
	config := rest.CopyConfig(o.Config)
	// Discovery takes no context, so only this bounds it.
	config.Timeout = time.Minute
	// A dry run draws the warnings of every webhook, which say nothing about Muster.
	config.WarningHandler, config.WarningHandlerWithContext = nil, rest.NoWarnings{}
	cluster, err := client.New(config, client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return preflight.Report{}, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	source := kube.NewSource(cluster, o.IgnoreEgress)
	checks := preflight.Options{
		Cluster: cluster, Namespace: o.Namespace, InPod: inPod(), Permissions: o.permissions(), Forecast: o.Forecast,
		Checker: validity.Checker{
			API: source, Providers: o.Providers, Accounts: accounts.NewPool(o.Providers, source),
			Admission: webhook.Webhooks{API: source, Providers: o.Providers, Namespace: o.Namespace}.Rules,
		},
	}
	if o.Shadow.Enabled {
		checks.NotChecked = append(checks.NotChecked,
			"the Kubernetes permissions to write and to hold Leases: a leader needs them, and a shadow does not")
	}
	if o.readsEventQueue() {
		checks.NotChecked = append(checks.NotChecked, "the event queue: a read would hide its messages from the leader")
	}
	checks.Findings = o.ClusterAPI.findings(ctx, config)
	return preflight.Run(ctx, checks)
}

func (o Options) readsEventQueue() bool {
	return slices.ContainsFunc(o.Events.queues, func(q *queueFlag) bool { return q.Address != "" })
}
