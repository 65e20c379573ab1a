package capacity

import (
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

func TestCapacityKeepsTheUsersLabels(t *testing.T) {
	for have, want := range map[string]string{
		"":                                 "kubernetes.io/arch=arm64",
		"a=b":                              "a=b,kubernetes.io/arch=arm64",
		"a=b,kubernetes.io/arch=amd64,c=d": "a=b,kubernetes.io/arch=arm64,c=d",
	} {
		got := WithCapacity(map[string]string{mapi.NodeLabelsAnnotation: have},
			cloud.InstanceSize{VCPUs: 4, MemoryMiB: 16384, Arch: "arm64"})
		if got[mapi.NodeLabelsAnnotation] != want || got[mapi.CPUAnnotation] != "4" ||
			got[mapi.MemoryAnnotation] != "16384" {
			t.Errorf("from %q: %v", have, got)
		}
	}
}
