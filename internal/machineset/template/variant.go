package template

import (
	"encoding/json"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// A Variant is cloud.Variant in the form that annotations store. A zero field leaves the
// template as it is.
type Variant struct {
	InstanceType string `json:"instanceType,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Subnet       string `json:"subnet,omitempty"`
	OnDemand     bool   `json:"onDemand,omitempty"`
}

// IsFallback reports whether the variant changes the instance type or the market.
func (v Variant) IsFallback() bool { return v.InstanceType != "" || v.OnDemand }

// staleLabels returns the labels that the variant makes untrue, if the template has them.
func (v Variant) staleLabels() (labels []string) {
	if v.InstanceType != "" {
		labels = append(labels, mapi.InstanceTypeLabel, corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	}
	if v.Zone != "" {
		labels = append(labels, mapi.ZoneLabel, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
	}
	if v.OnDemand {
		labels = append(labels, mapi.InterruptibleLabel)
	}
	return labels
}

// Requested returns the instance type, zone, subnet and market that the template itself asks
// for. It is zero if no provider can read the template.
func (t *Template) Requested() Variant { return t.requested }

// Launches returns the instance type, zone, subnet and market that a providerSpec launches once
// it has its defaults. ok is false if no provider can read the template.
func (t *Template) Launches(providerSpec json.RawMessage) (v Variant, ok bool) {
	if t.varier == nil {
		return Variant{}, false
	}
	v, cached := t.launches[string(providerSpec)]
	if !cached {
		v = Variant(cloud.DefaultedVariant(t.varier, t.viewWith(providerSpec)))
		t.launches[string(providerSpec)] = v
	}
	return v, true
}

type variedSpec struct {
	providerSpec json.RawMessage
	err          error
}

// Vary returns the template's providerSpec with the variant applied, or why the variant cannot work.
func (t *Template) Vary(v Variant) (json.RawMessage, error) {
	switch {
	case v == Variant{}:
		return t.view.ProviderSpec, nil
	case t.varier == nil:
		return nil, fmt.Errorf("no provider reads a providerSpec of kind %q", t.Kind())
	}
	result, cached := t.varied[v]
	if !cached {
		result.providerSpec, result.err = t.varier.Vary(t.view, cloud.Variant(v))
		t.varied[v] = result
	}
	return result.providerSpec, result.err
}

// Apply gives a Machine the template's providerSpec with the variant, records that in the
// Machine's Origin, and removes the labels that the variant makes untrue. If Vary fails, Apply
// returns that error and changes nothing.
func (t *Template) Apply(m *machinev1.Machine, v Variant) error {
	providerSpec, err := t.Vary(v)
	if err != nil {
		return err
	}
	if providerSpec != nil {
		m.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: providerSpec}
	}
	origin := ReadAnnotation[Origin](m, Annotation)
	origin.ProviderSpec, origin.WithoutImage = t.origin.ProviderSpec, t.imagelessFingerprint()
	WriteAnnotation(m, Annotation, origin)
	for _, label := range v.staleLabels() {
		delete(m.Labels, label)
		delete(m.Spec.Labels, label)
	}
	return nil
}
