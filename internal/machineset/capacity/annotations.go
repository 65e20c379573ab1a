package capacity

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// WithCapacity returns a set's annotations with its instance type described in them.
func WithCapacity(annotations map[string]string, size cloud.InstanceSize) map[string]string {
	out := map[string]string{}
	maps.Copy(out, annotations)
	out[mapi.CPUAnnotation] = strconv.FormatInt(size.VCPUs, 10)
	out[mapi.MemoryAnnotation] = strconv.FormatInt(size.MemoryMiB, 10)
	out[mapi.GPUAnnotation] = strconv.FormatInt(size.GPUs, 10)

	// The user's labels stay, in their order.
	arch := corev1.LabelArchStable + "=" + size.Arch
	pairs := strings.FieldsFunc(out[mapi.NodeLabelsAnnotation], func(r rune) bool { return r == ',' })
	if n := slices.IndexFunc(pairs, func(pair string) bool {
		return strings.HasPrefix(strings.TrimSpace(pair), corev1.LabelArchStable+"=")
	}); n >= 0 {
		pairs[n] = arch
	} else {
		pairs = append(pairs, arch)
	}
	out[mapi.NodeLabelsAnnotation] = strings.Join(pairs, ",")
	return out
}
