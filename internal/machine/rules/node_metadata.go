package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// TaintEffects are those that the API server accepts on a Node.
var TaintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule,
	corev1.TaintEffectNoExecute}

// nodeMetadata returns a spec without the labels, annotations and taints that the API server
// would refuse on a Node, and names those. One of them would keep all the others away.
func nodeMetadata(spec machinev1.MachineSpec) (valid machinev1.MachineSpec, faults []string) {
	refused := func(kind, key string, problems ...[]string) bool {
		all := slices.Concat(problems...)
		if len(all) > 0 {
			faults = append(faults, fmt.Sprintf("%s %q: %s", kind, key, all[0]))
		}
		return len(all) > 0
	}
	spec.Labels, spec.Annotations = maps.Clone(spec.Labels), maps.Clone(spec.Annotations)
	maps.DeleteFunc(spec.Labels, func(key, value string) bool {
		return refused("label", key, validation.IsQualifiedName(key), validation.IsValidLabelValue(value))
	})
	maps.DeleteFunc(spec.Annotations, func(key, _ string) bool {
		return refused("annotation", key, validation.IsQualifiedName(strings.ToLower(key)))
	})
	spec.Taints = slices.DeleteFunc(slices.Clone(spec.Taints), func(t corev1.Taint) bool {
		var effect []string
		if !slices.Contains(TaintEffects, t.Effect) {
			effect = []string{"its effect must be NoSchedule, PreferNoSchedule or NoExecute"}
		}
		return refused("taint", t.Key, validation.IsQualifiedName(t.Key), validation.IsValidLabelValue(t.Value), effect)
	})
	slices.Sort(faults)
	return spec, faults
}
