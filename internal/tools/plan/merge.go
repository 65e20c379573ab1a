package plan

import (
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/tools/lint"
)

// This file merges a manifest into a stored object, as kubectl apply does for a custom resource.

// sent returns the manifest as kubectl sends it, but without a new last-applied annotation, which changes no Machine.
func (m manifest) sent() ([]byte, error) {
	var object unstructured.Unstructured
	if err := m.Decode(&object.Object); err != nil {
		return nil, err
	}
	object.SetAPIVersion(m.APIVersion)
	object.SetKind(m.Kind)
	object.SetNamespace(m.namespace)
	// The API server ignores a status that comes with the object.
	delete(object.Object, "status")
	// kubectl always sends annotations, so a manifest without any removes only those that were applied before.
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[corev1.LastAppliedConfigAnnotation] = ""
	object.SetAnnotations(annotations)
	return object.MarshalJSON()
}

func lastApplied(o client.Object) []byte {
	return []byte(o.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
}

// merge returns the stored object with the manifest's fields, and without those that only the last applied manifest
// has. A list is replaced as a whole.
func merge(stored client.Object, sent []byte) ([]byte, error) {
	current, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(lastApplied(stored), sent, withType(current, sent))
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(withType(current, sent), patch)
}

// withType gives an object the apiVersion and kind of another. A client drops them from the objects that it decodes.
func withType(object, model []byte) []byte {
	var kind struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	// All of this JSON was made by an encoder, so none of these calls fails.
	_ = json.Unmarshal(model, &kind)
	patch, _ := json.Marshal(kind)
	typed, _ := jsonpatch.MergePatch(object, patch)
	return typed
}

// decodeStored decodes an object once it has its CRD's defaults.
func decodeStored(kind string, object []byte, into client.Object) error {
	object, err := lint.WithCRDDefaults(kind, object)
	if err != nil {
		return err
	}
	return json.Unmarshal(object, into)
}

// authored returns the parts of an object that a manifest decides, with the CRD's defaults. An older CRD may lack some
// of those, which must not look like a change.
func authored(kind string, o client.Object) (json.RawMessage, error) {
	whole, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	var parts struct {
		Metadata struct {
			Labels          map[string]string `json:"labels"`
			Annotations     map[string]string `json:"annotations"`
			Finalizers      []string          `json:"finalizers,omitempty"`
			OwnerReferences json.RawMessage   `json:"ownerReferences,omitempty"`
		} `json:"metadata"`
		Spec json.RawMessage `json:"spec"`
	}
	parts.Metadata.Labels, parts.Metadata.Annotations = map[string]string{}, map[string]string{}
	if err := json.Unmarshal(whole, &parts); err != nil {
		return nil, err
	}
	delete(parts.Metadata.Annotations, corev1.LastAppliedConfigAnnotation)
	if whole, err = json.Marshal(parts); err != nil {
		return nil, err
	}
	return lint.WithCRDDefaults(kind, whole)
}
