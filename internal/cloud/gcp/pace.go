package gcp

import (
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

// pace keeps an account a little under Compute Engine's default quotas, which
// count requests by the minute for each group of methods.
type pace struct {
	reads, heavyReads, operationReads, writes *rate.Limiter
	// launches admits as many as writes can carry, before their intents are stored.
	launches *rate.Limiter
}

const envQuotaScale = "MUSTER_GCP_QUOTA_SCALE"

func newPace(s sdkutil.QuotaScale) pace {
	under := func(perMinute float64) *rate.Limiter { return s.Limiter(perMinute*0.75/60, perMinute/5) }
	return pace{reads: under(1500), heavyReads: under(750), operationReads: under(1500), writes: under(1500),
		launches: under(1500)}
}
