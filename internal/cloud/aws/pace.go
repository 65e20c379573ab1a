package aws

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

// A quota is one of AWS's token buckets.
type quota struct{ size, perSecond float64 }

// These two quotas count instances rather than calls.
const (
	instancesLaunched   = "RunInstances, by instance"
	instancesTerminated = "TerminateInstances, by instance"
)

// quotas are AWS's defaults for each account, region and action. An action that is not listed is an
// EC2 read, and has readQuota.
var (
	readQuota = quota{100, 20}
	quotas    = map[string]quota{
		instancesLaunched:                     {1000, 2},
		instancesTerminated:                   {1000, 20},
		"RunInstances":                        {5, 2},
		"TerminateInstances":                  {100, 5},
		"CreateTags":                          {100, 10},
		"AllocateHosts":                       {50, 5},
		"ReleaseHosts":                        {50, 5},
		"DescribeLoadBalancers":               {40, 10},
		"DescribeTargetGroups":                {40, 10},
		"DescribeTargetHealth":                {40, 10},
		"RegisterTargets":                     {20, 4},
		"DeregisterTargets":                   {20, 4},
		"RegisterInstancesWithLoadBalancer":   {20, 4},
		"DeregisterInstancesFromLoadBalancer": {20, 4},
	}
)

// headroom is the share of a quota that Muster uses.
const headroom = 0.9

// A pacer keeps an account's calls under its request quotas.
type pacer struct {
	scale    sdkutil.QuotaScale
	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

func newPacer(scale sdkutil.QuotaScale) *pacer {
	return &pacer{scale: scale * headroom, limiters: map[string]*rate.Limiter{}}
}

func (p *pacer) limiter(action string) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters[action] == nil {
		q, ok := quotas[action]
		if !ok {
			q = readQuota
		}
		p.limiters[action] = p.scale.Limiter(q.perSecond, q.size)
	}
	return p.limiters[action]
}

// refund gives back turns that were taken and not used.
func (p *pacer) refund(action string, turns int) { p.limiter(action).ReserveN(time.Now(), -turns) }

func (p *pacer) wait(ctx context.Context, action string) error {
	return sdkutil.TakeTurn(ctx, action, p.limiter(action))
}
