package rules

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
)

// forbidScaleDown keeps the cluster autoscaler from taking a replacement for spare room. It would remove a Node and
// lower the replicas, and the policy would then drain a Machine whose pods have nowhere to go.
//
// During a rollout that applies to every Node of the set, because the autoscaler would also move an old Node's pods to
// a new Node. After a rebalance warning it applies only to the replacements, because such warnings come often.
func forbidScaleDown(p *policyPass) {
	_, managed := mapi.AutoscalerMin(p.Set)
	surges := func() bool { return p.rollsWithSurge() || p.returnsWithSurge() }
	everyNode := managed && surges()
	replacements := managed && len(p.warned)+p.leavingByCause[disruptionrules.Rebalance] > 0
	for _, m := range slices.Concat(p.staying, p.trials, p.warned) {
		replacesWarned := replacements && metav1.HasAnnotation(m.Machine.ObjectMeta, ReliefAnnotation)
		switch {
		//plant:no-scale-down
		case !everyNode && !replacesWarned:
			m.removeAnnotation(mapi.NoScaleDownAnnotation)
		case m.isNew():
			metav1.SetMetaDataAnnotation(&m.Machine.ObjectMeta, mapi.NoScaleDownAnnotation, "true")
		case m.hasAuthority() && !metav1.HasAnnotation(m.Machine.ObjectMeta, mapi.NoScaleDownAnnotation):
			metav1.SetMetaDataAnnotation(&m.startEdit().ObjectMeta, mapi.NoScaleDownAnnotation, "true")
		}
	}
}

// rollsWithSurge reports whether a rollout gives the set more Nodes than its replicas, or is about to. A rollout that
// is paused or stalled without such a Node may last for good, and lets the autoscaler scale down.
func (p *policyPass) rollsWithSurge() bool {
	draining := p.leavingAsPlanned()
	if p.maxSurge() == 0 || p.abandoned() {
		return false
	}
	if !p.rollingOut() {
		return draining > 0
	}
	expected := count(p.staying, func(m *member) bool { return !m.willNotWork() && !m.stallsRollout() })
	progressing := p.surgeToStart() > 0 && p.canariesLeft() > 0 &&
		!slices.ContainsFunc(p.staying, (*member).stallsRollout)
	return progressing || expected+draining > p.replicas
}
