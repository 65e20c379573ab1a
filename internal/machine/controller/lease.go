package controller

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/machine/rules"
)

// readLease asks the API server whether a Node's kubelet is alive. Where there is no Lease that Muster
// may read, the Node's status is used instead.
func (r *Reconciler) readLease(ctx context.Context, name string) (report rules.LeaseReport, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease, err := r.API.KubeletLease(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return report, fmt.Errorf("read the kubelet's Lease: %w", err)
	}
	if err == nil && lease.Spec.RenewTime != nil && lease.Spec.LeaseDurationSeconds != nil {
		report.Renewed = lease.Spec.RenewTime.Time
		report.Duration = time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
		return report, nil
	}
	node, err := r.API.FreshNode(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return report, fmt.Errorf("read the Node: %w", err)
	}
	report.NodeReports = err == nil && rules.KubeletReports(node)
	return report, nil
}
