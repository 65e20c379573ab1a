package controller

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/muster/muster/internal/join/rules"
)

var (
	pendingDesc = prometheus.NewDesc("mapi_current_pending_csr",
		"Kubelets' certificate requests from the last hour that are pending.", nil, nil)
	limitDesc = prometheus.NewDesc("mapi_max_pending_csr",
		"How many pending requests the fleet's size explains. Approval goes on beyond it.", nil, nil)
)

// headroom is what OpenShift's approver adds to the fleet's size for mapi_max_pending_csr.
const headroom = 100

// A Cache is what the metrics read.
type Cache interface {
	CertificateRequests(ctx context.Context) ([]*certificatesv1.CertificateSigningRequest, error)
	// FleetSize returns the number of Machines or of Nodes, whichever is larger.
	FleetSize(ctx context.Context) (int, error)
}

// Metrics counts requests at each scrape.
type Metrics struct {
	Cache Cache
	Now   func() time.Time
}

// Describe implements prometheus.Collector.
func (Metrics) Describe(out chan<- *prometheus.Desc) {
	out <- pendingDesc
	out <- limitDesc
}

// Collect implements prometheus.Collector. It has no samples until the cache is ready.
func (m Metrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	requests, requestsErr := m.Cache.CertificateRequests(ctx)
	size, sizeErr := m.Cache.FleetSize(ctx)
	if requestsErr != nil || sizeErr != nil {
		return
	}
	now := m.Now()
	pending := 0
	for _, csr := range requests {
		if rules.Pending(csr) && !rules.Stale(csr, now) {
			pending++
		}
	}
	out <- prometheus.MustNewConstMetric(pendingDesc, prometheus.GaugeValue, float64(pending))
	out <- prometheus.MustNewConstMetric(limitDesc, prometheus.GaugeValue, float64(size+headroom))
}
