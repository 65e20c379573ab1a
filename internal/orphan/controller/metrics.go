package controller

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/orphan/rules"
)

var (
	orphansDesc = prometheus.NewDesc("muster_orphan_instances",
		"Live instances that carry the cluster's tag and belong to no Machine.", []string{"provider", "scope"}, nil)
	duplicatesDesc = prometheus.NewDesc("muster_duplicate_instances",
		"Live instances that belong to a Machine besides its own.", []string{"namespace"}, nil)
)

// An accountID is an account without its credentials.
type accountID struct{ provider, name string }

func accountIDOf(key inventory.Key) accountID {
	return accountID{key.Account.Provider, key.Account.Scope}
}

func (a accountID) String() string { return strings.TrimSpace(a.provider + " " + a.name) }

// Describe implements prometheus.Collector.
func (*Sweeper) Describe(out chan<- *prometheus.Desc) {
	out <- orphansDesc
	out <- duplicatesDesc
}

// Collect implements prometheus.Collector. Orphans are counted as of the last round. Duplicates are
// counted from the cache, and have no samples until the cache is ready.
func (s *Sweeper) Collect(out chan<- prometheus.Metric) {
	if counts := s.counts.Load(); counts != nil {
		for at, n := range *counts {
			out <- prometheus.MustNewConstMetric(orphansDesc, prometheus.GaugeValue, float64(n), at.provider, at.name)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	machines, err := s.API.Machines(ctx, s.Namespace, labels.Everything())
	if err != nil {
		return
	}
	duplicates := map[string]int{}
	for _, m := range machines {
		n := 0
		// Checking the condition first saves decoding every Machine's launch record.
		if conditions.Get(m.Status.Conditions, conditions.InstanceUnique).Status == corev1.ConditionFalse {
			n = len(rules.Duplicates(m))
		}
		duplicates[m.Namespace] += n
	}
	for namespace, n := range duplicates {
		out <- prometheus.MustNewConstMetric(duplicatesDesc, prometheus.GaugeValue, float64(n), namespace)
	}
}
