package convert

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/mapi"
)

// metadata is an object's labels and annotations.
type metadata = clusterv1.ObjectMeta

func metadataOf(o metav1.Object) metadata {
	return metadata{Labels: o.GetLabels(), Annotations: o.GetAnnotations()}
}

func domainOf(key string) string {
	domain, _, _ := strings.Cut(key, "/")
	return domain
}

func inDomain(key, domain string) bool {
	return domainOf(key) == domain || strings.HasSuffix(domainOf(key), "."+domain)
}

// labelReachesNode reports whether Cluster API copies a label to the Node without being told to.
func labelReachesNode(key string) bool {
	return domainOf(key) == clusterv1.NodeRoleLabelPrefix ||
		inDomain(key, clusterv1.NodeRestrictionLabelDomain) || inDomain(key, clusterv1.ManagedNodeLabelDomain)
}

func annotationReachesNode(key string) bool {
	return inDomain(key, clusterv1.ManagedNodeAnnotationDomain)
}

// isClusterAPIKey reports whether a key is one that Cluster API writes or obeys.
func isClusterAPIKey(key string) bool {
	return inDomain(key, clusterv1.GroupVersion.Group) && !inDomain(key, clusterv1.ManagedNodeLabelDomain)
}

// isLocalKey reports whether a key is not copied because it describes one API object rather than
// the machine, or because each side observes its value for itself.
func isLocalKey(key string) bool {
	switch key {
	case mapi.StateAnnotation, mapi.RegionLabel, mapi.ZoneLabel, mapi.InstanceTypeLabel,
		corev1.LastAppliedConfigAnnotation:
		return true
	}
	return domainOf(key) == "muster.dev"
}

// copiedEntries returns the labels or annotations that are copied to the other side.
func copiedEntries(entries map[string]string) map[string]string {
	out := map[string]string{}
	for key, value := range entries {
		if !isLocalKey(key) && !isClusterAPIKey(key) {
			out[key] = value
		}
	}
	return out
}

// A rename is an annotation that each API has its own name for.
type rename struct {
	machineAPI, clusterAPI string
	// needsValue is true if the Machine API ignores the annotation when its value is empty.
	// Cluster API obeys it whatever its value.
	needsValue bool
}

// Where the Machine API has two names for one annotation, the first in this list wins.
var renamed = []rename{
	{mapi.DeleteAnnotation, clusterv1.DeleteMachineAnnotation, true},
	{mapi.OldDeleteAnnotation, clusterv1.DeleteMachineAnnotation, true},
	{mapi.SkipDrainAnnotation, clusterv1.ExcludeNodeDrainingAnnotation, false},
	{mapi.AutoscalerMinAnnotation, clusterv1.AutoscalerMinSizeAnnotation, false},
	{mapi.AutoscalerMaxAnnotation, clusterv1.AutoscalerMaxSizeAnnotation, false},
}

// metadataToCAPI converts what is common to Machines, templates and sets.
func metadataToCAPI(from metadata, f findings) metadata {
	for path, entries := range map[string]map[string]string{"labels": from.Labels, "annotations": from.Annotations} {
		for key := range entries {
			if isClusterAPIKey(key) {
				f.warn(path+"["+key+"]", "is not copied, because Cluster API would act on it")
			}
		}
	}
	to := metadata{Labels: copiedEntries(from.Labels), Annotations: copiedEntries(from.Annotations)}
	for _, r := range slices.Backward(renamed) {
		value, present := to.Annotations[r.machineAPI]
		ignored := value == "" && r.needsValue
		if present && !ignored {
			delete(to.Annotations, r.machineAPI)
			to.Annotations[r.clusterAPI] = value
		}
	}
	return to
}

func metadataFromCAPI(from metadata) metadata {
	to := metadata{Labels: copiedEntries(from.Labels), Annotations: copiedEntries(from.Annotations)}
	done := map[string]bool{}
	for _, r := range renamed {
		if value, ok := from.Annotations[r.clusterAPI]; ok && !done[r.clusterAPI] {
			if value == "" && r.needsValue {
				value = "true"
			}
			to.Annotations[r.machineAPI] = value
			done[r.clusterAPI] = true
		}
	}
	return to
}

func isRenamed(key string) bool {
	return slices.ContainsFunc(renamed, func(r rename) bool { return key == r.machineAPI || key == r.clusterAPI })
}

// isConvertedKey reports whether a key reaches the other side under another name, or as a field.
func isConvertedKey(key string) bool {
	return isRenamed(key) || key == mapi.DrainTimeoutAnnotation || domainOf(key) == preDrain.prefix ||
		domainOf(key) == preTerminate.prefix
}

// mirroredKeys is the value of KeysAnnotation. It lists each key under both APIs'
// names, so that it still says what was copied after a hand-over has reversed the direction.
type mirroredKeys struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// keysIn treats a KeysAnnotation that cannot be read as empty, so that no key is removed because of it.
func keysIn(annotations map[string]string) (keys mirroredKeys) {
	if json.Unmarshal([]byte(annotations[KeysAnnotation]), &keys) != nil {
		return mirroredKeys{}
	}
	return keys
}

// mirrorMetadata lays the wanted metadata over a twin's. A key that was once copied and is no longer
// wanted is removed. A key that was never copied belongs to somebody else, and stays.
func mirrorMetadata(twin *metav1.ObjectMeta, source, want metadata) {
	here, there := keysIn(twin.Annotations), keysIn(source.Annotations)
	twin.Labels = overlay(twin.Labels, want.Labels, slices.Concat(here.Labels, there.Labels))
	twin.Annotations = overlay(twin.Annotations, want.Annotations, slices.Concat(here.Annotations, there.Annotations))
	metav1.SetMetaDataAnnotation(twin, KeysAnnotation, string(encode(mirroredKeys{
		Labels: sharedKeys(source.Labels, want.Labels), Annotations: sharedKeys(source.Annotations, want.Annotations),
	})))
}

func sharedKeys(source, want map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(source)), maps.Keys(want))
	keys = slices.DeleteFunc(keys, hasNoCounterpart)
	slices.Sort(keys)
	return slices.Compact(keys)
}

// hasNoCounterpart reports whether a key reaches the other side in no form.
func hasNoCounterpart(key string) bool {
	if isConvertedKey(key) {
		return false
	}
	return isLocalKey(key) || isClusterAPIKey(key)
}

// mirrorTemplateMetadata replaces a template's metadata. That metadata is part of the set's spec,
// so nobody else adds keys to it, and no record of the copied keys is needed.
func mirrorTemplateMetadata(twin, want metadata) metadata {
	replace := func(have, want map[string]string) map[string]string {
		return overlay(have, want, slices.DeleteFunc(slices.Collect(maps.Keys(have)), hasNoCounterpart))
	}
	return metadata{Labels: replace(twin.Labels, want.Labels), Annotations: replace(twin.Annotations, want.Annotations)}
}

// overlay returns a new map: have, without the keys in remove, and with want. An empty result is nil.
func overlay(have, want map[string]string, remove []string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, have)
	for _, key := range remove {
		delete(out, key)
	}
	maps.Copy(out, want)
	if len(out) == 0 {
		return nil
	}
	return out
}

// MirroredKeys returns the keys of the labels and annotations that a mirror gets from its twin.
func MirroredKeys(o metav1.Object) (labels, annotations []string) {
	keys := keysIn(o.GetAnnotations())
	return keys.Labels, keys.Annotations
}

// IsControllerKey reports whether a key tells either API's controllers what to do with a machine.
func IsControllerKey(key string) bool {
	return isConvertedKey(key) || inDomain(key, machinev1.GroupName) || inDomain(key, clusterv1.GroupVersion.Group)
}
