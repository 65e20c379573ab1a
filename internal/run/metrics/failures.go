package metrics

import (
	"strings"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

// failures counts failed calls by Machine. Only a Machine that exists has series,
// and its reasons are error classes, so their number follows the fleet's size.
type failures struct {
	create, update, delete *prometheus.CounterVec

	mu sync.Mutex
	// machines finds a Machine by what a cloud call knows: its mark or provider ID.
	machines map[string]types.NamespacedName
}

func newFailures() *failures {
	counter := func(verb string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mapi_instance_" + verb + "_failed", Help: "Failed attempts to " + verb + " a Machine's instance.",
		}, []string{"name", "namespace", "reason"})
	}
	return &failures{
		create: counter("create"), update: counter("update"), delete: counter("delete"),
		machines: map[string]types.NamespacedName{},
	}
}

// count adds an error, if there is one, to the Machine that the first known handle names.
func (f *failures) count(counter *prometheus.CounterVec, err error, handles ...string) {
	if err == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, handle := range handles {
		if m, ok := f.machines[strings.ToLower(handle)]; ok {
			counter.WithLabelValues(m.Name, m.Namespace, string(cloud.Classify(err).Class)).Inc()
			return
		}
	}
}

// replace follows a Machine from one version to the next. Either may be nil.
func (f *failures) replace(old, next *machinev1.Machine) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, handle := range handlesOf(old) {
		delete(f.machines, handle)
	}
	for _, handle := range handlesOf(next) {
		f.machines[handle] = types.NamespacedName{Namespace: next.Namespace, Name: next.Name}
	}
	if next == nil {
		for _, counter := range []*prometheus.CounterVec{f.create, f.update, f.delete} {
			counter.DeletePartialMatch(prometheus.Labels{"name": old.Name, "namespace": old.Namespace})
		}
	}
}

func handlesOf(m *machinev1.Machine) []string {
	if m == nil {
		return nil
	}
	handles := []string{cloud.Owner(m.Namespace, m.Name)}
	if id := m.Spec.ProviderID; id != nil && *id != "" {
		// Azure does not keep the case of its resource IDs.
		handles = append(handles, strings.ToLower(*id))
	}
	return handles
}
