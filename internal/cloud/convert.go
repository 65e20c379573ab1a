package cloud

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Converter is a Provider whose Machines can be handed to Cluster API. Its
// methods make no network call. An error among their findings blocks the
// hand-over, and a warning names what would behave differently after it.
type Converter interface {
	Provider

	InfraKinds() InfraKinds

	// ToInfra converts m.ProviderSpec. Specs that mean the same give the same
	// bytes, which is how the core tells an edit from another spelling.
	ToInfra(m Machine, c InfraContext) (InfraSpec, Findings)

	// FromInfra returns a providerSpec. m.ProviderSpec is the one to be replaced,
	// if any. The paths of its findings start at the InfraMachine's "spec".
	FromInfra(spec InfraSpec, m Machine, c InfraContext) (json.RawMessage, Findings)

	// Identify returns an InfraMachine's spec with its instance named in it.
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
	// Finalizer is what the provider holds an InfraMachine with.
	Finalizer string
}

// InfraContext is what a conversion depends on besides the spec.
type InfraContext struct {
	// Cluster is the InfraCluster's spec, or nil when that is unknown.
	Cluster json.RawMessage
	// Credentials names the Secret that Cluster API's identity stands for. It is
	// empty for the cloud's usual one.
	Credentials string
	// ControlPlane is true for a control-plane Machine.
	ControlPlane bool
}

// InfraSpec is a providerSpec as Cluster API divides it.
type InfraSpec struct {
	// Spec is the InfraMachine's. The other fields are the Machine's.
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
