// Package index computes the keys under which caches index Machines, Nodes and certificate requests.
// Package kube and the simulation both use these functions, so their look-ups find the same objects.
package index

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinrules "github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi"
)

// ProviderID returns the key that Links gives to an object with a providerID.
func ProviderID(id string) string { return "id:" + mapi.ProviderIDKey(id) }

// InternalIP returns the key that Links gives to an object with an internal address.
func InternalIP(ip string) string { return "ip:" + ip }

// Links returns a key for each fact that can link a Machine and a Node: the providerID, the Node's
// name and each internal address. Two objects that share a key are called related.
func Links(obj metav1.Object) []string {
	switch o := obj.(type) {
	case *corev1.Node:
		return links(o.Spec.ProviderID, o.Name, o.Status.Addresses)
	case *machinev1.Machine:
		return links(mapi.ProviderID(o), mapi.NodeName(o), o.Status.Addresses)
	}
	return nil
}

// InstanceLinks is Links for an instance, which has no Node's name.
func InstanceLinks(providerID string, addresses []corev1.NodeAddress) []string {
	return links(providerID, "", addresses)
}

func links(providerID, node string, addresses []corev1.NodeAddress) []string {
	keys := make([]string, 0, 3)
	if providerID != "" {
		keys = append(keys, ProviderID(providerID))
	}
	if node != "" {
		keys = append(keys, "node:"+node)
	}
	for _, ip := range mapi.InternalIPs(addresses) {
		keys = append(keys, InternalIP(ip))
	}
	return keys
}

// NodeNames returns the names that a Machine's Node has or may take, the name that a certificate
// request asks for, or a Node's own name. Machines and requests also get the keys of near misses.
func NodeNames(obj metav1.Object) []string {
	switch o := obj.(type) {
	case *machinev1.Machine:
		return append(joinrules.NodeNames(o), joinrules.NearMissKeys(o)...)
	case *certificatesv1.CertificateSigningRequest:
		return joinrules.Read(o).Keys()
	}
	return []string{obj.GetName()}
}
