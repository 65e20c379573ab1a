package capacity

import (
	"maps"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// The keys are spelt out, because the autoscaler defines them.
const (
	cpu      = "capacity.cluster-autoscaler.kubernetes.io/cpu"
	memory   = "capacity.cluster-autoscaler.kubernetes.io/memory"
	gpuCount = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
	gpuType  = "capacity.cluster-autoscaler.kubernetes.io/gpu-type"
	vCPU     = "machine.openshift.io/vCPU"
	memoryMb = "machine.openshift.io/memoryMb"
	gpus     = "machine.openshift.io/GPU"
)

type entries = map[string]string

var catalogue = map[string]cloud.InstanceSize{
	"small": {VCPUs: 4, MemoryMiB: 16384, Arch: "amd64"},
	"large": {VCPUs: 8, MemoryMiB: 32768, Arch: "arm64"},
	"gpu":   {VCPUs: 4, MemoryMiB: 16384, GPUs: 2, GPUResource: cloud.NVIDIAGPU, Arch: "amd64"},
}

// A step is a user's edit, and then a pass. An empty value removes an annotation. The cloud describes only
// the types in the catalogue, and none during an outage.
type step struct {
	instanceType string
	edit         entries
	outage       bool
}

func (s step) apply(t *testing.T, set *machinev1.MachineSet) (overrides []string) {
	t.Helper()
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(s.instanceType)}
	maps.Copy(set.Annotations, s.edit)
	maps.DeleteFunc(set.Annotations, func(_, value string) bool { return value == "" })
	pass := func() (entries, []string) {
		if size, known := catalogue[s.instanceType]; known && !s.outage {
			return withSize(set, size)
		}
		return withoutOutdatedSize(set), nil
	}
	set.Annotations, overrides = pass()
	if again, _ := pass(); !maps.Equal(again, set.Annotations) {
		t.Errorf("a second pass changes %v to %v", set.Annotations, again)
	}
	return overrides
}

func TestSizeAnnotations(t *testing.T) {
	small, large := step{instanceType: "small"}, step{instanceType: "large"}
	isSmall := entries{cpu: "4", memory: "16384Mi", gpuCount: "0", gpuType: "", vCPU: "4", memoryMb: "16384", gpus: "0"}
	isLarge := entries{cpu: "8", memory: "32768Mi", vCPU: "8", memoryMb: "32768"}
	for name, c := range map[string]struct {
		steps []step
		// An empty value wants no annotation.
		want      entries
		overrides []string
	}{
		"a new set":           {steps: []step{small}, want: isSmall},
		"GPUs":                {steps: []step{{instanceType: "gpu"}}, want: entries{gpuCount: "2", gpuType: "nvidia.com/gpu"}},
		"another type":        {steps: []step{small, large}, want: isLarge},
		"a type without GPUs": {steps: []step{{instanceType: "gpu"}, small}, want: isSmall},
		"a removed value returns": {
			steps: []step{small, {instanceType: "small", edit: entries{cpu: ""}}}, want: isSmall,
		},
		"the set of an earlier release": {
			steps: []step{{instanceType: "small", edit: entries{vCPU: "4", memoryMb: "16384", gpus: "0"}}},
			want:  isSmall,
		},
		"the type and OpenShift's annotations change together": {
			steps: []step{small, {instanceType: "large", edit: entries{vCPU: "8", memoryMb: "32768"}}}, want: isLarge,
		},
		"a copy with another type that lost the record": {
			steps: []step{small, {instanceType: "large", edit: entries{mapi.SizeRecordAnnotation: ""}}}, want: isLarge,
		},
		"a damaged record": {
			steps: []step{small, {instanceType: "large", edit: entries{mapi.SizeRecordAnnotation: "{"}}}, want: isLarge,
		},
		"the autoscaler operator's copies of another type's size": {
			steps: []step{{instanceType: "large", edit: entries{
				vCPU: "4", memoryMb: "16384", gpus: "0", cpu: "4", memory: "17179869184", gpuCount: "0",
			}}},
			want: isLarge,
		},
		"a true value keeps its spelling": {
			steps: []step{{instanceType: "small", edit: entries{memory: "16Gi"}}}, want: entries{memory: "16Gi"},
		},
		"a true value follows the type": {
			steps: []step{{instanceType: "small", edit: entries{memory: "16Gi"}}, large}, want: isLarge,
		},
		"a user's value in a new set": {
			steps:     []step{{instanceType: "small", edit: entries{memory: "15000Mi", memoryMb: "15000"}}},
			want:      entries{cpu: "4", memory: "15000Mi"},
			overrides: []string{memory + ` is "15000Mi", not 16384Mi`},
		},
		"a user's edit outlasts a change of type": {
			steps:     []step{small, {instanceType: "small", edit: entries{cpu: "3500m"}}, large},
			want:      entries{cpu: "3500m", memory: "32768Mi"},
			overrides: []string{cpu + ` is "3500m", not 8`},
		},
		"a user's GPU type, which the cloud does not name": {
			steps: []step{{instanceType: "small", edit: entries{gpuType: "amd.com/gpu"}}, large},
			want:  entries{gpuType: "amd.com/gpu"},
		},
		"an outage changes nothing": {steps: []step{small, {instanceType: "small", outage: true}}, want: isSmall},
		"an unknown type does not keep the size of the last": {
			steps: []step{small, {instanceType: "unknown", edit: entries{memory: "1Gi"}}},
			want:  entries{cpu: "", memory: "1Gi", gpuCount: "", vCPU: "", memoryMb: "", gpus: ""},
		},
		"a user describes an unknown type in OpenShift's annotations": {
			steps: []step{small, {instanceType: "unknown", edit: entries{vCPU: "2"}}},
			want:  entries{cpu: "", memory: "", gpuCount: "", vCPU: "2", memoryMb: "16384"},
		},
		"a user corrects OpenShift's annotations while the cloud is silent": {
			steps: []step{small, {instanceType: "small", edit: entries{vCPU: "2"}, outage: true}},
			want:  entries{cpu: "", vCPU: "2"},
		},
		"a type that the cloud never described": {
			steps: []step{{instanceType: "unknown", edit: entries{vCPU: "2", cpu: "2"}}, {instanceType: "other"}},
			want:  entries{cpu: "2", vCPU: "2"},
		},
		"the cloud answers again": {
			steps: []step{small, {instanceType: "large", outage: true}, large}, want: isLarge,
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := &machinev1.MachineSet{}
			set.Annotations = entries{}
			var overrides []string
			for _, s := range c.steps {
				overrides = s.apply(t, set)
			}
			for key, want := range c.want {
				if got := set.Annotations[key]; got != want {
					t.Errorf("%s is %q, want %q", key, got, want)
				}
			}
			if !slices.Equal(overrides, c.overrides) {
				t.Errorf("the overrides are %q, want %q", overrides, c.overrides)
			}
		})
	}
}

func TestArchitectureKeepsTheUsersLabels(t *testing.T) {
	for have, want := range map[string]string{
		"":                                 "kubernetes.io/arch=arm64",
		"a=b":                              "a=b,kubernetes.io/arch=arm64",
		"a=b,kubernetes.io/arch=amd64,c=d": "a=b,kubernetes.io/arch=arm64,c=d",
	} {
		set := &machinev1.MachineSet{}
		set.Annotations = entries{mapi.NodeLabelsAnnotation: have}
		step{instanceType: "large"}.apply(t, set)
		if got := set.Annotations[mapi.NodeLabelsAnnotation]; got != want {
			t.Errorf("from %q: got %q, want %q", have, got, want)
		}
	}
}
