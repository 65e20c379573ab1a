package takeover

import "github.com/prometheus/client_golang/prometheus"

// State is where a replica stands towards the original. It is the label of the metric muster_takeover_state.
type State string

// The states.
const (
	// StateOurs means that no other program has the Leases.
	StateOurs State = "ours"
	// StateWaiting means that the original has them, before a take-over or after a hand-back.
	StateWaiting State = "waiting"
	// StateTaking means that this replica has taken them, and does not lead yet.
	StateTaking State = "taking"
	// StateDisplaced means that Muster had taken over, and the original has resumed.
	StateDisplaced State = "displaced"
)

// State returns the replica's state.
func (a *Agent) State() State {
	if state, ok := a.state.Load().(State); ok {
		return state
	}
	return StateOurs
}

var stateDescription = prometheus.NewDesc("muster_takeover_state",
	"Where this replica stands towards the original: ours, waiting, taking or displaced.", []string{"state"}, nil)

// Describe implements prometheus.Collector.
func (*Agent) Describe(out chan<- *prometheus.Desc) { out <- stateDescription }

// Collect implements prometheus.Collector.
func (a *Agent) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(stateDescription, prometheus.GaugeValue, 1, string(a.State()))
}
