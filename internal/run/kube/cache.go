package kube

import (
	"context"
	"errors"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
)

// CacheOptions returns the options for a cache of one namespace, or of all for "".
func CacheOptions(namespace string) cache.Options {
	options := cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		// Reconcilers copy before they change.
		DefaultUnsafeDisableDeepCopy: new(true),
		// A read of any other kind is a mistake, and would start caching all of it.
		ReaderFailOnMissingInformer: true,
		ByObject:                    map[client.Object]cache.ByObject{&corev1.Node{}: {Transform: trimNode}},
	}
	if namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	return options
}

// trimNode drops the bulk of a Node. Writes are patches, so it stays on the server.
func trimNode(obj any) (any, error) {
	if node, ok := obj.(*corev1.Node); ok {
		node.ManagedFields = nil
		node.Status = corev1.NodeStatus{
			Conditions: node.Status.Conditions, Addresses: node.Status.Addresses,
			VolumesAttached: node.Status.VolumesAttached,
		}
	}
	return obj, nil
}

// byHandle indexes Machines and Nodes alike by all that can tie one to the other.
const byHandle = "handle"

// Azure does not keep the case of its resource IDs.
func providerIDHandle(id string) string { return "id:" + strings.ToLower(id) }
func ipHandle(ip string) string         { return "ip:" + ip }
func nodeHandle(name string) string     { return "node:" + name }

func handles(providerID, node string, addresses []corev1.NodeAddress) []string {
	var out []string
	if providerID != "" {
		out = append(out, providerIDHandle(providerID))
	}
	if node != "" {
		out = append(out, nodeHandle(node))
	}
	for _, ip := range mapi.InternalIPs(addresses) {
		out = append(out, ipHandle(ip))
	}
	return out
}

func handlesOf(obj client.Object) []string {
	switch o := obj.(type) {
	case *corev1.Node:
		return handles(o.Spec.ProviderID, o.Name, o.Status.Addresses)
	case *machinev1.Machine:
		var providerID, node string
		if o.Spec.ProviderID != nil {
			providerID = *o.Spec.ProviderID
		}
		if o.Status.NodeRef != nil {
			node = o.Status.NodeRef.Name
		}
		return handles(providerID, node, o.Status.Addresses)
	}
	return nil
}

func index(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &machinev1.Machine{}, byHandle, handlesOf),
		indexer.IndexField(ctx, &machinev1.Machine{}, bySet, setNameOf),
		indexer.IndexField(ctx, &corev1.Node{}, byHandle, handlesOf),
	)
}
