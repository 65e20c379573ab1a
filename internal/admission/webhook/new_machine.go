package webhook

import (
	"encoding/json"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// prepareNewMachine returns a new Machine with the metadata that it must have from the moment it is stored.
// A Machine that cannot be decoded is returned unchanged.
func prepareNewMachine(raw []byte, providers cloud.Providers) []byte {
	// The rules read the typed Machine. Their edits are copied to the untyped one, because the Go type
	// would drop the fields that it does not know.
	var m machinev1.Machine
	var untyped unstructured.Unstructured
	if json.Unmarshal(raw, &m) != nil || untyped.UnmarshalJSON(raw) != nil {
		return raw
	}
	// A restored set has a new UID, so the garbage collector would delete a restored Machine that
	// still names the old one, and the instance with it, before any controller could step in. Without
	// the owner reference the Machine is safe, and the set adopts it again.
	if mapi.SetName(&m) != "" && machinesetrules.ComesWithInstance(&m) {
		isSet := func(o metav1.OwnerReference) bool { return o.Kind == "MachineSet" }
		m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, isSet)
		untyped.SetOwnerReferences(m.OwnerReferences)
	}
	// A Machine that is created with its finalizer can launch without first waiting for one.
	machinerules.AddFinalizerAtCreation(&m, providers)
	untyped.SetFinalizers(m.Finalizers)
	untyped.SetAnnotations(m.Annotations)
	if edited, err := untyped.MarshalJSON(); err == nil {
		return edited
	}
	return raw
}
