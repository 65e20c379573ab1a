package mapi

import (
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
)

// NodeName returns the name in a Machine's status.nodeRef, or "".
func NodeName(m *machinev1.Machine) string {
	if m.Status.NodeRef == nil {
		return ""
	}
	return m.Status.NodeRef.Name
}

// HasJoined reports whether a Machine has, or once had, a Node. node is its Node, or nil.
func HasJoined(m *machinev1.Machine, node *corev1.Node) bool {
	return node != nil || m.Status.NodeRef != nil
}

// IsNodeOf is the one test of whether a Node, which may be nil, is the Machine's. Names are reused, so a
// Node that has the referenced name, a new UID and another providerID is not.
func IsNodeOf(m *machinev1.Machine, node *corev1.Node) bool {
	if node == nil {
		return false
	}
	id, ref := node.Spec.ProviderID, m.Status.NodeRef
	if id != "" && strings.EqualFold(id, ProviderID(m)) {
		return true
	}
	if ref == nil || ref.Name != node.Name {
		return false
	}
	return ref.UID == "" || ref.UID == node.UID || id == ""
}

// NodeIsUpdating reports whether OpenShift's machine-config operator is updating the Node.
func NodeIsUpdating(node *corev1.Node) bool {
	get := func(key string) string { return node.Annotations["machineconfiguration.openshift.io/"+key] }
	return get("state") == "Working" || get("currentConfig") != get("desiredConfig") ||
		get("currentImage") != get("desiredImage")
}

// A NodeIndex finds the Nodes of any number of Machines, for code that has a list of Nodes. Code that fetches
// one Node by NodeName checks it with IsNodeOf, and so finds a new Node only once status.nodeRef names it.
type NodeIndex struct{ byName, byProviderID map[string]*corev1.Node }

// IndexNodes returns an index of the Nodes.
func IndexNodes(nodes ...*corev1.Node) NodeIndex {
	index := NodeIndex{make(map[string]*corev1.Node, len(nodes)), make(map[string]*corev1.Node, len(nodes))}
	for _, node := range nodes {
		index.byName[node.Name] = node
		if node.Spec.ProviderID == "" {
			continue
		}
		id := ProviderIDKey(node.Spec.ProviderID)
		if other := index.byProviderID[id]; other == nil || other.CreationTimestamp.Before(&node.CreationTimestamp) {
			index.byProviderID[id] = node
		}
	}
	return index
}

// NodeOf returns a Machine's Node, or nil. That is the Node in status.nodeRef or, because
// the reference lags behind a Node that has just registered, the Node with its providerID.
func (index NodeIndex) NodeOf(m *machinev1.Machine) *corev1.Node {
	if node := index.byName[NodeName(m)]; IsNodeOf(m, node) {
		return node
	}
	return index.OfInstance(ProviderID(m))
}

// OfInstance returns the newest Node with the providerID, or nil.
func (index NodeIndex) OfInstance(providerID string) *corev1.Node {
	return index.byProviderID[ProviderIDKey(providerID)]
}

// ProviderIDKey returns the form in which providerIDs are compared. A cloud need not keep their case.
func ProviderIDKey(providerID string) string { return strings.ToLower(providerID) }

// InternalIPs returns the addresses by which a Node without a providerID can be matched.
func InternalIPs(addresses []corev1.NodeAddress) []string {
	var ips []string
	for _, a := range addresses {
		if a.Type == corev1.NodeInternalIP {
			ips = append(ips, a.Address)
		}
	}
	return ips
}
