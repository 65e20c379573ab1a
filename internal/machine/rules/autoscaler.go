package rules

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file tells the cluster autoscaler what a Machine's set has decided.

func (p *pass) mayGiveUp() bool { return metav1.HasAnnotation(p.m.ObjectMeta, mapi.GiveUpAnnotation) }

// giveUpLaunch fails a Machine that the cloud has refused, if its set asks for that. The phase Failed is the only sign
// of a refusal that the autoscaler reads. The rule does not wait for the clean-up of a launch that failed late, which
// maintain goes on with.
func giveUpLaunch(p *pass) *wait {
	if p.record.Stage != launchrecord.Closed && p.record.Stage != launchrecord.Failing {
		return nil
	}
	// A quota that has no room for a batch may have room for this Machine alone.
	definite := p.record.Refusal.LacksResources() && p.Memory.refusedBatches == 0
	switch {
	case mapi.GivenUp(p.m):
		return givenUpWait(ptr.Deref(p.m.Status.ErrorMessage, ""))
		//plant:give-up
	case p.mayGiveUp() && definite && !p.Parsed.failed() && !p.originalsLaunchUnread():
		p.failure = p.record.Refusal
		return givenUpWait(conditions.Clip(p.failure.Message))
	}
	return nil
}

func givenUpWait(refusal string) *wait {
	return refusedWait(cloud.Errorf(conditions.LeftToAutoscaler,
		"given up, so that the cluster autoscaler tries another set: %s", refusal))
}

// disableScaleDown keeps the autoscaler from removing a Node, in a way that RestoreScaleDown can undo. The Node may
// be a shallow copy.
func disableScaleDown(node *corev1.Node) {
	node.Annotations = merged(node.Annotations, map[string]string{
		mapi.NoScaleDownAnnotation:       node.Annotations[mapi.ScaleDownDisabledAnnotation],
		mapi.ScaleDownDisabledAnnotation: "true",
	})
}

// RestoreScaleDown undoes disableScaleDown, if that was done to the Node. The Node may be a shallow copy.
func RestoreScaleDown(node *corev1.Node) {
	before, disabled := node.Annotations[mapi.NoScaleDownAnnotation]
	if !disabled {
		return
	}
	node.Annotations = maps.Clone(node.Annotations)
	delete(node.Annotations, mapi.NoScaleDownAnnotation)
	delete(node.Annotations, mapi.ScaleDownDisabledAnnotation)
	if before != "" {
		node.Annotations[mapi.ScaleDownDisabledAnnotation] = before
	}
}

// allowScaleDown undoes disableScaleDown for a Machine that is handed over, because no other controller would.
func (p *pass) allowScaleDown() {
	for _, node := range p.nodesWhere(p.isLinked) {
		if metav1.HasAnnotation(node.ObjectMeta, mapi.NoScaleDownAnnotation) {
			restored := *node
			RestoreScaleDown(&restored)
			key := callKey{target: string(node.UID)}
			p.ensureCall(
				Call{Op: PatchNode, key: key, Node: node, WantNode: &restored, NeedsNoAuthority: true},
				time.Second,
			)
		}
	}
}

// forbidsScaleDown reports whether the Machine's set forbids the autoscaler to remove its Node. Nothing would remove
// the annotation from a Machine that has left its set.
func (p *pass) forbidsScaleDown() bool {
	return metav1.HasAnnotation(p.m.ObjectMeta, mapi.NoScaleDownAnnotation) && mapi.SetName(p.m) != ""
}
