package kube

import (
	"context"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// This file serves the MachineSet controller: it finds a set's members, and their Nodes and pods.

const (
	// manyObjects is the number above which one list is cheaper than a request for each object.
	manyObjects = 50
	// largeSet is the size from which a set is probably most of its namespace. It is then cheaper to list
	// the whole namespace once than to list its metadata and then the set.
	largeSet = 500
	// podPage bounds the memory that a list of a cluster's pods takes.
	podPage = 500
)

// MachinesOfSet reads the cache.
func (c *Cluster) MachinesOfSet(
	ctx context.Context, set *machinev1.MachineSet, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	namespace := client.InNamespace(set.Namespace)
	owned, err := listMachines(ctx, c.cached, namespace, client.MatchingFields{bySet: set.Name})
	if err != nil {
		return nil, err
	}
	unowned, err := listMachines(ctx, c.cached, namespace, client.MatchingFields{bySet: ""},
		client.MatchingLabelsSelector{Selector: selector})
	return append(owned, unowned...), err
}

// FreshMachinesOfSet reads the API server, which cannot select by owner. The metadata of all the
// namespace's Machines is therefore listed too, to find the set's Machines that the selector misses.
func (c *Cluster) FreshMachinesOfSet(
	ctx context.Context, set *machinev1.MachineSet, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	namespace := client.InNamespace(set.Namespace)
	if set.Status.Replicas >= largeSet {
		return listMachines(ctx, c.fresh, namespace)
	}
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(machinev1.GroupVersion.WithKind("MachineList"))
	if err := c.fresh.List(ctx, &all, namespace); err != nil {
		return nil, err
	}
	machines, err := c.FreshMachines(ctx, set.Namespace, selector)
	if err != nil {
		return nil, err
	}
	selected := make(map[string]bool, len(machines))
	for _, m := range machines {
		selected[m.Name] = true
	}
	missed := slices.DeleteFunc(pointers(all.Items), func(m *metav1.PartialObjectMetadata) bool {
		return selected[m.Name] || mapi.SetName(m) != set.Name
	})
	if len(missed) > manyObjects {
		return listMachines(ctx, c.fresh, namespace)
	}
	for _, name := range missed {
		if m, err := c.FreshMachine(ctx, client.ObjectKeyFromObject(name)); err == nil {
			machines = append(machines, m)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return machines, nil
}

// FreshNodesOf reads the API server. Only a list finds a Node by its providerID.
func (c *Cluster) FreshNodesOf(ctx context.Context, machines []*machinev1.Machine) ([]*corev1.Node, error) {
	unlinked := func(m *machinev1.Machine) bool {
		return m.Status.NodeRef == nil && machinesetrules.ProviderIDOf(m) != ""
	}
	if len(machines) > manyObjects || slices.ContainsFunc(machines, unlinked) {
		return listNodes(ctx, c.fresh)
	}
	var nodes []*corev1.Node
	for _, m := range machines {
		if m.Status.NodeRef == nil {
			continue
		}
		if node, err := c.FreshNode(ctx, m.Status.NodeRef.Name); err == nil {
			nodes = append(nodes, node)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return nodes, nil
}
