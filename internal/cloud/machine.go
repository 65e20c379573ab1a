package cloud

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	configv1 "github.com/openshift/api/config/v1"
)

// Machine is what a provider is told about a Machine, or about the template of
// a MachineSet.
type Machine struct {
	Namespace string
	Name      string
	ClusterID string
	// Owner is the mark that the Machine's instance and side resources carry.
	Owner string
	// Role and Set are the Machine's role and MachineSet labels.
	Role string
	Set  string
	// Windows says that its os-id label is Windows.
	Windows bool

	ProviderSpec json.RawMessage
	Platform     Platform

	// Place is Spec.Place as it was at launch or adoption, and wins over the spec.
	// It is empty before then.
	Place string
	// Adopted says that the original may have created resources for this Machine.
	Adopted bool
	// Host is the dedicated host recorded in providerStatus.
	Host string
}

// Owner returns the mark for the Machine of that name. It leaves out the UID so
// that it survives a restore, and it fits every cloud's rules for a tag value.
func Owner(namespace, name string) string {
	sum := sha256.Sum256([]byte(namespace + "/" + name))
	return hex.EncodeToString(sum[:16])
}

// The tags (on GCP, labels) that mark what Muster created.
const (
	OwnerTag = "muster-owner"
	TokenTag = "muster-token"
)

// Platform is what OpenShift's Infrastructure object says. It is zero on plain
// Kubernetes.
type Platform struct {
	InfrastructureName string
	Status             configv1.PlatformStatus
	// CABundle holds extra PEM certificates for the cloud's endpoints.
	CABundle []byte
}
