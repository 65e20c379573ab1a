package metrics

import (
	"strings"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// failures counts failed calls by Machine. Only a Machine that exists has series,
// and its reasons are error classes, so the number of series follows the fleet's size.
type failures struct {
	create, update, delete *prometheus.CounterVec

	mu sync.Mutex
	// machines finds a Machine by what a cloud call knows: the owner tag or the providerID.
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

// count adds an error, if there is one, to the Machine that the first known ID belongs to.
func (f *failures) count(counter *prometheus.CounterVec, err error, ids ...string) {
	if err == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		if m, ok := f.machines[strings.ToLower(id)]; ok {
			counter.WithLabelValues(m.Name, m.Namespace, string(cloud.Classify(err).Class)).Inc()
			return
		}
	}
}

// replace follows a Machine from one version to the next. Either version may be nil.
func (f *failures) replace(old, next *machinev1.Machine) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range idsOf(old) {
		delete(f.machines, id)
	}
	for _, id := range idsOf(next) {
		f.machines[id] = types.NamespacedName{Namespace: next.Namespace, Name: next.Name}
	}
	if next == nil {
		for _, counter := range []*prometheus.CounterVec{f.create, f.update, f.delete} {
			counter.DeletePartialMatch(prometheus.Labels{"name": old.Name, "namespace": old.Namespace})
		}
	}
}

func idsOf(m *machinev1.Machine) []string {
	if m == nil {
		return nil
	}
	ids := []string{cloud.Owner(m.Namespace, m.Name)}
	if id := mapi.ProviderID(m); id != "" {
		ids = append(ids, mapi.ProviderIDKey(id))
	}
	return ids
}
