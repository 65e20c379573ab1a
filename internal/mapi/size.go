package mapi

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/api/resource"
)

// The annotations from which only OpenShift's autoscaler learns what a Node of an empty set would offer.
const (
	CPUAnnotation    = "machine.openshift.io/vCPU"
	MemoryAnnotation = "machine.openshift.io/memoryMb"
	GPUAnnotation    = "machine.openshift.io/GPU"
)

// The upstream autoscaler's annotations for the same purpose. OpenShift's autoscaler reads them too, and
// prefers them.
const (
	UpstreamCPUAnnotation      = "capacity.cluster-autoscaler.kubernetes.io/cpu"
	UpstreamMemoryAnnotation   = "capacity.cluster-autoscaler.kubernetes.io/memory"
	UpstreamGPUCountAnnotation = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
	UpstreamGPUTypeAnnotation  = "capacity.cluster-autoscaler.kubernetes.io/gpu-type"
	NodeLabelsAnnotation       = "capacity.cluster-autoscaler.kubernetes.io/labels"
)

// SizeRecordAnnotation holds a set's SizeRecord, as JSON.
const SizeRecordAnnotation = "muster.dev/instance-size"

// A SizeRecord is what the cloud last said about a set's instance type, in the upstream annotations' units.
// An upstream annotation that agrees with the record is Muster's to change, and any other is a user's.
type SizeRecord struct {
	CPU      string `json:"cpu"`
	Memory   string `json:"memory"`
	GPUCount string `json:"gpu-count"`
	GPUType  string `json:"gpu-type,omitempty"`
	// Template is a digest of the providerSpec that the cloud was asked about.
	Template string `json:"template"`
}

// SizeRecordOf returns the record in a set's annotations. It is empty if there is none that can be read.
func SizeRecordOf(annotations map[string]string) (record SizeRecord) {
	if json.Unmarshal([]byte(annotations[SizeRecordAnnotation]), &record) != nil {
		return SizeRecord{}
	}
	return record
}

// Annotations returns the upstream annotations that state the record.
func (r SizeRecord) Annotations() map[string]string {
	all := map[string]string{
		UpstreamCPUAnnotation: r.CPU, UpstreamMemoryAnnotation: r.Memory,
		UpstreamGPUCountAnnotation: r.GPUCount, UpstreamGPUTypeAnnotation: r.GPUType,
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}

// Without returns a copy of a set's annotations that lacks the upstream annotations which agree with the record.
func (r SizeRecord) Without(annotations map[string]string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, annotations)
	for key, value := range r.Annotations() {
		if SameSize(out[key], value) {
			delete(out, key)
		}
	}
	return out
}

// SameSize reports whether two values of a size annotation mean the same, as 16Gi and 16384Mi do.
func SameSize(a, b string) bool {
	if a == b {
		return true
	}
	first, firstErr := resource.ParseQuantity(a)
	second, secondErr := resource.ParseQuantity(b)
	return firstErr == nil && secondErr == nil && first.Equal(second)
}
