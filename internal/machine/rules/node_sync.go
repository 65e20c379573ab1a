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
	// SyncNodeAnnotation marks a Machine whose Node follows its spec in removals too.
	// Its value comes from MarkForSync, or is "true" on a Machine that was born with it.
	SyncNodeAnnotation = "muster.dev/sync-node-metadata"
	// NodeMetadataAnnotation records, on the Node of such a Machine, what Muster set there.
	NodeMetadataAnnotation = "muster.dev/node-metadata"
)

// legacy is what a Machine's spec had put on its Node before any record was kept.
type legacy struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Taints are whole, because until then another's taint of the same key was left alone.
	Taints []string `json:"taints,omitempty"`
}

// MarkForSync returns the value of SyncNodeAnnotation for a Machine that exists, from
// its spec before any change. So a key can be removed in the very write that marks it.
func MarkForSync(spec machinev1.MachineSpec) string {
	l := legacy{Labels: slices.Sorted(maps.Keys(spec.Labels)), Annotations: slices.Sorted(maps.Keys(spec.Annotations))}
	for _, taint := range spec.Taints {
		l.Taints = append(l.Taints, taint.ToString())
	}
	mark, _ := json.Marshal(l) // It holds only strings.
	return string(mark)
}

// A ledger holds each key that Muster keeps on a Node, and what to put back when the
// spec drops it: the value that somebody else had set first, or nil for none.
type ledger map[string]*string

// nodeRecord is the value of NodeMetadataAnnotation. It changes in the same write as
// the keys that it describes, so no crash can part them.
type nodeRecord struct {
	// Mark is a digest of the mark whose legacy has been taken in.
	Mark        string `json:"mark,omitempty"`
	Labels      ledger `json:"labels,omitempty"`
	Annotations ledger `json:"annotations,omitempty"`
	// Taints go by key:Effect.
	Taints ledger `json:"taints,omitempty"`
}

// syncNode makes the labels, annotations and taints of a shallow copy of a Node follow a spec.
func syncNode(node *corev1.Node, spec machinev1.MachineSpec, mark string) {
	r := recordOn(node, mark)
	node.Labels = r.Labels.follow(node.Labels, spec.Labels)
	node.Annotations = r.Annotations.follow(node.Annotations, spec.Annotations)
	node.Spec.Taints = withValues(slices.Concat(node.Spec.Taints, spec.Taints),
		r.Taints.follow(taintValues(node.Spec.Taints), taintValues(spec.Taints)))
	record, _ := json.Marshal(r) // It holds only strings.
	node.Annotations[NodeMetadataAnnotation] = string(record)
}

// recordOn reads a Node's record, and takes in the legacy of a mark that is new to it.
func recordOn(node *corev1.Node, mark string) nodeRecord {
	var stored nodeRecord
	if json.Unmarshal([]byte(node.Annotations[NodeMetadataAnnotation]), &stored) != nil {
		stored = nodeRecord{}
	}
	r := nodeRecord{Mark: fmt.Sprintf("%.4x", sha256.Sum256([]byte(mark))), Labels: ledger{}, Annotations: ledger{},
		Taints: ledger{}}
	// A Node that registered after the mark has no legacy: it lacks the first thing that Muster writes.
	var l legacy
	if stored.Mark != r.Mark && node.Annotations[mapi.MachineAnnotation] != "" &&
		json.Unmarshal([]byte(mark), &l) == nil {
		r.Labels.inherit(slices.DeleteFunc(l.Labels, kubeletSets))
		r.Annotations.inherit(l.Annotations)
		for _, taint := range node.Spec.Taints {
			if slices.Contains(l.Taints, taint.ToString()) {
				r.Taints[taintKey(taint)] = nil
			}
		}
	}
	maps.Copy(r.Labels, stored.Labels)
	maps.Copy(r.Annotations, stored.Annotations)
	maps.Copy(r.Taints, stored.Taints)
	return r
}

func (l ledger) inherit(keys []string) {
	for _, key := range keys {
		l[key] = nil
	}
}

// kubeletSets reports whether a Node has a label of its own accord, whatever a spec says.
func kubeletSets(label string) bool {
	return slices.Contains([]string{
		corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable,
		corev1.LabelInstanceTypeStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone,
	}, label) || strings.Contains(label, "beta.kubernetes.io/")
}

// follow returns a new map with what is wanted and without what no longer is, and
// brings the ledger up to date.
func (l ledger) follow(has, want map[string]string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, has)
	for key, before := range l {
		if _, wanted := want[key]; wanted {
			continue
		}
		delete(l, key)
		if _, there := has[key]; there && before != nil {
			out[key] = *before
		} else {
			delete(out, key)
		}
	}
	for key, value := range want {
		if _, kept := l[key]; !kept {
			l[key] = nil
			if theirs, there := has[key]; there {
				l[key] = &theirs
			}
		}
		out[key] = value
	}
	return out
}

func taintKey(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// taintValues lets the first of two taints with one key and effect win.
func taintValues(taints []corev1.Taint) map[string]string {
	values := map[string]string{}
	for _, t := range slices.Backward(taints) {
		values[taintKey(t)] = t.Value
	}
	return values
}

// withValues returns the first taint for each of the values, which it uses up.
func withValues(taints []corev1.Taint, values map[string]string) (kept []corev1.Taint) {
	for _, t := range taints {
		if value, ok := values[taintKey(t)]; ok {
			delete(values, taintKey(t))
			t.Value = value
			kept = append(kept, t)
		}
	}
	return kept
}
