package manager

import (
	"context"
	"errors"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	joincontroller "github.com/muster/muster/internal/join/controller"
	joinrules "github.com/muster/muster/internal/join/rules"
	machinerules "github.com/muster/muster/internal/machine/rules"
	orphancontroller "github.com/muster/muster/internal/orphan/controller"
	"github.com/muster/muster/internal/run/kube"
)

// CertificateOptions decide which instances may join, and when to report those
// that belong to no Machine.
type CertificateOptions struct {
	joinrules.Policy
	Orphans orphancontroller.Config
}

func (o *CertificateOptions) addFlags(f *pflag.FlagSet) {
	policy, pace := joinrules.DefaultPolicy, orphancontroller.DefaultConfig
	f.TextVar(&o.Mode, "approve-certificates", policy.Mode,
		"`kinds` of kubelet certificate to approve: all, serving or none")
	f.TextVar(&o.Bootstrap, "bootstrap-identity", policy.Bootstrap,
		"`who` asks for a kubelet's first certificate: openshift, kubeadm, or a group of bootstrap tokens")
	f.DurationVar(&o.Patience, "join-patience", policy.Patience,
		"how long an instance may go without a Node before its Machine names the missing step")
	f.DurationVar(&o.Orphans.Interval, "orphan-interval", pace.Interval,
		"time between searches for instances that belong to no Machine")
	f.DurationVar(&o.Orphans.Grace, "orphan-grace", pace.Grace,
		"how long an instance must belong to no Machine to be reported")
}

// Approves reports whether Muster approves any certificate, and so watches requests.
func (o CertificateOptions) Approves() bool { return o.Mode != joinrules.None }

func (p parts) addCertificates(ctx context.Context) error {
	return errors.Join(p.addApprover(ctx), p.addOrphans())
}

func (p parts) approver() *joincontroller.Reconciler {
	policy := p.Certificates.Policy
	policy.Namespace = p.Namespace
	return &joincontroller.Reconciler{API: p.cluster, Policy: policy, Now: p.scheduler.Now}
}

func (p parts) addApprover(ctx context.Context) error {
	if !p.Certificates.Approves() {
		return nil
	}
	if err := kube.IndexCertificateRequests(ctx, p.manager.GetFieldIndexer()); err != nil {
		return fmt.Errorf("index certificate requests: %w", err)
	}
	r := p.approver()
	pending := concerned(func(ctx context.Context, obj client.Object) (keys []types.NamespacedName, err error) {
		requests, err := r.RequestsFor(ctx, kube.NodeNames(obj)...)
		for _, request := range requests {
			if joinrules.Pending(request.CertificateSigningRequest) {
				keys = append(keys, types.NamespacedName{Name: request.Name})
			}
		}
		return keys, err
	}).after(0)
	// Of a Node, only its existence matters.
	comesOrGoes := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return errors.Join(
		metrics.Registry.Register(joincontroller.Metrics{Census: p.cluster, Now: p.scheduler.Now}),
		p.loop("approver", &certificatesv1.CertificateSigningRequest{}, 8).
			Watches(&machinev1.Machine{}, pending).
			Watches(&corev1.Node{}, pending, builder.WithPredicates(comesOrGoes)).
			Complete(pass(r.Reconcile)),
	)
}

func (p parts) addOrphans() error {
	s := &orphancontroller.Sweeper{
		Config: p.Certificates.Orphans, Namespace: p.Namespace,
		API: p.cluster, Providers: p.Providers, Accounts: p.accounts, Scheduler: p.scheduler,
	}
	return errors.Join(metrics.Registry.Register(s), p.manager.Add(manager.RunnableFunc(func(context.Context) error {
		s.Start()
		return nil
	})))
}

func (p parts) joinStep() func(context.Context, *machinev1.Machine) (machinerules.JoinStep, error) {
	return p.approver().Step
}

// watchJoins wakes a Machine whenever joinStep may have a new answer for it.
func (p parts) watchJoins(machines *builder.Builder) *builder.Builder {
	alarms := &joincontroller.Alarms{Policy: p.Certificates.Policy, Scheduler: p.scheduler}
	set := func(obj client.Object, q queue) {
		alarms.Set(obj.(*machinev1.Machine), func(key types.NamespacedName) {
			q.Add(reconcile.Request{NamespacedName: key})
		})
	}
	machines = machines.Watches(&machinev1.Machine{}, handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { set(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { set(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) {
			alarms.Clear(client.ObjectKeyFromObject(e.Object))
		},
	})
	if !p.Certificates.Approves() {
		return machines
	}
	return machines.Watches(&certificatesv1.CertificateSigningRequest{}, concerned(p.machinesJoining).after(0))
}

// machinesJoining returns the Machines without a Node that a request may be for.
func (p parts) machinesJoining(ctx context.Context, csr client.Object) ([]types.NamespacedName, error) {
	var keys []types.NamespacedName
	for _, node := range kube.NodeNames(csr) {
		machines, err := p.cluster.MachinesForNodeName(ctx, node)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			if m.Status.NodeRef == nil {
				keys = append(keys, client.ObjectKeyFromObject(m))
			}
		}
	}
	return keys, nil
}
