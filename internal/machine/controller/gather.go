package controller

import (
	"context"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

func keyOf(m *machinev1.Machine) types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}

// gather collects one decision's input.
func (r *Reconciler) gather(ctx context.Context, m *machinev1.Machine, s *state) (rules.Input, error) {
	platform, err := r.API.Platform(ctx)
	if err != nil {
		return rules.Input{}, err
	}
	if !s.subject.Reads(m, platform) {
		s.subject = rules.Read(m, r.Providers, platform)
	}
	// The time is read before the write that it will be used to limit.
	in := rules.Input{Config: r.Lifecycle, Now: r.Scheduler.Now(), Subject: s.subject}

	// The memory is copied before the query is set, so that the sighting is never
	// from an earlier epoch than the outcomes beside it.
	r.mu.Lock()
	s.memory.Notice(in.Subject, in.Now)
	memory := s.memory
	in.Busy = r.calls[keyOf(m)] > 0
	r.mu.Unlock()
	in.Memory = &memory
	r.sight(&in, s)

	providerIDs := in.Subject.ProviderIDs(in.Sighting)
	for _, providerID := range providerIDs {
		claimants, err := r.API.MachinesWithProviderID(ctx, providerID)
		if err != nil {
			return in, err
		}
		for _, other := range claimants {
			if keyOf(other) != keyOf(m) {
				in.Rivals = append(in.Rivals, rules.ClaimOf(other))
			}
		}
	}
	in.Nodes, err = r.candidateNodes(ctx, in, providerIDs)
	if err == nil && m.Status.NodeRef == nil {
		in.Join, err = r.Joins.Step(ctx, m)
	}
	return in, err
}

func (r *Reconciler) sight(in *rules.Input, s *state) {
	key := keyOf(in.Subject.Machine)
	if !in.Subject.Watched() {
		r.watchOnly(key, s, nil)
		return
	}
	query := in.Subject.Query(in.Memory)
	homes := []inventory.Key{in.Subject.Home()}
	in.Sighting = r.inventories.Watch(homes[0], key, query)
	if home, ok := in.Subject.NewHome(); ok {
		homes = append(homes, home)
		if sighting := r.inventories.Watch(home, key, query.Elsewhere()); in.Subject.Shows(sighting) {
			in.Sighting, in.Moved = sighting, true
		}
	}
	r.watchOnly(key, s, homes)
}

func (r *Reconciler) watchOnly(key types.NamespacedName, s *state, homes []inventory.Key) {
	for _, home := range s.watching {
		if !slices.Contains(homes, home) {
			r.inventories.Forget(home, key)
		}
	}
	s.watching = homes
}

// candidateNodes returns every Node that shares a providerID, an address or a
// name with the Machine.
func (r *Reconciler) candidateNodes(ctx context.Context, in rules.Input, providerIDs []string) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	add := func(found []*corev1.Node, err error) error {
		for _, n := range found {
			if !slices.ContainsFunc(nodes, func(have *corev1.Node) bool { return have.Name == n.Name }) {
				nodes = append(nodes, n)
			}
		}
		return err
	}
	for _, providerID := range providerIDs {
		if err := add(r.API.NodesWithProviderID(ctx, providerID)); err != nil {
			return nil, err
		}
	}
	for _, i := range in.Sighting.Instances {
		for _, ip := range mapi.InternalIPs(i.Addresses) {
			if err := add(r.API.NodesWithIP(ctx, ip)); err != nil {
				return nil, err
			}
		}
	}
	if err := add(r.linkedNode(ctx, in.Subject.Machine)); err != nil {
		return nil, err
	}
	for _, name := range in.Memory.FoundNodes() {
		if slices.ContainsFunc(nodes, func(have *corev1.Node) bool { return have.Name == name }) {
			continue
		}
		if node, err := r.API.FreshNode(ctx, name); err == nil {
			nodes = append(nodes, node)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nodes, nil
}

func (r *Reconciler) linkedNode(ctx context.Context, m *machinev1.Machine) ([]*corev1.Node, error) {
	ref := m.Status.NodeRef
	if ref == nil || ref.Name == "" {
		return nil, nil
	}
	node, err := r.API.Node(ctx, ref.Name)
	if apierrors.IsNotFound(err) && m.DeletionTimestamp != nil {
		// A missing Node counts as drained, which a cache must not decide.
		node, err = r.API.FreshNode(ctx, ref.Name)
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return []*corev1.Node{node}, nil
}
