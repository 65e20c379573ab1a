package rules

import (
	"maps"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// SyncedAnnotation lists the keys that a Machine has from its template. No other
// is ever removed.
const SyncedAnnotation = "muster.dev/synced"

var (
	policyAnnotations = []string{
		template.Annotation, VariantAnnotation, RestartAnnotation, SyncedAnnotation, ReplacedAnnotation,
		WarnedAnnotation, ReliefAnnotation,
	}
	// Muster writes these itself, so a template has no say in them.
	ownAnnotations = append([]string{launchrecord.Annotation, mapi.StateAnnotation, machinerules.SyncNodeAnnotation,
		machinerules.FinalizerAnnotation}, policyAnnotations...)
	// These describe the instance, which no edit changes.
	ownLabels = []string{
		machinev1.MachineClusterIDLabel, mapi.RegionLabel, mapi.ZoneLabel, mapi.InstanceTypeLabel,
		mapi.InterruptibleLabel,
	}
)

// metadata is what can change without a new instance.
type metadata struct {
	Labels, Annotations, NodeLabels, NodeAnnotations map[string]string
	Taints                                           []corev1.Taint
}

type metadataKeys struct {
	Labels          []string `json:"labels,omitempty"`
	Annotations     []string `json:"annotations,omitempty"`
	NodeLabels      []string `json:"nodeLabels,omitempty"`
	NodeAnnotations []string `json:"nodeAnnotations,omitempty"`
	Taints          []string `json:"taints,omitempty"`
}

func metadataOf(m *machinev1.Machine) metadata {
	return metadata{m.Labels, m.Annotations, m.Spec.Labels, m.Spec.Annotations, m.Spec.Taints}
}

func (s *steward) wantedMetadata(v variant) metadata {
	t := s.Set.Spec.Template
	return metadata{
		Labels:          without(t.Labels, append(v.belies(), ownLabels...)),
		Annotations:     without(t.Annotations, ownAnnotations),
		NodeLabels:      without(t.Spec.Labels, append(v.belies(), mapi.InterruptibleLabel)),
		NodeAnnotations: t.Spec.Annotations,
		Taints:          t.Spec.Taints,
	}
}

func without(from map[string]string, keys []string) map[string]string {
	out := maps.Clone(from)
	for _, key := range keys {
		delete(out, key)
	}
	return out
}

func taintKey(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

func (d metadata) keys() metadataKeys {
	sorted := func(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
	return metadataKeys{sorted(d.Labels), sorted(d.Annotations), sorted(d.NodeLabels), sorted(d.NodeAnnotations),
		sorted(taintValues(d.Taints))}
}

// following returns d with all that is wanted, and without the rest of what was set before.
func (d metadata) following(want metadata, before metadataKeys) metadata {
	follow := func(have, want map[string]string, before []string) map[string]string {
		out := without(have, before)
		if out == nil {
			return maps.Clone(want)
		}
		maps.Copy(out, want)
		return out
	}
	// Taints keep their order, which means nothing.
	var taints []corev1.Taint
	for _, t := range slices.Concat(d.Taints, want.Taints) {
		same := func(other corev1.Taint) bool { return other.MatchTaint(&t) }
		switch n := slices.IndexFunc(want.Taints, same); {
		case slices.ContainsFunc(taints, same):
		case n >= 0:
			t.Value = want.Taints[n].Value
			taints = append(taints, t)
		case !slices.Contains(before.Taints, taintKey(t)):
			taints = append(taints, t)
		}
	}
	return metadata{
		follow(d.Labels, want.Labels, before.Labels), follow(d.Annotations, want.Annotations, before.Annotations),
		follow(d.NodeLabels, want.NodeLabels, before.NodeLabels),
		follow(d.NodeAnnotations, want.NodeAnnotations, before.NodeAnnotations),
		taints,
	}
}

func (d metadata) equal(other metadata) bool {
	return maps.Equal(d.Labels, other.Labels) && maps.Equal(d.Annotations, other.Annotations) &&
		maps.Equal(d.NodeLabels, other.NodeLabels) && maps.Equal(d.NodeAnnotations, other.NodeAnnotations) &&
		maps.Equal(taintValues(d.Taints), taintValues(other.Taints))
}

func taintValues(taints []corev1.Taint) map[string]string {
	values := map[string]string{}
	for _, t := range slices.Backward(taints) {
		values[taintKey(t)] = t.Value
	}
	return values
}

// metadataDiffers reports whether a sync would change the Machine. Where nothing
// records what came from the template, all that its spec gives the Node did.
func (s *steward) metadataDiffers(m *member) bool {
	have, before := metadataOf(m.Machine), decoded[metadataKeys](m.Machine, SyncedAnnotation)
	if !metav1.HasAnnotation(m.Machine.ObjectMeta, SyncedAnnotation) {
		before = metadata{
			NodeLabels:      without(have.NodeLabels, []string{mapi.InterruptibleLabel}),
			NodeAnnotations: have.NodeAnnotations, Taints: have.Taints,
		}.keys()
	}
	return !have.equal(have.following(s.wantedMetadata(m.assigned.variant), before))
}

// syncMetadata carries the template's metadata to the Machines. Their mark has
// package lifecycle carry it on to the Nodes.
func syncMetadata(s *steward) {
	for _, m := range slices.Concat(s.staying, s.warned) {
		switch {
		case m.Machine.Name == "" || !m.ours():
		case s.spec.SyncNodeMetadata:
			s.sync(m)
		default:
			m.stopSyncing(s.Set)
		}
	}
}

func (s *steward) sync(m *member) {
	now := m.Machine
	if m.edit.To != nil {
		now = m.edit.To
	}
	have, want, before := metadataOf(now), s.wantedMetadata(m.assigned.variant), decoded[metadataKeys](now,
		SyncedAnnotation)
	next, marked := have.following(want, before), metav1.HasAnnotation(now.ObjectMeta, machinerules.SyncNodeAnnotation)
	if marked && have.equal(next) && equality.Semantic.DeepEqual(before, want.keys()) {
		return
	}
	to := m.change()
	to.Labels, to.Annotations, to.Spec.Labels, to.Spec.Annotations, to.Spec.Taints = next.Labels, next.Annotations, next.NodeLabels, next.NodeAnnotations, next.Taints
	encode(to, SyncedAnnotation, want.keys())
	if !marked {
		to.Annotations[machinerules.SyncNodeAnnotation] = machinerules.MarkForSync(m.Machine.Spec)
	}
	if from := decoded[origin](to, template.Annotation); from.Rest != "" && from.Rest != s.template.origin.Rest {
		// It no longer has the metadata that it was made with.
		from.Rest = ""
		encode(to, template.Annotation, from)
	}
}

// stopSyncing removes the mark, unless somebody else put it there.
func (m *member) stopSyncing(set *machinev1.MachineSet) {
	_, templated := set.Spec.Template.Annotations[machinerules.SyncNodeAnnotation]
	meta := m.Machine.ObjectMeta
	if metav1.HasAnnotation(meta, machinerules.SyncNodeAnnotation) && metav1.HasAnnotation(meta, SyncedAnnotation) &&
		!templated && m.ours() {
		delete(m.change().Annotations, machinerules.SyncNodeAnnotation)
	}
}
