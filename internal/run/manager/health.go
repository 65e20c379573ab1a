package manager

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	healthcontroller "github.com/muster/muster/internal/health/controller"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/run/kube"
)

// healthDelay lets one pass over a namespace answer for a burst of changes.
const healthDelay = 500 * time.Millisecond

// HealthOptions are the limits that apply to every health check.
type HealthOptions struct{ healthrules.HealthConfig }

func (o *HealthOptions) addFlags(f *pflag.FlagSet) {
	o.HealthConfig = healthrules.DefaultHealthConfig
	b := &o.Brake
	f.BoolVar(&b.Enabled, "brake", b.Enabled,
		"hold remediation back when many Nodes turn unhealthy together; --brake=false turns that off")
	f.IntVar(&b.Threshold, "brake-threshold", b.Threshold,
		"percentage of unhealthy Nodes above which the brake stops remediation")
	f.IntVar(
		&b.Burst,
		"brake-burst",
		b.Burst,
		"most repairs that may be outstanding; each counts until a replacement has joined, and for at least --brake-window",
	)
	f.DurationVar(
		&b.Window,
		"brake-window",
		b.Window,
		"least time for which a repair counts against --brake-burst, and time for the last Nodes to recover from an outage",
	)
	f.DurationVar(&o.UpdateGrace, "node-update-grace", o.UpdateGrace,
		"time added to a health check's timeouts for a Node that is being updated")
	f.DurationVar(&o.Backoff, "remediation-backoff", o.Backoff,
		"first delay before a failed replacement is replaced; it doubles each round")
	f.DurationVar(&o.MaxBackoff, "remediation-backoff-max", o.MaxBackoff, "longest such delay")
}

func (o HealthOptions) validate() error {
	switch b := o.Brake; {
	case b.Threshold < 0 || b.Threshold > 100:
		return fmt.Errorf("--brake-threshold must be from 0 to 100, not %d", b.Threshold)
	case b.Burst < 1:
		return fmt.Errorf("--brake-burst must be at least 1, not %d; --brake=false turns the brake off", b.Burst)
	}
	return nil
}

func (p parts) addHealth(ctx context.Context) error {
	if err := p.Health.validate(); err != nil {
		return err
	}
	r := &healthcontroller.Reconciler{
		Cache: kube.FleetReader{From: p.manager.GetCache()}, Fresh: kube.FleetReader{From: p.manager.GetAPIReader()},
		API: p.cluster, Ledgers: p.ledgers, Config: p.Health.HealthConfig, Now: p.scheduler.Now,
		Metrics: healthcontroller.NewMetrics(),
	}
	if err := r.Metrics.Register(metrics.Registry); err != nil {
		return err
	}
	// The unit of work is a namespace, so no event may queue a check under its own name.
	namespace := concerned(namespaceOf).after(healthDelay)
	ledgerChanges := source.Func(func(ctx context.Context, q queue) error {
		return p.ledgers.Watch(ctx, func(namespace string) {
			q.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace}}, healthDelay)
		})
	})
	loop := builder.ControllerManagedBy(p.manager).Named("healthcheck").
		WithOptions(controller.Options{
			ReconciliationTimeout: time.Minute,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](healthDelay,
				30*time.Second),
		}).
		Watches(&machinev1.MachineSet{}, namespace).
		Watches(&machinev1.Machine{}, namespace).
		Watches(&corev1.Node{}, concerned(p.namespacesOfNode).after(healthDelay)).
		WatchesRawSource(ledgerChanges)

	check := kube.HealthCheck()
	kind := check.GroupVersionKind()
	switch _, err := p.manager.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); {
	case meta.IsNoMatchError(err):
		logr.FromContextOrDiscard(ctx).Info(
			"Health checks are off: the cluster has no MachineHealthCheck CRD; install it and restart")
		r.Cache, r.Fresh = withoutChecks{r.Cache}, withoutChecks{r.Fresh}
	case err != nil:
		return fmt.Errorf("ask the API server for the MachineHealthCheck CRD: %w", err)
	default:
		loop.Watches(check, namespace)
	}
	return loop.Complete(pass(r.Reconcile))
}

// withoutChecks reads a cluster that has no MachineHealthCheck CRD, whose ledgers still need keeping.
type withoutChecks struct{ healthcontroller.Reader }

func (withoutChecks) HealthChecks(context.Context, string) ([]healthrules.Check, error) {
	return nil, nil
}

func namespaceOf(_ context.Context, obj client.Object) ([]types.NamespacedName, error) {
	return []types.NamespacedName{{Namespace: obj.GetNamespace()}}, nil
}

func (p parts) namespacesOfNode(ctx context.Context, node client.Object) ([]types.NamespacedName, error) {
	keys, err := p.machinesNear(ctx, node)
	for n := range keys {
		keys[n].Name = ""
	}
	return keys, err
}
