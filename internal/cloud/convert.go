package cloud

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Converter is a Provider whose Machines can be handed over to Cluster API. Its methods make no network call.
//
// Among the findings of a conversion, an error blocks the hand-over, and a warning names something
// that would behave differently afterwards.
type Converter interface {
	Provider

	InfraKinds() InfraKinds

	// ToInfra converts m.ProviderSpec. Specs that mean the same must give the same bytes, because that
	// is how the core tells a real edit from a change of spelling.
	ToInfra(m Machine, c InfraContext) (InfraSpec, Findings)

	// FromInfra converts to a providerSpec. m.ProviderSpec is the providerSpec that the result will
	// replace, if any. The paths of the findings start at the InfraMachine's "spec".
	FromInfra(spec InfraSpec, m Machine, c InfraContext) (json.RawMessage, Findings)

	// Identify returns an InfraMachine's spec with the fields set that identify its instance.
	Identify(spec json.RawMessage, providerID string) json.RawMessage

	// ReadInfra returns what an InfraMachine says of its instance.
	ReadInfra(spec InfraSpec, status json.RawMessage, c InfraContext) InfraFacts

	// WriteInfraStatus returns the cloud's own part of an InfraMachine's status
	// with s written into it, keeping every other key.
	WriteInfraStatus(status json.RawMessage, s Status) json.RawMessage
}

// InfraKinds are the fixed facts about a cloud's Cluster API provider.
type InfraKinds struct {
	Machine, Template, Cluster schema.GroupVersionKind
	// Finalizer is the finalizer that the Cluster API provider puts on an InfraMachine.
	Finalizer string
}

// InfraContext is what a conversion depends on besides the spec.
type InfraContext struct {
	// Cluster is the InfraCluster's spec, or nil when that is unknown.
	Cluster json.RawMessage
	// Credentials names the Secret that is equivalent to Cluster API's identity. If it is empty, the
	// cloud's usual Secret is meant.
	Credentials string
	// ControlPlane is true for a control-plane Machine.
	ControlPlane bool
	// NoLaunch is true if nothing will be launched from the result, so what only a launch needs may be missing.
	NoLaunch bool
}

// InfraSpec is a providerSpec as Cluster API divides it.
type InfraSpec struct {
	// Spec is the InfraMachine's spec. The other fields belong to the Cluster API Machine.
	Spec           json.RawMessage
	FailureDomain  string
	UserDataSecret string
}

// InfraFacts are what an InfraMachine says of its instance. Any may be empty.
type InfraFacts struct {
	ProviderID string
	// ID, State and Host are spelt as in providerStatus.
	ID, State, Host    string
	Running            bool
	Type, Region, Zone string
}

// Converter returns the converter for a providerSpec, or nil.
func (ps Providers) Converter(providerSpec json.RawMessage) Converter {
	c, _ := ps.ForSpec(providerSpec).(Converter)
	return c
}

// Converters returns the providers that can convert.
func (ps Providers) Converters() (all []Converter) {
	for _, p := range ps {
		if c, ok := p.(Converter); ok {
			all = append(all, c)
		}
	}
	return all
}
