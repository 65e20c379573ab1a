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
	// Owner is the value of OwnerTag on the Machine's instance and side resources.
	Owner string
	// Role and Set are the Machine's role and MachineSet labels.
	Role string
	Set  string
	// Windows is true if the Machine's os-id label is Windows.
	Windows bool

	ProviderSpec json.RawMessage
	Platform     Platform

	// Place is Spec.Place as it was when the instance was launched or adopted, and is empty before
	// then. If it is set, it overrides the providerSpec.
	Place string
	// Adopted is true if the original may have created resources for this Machine.
	Adopted bool
	// Host is the dedicated host recorded in providerStatus.
	Host string
	// Unanswered is set for DeleteSideResources, if a launch went unanswered and left no instance. The
	// tag keeps it out of the digests in launch records.
	Unanswered UnansweredLaunch `json:"-"`
}

// An UnansweredLaunch may have created side resources that only its token leads to. It is stored in
// launch records.
type UnansweredLaunch struct {
	Token        string          `json:"token,omitempty"`
	Choices      json.RawMessage `json:"choices,omitempty"`
	ProviderSpec json.RawMessage `json:"spec,omitempty"`
}

// Owner returns the value of OwnerTag for the Machine of that name. The value fits every cloud's rules
// for tags. It does not depend on the Machine's UID, so it survives a restore from backup.
func Owner(namespace, name string) string {
	sum := sha256.Sum256([]byte(namespace + "/" + name))
	return hex.EncodeToString(sum[:16])
}

// The keys of the tags (on GCP, labels) that identify what Muster created.
const (
	OwnerTag = "muster-owner"
	TokenTag = "muster-token"
)

// Platform is what OpenShift says of the cloud, and of the way there. It is zero on plain Kubernetes.
type Platform struct {
	InfrastructureName string
	Status             configv1.PlatformStatus
	// CABundle contains extra PEM certificates for the cloud's endpoints.
	CABundle []byte
	// Egress is not encoded, because the encoding is part of a launch's digest, and no launch depends on its route.
	Egress Egress `json:"-"`
}

// OpenShift reports whether the cluster is OpenShift.
func (p Platform) OpenShift() bool { return p.InfrastructureName != "" }

// Egress is how the cluster reaches the outside: OpenShift's cluster-wide proxy, and the CAs that the cluster trusts.
type Egress struct {
	// The proxies' URLs may contain passwords.
	HTTPProxy, HTTPSProxy, NoProxy string
	// TrustedCAs contains PEM certificates.
	TrustedCAs string
}
