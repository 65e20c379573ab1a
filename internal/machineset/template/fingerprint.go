package template

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotation holds the Origin of a Machine.
const Annotation = "muster.dev/template"

// An Origin is the fingerprints of the template that a Machine was made from.
//
// A Machine whose Origin matches the template is up to date, whatever a webhook has changed in
// it. Otherwise each replacement could be out of date too, and a rollout would never end.
type Origin struct {
	ProviderSpec string `json:"providerSpec,omitempty"`
	// Rest covers the metadata, the taints and the lifecycle hooks.
	Rest string `json:"rest,omitempty"`
	// WithoutImage covers the providerSpec but for its boot image. Only Machines on OpenShift have it.
	WithoutImage string `json:"withoutImage,omitempty"`
}

func originOf(spec machinev1.MachineTemplateSpec) Origin {
	providerSpec := ProviderSpec(spec.Spec)
	spec.Spec.ProviderSpec = machinev1.ProviderSpec{}
	spec.Spec.AuthoritativeAPI = ""
	return Origin{ProviderSpec: Fingerprint(providerSpec), Rest: Fingerprint(spec)}
}

// Fingerprint returns a short hash of a value's JSON. Fingerprints are stored, so every release
// must compute the same ones.
func Fingerprint[T any](value T) string {
	encoded, _ := json.Marshal(value) // The value was decoded from JSON, so it can be encoded.
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:8])
}

// ReadAnnotation decodes the JSON in a Machine's annotation. It returns the zero value if the
// annotation is absent or malformed.
func ReadAnnotation[T any](m *machinev1.Machine, key string) T {
	var value, zero T
	if text, ok := m.Annotations[key]; !ok || json.Unmarshal([]byte(text), &value) != nil {
		return zero
	}
	return value
}

// WriteAnnotation stores a value as JSON in a Machine's annotation.
func WriteAnnotation[T any](m *machinev1.Machine, key string, value T) {
	text, _ := json.Marshal(value) // Every field has a JSON form.
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, string(text))
}
