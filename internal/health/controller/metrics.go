package controller

import (
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/health/rules"
)

// Metrics are the health check metrics of one Reconciler.
type Metrics struct {
	covered, shortCircuit, braking *prometheus.GaugeVec
	remediated                     *prometheus.CounterVec
	// checks are the names of the checks that have series, by namespace.
	checks map[string][]string
}

// NewMetrics returns metrics that are not yet registered.
func NewMetrics() *Metrics {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		covered: gauge("mapi_machinehealthcheck_nodes_covered", "Machines that a health check covers.", "name",
			"namespace"),
		shortCircuit: gauge("mapi_machinehealthcheck_short_circuit", "1 while a health check exceeds its maxUnhealthy.",
			"name", "namespace"),
		braking: gauge("muster_brake_engaged", "1 while the brake holds a remediation back.", "namespace"),
		remediated: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mapi_machinehealthcheck_remediation_success_total",
			Help: "Machines that a health check has deleted or handed over.",
		}, []string{"name", "namespace"}),
		checks: map[string][]string{},
	}
}

// Register exposes the metrics.
func (m *Metrics) Register(r prometheus.Registerer) error {
	return errors.Join(r.Register(m.covered), r.Register(m.shortCircuit), r.Register(m.braking),
		r.Register(m.remediated))
}

// observe sets the gauges from a plan. It also drops the series of deleted checks, whose alerts
// would otherwise never clear.
func (m *Metrics) observe(namespace string, plan rules.Plan) {
	var names []string
	for _, report := range plan.Reports {
		name := report.Check.Name
		names = append(names, name)
		m.covered.WithLabelValues(name, namespace).Set(float64(ptr.Deref(report.Status.ExpectedMachines, 0)))
		m.shortCircuit.WithLabelValues(name, namespace).Set(oneIf(report.ShortCircuit))
		// A counter that began at 1 would hide its first increase.
		m.remediated.WithLabelValues(name, namespace).Add(0)
	}
	for _, name := range m.checks[namespace] {
		if !slices.Contains(names, name) {
			m.covered.DeleteLabelValues(name, namespace)
			m.shortCircuit.DeleteLabelValues(name, namespace)
			m.remediated.DeleteLabelValues(name, namespace)
		}
	}
	if len(names) == 0 {
		delete(m.checks, namespace)
		m.braking.DeleteLabelValues(namespace)
		return
	}
	m.checks[namespace] = names
	m.braking.WithLabelValues(namespace).Set(oneIf(plan.Braking))
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
