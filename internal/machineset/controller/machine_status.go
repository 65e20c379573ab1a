package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/run/loop"
)

const (
	// maxStatusFailures lets a pass go on past a few Machines whose status is refused, but not through an outage.
	maxStatusFailures = 5
	// retryMachineStatus is the delay after such a failure.
	retryMachineStatus = 30 * time.Second
)

// writeMachineStatus writes the plan's UpToDate conditions. They only inform, so a failure does not fail the pass,
// whose back-off would delay real work. It returns how soon to try again, or zero.
func (r *Reconciler) writeMachineStatus(ctx context.Context, key types.NamespacedName, v view) time.Duration {
	if len(v.plan.MachineStatus) == 0 {
		return 0
	}
	if v.input.Policy == nil {
		// The cache of policies is empty just after a start, which must not strip every Machine of its condition.
		if policy, err := r.Policies.FreshPolicy(ctx, key); policy != nil || err != nil {
			return retryMachineStatus
		}
	}
	var failures atomic.Int32
	// The failures are logged one by one. A write that conflicts needs no retry, because the other write brings a pass.
	_ = inWaves(v.plan.MachineStatus, r.Writers, func(e rules.Edit) error {
		_, err := r.API.PatchMachineStatus(ctx, e.From, e.To)
		if loop.IgnoreLostRace(err) == nil {
			return nil
		}
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot write the UpToDate condition", "machine", e.From.Name)
		if failures.Add(1) < maxStatusFailures {
			return nil
		}
		return err
	})
	if failures.Load() > 0 {
		return retryMachineStatus
	}
	return 0
}
