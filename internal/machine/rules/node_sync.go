package rules

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
)

const (
	// SyncNodeAnnotation marks a Machine whose Node also loses the labels, annotations and taints that are removed
	// from the spec. Its value, the mark, comes from MarkForSync, or is "true" on a Machine that was created with it.
	SyncNodeAnnotation = "muster.dev/sync-node-metadata"
	// NodeMetadataAnnotation is on the Node of such a Machine, and records what Muster has set there.
	NodeMetadataAnnotation = "muster.dev/node-metadata"
)

// keysBeforeMark is the content of a mark. It lists what the Machine's spec had put on the Node before the Machine was
// marked, when no record was kept.
type keysBeforeMark struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Taints include their values. Before the mark, a taint that somebody else had set with the same key was left
	// alone, so the key does not show whose the taint is.
	Taints []string `json:"taints,omitempty"`
}

// MarkForSync returns the value of SyncNodeAnnotation for an existing Machine, from its spec before any change. So the
// write that marks the Machine can also remove a key.
func MarkForSync(spec machinev1.MachineSpec) string {
	keys := keysBeforeMark{
		Labels:      slices.Sorted(maps.Keys(spec.Labels)),
		Annotations: slices.Sorted(maps.Keys(spec.Annotations)),
	}
	for _, taint := range spec.Taints {
		keys.Taints = append(keys.Taints, taint.ToString())
	}
	mark, _ := json.Marshal(keys) // Strings always encode.
	return string(mark)
}

// managedKeys maps each key that Muster sets on a Node to the value to restore when the spec drops the key. That is the
// value that somebody else had set first, or nil if there was none.
type managedKeys map[string]*string

// nodeRecord is the value of NodeMetadataAnnotation. It changes in the same write as the keys that it describes, so a
// crash cannot make them disagree.
type nodeRecord struct {
	// Mark is a digest of the last mark whose keys were added to this record.
	Mark        string      `json:"mark,omitempty"`
	Labels      managedKeys `json:"labels,omitempty"`
	Annotations managedKeys `json:"annotations,omitempty"`
	// Taints are keyed by key:Effect.
	Taints managedKeys `json:"taints,omitempty"`
}

// syncNode makes a Node's labels, annotations and taints follow a spec. The Node may be a shallow copy.
func syncNode(node *corev1.Node, spec machinev1.MachineSpec, mark string) {
	r := nodeRecordOf(node, mark)
	node.Labels = r.Labels.apply(node.Labels, spec.Labels)
	node.Annotations = r.Annotations.apply(node.Annotations, spec.Annotations)
	values := r.Taints.apply(taintValues(node.Spec.Taints), taintValues(spec.Taints))
	node.Spec.Taints = takeTaints(slices.Concat(node.Spec.Taints, spec.Taints), values)
	record, _ := json.Marshal(r) // Strings always encode.
	node.Annotations[NodeMetadataAnnotation] = string(record)
}

// nodeRecordOf returns a Node's record. If the mark is new to that record, the result has the mark's keys too.
func nodeRecordOf(node *corev1.Node, mark string) nodeRecord {
	var stored nodeRecord
	if json.Unmarshal([]byte(node.Annotations[NodeMetadataAnnotation]), &stored) != nil {
		stored = nodeRecord{}
	}
	r := nodeRecord{
		Mark:   fmt.Sprintf("%.4x", sha256.Sum256([]byte(mark))),
		Labels: managedKeys{}, Annotations: managedKeys{}, Taints: managedKeys{},
	}
	// Muster's first write to a Node sets mapi.MachineAnnotation. A Node without it registered after the mark, and
	// has none of the mark's keys from Muster.
	if stored.Mark != r.Mark && node.Annotations[mapi.MachineAnnotation] != "" {
		r.addKeysBeforeMark(node, mark)
	}
	maps.Copy(r.Labels, stored.Labels)
	maps.Copy(r.Annotations, stored.Annotations)
	maps.Copy(r.Taints, stored.Taints)
	return r
}

func (r *nodeRecord) addKeysBeforeMark(node *corev1.Node, mark string) {
	var keys keysBeforeMark
	if json.Unmarshal([]byte(mark), &keys) != nil {
		return
	}
	for _, key := range slices.DeleteFunc(keys.Labels, setByKubelet) {
		r.Labels[key] = nil
	}
	for _, key := range keys.Annotations {
		r.Annotations[key] = nil
	}
	for _, taint := range node.Spec.Taints {
		if slices.Contains(keys.Taints, taint.ToString()) {
			r.Taints[taintKey(taint)] = nil
		}
	}
}

// setByKubelet reports whether a Node has a label whatever its Machine's spec says.
func setByKubelet(label string) bool {
	return slices.Contains([]string{
		corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable,
		corev1.LabelInstanceTypeStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone,
	}, label) || strings.Contains(label, "beta.kubernetes.io/")
}

// apply returns a copy of current in which the wanted keys are set, and the managed keys that are no longer wanted are
// restored or removed. It updates the managed keys to match.
func (managed managedKeys) apply(current, wanted map[string]string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, current)
	for key, before := range managed {
		if _, stillWanted := wanted[key]; stillWanted {
			continue
		}
		delete(managed, key)
		if _, present := current[key]; present && before != nil {
			out[key] = *before
		} else {
			delete(out, key)
		}
	}
	for key, value := range wanted {
		if _, known := managed[key]; !known {
			managed[key] = nil
			if theirs, present := current[key]; present {
				managed[key] = &theirs
			}
		}
		out[key] = value
	}
	return out
}

func taintKey(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// taintValues maps each taint's key and effect to its value. Of two taints with the same key and effect, the first
// wins.
func taintValues(taints []corev1.Taint) map[string]string {
	values := map[string]string{}
	for _, t := range slices.Backward(taints) {
		values[taintKey(t)] = t.Value
	}
	return values
}

// takeTaints returns the first taint for each entry of values, with that entry's value. It deletes the entries that it
// has used.
func takeTaints(taints []corev1.Taint, values map[string]string) (taken []corev1.Taint) {
	for _, t := range taints {
		if value, ok := values[taintKey(t)]; ok {
			delete(values, taintKey(t))
			t.Value = value
			taken = append(taken, t)
		}
	}
	return taken
}
