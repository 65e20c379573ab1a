package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/metrics"
	"github.com/muster/muster/internal/run/sched"
	"github.com/muster/muster/internal/shadow"
)

// This file assembles a forecast: a shadow that runs for a moment, without a manager. It registers nothing, so a
// process can make any number of them.

// forecastTimeout bounds a forecast even if the API server hangs.
const forecastTimeout = 2 * time.Minute

// Forecast returns what Muster would do if it began to lead now, with these options. It changes nothing, and needs only
// to get, list and watch.
func (o Options) Forecast(ctx context.Context) (shadow.Forecast, error) {
	ctx, stop := context.WithCancelCause(logr.NewContext(ctx, logr.Discard()))
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, forecastTimeout,
		fmt.Errorf("the API server has not answered within %s", forecastTimeout))
	defer cancel()

	o.Config = kube.ReadOnly(o.Config)
	// Discovery takes no context, so only this bounds it.
	o.Config.Timeout = forecastTimeout
	// The delete window only puts a launch off, and nothing is learnt in it.
	o.Rules.DeleteWindow = 0
	c, err := o.forecastCluster(ctx, stop)
	if err != nil {
		return shadow.Forecast{}, err
	}
	scheduler := sched.NewReal(ctx)
	defer scheduler.Close()
	p := &process{Options: o, scheduler: scheduler}
	if p.cluster, err = kube.New(ctx, c); err != nil {
		return shadow.Forecast{}, err
	}
	p.cluster.IgnoreEgress = o.IgnoreEgress
	p.ledgers = kube.NewLedgers(p.cluster, o.Namespace)
	if p.budgets, err = kube.NewBudgets(p.cluster, c, o.Namespace); err != nil {
		return shadow.Forecast{}, err
	}
	if _, err := p.cluster.Platform(ctx); err != nil {
		return shadow.Forecast{}, err
	}

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(c.Start(ctx))
	}()
	defer func() {
		stop(nil)
		<-stopped
	}()
	if !c.GetCache().WaitForCacheSync(ctx) {
		return shadow.Forecast{}, fmt.Errorf("list what Muster caches: %w", context.Cause(ctx))
	}
	return p.forecast(ctx, c)
}

// forecastCluster returns a cache that has not started. It calls stop if the cache may not list a kind, which a
// controller would keep trying.
func (o Options) forecastCluster(ctx context.Context, stop context.CancelCauseFunc) (cluster.Cluster, error) {
	c, err := cluster.New(o.Config, func(options *cluster.Options) {
		options.Scheme, options.Cache, options.Logger = kube.Scheme(), kube.CacheOptions(o.Namespace), logr.Discard()
		options.Cache.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) {
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				stop(err)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", o.Config.Host, err)
	}
	if err := checkCRDs(c.GetRESTMapper()); err != nil {
		return nil, err
	}
	// An empty index adds the sets to the cache. GetInformer would too, but leaks a goroutine if they are never listed.
	noKeys := func(client.Object) []string { return nil }
	err = c.GetFieldIndexer().IndexField(ctx, &machinev1.MachineSet{}, "none", noKeys)
	if err == nil && o.Certificates.Approves() {
		err = kube.IndexCertificateRequests(ctx, c.GetFieldIndexer())
	}
	return c, err
}

func (p *process) forecast(ctx context.Context, c cluster.Cluster) (shadow.Forecast, error) {
	// These metrics are never registered. They are here because they also catch a provider's panics.
	s := p.newShadow(metrics.New(p.scheduler.Now), nil)
	machines := s.Machines(p.machineOptions())
	policies, err := kube.NewPolicies(p.cluster, c, p.Namespace)
	if err = errors.Join(err, followLeases(ctx, c, machines)); err != nil {
		return shadow.Forecast{}, err
	}
	// The kinds whose CRD is optional are not watched, so they are read from the API server.
	sets := p.setReconciler(policies)
	sets.Policies = unwatchedPolicies{policies}
	health := p.healthReconciler(kube.NewHealthChecks(p.cluster, p.Namespace))
	health.Cache = health.Fresh

	rounds := []shadow.Round{
		{Controller: s.Sets(sets), Keys: p.setKeys}, {Controller: s.Health(health), Keys: p.namespaceKeys},
	}
	if p.Certificates.Approves() {
		rounds = append(rounds, shadow.Round{Controller: s.Approvals(p.approver()), Keys: p.requestKeys})
	}
	return s.Forecast(ctx, shadow.Round{Controller: machines, Keys: p.machineKeys}, rounds...)
}

// followLeases connects the one watch that a forecast needs. While no kubelet vouches for its instance, reads are more
// frequent, and on some clouds more costly.
func followLeases(ctx context.Context, c cluster.Cluster, machines loop.Controller) error {
	n := slices.IndexFunc(machines.Watches, func(w loop.Watch) bool { return w.Kind == loop.KubeletLeases })
	if n < 0 {
		return nil
	}
	leases, err := kube.NewLeaseFeed(c)
	if err != nil {
		return err
	}
	return leases.Subscribe(ctx, kube.Subscriber{Changed: func(change loop.Change, _ bool) {
		_ = machines.Watches[n].Notify(ctx, change, func(loop.Key, time.Duration) {}) // this watch cannot fail
	}})
}

type unwatchedPolicies struct{ *kube.Policies }

func (p unwatchedPolicies) Policy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	return p.FreshPolicy(ctx, key)
}

func (p *process) machineKeys(ctx context.Context) ([]loop.Key, error) {
	machines, err := p.cluster.Machines(ctx, p.Namespace, labels.Everything())
	return loop.KeysOf(machines...), err
}

func (p *process) setKeys(ctx context.Context) ([]loop.Key, error) {
	sets, err := p.cluster.MachineSets(ctx, p.Namespace)
	return loop.KeysOf(sets...), err
}

// namespaceKeys returns a key for each namespace that has Machines.
func (p *process) namespaceKeys(ctx context.Context) (keys []loop.Key, _ error) {
	machines, err := p.machineKeys(ctx)
	for _, m := range machines {
		if key := (loop.Key{Namespace: m.Namespace}); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

func (p *process) requestKeys(ctx context.Context) ([]loop.Key, error) {
	requests, err := p.cluster.CertificateRequests(ctx)
	return loop.KeysOf(requests...), err
}
