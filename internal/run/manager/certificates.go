package manager

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	joincontroller "github.com/muster/muster/internal/join/controller"
	joinrules "github.com/muster/muster/internal/join/rules"
	orphancontroller "github.com/muster/muster/internal/orphan/controller"
	"github.com/muster/muster/internal/run/kube"
)

// CertificateOptions decide which instances may join, and when to report the instances
// that belong to no Machine.
type CertificateOptions struct {
	joinrules.Config
	Orphans orphancontroller.Config
}

func (o *CertificateOptions) addFlags(f *pflag.FlagSet) {
	config := joinrules.DefaultConfig
	f.TextVar(&o.Mode, "approve-certificates", config.Mode,
		"`kinds` of kubelet certificate to approve: all, serving or none")
	f.TextVar(&o.Bootstrap, "bootstrap-identity", config.Bootstrap,
		"`who` asks for a kubelet's first certificate: openshift, kubeadm, or a group of bootstrap tokens")
	f.DurationVar(&o.OverdueAfter, "join-patience", config.OverdueAfter,
		"how long an instance may go without a Node before its Machine names the missing step")
	orphans := orphancontroller.DefaultConfig
	f.DurationVar(&o.Orphans.Interval, "orphan-interval", orphans.Interval,
		"time between searches for instances that belong to no Machine")
	f.DurationVar(&o.Orphans.Grace, "orphan-grace", orphans.Grace,
		"how long an instance must belong to no Machine to be reported")
}

// Approves reports whether Muster approves any certificate, and so watches requests.
func (o CertificateOptions) Approves() bool { return o.Mode != joinrules.None }

func (p *process) approver() *joincontroller.Reconciler {
	config := p.Certificates.Config
	config.Namespace = p.Namespace
	return &joincontroller.Reconciler{API: p.cluster, Config: config, Now: p.scheduler.Now}
}

func (p *process) addApprover(ctx context.Context) error {
	if !p.Certificates.Approves() {
		return nil
	}
	if err := kube.IndexCertificateRequests(ctx, p.manager.GetFieldIndexer()); err != nil {
		return fmt.Errorf("index certificate requests: %w", err)
	}
	return errors.Join(
		metrics.Registry.Register(joincontroller.Metrics{Cache: p.cluster, Now: p.scheduler.Now}),
		p.run(p.approver().Controller()),
	)
}

func (p *process) sweeper() *orphancontroller.Sweeper {
	return &orphancontroller.Sweeper{
		Config: p.Certificates.Orphans, Namespace: p.Namespace,
		API: p.cluster, Providers: p.Providers, Inventories: p.inventories, Scheduler: p.scheduler,
	}
}

func (p *process) addOrphans() error {
	s := p.sweeper()
	return errors.Join(metrics.Registry.Register(s), p.manager.Add(manager.RunnableFunc(func(context.Context) error {
		s.Start()
		return nil
	})))
}
