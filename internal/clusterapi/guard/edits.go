package guard

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
)

// editsToMirroredFields returns an error for each change that mirroring would undo, if the object were a mirror.
func editsToMirroredFields(w Write) (found cloud.Findings) {
	const message = "cannot be changed here"
	old, updated := w.Old, w.New
	sameJSON := func(a, b json.RawMessage) bool { return cloud.SameJSON(a, b) }
	for _, field := range changedKeys(old.Spec, updated.Spec, sameJSON) {
		if w.inMachineAPI() && onlyAuthorityChanged(field, old.Spec[field], updated.Spec[field]) {
			continue
		}
		found.Add(cloud.SeverityError, "spec."+field, message)
	}
	check := func(name string, old, updated map[string]string, copied []string, reserved func(string) bool) {
		for _, key := range changedKeys(old, updated, func(a, b string) bool { return a == b }) {
			if reserved(key) || slices.Contains(copied, key) {
				found.Add(cloud.SeverityError, "metadata."+name+"["+key+"]", message)
			}
		}
	}
	labels, annotations := convert.MirroredKeys(old)
	check("labels", old.Labels, updated.Labels, labels, func(key string) bool {
		return convert.IsControllerKey(key) || strings.HasPrefix(key, "kubernetes.io/") ||
			key == "machine-template-hash"
	})
	check("annotations", old.Annotations, updated.Annotations, annotations, convert.IsControllerKey)
	return found
}

// changedKeys returns, in order, the keys that were added, removed or given another value.
func changedKeys[V any](old, updated map[string]V, same func(a, b V) bool) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(updated))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		was, had := old[key]
		is, has := updated[key]
		return had == has && same(was, is)
	})
}

// onlyAuthorityChanged reports whether a change to a field of the spec only asks for another authority,
// for the object itself or for a set's new Machines. Only the Machine API side has those fields.
func onlyAuthorityChanged(field string, old, updated json.RawMessage) bool {
	if field != "template" {
		return field == authorityField
	}
	var a, b machinev1.MachineTemplateSpec
	if json.Unmarshal(old, &a) != nil || json.Unmarshal(updated, &b) != nil {
		return false
	}
	sameProviderSpec := cloud.SameJSON(convert.ProviderSpec(a.Spec), convert.ProviderSpec(b.Spec))
	a.Spec.AuthoritativeAPI, a.Spec.ProviderSpec = b.Spec.AuthoritativeAPI, b.Spec.ProviderSpec
	return sameProviderSpec && equality.Semantic.DeepEqual(a, b)
}
