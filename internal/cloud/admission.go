package cloud

import (
	"cmp"
	"runtime"
)

// An Admitter is a Provider that judges a providerSpec before it is stored. Its
// methods make no network call.
type Admitter interface {
	Provider

	// Defaults returns values for what the providerSpec leaves empty.
	Defaults(c Candidate) Defaults

	// Schema describes the providerSpec, for telling what a misspelt field was meant to be.
	Schema() Schema

	// Review returns everything that Parse finds, and what the original's webhook
	// finds besides. Whether the Secrets are named and exist is left to the caller.
	Review(c Candidate) Findings
}

// A Candidate is a Machine, or a MachineSet's template, that asks to be stored.
type Candidate struct {
	Machine
	// ControlPlane is true for a control-plane Machine.
	ControlPlane bool
	// ARM says that default sizes and images are for arm64.
	ARM bool
	// Offline says that Platform is unknown, rather than empty.
	Offline bool
	// Expects reports whether the cluster is meant to have a Secret of that name.
	// Only then is it a default: elsewhere, naming no Secret has a meaning.
	Expects func(secret string) bool
}

// OnARM is Candidate.ARM in a cluster: defaults follow the controller's own architecture.
const OnARM = runtime.GOARCH == "arm64"

// ClusterName starts the names of what OpenShift's installer creates, or is empty.
func (c Candidate) ClusterName() string { return cmp.Or(c.Platform.InfrastructureName, c.ClusterID) }

// ForArch returns the value for the candidate's architecture.
func (c Candidate) ForArch(amd64, arm64 string) string {
	if c.ARM {
		return arm64
	}
	return amd64
}
