// Package template compares Machines with the template that they should have been made from.
// It fingerprints a template, applies a variant to it (another instance type, zone or market),
// and says whether and how a Machine differs from it.
//
// The package knows nothing of MachineSets or their policies, so any controller that makes
// Machines from a template can use it. It does no I/O. Start with template.go, then compare.go and fields.go.
package template

import (
	"encoding/json"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/redact"
)

// Input is a template, and what is needed to read it as its cloud does.
type Input struct {
	Providers cloud.Providers
	Platform  cloud.Platform
	// Owner names the object that has the template.
	Owner types.NamespacedName
	Spec  machinev1.MachineTemplateSpec
	// OwnerAnnotations are the annotations that the owner's controller writes on Machines.
	// They are neither compared with the template nor synced from it.
	OwnerAnnotations []string
}

// A Template answers questions about one template. Its Machines have few distinct
// providerSpecs, so it caches each answer. Make one for each pass, and use it from one goroutine.
type Template struct {
	kind   string
	in     Input
	origin Origin
	// view is the template in the form that a provider reads.
	view cloud.Machine
	// varier is nil if no provider can vary the providerSpec.
	varier    cloud.Varier
	requested Variant
	// imageless returns nil unless OpenShift's machine-config operator may change the template.
	imageless func() *imageless
	redactor  func() redact.Redactor

	varied    map[Variant]variedSpec
	launches  map[string]Variant
	matched   map[comparison]bool
	differing map[comparison][]Field
}

// New reads a template. It changes nothing in its input.
func New(in Input) *Template {
	labels := in.Spec.Labels
	t := &Template{
		in:     in,
		origin: originOf(in.Spec),
		view: cloud.Machine{
			Namespace:    in.Owner.Namespace,
			Name:         in.Owner.Name,
			ClusterID:    labels[machinev1.MachineClusterIDLabel],
			Role:         labels[mapi.RoleLabel],
			Set:          labels[mapi.SetLabel],
			Windows:      labels[mapi.OSLabel] == "Windows",
			ProviderSpec: ProviderSpec(in.Spec.Spec),
			Platform:     in.Platform,
		},
		varied:    map[Variant]variedSpec{},
		launches:  map[string]Variant{},
		matched:   map[comparison]bool{},
		differing: map[comparison][]Field{},
	}
	t.imageless = sync.OnceValue(t.newImageless)
	t.redactor = sync.OnceValue(func() redact.Redactor { return redact.New(in.Providers.SecretFields()) })
	t.kind = in.Providers.KindOf(t.view.ProviderSpec)
	if varier, ok := in.Providers.ForKind(t.kind).(cloud.Varier); ok {
		t.varier = varier
		t.requested = Variant(varier.VariantOf(t.view))
	}
	return t
}

// Origin returns the template's fingerprints.
func (t *Template) Origin() Origin { return t.origin }

// Kind returns the kind of the template's providerSpec.
func (t *Template) Kind() string { return t.kind }

// Varier returns the provider that can vary the template, or nil.
func (t *Template) Varier() cloud.Varier { return t.varier }

// Annotate records on a new Machine that it was made from this template, with the variant.
func (t *Template) Annotate(m *machinev1.Machine, v Variant) {
	origin := t.origin
	origin.WithoutImage = t.imagelessFingerprint()
	WriteAnnotation(m, Annotation, origin)
	WriteAnnotation(m, SyncedAnnotation, t.wantedMetadata(v).keys())
}

func (t *Template) viewWith(providerSpec json.RawMessage) cloud.Machine {
	view := t.view
	view.ProviderSpec = providerSpec
	return view
}

// ProviderSpec returns the JSON of a spec's providerSpec, or nil.
func ProviderSpec(spec machinev1.MachineSpec) json.RawMessage {
	if spec.ProviderSpec.Value == nil {
		return nil
	}
	return spec.ProviderSpec.Value.Raw
}
