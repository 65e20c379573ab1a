package sdkutil

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud"
)

// A QuotaScale multiplies every rate limit, for an account whose request quotas are not the defaults.
type QuotaScale float64

// ReadQuotaScale reads the scale from an environment variable. The scale is 1 if the variable is unset.
func ReadQuotaScale(getenv cloud.Getenv, variable string) (QuotaScale, error) {
	scale, err := strconv.ParseFloat(cmp.Or(getenv(variable), "1"), 64)
	inRange := scale >= 0.01 && scale <= 1e6
	if err != nil || !inRange {
		return 0, cloud.Errorf(cloud.Blocked, "%s: want a number from 0.01 to 1000000, got %q", variable,
			getenv(variable))
	}
	return QuotaScale(scale), nil
}

// Limiter returns a rate limiter for a default quota, multiplied by the scale.
func (s QuotaScale) Limiter(perSecond, size float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond*float64(s)), max(1, int(size*float64(s))))
}

// TakeTurn waits until every limiter allows a request. It returns a Throttled error if that would take
// more than half of the time left, because a request that is sent just before its deadline ends with
// an unknown outcome.
func TakeTurn(ctx context.Context, call string, limiters ...*rate.Limiter) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	for _, limiter := range limiters {
		if limiter.Wait(ctx) != nil {
			return &cloud.Error{Class: cloud.Throttled,
				Message: call + ": held back to stay within the account's request quota", Queued: true}
		}
	}
	return nil
}
