package rules

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// parseMetadata reads "label=value", "@annotation=value" and "!taint=value".
func parseMetadata(items string) (labels, annotations map[string]string, taints []corev1.Taint) {
	labels, annotations = map[string]string{}, map[string]string{}
	for item := range strings.FieldsSeq(items) {
		switch key, value, _ := strings.Cut(item, "="); key[0] {
		case '@':
			annotations[key[1:]] = value
		case '!':
			taints = append(taints, corev1.Taint{Key: key[1:], Value: value, Effect: corev1.TaintEffectNoSchedule})
		default:
			labels[key] = value
		}
	}
	return labels, annotations, taints
}

func (r *rig) asks(items string) *rig {
	r.m.Spec.Labels, r.m.Spec.Annotations, r.m.Spec.Taints = parseMetadata(items)
	return r
}

func (r *rig) othersSet(items string) *rig {
	labels, annotations, taints := parseMetadata(items)
	node := r.Nodes[0]
	node.Labels, node.Annotations, node.Spec.Taints = merged(node.Labels, labels), merged(node.Annotations,
		annotations), append(node.Spec.Taints, taints...)
	return r
}

func (r *rig) marked() *rig {
	r.m.Annotations[SyncNodeAnnotation] = MarkForSync(r.m.Spec)
	return r
}

// nodeHas lets the Machine write its Node, which must take one write at most.
func (r *rig) nodeHas(want string) *rig {
	r.t.Helper()
	if r.after(time.Minute).plans(PatchNode) {
		r.Nodes[0] = r.call(PatchNode).WantNode
		if r.answer(PatchNode, Outcome{}).after(time.Minute).plans(PatchNode) {
			r.t.Fatalf("it writes the Node again: %+v", r.call(PatchNode).WantNode)
		}
	}
	node := r.Nodes[0]
	labels, annotations, taints := parseMetadata(want)
	others := maps.Clone(node.Annotations)
	delete(others, mapi.MachineAnnotation)
	delete(others, NodeMetadataAnnotation)
	if !maps.Equal(node.Labels, labels) || !maps.Equal(others, annotations) || !slices.Equal(node.Spec.Taints, taints) {
		r.t.Fatalf("the Node has %v, %v and %v; want %s", node.Labels, node.Annotations, node.Spec.Taints, want)
	}
	return r
}

func TestUnmarkedMachineRemovesNothingAndKeepsNoRecord(t *testing.T) {
	r := running(t).asks("a=1 @a=1 !a=1").nodeHas("a=1 @a=1 !a=1")
	r.asks("a=2 !a=2").nodeHas("a=2 @a=1 !a=1")
	if record, ok := r.Nodes[0].Annotations[NodeMetadataAnnotation]; ok {
		t.Errorf("the Node has the record %s", record)
	}
}

func TestNodeFollowsAMarkedMachineAndKeepsWhatOthersSet(t *testing.T) {
	r := running(t).marked().othersSet("z=0 @z=0 !z=0")
	r.asks("a=1 @a=1 !a=1").nodeHas("a=1 @a=1 z=0 @z=0 !z=0 !a=1")
	r.asks("a=2 @a=2 !a=2").nodeHas("a=2 @a=2 z=0 @z=0 !z=0 !a=2")
	r.asks("").nodeHas("z=0 @z=0 !z=0")
	r.othersSet("a=3 @a=3 !a=3").nodeHas("a=3 @a=3 z=0 @z=0 !z=0 !a=3")
}

func TestKeyThatAnotherSetFirstGoesBackToTheirValue(t *testing.T) {
	r := running(t).marked().othersSet("a=0 b=0 @a=0 !a=0")
	r.asks("a=1 b=0 @a=1 !a=1").nodeHas("a=1 b=0 @a=1 !a=1")
	r.asks("").nodeHas("a=0 b=0 @a=0 !a=0")
}

func TestKeysFromBeforeTheMarkAreRemovedOnce(t *testing.T) {
	const os = "kubernetes.io/os=linux "
	r := running(t).othersSet(os + "!b=0").asks(os + "a=1 @a=1 !a=1 !b=1").nodeHas(os + "a=1 @a=1 !b=0 !a=1")
	r.marked().asks("").nodeHas(os + "!b=0")
	r.othersSet("a=1 @a=1 !a=1").nodeHas(os + "a=1 @a=1 !b=0 !a=1")
}

func TestNodeThatRegistersAfterTheMarkKeepsWhatItCameWith(t *testing.T) {
	r := running(t).asks("a=1 b=1").marked()
	r.Nodes[0].Annotations = nil
	r.othersSet("a=1").nodeHas("a=1 b=1")
	r.asks("").nodeHas("a=1")
}

func TestKeysFromBetweenTwoMarksAreRemovedToo(t *testing.T) {
	r := running(t).marked().asks("a=1").nodeHas("a=1")
	delete(r.m.Annotations, SyncNodeAnnotation)
	r.asks("b=1").nodeHas("a=1 b=1")
	r.marked().asks("").nodeHas("")
}

func TestSpoiltRecordRemovesNothing(t *testing.T) {
	r := running(t).marked().asks("a=1").nodeHas("a=1")
	r.Nodes[0].Annotations[NodeMetadataAnnotation] = "{"
	r.asks("").nodeHas("a=1")
}

func TestAMalformedLabelKeepsNothingElseFromTheNode(t *testing.T) {
	r := running(t).asks("team=data/science pool=gpu !dedicated=gpu").nodeHas("pool=gpu !dedicated=gpu")
	r.reports(conditions.NodeSyncFailed, `label "team"`)
}
