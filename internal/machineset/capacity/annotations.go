package capacity

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// withSize returns a set's annotations with its instance type described in them. OpenShift's annotations
// are always overwritten, as the original does it. An upstream annotation that a user has set stays, and
// overrides describes each one that differs from the instance type.
func withSize(set *machinev1.MachineSet, size cloud.InstanceSize) (annotations map[string]string, overrides []string) {
	out := lastWritten(set.Annotations).Without(set.Annotations)
	out[mapi.CPUAnnotation] = strconv.FormatInt(size.VCPUs, 10)
	out[mapi.MemoryAnnotation] = strconv.FormatInt(size.MemoryMiB, 10)
	out[mapi.GPUAnnotation] = strconv.FormatInt(size.GPUs, 10)
	out[mapi.NodeLabelsAnnotation] = withArch(out[mapi.NodeLabelsAnnotation], size.Arch)

	record := openShiftSize(out)
	record.GPUType, record.Template = size.GPUResource, templateDigest(set)
	for key, want := range record.Annotations() {
		switch have := set.Annotations[key]; {
		case mapi.SameSize(have, want):
			// Respelling a value would start a fight with whichever tool applies it.
			out[key] = have
		case out[key] == "":
			out[key] = want
		default:
			overrides = append(overrides, fmt.Sprintf("%s is %q, not %s", key, have, want))
		}
	}
	slices.Sort(overrides)
	encoded, _ := json.Marshal(record) // Strings always encode.
	out[mapi.SizeRecordAnnotation] = string(encoded)
	return out, overrides
}

// withoutOutdatedSize returns the annotations of a set whose instance type the cloud does not describe. The
// size that Muster wrote earlier goes if it was another template's, or if it would hide a user's edit to
// OpenShift's annotations.
func withoutOutdatedSize(set *machinev1.MachineSet) map[string]string {
	record := mapi.SizeRecordOf(set.Annotations)
	if record == (mapi.SizeRecord{}) {
		return set.Annotations
	}
	stated := openShiftSize(set.Annotations)
	edited := stated.CPU != record.CPU || stated.Memory != record.Memory || stated.GPUCount != record.GPUCount
	if !edited && record.Template == templateDigest(set) {
		return set.Annotations
	}
	out := record.Without(set.Annotations)
	delete(out, mapi.SizeRecordAnnotation)
	if !edited {
		delete(out, mapi.CPUAnnotation)
		delete(out, mapi.MemoryAnnotation)
		delete(out, mapi.GPUAnnotation)
	}
	return out
}

// lastWritten returns the values of the upstream annotations that are not a user's. Without a record, those
// are values that repeat all three of OpenShift's annotations: OpenShift's autoscaler operator makes such
// copies and never updates them, and a copy of a set may have lost its record.
func lastWritten(annotations map[string]string) mapi.SizeRecord {
	if record := mapi.SizeRecordOf(annotations); record != (mapi.SizeRecord{}) {
		return record
	}
	stated := openShiftSize(annotations)
	if left := stated.Without(annotations); len(annotations)-len(left) == 3 {
		return stated
	}
	return mapi.SizeRecord{}
}

// openShiftSize returns what OpenShift's annotations say, in the upstream annotations' units.
func openShiftSize(annotations map[string]string) mapi.SizeRecord {
	return mapi.SizeRecord{
		CPU:      annotations[mapi.CPUAnnotation],
		Memory:   annotations[mapi.MemoryAnnotation] + "Mi",
		GPUCount: annotations[mapi.GPUAnnotation],
	}
}

func templateDigest(set *machinev1.MachineSet) string {
	sum := sha256.Sum256(set.Spec.Template.Spec.ProviderSpec.Value.Raw)
	return hex.EncodeToString(sum[:8])
}

// withArch sets the architecture in a list of labels. The user's labels stay, in their order.
func withArch(labels, arch string) string {
	const prefix = corev1.LabelArchStable + "="
	pairs := strings.FieldsFunc(labels, func(r rune) bool { return r == ',' })
	if n := slices.IndexFunc(pairs, func(pair string) bool {
		return strings.HasPrefix(strings.TrimSpace(pair), prefix)
	}); n >= 0 {
		pairs[n] = prefix + arch
	} else {
		pairs = append(pairs, prefix+arch)
	}
	return strings.Join(pairs, ",")
}
