package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A nodeSearch is the last list of every Node. The API server cannot be asked by providerID,
// so all who ask while one list is under way share the next.
type nodeSearch struct {
	mu    sync.Mutex
	began time.Time
	// names are the Nodes' by handle.
	names map[string][]string
}

// FreshNodeNames names the Nodes that have a providerID or one of some internal addresses,
// from a list that began after it was asked.
func (c *Cluster) FreshNodeNames(
	ctx context.Context, providerID string, addresses []corev1.NodeAddress,
) ([]string, error) {
	asked, s := time.Now(), &c.search
	s.mu.Lock()
	defer s.mu.Unlock()
	if began := time.Now(); s.began.Before(asked) {
		nodes, err := listNodes(ctx, c.fresh, &client.ListOptions{})
		if err != nil {
			return nil, err
		}
		s.began, s.names = began, map[string][]string{}
		for _, node := range nodes {
			for _, handle := range handles(node.Spec.ProviderID, "", node.Status.Addresses) {
				s.names[handle] = append(s.names[handle], node.Name)
			}
		}
	}
	var names []string
	for _, handle := range handles(providerID, "", addresses) {
		names = append(names, s.names[handle]...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
