package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/machineset/template"
)

// syncMetadata copies the template's labels, annotations and taints to the Machines, if the policy
// asks for that. SyncNodeAnnotation then makes the Machine controller copy them to the Nodes.
func syncMetadata(p *policyPass) {
	for _, m := range slices.Concat(p.staying, p.trials, p.warned) {
		switch {
		case m.isNew() || !m.hasAuthority():
		case p.spec.SyncNodeMetadata:
			p.sync(m)
		default:
			m.stopSyncing(p.Set)
		}
	}
}

func (p *policyPass) sync(m *member) {
	latest := m.latest()
	syncsNode := metav1.HasAnnotation(latest.ObjectMeta, machinerules.SyncNodeAnnotation)
	if syncsNode && p.template.MetadataSynced(latest, m.assigned.Variant) {
		return
	}
	to := m.startEdit()
	p.template.SyncMetadata(to, m.assigned.Variant)
	if !syncsNode {
		to.Annotations[machinerules.SyncNodeAnnotation] = machinerules.MarkForSync(m.Machine.Spec)
	}
}

// stopSyncing removes SyncNodeAnnotation, unless the template or a user put it on the Machine.
func (m *member) stopSyncing(set *machinev1.MachineSet) {
	has := func(key string) bool { return metav1.HasAnnotation(m.Machine.ObjectMeta, key) }
	_, inTemplate := set.Spec.Template.Annotations[machinerules.SyncNodeAnnotation]
	if has(machinerules.SyncNodeAnnotation) && has(template.SyncedAnnotation) && !inTemplate && m.hasAuthority() {
		delete(m.startEdit().Annotations, machinerules.SyncNodeAnnotation)
	}
}
