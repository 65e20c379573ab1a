package kube

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/accounts"
)

// This file serves the checks that run once, and so have no cache.

// NewSource reads credentials and OpenShift's settings as a Cluster does, and starts nothing. For ignoreEgress, see
// Cluster.IgnoreEgress.
func NewSource(from client.Reader, ignoreEgress bool) accounts.Source {
	c := &Cluster{fresh: from, IgnoreEgress: ignoreEgress}
	c.egress.maxAge = egressMaxAge
	return c
}
