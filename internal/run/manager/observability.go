package manager

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/run/metrics"
)

// ObservabilityOptions hold the listeners' addresses, each "0" for none.
type ObservabilityOptions struct {
	MetricsAddress string
	ProbeAddress   string
	PprofAddress   loopbackAddress
}

func (o *ObservabilityOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8081", "address for metrics, or 0 for none")
	f.StringVar(&o.ProbeAddress, "health-addr", ":9440", "address for /healthz and /readyz, or 0 for none")
	f.Var(&o.PprofAddress, "pprof-bind-address",
		"loopback address for /debug/pprof/, such as 127.0.0.1:6060 (default: none)")
}

// Profiled reports whether profiles are served.
func (o *ObservabilityOptions) Profiled() bool { return o.PprofAddress != "" && o.PprofAddress != "0" }

// A loopbackAddress is a flag for a server that must not be reached from the network.
type loopbackAddress string

func (a *loopbackAddress) String() string { return string(*a) }

func (*loopbackAddress) Type() string { return "address" }

func (a *loopbackAddress) Set(text string) error {
	if address, err := netip.ParseAddrPort(text); text != "0" && (err != nil || !address.Addr().IsLoopback()) {
		return errors.New("want a loopback address and a port, such as 127.0.0.1:6060, or 0 for none")
	}
	*a = loopbackAddress(text)
	return nil
}

func (o Options) configureObservability(m *manager.Options) {
	m.Metrics.BindAddress, m.HealthProbeBindAddress = o.Observability.MetricsAddress, o.Observability.ProbeAddress
	m.PprofBindAddress = string(o.Observability.PprofAddress)
}

// measured belongs to the process, like the registry that serves it.
var measured = metrics.New(time.Now)

func metered(c inventory.Connector) inventory.Connector { return measured.Meter(c) }

// addObservability keeps leadership and the clouds out of the probes. A standby
// must be ready, to serve the webhook and let a rollout finish, and no restart
// mends a cloud.
func (p parts) addObservability(context.Context) error {
	leader := prometheus.NewGauge(prometheus.GaugeOpts{Name: "muster_leader",
		Help: "Whether this replica is the one that acts."})
	return errors.Join(
		p.manager.AddHealthzCheck("ping", healthz.Ping),
		p.manager.AddReadyzCheck("cache", p.cacheSynced),
		ctrlmetrics.Registry.Register(leader),
		// Only the leader runs this, so a sum over replicas counts each Machine once.
		p.manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
			leader.Set(1)
			return p.measure(ctx)
		})),
	)
}

func (p parts) measure(ctx context.Context) error {
	informer, err := p.manager.GetCache().GetInformer(ctx, &machinev1.Machine{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { measured.MachineChanged(nil, notifiedMachine(obj)) },
		UpdateFunc: func(old, next any) { measured.MachineChanged(notifiedMachine(old), notifiedMachine(next)) },
		DeleteFunc: func(obj any) { measured.MachineChanged(notifiedMachine(obj), nil) },
	})
	for _, collector := range measured.Collectors(p.cluster) {
		err = errors.Join(err, ctrlmetrics.Registry.Register(collector))
	}
	if ctx.Err() != nil {
		// The cache has stopped, which is no fault.
		return nil
	}
	return err
}

// notifiedMachine unwraps what an informer of Machines hands over.
func notifiedMachine(obj any) *machinev1.Machine {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	return obj.(*machinev1.Machine)
}

func (p parts) cacheSynced(r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if !p.manager.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the cache has not synced")
	}
	return nil
}
