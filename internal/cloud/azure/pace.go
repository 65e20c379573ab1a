package azure

import (
	"context"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

// A pacer keeps an account's requests a little under Azure's default quotas.
type pacer struct {
	// Resource Manager's quota for reads is split in two, so that a burst of
	// launches cannot hold up the inventory.
	watches, reads  *rate.Limiter
	writes, deletes *rate.Limiter
	// Compute and Network have quotas of their own behind it.
	vmLists, vmChanges, networkChanges *rate.Limiter
	// errands admits as many launches and releases as the rest can carry, each of four
	// reads. Any more would all get halfway, and be turned back together.
	errands *rate.Limiter
}

const quotaScaleVariable = "MUSTER_AZURE_QUOTA_SCALE"

func newPacer(s sdkutil.QuotaScale) *pacer {
	return &pacer{
		watches: s.Limiter(10, 100), reads: s.Limiter(13, 130),
		writes: s.Limiter(9, 180), deletes: s.Limiter(9, 180),
		vmLists: s.Limiter(4.5, 800), vmChanges: s.Limiter(7.5, 1350),
		networkChanges: s.Limiter(3, 900), errands: s.Limiter(3, 40),
	}
}

type watchingKey struct{}

// watching marks the reads under ctx as the inventory's.
func watching(ctx context.Context) context.Context {
	return context.WithValue(ctx, watchingKey{}, true)
}

func (p *pacer) Do(request *policy.Request) (*http.Response, error) {
	if err := sdkutil.TakeTurn(request.Raw().Context(), "Resource Manager", p.limiters(request.Raw())...); err != nil {
		return nil, err
	}
	return request.Next()
}

func (p *pacer) limiters(r *http.Request) []*rate.Limiter {
	if r.Method == http.MethodGet {
		switch {
		case r.Context().Value(watchingKey{}) == nil:
			return []*rate.Limiter{p.reads}
		case strings.HasSuffix(r.URL.Path, vmType):
			return []*rate.Limiter{p.vmLists, p.watches}
		}
		return []*rate.Limiter{p.watches}
	}
	manager := p.writes
	if r.Method == http.MethodDelete {
		manager = p.deletes
	}
	if strings.Contains(r.URL.Path, "/Microsoft.Network/") {
		return []*rate.Limiter{p.networkChanges, manager}
	}
	return []*rate.Limiter{p.vmChanges, manager}
}
