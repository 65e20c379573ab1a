package sim

import (
	"cmp"
	"encoding/json"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/cloud"
)

var (
	infraVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}
	infraKinds   = cloud.InfraKinds{
		Machine: infraVersion.WithKind("SimMachine"), Template: infraVersion.WithKind("SimMachineTemplate"),
		Cluster:   infraVersion.WithKind("SimCluster"),
		Finalizer: "simmachine.infrastructure.cluster.x-k8s.io",
	}
)

// infraSpec and infraState are an InfraMachine's spec, and its own part of the status.
type (
	infraSpec struct {
		Type       string `json:"type"`
		ProviderID string `json:"providerID,omitempty"`
	}
	infraState struct {
		State string `json:"state,omitempty"`
	}
)

func encode[T any](v T) json.RawMessage {
	raw, err := json.Marshal(v)
	must(err)
	return raw
}

func decode[T any](raw json.RawMessage) (v T) {
	if len(raw) > 0 {
		must(json.Unmarshal(raw, &v))
	}
	return v
}

// converter can carry all of a providerSpec but other credentials than the usual ones.
type converter struct{ provider }

func (converter) InfraKinds() cloud.InfraKinds { return infraKinds }

func (converter) ToInfra(m cloud.Machine, _ cloud.InfraContext) (_ cloud.InfraSpec, found cloud.Findings) {
	s := decodeSpec(m.ProviderSpec)
	if s.Credentials != "main" {
		found.Add(cloud.SeverityError, "credentials", "Cluster API has only the usual ones")
	}
	return cloud.InfraSpec{Spec: encode(infraSpec{Type: s.Type}), FailureDomain: s.Zone,
		UserDataSecret: userDataSecret}, found
}

func (c converter) FromInfra(
	spec cloud.InfraSpec, _ cloud.Machine, _ cloud.InfraContext,
) (json.RawMessage, cloud.Findings) {
	return encode(providerSpec{Kind: c.Traits().SpecKind, Type: decode[infraSpec](spec.Spec).Type,
		Zone: spec.FailureDomain, Credentials: "main"}), nil
}

func (converter) Identify(spec json.RawMessage, providerID string) json.RawMessage {
	return encode(infraSpec{Type: decode[infraSpec](spec).Type, ProviderID: providerID})
}

func (converter) ReadInfra(spec cloud.InfraSpec, status json.RawMessage, _ cloud.InfraContext) cloud.InfraFacts {
	s, state := decode[infraSpec](spec.Spec), decode[infraState](status).State
	facts := cloud.InfraFacts{ProviderID: s.ProviderID, State: state, Running: state == "running", Type: s.Type,
		Zone: cmp.Or(spec.FailureDomain, defaultZone)}
	if s.ProviderID != "" {
		facts.ID = path.Base(s.ProviderID)
	}
	return facts
}

func (converter) WriteInfraStatus(_ json.RawMessage, s cloud.Status) json.RawMessage {
	return encode(infraState{s.State})
}
