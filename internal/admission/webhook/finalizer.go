package webhook

import (
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
)

// protected returns a new Machine with its finalizer, which spares its launch a wait. It
// edits the text, because the Go type would drop the fields that it does not know.
func protected(raw []byte, providers cloud.Providers) []byte {
	var m machinev1.Machine
	var object unstructured.Unstructured
	if json.Unmarshal(raw, &m) != nil || object.UnmarshalJSON(raw) != nil {
		return raw
	}
	machinerules.Protect(&m, providers)
	object.SetFinalizers(m.Finalizers)
	object.SetAnnotations(m.Annotations)
	if edited, err := object.MarshalJSON(); err == nil {
		return edited
	}
	return raw
}
