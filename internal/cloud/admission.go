package cloud

import (
	"cmp"
	"runtime"
)

// An Admitter is a Provider that can default and validate a providerSpec for the admission webhooks.
// Its methods make no network call.
type Admitter interface {
	Provider

	// Defaults returns values for the fields that the providerSpec leaves empty.
	Defaults(c Candidate) Defaults

	// Schema describes the providerSpec, so that misspelt fields can be recognised.
	Schema() Schema

	// Review returns every problem that Parse finds, and also those that the original's webhook finds.
	// The caller checks whether the Secrets are named and exist.
	Review(c Candidate) Findings
}

// A Candidate is a Machine, or a MachineSet's template, that is being admitted.
type Candidate struct {
	Machine
	// ControlPlane is true for a control-plane Machine.
	ControlPlane bool
	// ARM is true if the default instance types and images should be for arm64.
	ARM bool
	// Offline is true if there is no cluster to ask, so that Platform is unknown rather than empty.
	Offline bool
	// Admitted is true when a controller completes an object on OpenShift, where the cluster's own webhook has
	// admitted it or was down. The release is unknown, so no default may fill what any release leaves empty, or name
	// an image that is newer than the cluster.
	Admitted bool
	// Expects reports whether the cluster should have a Secret of that name. A Secret is a default
	// only if it is expected, because in other clusters a spec may name no Secret on purpose.
	Expects func(secret string) bool
}

// OnARM is the value of Candidate.ARM in a cluster, where defaults follow the controller's own architecture.
const OnARM = runtime.GOARCH == "arm64"

// ClusterName returns the prefix of the names of the resources that OpenShift's installer creates, or
// "" if the prefix is unknown.
func (c Candidate) ClusterName() string { return cmp.Or(c.Platform.InfrastructureName, c.ClusterID) }

// ForArch returns the value for the candidate's architecture.
func (c Candidate) ForArch(amd64, arm64 string) string {
	if c.ARM {
		return arm64
	}
	return amd64
}
