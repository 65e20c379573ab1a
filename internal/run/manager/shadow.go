package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/run/loop"
	runmetrics "github.com/muster/muster/internal/run/metrics"
	"github.com/muster/muster/internal/shadow"
)

// This file assembles muster run --shadow.

// ShadowOptions say whether the process only reports what it would do.
type ShadowOptions struct {
	Enabled bool
	// Grace is how long a difference must last to be reported.
	Grace time.Duration
}

func (o *ShadowOptions) addFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.Enabled, "shadow", false,
		"change nothing, and report what Muster would do and where it disagrees with the controller that acts")
	f.DurationVar(&o.Grace, "shadow-grace", shadow.DefaultGrace,
		"how long a shadow lets the controller that acts catch up before it reports a difference")
}

// configureShadow takes away a shadow's means of writing to the cluster, and refuses the flags that need them.
func (o *Options) configureShadow() error {
	conflict := func(flag, why string) error { return fmt.Errorf("--shadow cannot go with --%s: %s", flag, why) }
	switch {
	case !o.Shadow.Enabled && o.flagGiven("shadow-grace"):
		return errors.New("--shadow-grace needs --shadow")
	case !o.Shadow.Enabled:
		return nil
	case o.Election.Enabled && o.flagGiven("leader-elect"):
		return conflict("leader-elect", "a shadow takes no Lease")
	case o.Admission.Port != 0:
		return conflict("webhook-port", "a shadow serves no webhook")
	case o.ClusterAPI.Enabled:
		return conflict("cluster-api", "a shadow mirrors nothing")
	}
	for _, q := range o.Events.queues {
		if q.Address != "" {
			return conflict(q.Provider+"-event-queue", "reading a queue takes its events from the controller that acts")
		}
	}
	o.Election.Enabled, o.Config = false, kube.ReadOnly(o.Config)
	return errors.Join(o.Admission.validate(), o.Health.validate())
}

// newShadow takes away the process's means of changing a cloud and of sending events. Its Config must be read-only.
func (p *process) newShadow(meter *runmetrics.Metrics, report *shadow.Report) *shadow.Shadow {
	// Without a channel, this recorder drops every event.
	p.cluster.EventRecorder = &record.FakeRecorder{}
	p.accounts = meter.Meter(shadow.ReadOnly(accounts.NewPool(p.Providers, p.cluster)))
	p.inventories = inventory.NewSet(p.pace(), p.scheduler, p.accounts)
	return shadow.New(p.cluster, p.Providers, report)
}

// addShadow has the manager run the controllers that decide what becomes of Machines, Nodes and instances.
func (p *process) addShadow(ctx context.Context) error {
	log := p.manager.GetLogger().WithName("shadow")
	report := shadow.NewReport(log, p.scheduler, p.Shadow.Grace)
	s := p.newShadow(measured, report)

	machines, machinesErr := p.manager.GetCache().GetInformer(ctx, &machinev1.Machine{})
	leases, leasesErr := kube.NewLeaseFeed(p.manager)
	policies, policiesErr := kube.NewPolicies(p.cluster, p.manager, p.Namespace)
	if err := errors.Join(machinesErr, leasesErr, policiesErr); err != nil {
		return err
	}
	checks := kube.NewHealthChecks(p.cluster, p.Namespace)
	p.feeds[loop.Machines], p.feeds[loop.KubeletLeases] = shadowMachines{machines, s}, leases
	p.feeds[loop.Policies], p.feeds[loop.HealthChecks] = policies, checks

	controllers := []loop.Controller{
		s.Machines(p.machineOptions()), s.Sets(p.setReconciler(policies)), s.Health(p.healthReconciler(checks)),
	}
	if p.Certificates.Approves() {
		if err := kube.IndexCertificateRequests(ctx, p.manager.GetFieldIndexer()); err != nil {
			return fmt.Errorf("index certificate requests: %w", err)
		}
		controllers = append(controllers, s.Approvals(p.approver()))
	}
	sweeper := p.sweeper()
	sweeper.Found = report.Orphans
	err := errors.Join(p.run(controllers...), p.addProbes(), metrics.Registry.Register(newLeaderGauge()),
		p.manager.Add(manager.RunnableFunc(func(context.Context) error {
			log.Info("Running as a shadow, which changes nothing", "grace", p.Shadow.Grace)
			sweeper.Start()
			return nil
		})))
	for _, collector := range append(report.Collectors(), measured.CloudCollectors(s.Inventories)...) {
		err = errors.Join(err, metrics.Registry.Register(collector))
	}
	return err
}

// shadowMachines is the Feed of the changes to Machines, both in the cluster and in the shadow's memory.
type shadowMachines struct {
	informer cache.Informer
	shadow   *shadow.Shadow
}

func (f shadowMachines) Subscribe(_ context.Context, s kube.Subscriber) error {
	f.shadow.OnWrite(func(change loop.Change) { s.Changed(change, false) })
	_, err := f.informer.AddEventHandler(s.Handler())
	return err
}
