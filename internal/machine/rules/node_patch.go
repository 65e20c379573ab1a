package rules

import (
	"maps"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// patchNode gives the Node the labels, annotations and taints in the Machine's spec.
func (p *pass) patchNode() {
	desired := p.desiredNode()
	if desired == nil {
		return
	}
	call, interval := p.patchNodeCall(desired), time.Second
	// Other controllers write to a new Node too, and pods may land on it until it has its taints. So a patch that lost
	// a race is repeated as soon as the cache has a newer Node.
	if stale := p.latestAttempt(call).StaleNodeVersion; stale != "" && stale != desired.ResourceVersion {
		interval = time.Millisecond
	}
	p.ensureCall(call, interval)
}

// nodePatched reports whether the latest patch has reached the Node, which the cache may not show yet.
func (p *pass) nodePatched(desired *corev1.Node) bool {
	a := p.latestAttempt(p.patchNodeCall(desired))
	return a.succeeded() && a.StaleNodeVersion == ""
}

func (p *pass) patchNodeCall(desired *corev1.Node) Call {
	key := callKey{target: string(desired.UID), generation: p.m.Generation}
	return Call{Op: PatchNode, key: key, Node: p.match.node, WantNode: desired}
}

// awaitNodeMetadata keeps a Machine from turning Ready before its Node has its labels and taints. Once the Node has
// had them, a later edit of the spec does not make the Machine wait.
func awaitNodeMetadata(p *pass) *wait {
	desired := p.desiredNode()
	//plant:node-metadata
	if desired == nil || p.nodePatched(desired) {
		return nil
	}
	patchedBefore := p.match.node.Annotations[mapi.MachineAnnotation] == p.machineKey()
	if patchedBefore && conditions.ReadyOf(p.m).Status != corev1.ConditionFalse {
		return nil
	}
	return p.briefWhileNew(PatchNode, &wait{reason: conditions.NodeSyncing, routine: true,
		message: "giving Node " + desired.Name + " its labels and taints" + p.errorSuffix(PatchNode)})
}

// desiredNode returns the Node as it should be, or nil if it needs no change. Other controllers write to the Node too,
// so nothing is removed unless the Machine has SyncNodeAnnotation.
func (p *pass) desiredNode() *corev1.Node {
	node := p.match.node
	if node == nil || node.DeletionTimestamp != nil {
		return nil
	}
	desired := *node
	RestoreScaleDown(&desired)
	spec, _ := validNodeMetadata(p.m.Spec) // syncFailing reports the faults.
	if mark, marked := p.m.Annotations[SyncNodeAnnotation]; marked {
		syncNode(&desired, spec, mark)
	} else {
		addToNode(&desired, spec)
	}
	if p.forbidsScaleDown() {
		disableScaleDown(&desired)
	}
	desired.Labels = merged(desired.Labels, p.spotLabel())
	desired.Annotations = merged(desired.Annotations, map[string]string{mapi.MachineAnnotation: p.machineKey()})
	if maps.Equal(desired.Labels, node.Labels) && maps.Equal(desired.Annotations, node.Annotations) &&
		equality.Semantic.DeepEqual(desired.Spec.Taints, node.Spec.Taints) {
		return nil
	}
	return &desired
}

// addToNode adds a spec's labels, annotations and taints to a Node. The Node may be a shallow copy.
func addToNode(node *corev1.Node, spec machinev1.MachineSpec) {
	node.Labels = merged(node.Labels, spec.Labels)
	node.Annotations = merged(node.Annotations, spec.Annotations)
	for _, taint := range spec.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			node.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
		}
	}
}

func (p *pass) spotLabel() map[string]string {
	if p.instance == nil || !p.instance.Spot {
		return nil
	}
	return map[string]string{mapi.InterruptibleLabel: ""}
}

// merged returns a new map in which later maps win, or nil if that map would be empty.
func merged(all ...map[string]string) map[string]string {
	var out map[string]string
	for _, m := range all {
		if out == nil && len(m) > 0 {
			out = make(map[string]string, len(m))
		}
		maps.Copy(out, m)
	}
	return out
}
