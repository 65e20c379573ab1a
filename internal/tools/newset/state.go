package newset

import (
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/internal/mapi"
)

// identityFields are the fields of metadata that belong to one stored object.
var identityFields = []string{
	"uid", "resourceVersion", "generation", "selfLink", "generateName", "clusterName", "managedFields",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences", "finalizers",
}

// ownershipKeys begin the labels and annotations by which a tool knows the objects that it made. Such a tool may
// delete a copy that has them, as an object that is no longer in its source.
var ownershipKeys = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "applyset.kubernetes.io/",
	"argocd.argoproj.io/instance", "argocd.argoproj.io/tracking-id", "meta.helm.sh/", "helm.toolkit.fluxcd.io/name",
	"kustomize.toolkit.fluxcd.io/name", "hive.openshift.io/", "velero.io/backup-name", "velero.io/restore-name",
}

// machineAutoscalerAnnotation says that OpenShift's autoscaler operator wrote a set's range.
const machineAutoscalerAnnotation = "autoscaling.openshift.io/machineautoscaler"

// removeState removes the fields that the API server and the controllers wrote.
func (c *Copy) removeState() {
	remove := func(path string) { unstructured.RemoveNestedField(c.Manifest.Object, strings.Split(path, ".")...) }
	remove("status")
	remove("spec.template.spec.providerID")
	for _, field := range identityFields {
		remove("metadata." + field)
		remove("spec.template.metadata." + field)
		remove("spec.template.spec.metadata." + field)
	}
	// A new set that asks for Cluster API waits for mirroring, and takes on any set of its name that is there.
	remove("spec.authoritativeAPI")
	remove("spec.template.spec.authoritativeAPI")
	spec := c.source.Spec
	if slices.Contains([]machinev1.MachineAuthority{spec.AuthoritativeAPI, spec.Template.Spec.AuthoritativeAPI},
		machinev1.MachineAuthorityClusterAPI) {
		c.note("The copy starts in the Machine API. `muster migrate` hands it to Cluster API.")
	}
}

// setAnnotations returns the annotations of the source that a user wrote.
func (c *Copy) setAnnotations() map[string]string {
	out := c.withoutOwnership(withoutRecords(c.withoutSize(c.source.Annotations)))
	if _, fromOperator := out[machineAutoscalerAnnotation]; fromOperator {
		delete(out, machineAutoscalerAnnotation)
		delete(out, mapi.AutoscalerMinAnnotation)
		delete(out, mapi.AutoscalerMaxAnnotation)
		c.note("The copy is not autoscaled until it has a MachineAutoscaler of its own.")
	} else if most, autoscaled := out[mapi.AutoscalerMaxAnnotation]; autoscaled {
		c.note("The copy keeps the autoscaler's range, so it too can grow to %s Machines.", most)
	}
	return out
}

// withoutSize removes what controllers wrote about the instance type, which the user may be about to change. Muster
// writes it again for the copy. A size or a Node label that a user gave the autoscaler stays.
func (c *Copy) withoutSize(annotations map[string]string) map[string]string {
	// OpenShift's autoscaler operator repeats OpenShift's annotations under the upstream names.
	repeated := mapi.SizeRecord{
		CPU:      annotations[mapi.CPUAnnotation],
		Memory:   annotations[mapi.MemoryAnnotation] + "Mi",
		GPUCount: annotations[mapi.GPUAnnotation],
	}
	out := repeated.Without(mapi.SizeRecordOf(annotations).Without(annotations))
	for _, key := range []string{
		mapi.CPUAnnotation, mapi.MemoryAnnotation, mapi.GPUAnnotation, mapi.NodeLabelsAnnotation,
	} {
		delete(out, key)
	}
	var pairs []string
	for pair := range strings.SplitSeq(annotations[mapi.NodeLabelsAnnotation], ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if key != "" && key != corev1.LabelArchStable {
			pairs = append(pairs, key+"="+c.renamed("Node label", map[string]string{key: value})[key])
		}
	}
	if len(pairs) > 0 {
		out[mapi.NodeLabelsAnnotation] = strings.Join(pairs, ",")
	}
	return out
}

// withoutRecords removes the annotations in which kubectl, Muster and Cluster API keep their state.
func withoutRecords(annotations map[string]string) map[string]string {
	out := maps.Clone(annotations)
	maps.DeleteFunc(out, func(key, _ string) bool {
		return key != mapi.DrainTimeoutAnnotation && hasAnyPrefix(key, []string{
			corev1.LastAppliedConfigAnnotation, "muster.dev/", "cluster.x-k8s.io/paused",
			"cluster.x-k8s.io/conversion-data", "machinedeployment.clusters.x-k8s.io/",
		})
	})
	return out
}

func (c *Copy) withoutOwnership(metadata map[string]string) map[string]string {
	out := maps.Clone(metadata)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if hasAnyPrefix(key, ownershipKeys) {
			delete(out, key)
			c.note("%s is left out, because the tool that reads it did not make the copy.", key)
		}
	}
	return out
}

func hasAnyPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
