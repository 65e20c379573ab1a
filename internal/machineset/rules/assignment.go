package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// What a policy records on the Machines that it makes.
const (
	// VariantAnnotation says how its providerSpec departs from the template's.
	VariantAnnotation = "muster.dev/variant"
	// RestartAnnotation is the policy's rollout.restart at the time.
	RestartAnnotation = "muster.dev/restart"
)

// An origin that matches the template vouches for a Machine, whatever a webhook
// has made of it. Otherwise each replacement could be out of date in its turn.
type origin struct {
	ProviderSpec string `json:"providerSpec,omitempty"`
	// Rest covers the metadata, the taints and the hooks.
	Rest string `json:"rest,omitempty"`
}

// variant is cloud.Variant as it is stored.
type variant struct {
	InstanceType string `json:"instanceType,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Subnet       string `json:"subnet,omitempty"`
	OnDemand     bool   `json:"onDemand,omitempty"`
}

func (v variant) fallback() bool { return v.InstanceType != "" || v.OnDemand }

// An assignment is a variant that was given to a Machine.
type assignment struct {
	variant
	// InsteadOf is what the template asked for at the time.
	InsteadOf variant `json:"insteadOf,omitzero"`
	// After is the number of the Machine's last launch intent before it.
	After int       `json:"after,omitempty"`
	At    time.Time `json:"at,omitzero"`
}

// IsFallback reports whether a policy gave the Machine another instance type or
// market than its template's.
func IsFallback(m *machinev1.Machine) bool {
	return decoded[assignment](m, VariantAnnotation).fallback()
}

// decoded returns the zero value for an annotation that is absent or spoilt.
func decoded[T any](m *machinev1.Machine, key string) T {
	var value, zero T
	if text, ok := m.Annotations[key]; !ok || json.Unmarshal([]byte(text), &value) != nil {
		return zero
	}
	return value
}

func encode[T any](m *machinev1.Machine, key string, value T) {
	text, _ := json.Marshal(value) // every field has a JSON form
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, string(text))
}

func providerSpec(spec machinev1.MachineSpec) json.RawMessage {
	if spec.ProviderSpec.Value == nil {
		return nil
	}
	return spec.ProviderSpec.Value.Raw
}

// template is a set's template as its cloud reads it. A set has few distinct specs,
// so each answer is worked out once in a pass.
type setTemplate struct {
	// varier is nil when no provider can vary it.
	varier cloud.Varier
	view   cloud.Machine
	asks   cloud.Variant
	origin origin

	varied  map[cloud.Variant]varied
	offers  map[string]offer
	matched map[comparison]bool
}

type varied struct {
	spec json.RawMessage
	err  error
}

type comparison struct {
	variant variant
	spec    string
}

func newTemplate(in Input) *setTemplate {
	from := in.Set.Spec.Template
	t := &setTemplate{
		view: cloud.Machine{
			Namespace: in.Set.Namespace, Name: in.Set.Name, ClusterID: from.Labels[machinev1.MachineClusterIDLabel],
			Role: from.Labels[mapi.RoleLabel], Set: from.Labels[mapi.SetLabel],
			Windows:      from.Labels[mapi.OSLabel] == "Windows",
			ProviderSpec: providerSpec(from.Spec), Platform: in.Platform,
		},
		varied: map[cloud.Variant]varied{}, offers: map[string]offer{}, matched: map[comparison]bool{},
	}
	from.Spec.ProviderSpec, from.Spec.AuthoritativeAPI = machinev1.ProviderSpec{}, ""
	t.origin = origin{template.Fingerprint(t.view.ProviderSpec), template.Fingerprint(from)}
	if t.varier, _ = in.Providers.ForKind(cloud.KindOf(t.view.ProviderSpec)).(cloud.Varier); t.varier != nil {
		t.asks = t.varier.VariantOf(t.view)
	}
	return t
}

func (t *setTemplate) with(spec json.RawMessage) cloud.Machine {
	m := t.view
	m.ProviderSpec = spec
	return m
}

func (t *setTemplate) vary(v cloud.Variant) (json.RawMessage, error) {
	switch {
	case v == cloud.Variant{}:
		return t.view.ProviderSpec, nil
	case t.varier == nil:
		return nil, fmt.Errorf("no provider reads a providerSpec of kind %q", cloud.KindOf(t.view.ProviderSpec))
	}
	result, ok := t.varied[v]
	if !ok {
		result.spec, result.err = t.varier.Vary(t.view, v)
		t.varied[v] = result
	}
	return result.spec, result.err
}

// matches reports whether the template, with the variant, launches what spec does.
func (t *setTemplate) matches(v variant, spec json.RawMessage) bool {
	key := comparison{v, string(spec)}
	same, ok := t.matched[key]
	if !ok {
		want, err := t.vary(cloud.Variant(v))
		if t.varier == nil {
			same = err == nil && cloud.UnreadableForm(want) == cloud.UnreadableForm(spec)
		} else {
			same = err == nil && cloud.Matches(t.varier, t.with(want), spec)
		}
		t.matched[key] = same
	}
	return same
}

// difference says how a Machine is out of date, or nothing.
func (s *steward) difference(m *member) string {
	from, rollout := decoded[origin](m.Machine, template.Annotation), s.spec.Rollout
	switch {
	case from.ProviderSpec != s.template.origin.ProviderSpec && !s.launchesTheSame(m):
		return "its providerSpec differs from the template's"
	case rollout != nil && rollout.Restart != "" && m.Machine.Annotations[RestartAnnotation] != rollout.Restart:
		return "the rollout was restarted"
	case from.Rest == s.template.origin.Rest:
		return ""
	case s.template.view.ClusterID != "" &&
		s.template.view.ClusterID != m.Machine.Labels[machinev1.MachineClusterIDLabel]:
		return "it belongs to another cluster than the template's"
	case lacksHooks(m.Machine.Spec.LifecycleHooks, s.Set.Spec.Template.Spec.LifecycleHooks):
		return "it lacks a lifecycle hook of the template's"
	case !s.spec.SyncNodeMetadata && s.metadataDiffers(m):
		return "its labels, annotations or taints differ from the template's"
	}
	return ""
}

// launchesTheSame forgives a Machine the variant that it was given, for as long as
// the template asks for what that stood in for, and any of the policy's zones.
func (s *steward) launchesTheSame(m *member) bool {
	given, was, asks := m.assigned.variant, m.assigned.InsteadOf, s.template.asks
	if was.InstanceType != asks.InstanceType {
		given.InstanceType = ""
	}
	if len(s.Policy.Spec.Zones) == 0 && (was.Zone != asks.Zone || was.Subnet != asks.Subnet) {
		given.Zone, given.Subnet = "", ""
	}
	forgiven := []variant{given, {}}
	for _, z := range s.spec.Zones {
		if z.Name == m.zone {
			given.Zone, given.Subnet = z.Name, z.Subnet
			forgiven = append(forgiven, given)
		}
	}
	return slices.ContainsFunc(forgiven, func(v variant) bool { return s.template.matches(v, m.launched) })
}

// Further hooks are other controllers' business.
func lacksHooks(have, want machinev1.LifecycleHooks) bool {
	lacks := func(have, want []machinev1.LifecycleHook) bool {
		return slices.ContainsFunc(want, func(hook machinev1.LifecycleHook) bool {
			return !slices.Contains(have, hook)
		})
	}
	return lacks(have.PreDrain, want.PreDrain) || lacks(have.PreTerminate, want.PreTerminate)
}

// newMember returns a Machine made from the template, with the policy's records.
func (s *steward) newMember(o option) *member {
	machine := mapi.NewMachine(s.Set)
	for _, key := range policyAnnotations {
		// The template may have been copied from a Machine.
		delete(machine.Annotations, key)
	}
	encode(machine, template.Annotation, s.template.origin)
	encode(machine, SyncedAnnotation, s.wantedMetadata(o.variant).keys())
	if r := s.spec.Rollout; r != nil && r.Restart != "" {
		machine.Annotations[RestartAnnotation] = r.Restart
	}
	if len(s.warned) > 0 {
		machine.Annotations[ReliefAnnotation] = "true"
	}
	if s.spec.SyncNodeMetadata {
		machine.Annotations[machinerules.SyncNodeAnnotation] = cmp.Or(
			machine.Annotations[machinerules.SyncNodeAnnotation],
			"true",
		)
	}
	m := &member{Member: Member{Machine: machine}}
	if s.varies() {
		s.assign(m, machine, o)
	}
	return m
}

// assign gives a member an option, and writes that to its Machine.
func (s *steward) assign(m *member, to *machinev1.Machine, o option) {
	m.assigned = assignment{variant: o.variant, InsteadOf: variant(s.template.asks), After: m.launches,
		At: stored(s.Now).Time}
	m.offer, m.zone, m.refusal = o.offer, o.offer.zone, nil
	encode(to, VariantAnnotation, m.assigned)
	from := decoded[origin](to, template.Annotation)
	from.ProviderSpec = s.template.origin.ProviderSpec
	encode(to, template.Annotation, from)
	if o.spec != nil {
		to.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: o.spec}
	}
	for _, label := range o.variant.belies() {
		delete(to.Labels, label)
		delete(to.Spec.Labels, label)
	}
}
