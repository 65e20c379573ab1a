package election

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// OwnLease decides between Muster's replicas.
const OwnLease = "muster"

// Spare returns the Lease that stands in for OwnLease while its namespace takes no new
// objects. Every cluster has the namespace default, and it cannot be deleted.
func Spare(namespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: OwnLease + "-" + namespace}
}

// siblings is how the identity of every replica of one installation begins.
func siblings(namespace string) string { return "muster/" + namespace + "/" }

// runsOf is how the identity of every run of one replica begins.
func runsOf(namespace, replica string) string { return siblings(namespace) + replica + "_" }

// The Lease of the original's certificate approver, which has a namespace to itself.
const (
	ApproverNamespace = "openshift-cluster-machine-approver"
	ApproverLease     = "cluster-machine-approver-leader"
)

// Replaced returns the Leases of the original's controllers that share a namespace.
// Every release takes them in this order.
func Replaced(namespace string) []types.NamespacedName {
	var keys []types.NamespacedName
	for _, controller := range []string{"aws", "azure", "gcp", "machineset", "healthcheck", "nodelink"} {
		keys = append(keys,
			types.NamespacedName{Namespace: namespace, Name: "cluster-api-provider-" + controller + "-leader"})
	}
	return keys
}
