package convert

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Infra is any cloud's InfraMachine, InfraMachineTemplate or InfraCluster. It encodes every
// field that it decoded, so a patch that is computed from two of them removes no field by accident.
type Infra struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            InfraStatus     `json:"status,omitzero"`
}

// InfraList is a list of one kind of Infra.
type InfraList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Infra `json:"items"`
}

// InfraStatus has the fields of Cluster API's contract with providers.
type InfraStatus struct {
	// Ready is the older contract's word for Initialization.Provisioned.
	Ready          *bool                      `json:"ready,omitempty"`
	Initialization InfraInitialization        `json:"initialization,omitzero"`
	Addresses      clusterv1.MachineAddresses `json:"addresses,omitempty"`
	Conditions     []InfraCondition           `json:"conditions,omitempty"`
	// Own is a JSON object with the cloud's own fields, which the contract does not name. It may be nil.
	Own json.RawMessage `json:"-"`
}

// InfraInitialization says how far the first provisioning has come.
type InfraInitialization struct {
	Provisioned *bool `json:"provisioned,omitempty"`
}

// InfraCondition is a condition in either version of Cluster API's contract with providers.
type InfraCondition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Severity           string                 `json:"severity,omitempty"`
	ObservedGeneration int64                  `json:"observedGeneration,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
	Reason             string                 `json:"reason,omitempty"`
	// Message is a pointer because one contract requires it, and the other forbids "".
	Message *string `json:"message,omitempty"`
}

// Provisioned reports whether the provider has provisioned the instance, under either contract.
func (s InfraStatus) Provisioned() bool {
	return ptr.Deref(s.Initialization.Provisioned, ptr.Deref(s.Ready, false))
}

// Condition returns the condition of that type, or a zero one.
func (s InfraStatus) Condition(conditionType string) InfraCondition {
	if n := slices.IndexFunc(s.Conditions, func(c InfraCondition) bool { return c.Type == conditionType }); n >= 0 {
		return s.Conditions[n]
	}
	return InfraCondition{}
}

// contractStatus is InfraStatus without its JSON methods, so that they can encode it without recursion.
type contractStatus InfraStatus

// MarshalJSON puts the contract's fields beside the cloud's own.
func (s InfraStatus) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	if len(s.Own) > 0 {
		if err := json.Unmarshal(s.Own, &fields); err != nil {
			return nil, err
		}
	}
	if err := json.Unmarshal(encode(contractStatus(s)), &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// UnmarshalJSON keeps in Own what the contract does not name.
func (s *InfraStatus) UnmarshalJSON(raw []byte) error {
	*s = InfraStatus{}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return err
	}
	maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool {
		return key == "ready" || key == "initialization" || key == "addresses" || key == "conditions"
	})
	if len(fields) > 0 {
		s.Own = encode(fields)
	}
	return json.Unmarshal(raw, (*contractStatus)(s))
}

// DeepCopy returns a copy that shares nothing, or nil for nil.
func (i *Infra) DeepCopy() *Infra {
	if i == nil {
		return nil
	}
	out := &Infra{TypeMeta: i.TypeMeta, ObjectMeta: *i.ObjectMeta.DeepCopy(), Spec: slices.Clone(i.Spec),
		Status: InfraStatus{
			Ready:          clone(i.Status.Ready),
			Initialization: InfraInitialization{clone(i.Status.Initialization.Provisioned)},
			Addresses:      slices.Clone(i.Status.Addresses),
			Conditions:     slices.Clone(i.Status.Conditions),
			Own:            slices.Clone(i.Status.Own),
		}}
	for n, c := range out.Status.Conditions {
		out.Status.Conditions[n].Message = clone(c.Message)
	}
	return out
}

// DeepCopyObject implements runtime.Object.
func (i *Infra) DeepCopyObject() runtime.Object { return i.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *InfraList) DeepCopyObject() runtime.Object {
	out := &InfraList{TypeMeta: l.TypeMeta, Items: slices.Clone(l.Items)}
	l.DeepCopyInto(&out.ListMeta)
	for n := range out.Items {
		out.Items[n] = *l.Items[n].DeepCopy()
	}
	return out
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// templateSpec is the spec of an InfraMachineTemplate.
type templateSpec struct {
	Template struct {
		Spec json.RawMessage `json:"spec"`
	} `json:"template"`
}

// machineSpecOf returns the InfraMachine spec in a template, or nil.
func machineSpecOf(template *Infra) json.RawMessage {
	var spec templateSpec
	if template == nil || json.Unmarshal(template.Spec, &spec) != nil {
		return nil
	}
	return spec.Template.Spec
}
