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

// This file says which labels, annotations and taints the API server accepts on a Node.

// LabelProblems lists the reasons why the API server would refuse a label.
func LabelProblems(key, value string) []string {
	return slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value))
}

// AnnotationKeyProblems lists the reasons why the API server would refuse an annotation's key.
func AnnotationKeyProblems(key string) []string {
	return validation.IsQualifiedName(strings.ToLower(key))
}

// TaintEffects are the effects that the API server accepts on a Node.
var TaintEffects = []corev1.TaintEffect{
	corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute,
}

// TaintProblems lists, field by field, the reasons why the API server would refuse a taint.
func TaintProblems(t corev1.Taint) (key, value, effect []string) {
	if !slices.Contains(TaintEffects, t.Effect) {
		effect = []string{"its effect must be NoSchedule, PreferNoSchedule or NoExecute"}
	}
	return validation.IsQualifiedName(t.Key), validation.IsValidLabelValue(t.Value), effect
}

// validNodeMetadata returns a spec without the labels, annotations and taints that the API server would refuse, and
// describes each of those. One invalid entry in a patch would keep all the valid entries from the Node.
func validNodeMetadata(spec machinev1.MachineSpec) (valid machinev1.MachineSpec, faults []string) {
	reject := func(kind, key string, problems []string) (rejected bool) {
		if len(problems) > 0 {
			faults = append(faults, fmt.Sprintf("%s %q: %s", kind, key, problems[0]))
		}
		return len(problems) > 0
	}
	spec.Labels, spec.Annotations = maps.Clone(spec.Labels), maps.Clone(spec.Annotations)
	maps.DeleteFunc(spec.Labels, func(key, value string) bool {
		return reject("label", key, LabelProblems(key, value))
	})
	maps.DeleteFunc(spec.Annotations, func(key, _ string) bool {
		return reject("annotation", key, AnnotationKeyProblems(key))
	})
	spec.Taints = slices.DeleteFunc(slices.Clone(spec.Taints), func(t corev1.Taint) bool {
		key, value, effect := TaintProblems(t)
		return reject("taint", t.Key, slices.Concat(key, value, effect))
	})
	slices.Sort(faults)
	return spec, faults
}
