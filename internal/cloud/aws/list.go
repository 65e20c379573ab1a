package aws

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/internal/cloud"
)

// A listing is what one List decoded, for the next to reuse. It is never changed.
type listing struct {
	instances map[fingerprint]*cloud.Instance
	// domains, by VPC, went into the instances' addresses.
	domains map[string][]string
}

// listings holds each cluster's last listing.
type listings struct {
	mu        sync.Mutex
	byCluster map[string]listing
}

// List reads every instance from the cloud each time, and decodes those that changed.
func (a *account) List(ctx context.Context, clusterID string) ([]cloud.Instance, error) {
	last, err := a.lastListing(ctx, clusterID)
	if err != nil {
		return nil, err
	}
	s := &sieve{known: func(f fingerprint) bool { return last.instances[f] != nil }, passed: map[string]fingerprint{}}
	changed, err := a.describe(ctx, exactly("tag:"+clusterTagPrefix+clusterID, owned), s.install)
	if err != nil {
		return nil, err
	}
	next := listing{instances: make(map[fingerprint]*cloud.Instance, len(s.held)+len(changed)),
		domains: map[string][]string{}}
	found := make(map[string]*cloud.Instance, len(s.held)+len(changed))
	if len(s.held) > 0 {
		maps.Copy(next.domains, last.domains)
	}
	for _, f := range s.held {
		i := last.instances[f]
		next.instances[f], found[i.ID] = i, i
	}
	for _, described := range changed {
		vpc := value(described.VpcId)
		if _, ok := next.domains[vpc]; !ok {
			if next.domains[vpc], err = a.domainsOf(ctx, vpc); err != nil {
				return nil, err
			}
		}
		i := a.observe(described, next.domains[vpc])
		found[i.ID] = &i
	}
	for id, f := range s.passed {
		if found[id] != nil {
			next.instances[f] = found[id]
		}
	}
	a.listings.mu.Lock()
	a.listings.byCluster[clusterID] = next
	a.listings.mu.Unlock()

	instances := make([]cloud.Instance, 0, len(found))
	for _, i := range slices.SortedFunc(maps.Values(found), func(x, y *cloud.Instance) int {
		return cmp.Compare(x.ID, y.ID)
	}) {
		instances = append(instances, *i)
	}
	return instances, nil
}

// lastListing returns nothing once a VPC's domains have changed.
func (a *account) lastListing(ctx context.Context, clusterID string) (listing, error) {
	a.listings.mu.Lock()
	last := a.listings.byCluster[clusterID]
	a.listings.mu.Unlock()
	for vpc, used := range last.domains {
		if domains, err := a.domainsOf(ctx, vpc); err != nil || !slices.Equal(domains, used) {
			return listing{}, err
		}
	}
	return last, nil
}
