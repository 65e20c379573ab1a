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
	// Resource Manager's quota for reads is split in two, so that a burst of launches cannot delay the
	// inventory.
	inventoryReads, reads *rate.Limiter
	writes, deletes       *rate.Limiter
	// The Compute and Network services have quotas of their own, in addition to Resource Manager's.
	vmLists, vmChanges, networkChanges *rate.Limiter
	// launchesAndCleanups admits only as many launches and cleanups as the other limiters can carry,
	// at four reads each. If more were admitted, all of them would get halfway and then be throttled
	// together.
	launchesAndCleanups *rate.Limiter
}

const quotaScaleVariable = "MUSTER_AZURE_QUOTA_SCALE"

func newPacer(s sdkutil.QuotaScale) *pacer {
	return &pacer{
		inventoryReads: s.Limiter(10, 100), reads: s.Limiter(13, 130),
		writes: s.Limiter(9, 180), deletes: s.Limiter(9, 180),
		vmLists: s.Limiter(4.5, 800), vmChanges: s.Limiter(7.5, 1350),
		networkChanges: s.Limiter(3, 900), launchesAndCleanups: s.Limiter(3, 40),
	}
}

type inventoryKey struct{}

// forInventory returns a context whose reads count against the inventory's share of the quota.
func forInventory(ctx context.Context) context.Context {
	return context.WithValue(ctx, inventoryKey{}, true)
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
		case r.Context().Value(inventoryKey{}) == nil:
			return []*rate.Limiter{p.reads}
		case strings.HasSuffix(r.URL.Path, vmType):
			return []*rate.Limiter{p.vmLists, p.inventoryReads}
		}
		return []*rate.Limiter{p.inventoryReads}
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
