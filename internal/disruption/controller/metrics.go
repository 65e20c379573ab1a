package controller

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/disruption/rules"
)

var (
	frozen = prometheus.NewDesc("muster_frozen", "1 while a freeze stops the deletions that Muster originates.",
		[]string{"namespace"}, nil)

	budgetValid = describeBudget(
		"muster_budget_valid",
		"1 if a budget is valid. An invalid one holds planned work.",
	)
	budgetLimit      = describeBudget("muster_budget_limit", "A budget's maxDisrupted, as a count.")
	budgetDisrupted  = describeBudget("muster_budget_disrupted", "Machines that a budget counts as disrupted.")
	budgetWindowOpen = describeBudget("muster_budget_window_open", "1 while a budget has a window open, or has none.")
)

func describeBudget(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"name", "namespace"}, nil)
}

// Metrics is the Collector of what a Reconciler last found. Each pass replaces its namespace's series, so none
// outlives its object.
type Metrics struct {
	mu      sync.Mutex
	freezes map[string][]prometheus.Metric
	budgets map[string][]prometheus.Metric
}

// NewMetrics returns metrics that are not yet registered.
func NewMetrics() *Metrics {
	return &Metrics{freezes: map[string][]prometheus.Metric{}, budgets: map[string][]prometheus.Metric{}}
}

// Describe implements prometheus.Collector.
func (*Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{frozen, budgetValid, budgetLimit, budgetDisrupted, budgetWindowOpen} {
		out <- d
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, byNamespace := range []map[string][]prometheus.Metric{m.freezes, m.budgets} {
		for _, series := range byNamespace {
			for _, one := range series {
				out <- one
			}
		}
	}
}

// observeFreeze keeps the last value while the ledger cannot be read, because that ends no freeze.
func (m *Metrics) observeFreeze(namespace string, in rules.Input) {
	switch {
	case in.Stored.Exists():
		m.replace(m.freezes, namespace, flag(frozen, in.Stored.FreezeAt(in.Now) != nil, namespace))
	case in.Stored.Err == nil:
		m.replace(m.freezes, namespace)
	}
}

func (m *Metrics) observeBudgets(namespace string, reports []rules.BudgetReport) {
	var series []prometheus.Metric
	for _, r := range reports {
		name := r.Budget.Name
		series = append(series, flag(budgetValid, r.Invalid == nil, name, namespace))
		if r.Invalid != nil {
			continue
		}
		series = append(series, gauge(budgetDisrupted, len(r.Disrupted), name, namespace),
			flag(budgetWindowOpen, r.Windows.Open, name, namespace))
		if r.Limit != nil {
			series = append(series, gauge(budgetLimit, *r.Limit, name, namespace))
		}
	}
	m.replace(m.budgets, namespace, series...)
}

func (m *Metrics) replace(in map[string][]prometheus.Metric, namespace string, series ...prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if in[namespace] = series; len(series) == 0 {
		delete(in, namespace)
	}
}

func gauge(d *prometheus.Desc, value int, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labelValues...)
}

func flag(d *prometheus.Desc, on bool, labelValues ...string) prometheus.Metric {
	if on {
		return gauge(d, 1, labelValues...)
	}
	return gauge(d, 0, labelValues...)
}
