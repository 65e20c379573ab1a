package template

import (
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
)

// This file recognises the changes that OpenShift's machine-config operator makes to a template. They are no reason
// to replace a Machine, because that operator has already moved the running Node to the release's own system.

// managedUserData is the Secret that the operator names along with the image, in OpenShift 4.18.
const managedUserData = "worker-user-data-managed"

// An imageless is a template without its boot image.
type imageless struct {
	*Template
	reader cloud.BootImageReader
	// managed is true if the operator may have written the template's image.
	managed bool
	// userData gives a providerSpec the template's user-data Secret, if the operator has named that.
	userData cloud.Defaults
	// fingerprint is of the canonical form, because the operator respells the whole providerSpec.
	fingerprint string
	// erased caches erase by providerSpec.
	erased map[string]erasedSpec
}

// An erasedSpec is a providerSpec without its boot image, and whether the operator may have written that image.
type erasedSpec struct {
	providerSpec json.RawMessage
	managed      bool
}

// newImageless returns nil for a template that the operator never changes.
func (t *Template) newImageless() *imageless {
	reader, ok := t.varier.(cloud.BootImageReader)
	if !ok || !t.in.Platform.OpenShift() || t.view.Windows {
		return nil
	}
	image := reader.BootImage(t.view)
	in := t.in
	in.Spec.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: image.Erase.Apply(t.view.ProviderSpec)}
	l := &imageless{Template: New(in), reader: reader, managed: image.Managed, erased: map[string]erasedSpec{}}
	l.fingerprint = Fingerprint(t.varier.Canonical(l.view))
	if spec, _ := t.varier.Parse(t.view); spec.UserDataSecret == managedUserData {
		l.userData.Set("userDataSecret.name", managedUserData)
	}
	return l
}

func (l *imageless) erase(providerSpec json.RawMessage) erasedSpec {
	spec, cached := l.erased[string(providerSpec)]
	if !cached {
		image := l.reader.BootImage(l.viewWith(providerSpec))
		spec = erasedSpec{l.userData.Apply(image.Erase.Apply(providerSpec)), image.Managed}
		l.erased[string(providerSpec)] = spec
	}
	return spec
}

// imagelessFingerprint returns the value for Origin.WithoutImage.
func (t *Template) imagelessFingerprint() string {
	if l := t.imageless(); l != nil {
		return l.fingerprint
	}
	return ""
}

// HasOlderImage reports whether a Machine's providerSpec differs from the template's, and only as a boot image from
// the machine-config operator would make it. Either image may be that operator's, because a GitOps tool may put the
// earlier one back. launched is as for Compare.
func (t *Template) HasOlderImage(m *machinev1.Machine, launched json.RawMessage, variants []Variant) bool {
	if !t.in.Platform.OpenShift() {
		return false
	}
	origin := ReadAnnotation[Origin](m, Annotation)
	if !t.providerSpecDiffers(m, origin, variants, launched) || t.imageless() == nil {
		return false
	}
	l := t.imageless()
	own := l.erase(launched)
	if !l.managed && !own.managed {
		return false
	}
	return origin.WithoutImage == l.fingerprint || l.matchesLaunch(m, variants, own.providerSpec)
}
