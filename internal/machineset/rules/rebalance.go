package rules

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// replacementWarningGrace is how long after it joins a warned Machine's replacement ignores a warning of its own.
const replacementWarningGrace = 10 * time.Minute

// setWarnedAside stops counting the Machines that have a rebalance warning, which makes the set
// create their replacements. The annotation keeps a stale copy of a Node from undoing that.
func setWarnedAside(p *policyPass) {
	for _, m := range p.all {
		switch {
		case !p.spec.ReplaceOnRebalance || m.exempt():
			m.removeAnnotation(WarnedAnnotation)
		case metav1.HasAnnotation(m.Machine.ObjectMeta, WarnedAnnotation):
			m.warned = true
		case m.hasActionableWarning():
			m.warned = true
			metav1.SetMetaDataAnnotation(&m.startEdit().ObjectMeta, WarnedAnnotation, conditions.Time(p.Now))
			m.setEvent("Rebalancing", "The cloud may soon reclaim Machine "+m.Machine.Name+"; starting its replacement")
		}
	}
	isWarned := func(m *member) bool { return m.warned }
	p.warned = filter(p.all, isWarned)
	p.staying = slices.DeleteFunc(p.staying, isWarned)
	p.cachedLoads = nil
}

// hasActionableWarning reports whether the Machine's Node has a rebalance warning that a
// replacement could escape. If a replacement is warned as soon as it joins, the next replacement
// would be warned too, and so on without end.
func (m *member) hasActionableWarning() bool {
	if m.Node == nil {
		return false
	}
	warning := conditions.Node(m.Node, conditions.RebalanceRecommended)
	if warning.Status != corev1.ConditionTrue {
		return false
	}
	isReplacement := metav1.HasAnnotation(m.Machine.ObjectMeta, ReliefAnnotation)
	joined := sched.Later(m.Node.CreationTimestamp.Time, m.Machine.CreationTimestamp.Time)
	return !isReplacement || warning.LastTransitionTime.After(joined.Add(replacementWarningGrace))
}

// bestOptionAvoiding returns the option for a new Machine. It prefers a spot offering that has no
// warning. A warning is not a shortage, so it never causes a fallback to on-demand.
func (p *policyPass) bestOptionAvoiding(warned map[offering]bool) (best option, hasCapacity bool) {
	options := p.options(nil)
	best, hasCapacity = p.bestOption(options)
	if !warned[best.offering] {
		return best, hasCapacity
	}
	for o := range options {
		if o.offering.market == v1alpha1.Spot && !warned[o.offering] && p.shortage(o.offering) == nil {
			return o, true
		}
	}
	return best, hasCapacity
}

// replaceWarned deletes warned Machines as their replacements become available, however long that
// takes. The cloud warns all instances of an offering at once, and may never reclaim them.
func replaceWarned(p *policyPass) {
	for _, m := range slices.Clone(p.warned) {
		if m.willNotWork() && p.mayDelete() {
			p.tryReplace(m, disruptionrules.Rebalance, "the cloud has reclaimed it")
		}
	}
	stillNeeded := max(p.replicas-count(p.staying, (*member).isAvailable), 0)
	for len(p.warned) > stillNeeded && p.mayDelete() {
		const why = "the cloud may soon reclaim it, and the set can do without it"
		if !p.tryReplace(p.pickFirstToGo(p.warned), disruptionrules.Rebalance, why) {
			return
		}
	}
}
