package webhook

import (
	"encoding/json"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// disowned returns a restored Machine without its reference to a MachineSet, which adopts
// it again. A restored set has a new UID, so the garbage collector would delete the
// Machine, and its instance with it, before any controller could step in.
func disowned(raw []byte) []byte {
	var m machinev1.Machine
	var object unstructured.Unstructured
	if json.Unmarshal(raw, &m) != nil || mapi.SetName(&m) == "" || !machinesetrules.ComesWithInstance(&m) ||
		object.UnmarshalJSON(raw) != nil {
		return raw
	}
	object.SetOwnerReferences(slices.DeleteFunc(m.OwnerReferences, func(o metav1.OwnerReference) bool {
		return o.Kind == "MachineSet"
	}))
	if edited, err := object.MarshalJSON(); err == nil {
		return edited
	}
	return raw
}
