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

func within(key, domain string) bool {
	return domainOf(key) == domain || strings.HasSuffix(domainOf(key), "."+domain)
}

// labelReachesNode reports whether Cluster API copies a label to the Node without being told to.
func labelReachesNode(key string) bool {
	return domainOf(key) == clusterv1.NodeRoleLabelPrefix ||
		within(key, clusterv1.NodeRestrictionLabelDomain) || within(key, clusterv1.ManagedNodeLabelDomain)
}

func annotationReachesNode(key string) bool {
	return within(key, clusterv1.ManagedNodeAnnotationDomain)
}

// clusterAPIs reports whether a key is one that Cluster API writes or obeys.
func clusterAPIs(key string) bool {
	return within(key, clusterv1.GroupVersion.Group) && !within(key, clusterv1.ManagedNodeLabelDomain)
}

// local reports whether a key is about one object, rather than the machine, or
// is an observation that each side makes for itself.
func local(key string) bool {
	switch key {
	case mapi.StateAnnotation, mapi.RegionLabel, mapi.ZoneLabel, mapi.InstanceTypeLabel,
		corev1.LastAppliedConfigAnnotation:
		return true
	}
	return domainOf(key) == "muster.dev"
}

// crossing returns the entries that go to the other side as they are.
func crossing(entries map[string]string) map[string]string {
	out := map[string]string{}
	for key, value := range entries {
		if !local(key) && !clusterAPIs(key) {
			out[key] = value
		}
	}
	return out
}

// A rename is an annotation that each API has its own name for.
type rename struct {
	machineAPI, clusterAPI string
	// needsValue says that the Machine API ignores an empty value, and Cluster API does not.
	needsValue bool
}

// Of two names for one annotation, the first wins.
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
			if clusterAPIs(key) {
				f.warn(path+"["+key+"]", "is not copied, because Cluster API would act on it")
			}
		}
	}
	to := metadata{Labels: crossing(from.Labels), Annotations: crossing(from.Annotations)}
	for _, r := range slices.Backward(renamed) {
		if value, ok := to.Annotations[r.machineAPI]; ok && (value != "" || !r.needsValue) {
			delete(to.Annotations, r.machineAPI)
			to.Annotations[r.clusterAPI] = value
		}
	}
	return to
}

func metadataFromCAPI(from metadata) metadata {
	to := metadata{Labels: crossing(from.Labels), Annotations: crossing(from.Annotations)}
	done := map[string]bool{}
	for _, r := range renamed {
		if value, ok := from.Annotations[r.clusterAPI]; ok && !done[r.clusterAPI] {
			if value == "" && r.needsValue {
				value = "true"
			}
			to.Annotations[r.machineAPI], done[r.clusterAPI] = value, true
		}
	}
	return to
}

func isRenamed(key string) bool {
	return slices.ContainsFunc(renamed, func(r rename) bool { return key == r.machineAPI || key == r.clusterAPI })
}

// converted reports whether a key crosses in another form.
func converted(key string) bool {
	return isRenamed(key) || key == mapi.DrainTimeoutAnnotation || domainOf(key) == preDrain.prefix ||
		domainOf(key) == preTerminate.prefix
}

// mirroredKeys is the value of KeysAnnotation. It has each key as both sides
// spell it, so that it still says what was shared once they have changed places.
type mirroredKeys struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// keysIn takes a record that cannot be read for an empty one, which removes nothing.
func keysIn(annotations map[string]string) (keys mirroredKeys) {
	if json.Unmarshal([]byte(annotations[KeysAnnotation]), &keys) != nil {
		return mirroredKeys{}
	}
	return keys
}

// mirror lays the wanted metadata over a twin's. A key that was once shared and
// is no longer wanted goes; a key that never was belongs to another party, and stays.
func mirror(twin *metav1.ObjectMeta, source, want metadata) {
	here, there := keysIn(twin.Annotations), keysIn(source.Annotations)
	twin.Labels = overlay(twin.Labels, want.Labels, slices.Concat(here.Labels, there.Labels))
	twin.Annotations = overlay(twin.Annotations, want.Annotations, slices.Concat(here.Annotations, there.Annotations))
	metav1.SetMetaDataAnnotation(twin, KeysAnnotation, string(encode(mirroredKeys{
		Labels: shared(source.Labels, want.Labels), Annotations: shared(source.Annotations, want.Annotations),
	})))
}

func shared(source, want map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(source)), maps.Keys(want))
	keys = slices.DeleteFunc(keys, staysBehind)
	slices.Sort(keys)
	return slices.Compact(keys)
}

// staysBehind reports whether a key has no counterpart on the other side.
func staysBehind(key string) bool { return (local(key) || clusterAPIs(key)) && !converted(key) }

// mirrorTemplate replaces a template's metadata, which is spec and so has no other parties.
func mirrorTemplate(twin, want metadata) metadata {
	replace := func(have, want map[string]string) map[string]string {
		return overlay(have, want, slices.DeleteFunc(slices.Collect(maps.Keys(have)), staysBehind))
	}
	return metadata{Labels: replace(twin.Labels, want.Labels), Annotations: replace(twin.Annotations, want.Annotations)}
}

// overlay returns a new map, or nil if it would be empty.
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

// Mirrored returns the labels and annotations of a mirror that are its twin's to change.
func Mirrored(o metav1.Object) (labels, annotations []string) {
	keys := keysIn(o.GetAnnotations())
	return keys.Labels, keys.Annotations
}

// Meaningful reports whether a key tells either API's controllers what to do with a machine.
func Meaningful(key string) bool {
	return converted(key) || within(key, machinev1.GroupName) || within(key, clusterv1.GroupVersion.Group)
}
