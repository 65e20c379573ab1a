package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestSizeAnnotationsFollowTheInstanceType(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 0)
	set.Annotations = map[string]string{mapi.UpstreamMemoryAnnotation: "15Gi"}
	w.Create(set)
	awaitSize := func(cpus, gpuType string) {
		t.Helper()
		w.Await(set, fmt.Sprintf("to state %q CPUs, %q GPUs and the user's memory", cpus, gpuType), func() bool {
			a := set.Annotations
			return a[mapi.UpstreamCPUAnnotation] == cpus && a[mapi.CPUAnnotation] == cpus &&
				a[mapi.UpstreamGPUTypeAnnotation] == gpuType && a[mapi.UpstreamMemoryAnnotation] == "15Gi"
		})
	}
	awaitSize("4", "")
	w.setType(cloudsim.AWS, set, "g5.2xlarge")
	awaitSize("8", "nvidia.com/gpu")
	w.setType(cloudsim.AWS, set, catalogueOf[cloudsim.AWS].broken)
	awaitSize("", "")

	w.Eventually("a warning about the user's memory", func() error {
		var events corev1.EventList
		w.must(w.Client.List(t.Context(), &events, client.InNamespace(w.Namespace)))
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "SizeOverridden" }) {
			return fmt.Errorf("none is among %d events", len(events.Items))
		}
		return nil
	})
}
