package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

const (
	// WarnedAnnotation is the time at which a policy began to replace a Machine that
	// the cloud had warned.
	WarnedAnnotation = "muster.dev/warned"
	// ReliefAnnotation marks a Machine that was made while others had been warned.
	ReliefAnnotation = "muster.dev/relief"
)

// setWarnedAside stops counting the Machines that the cloud has warned, which
// starts their replacements. The annotation keeps a stale Node from undoing that.
func setWarnedAside(s *steward) {
	for _, m := range s.all {
		switch {
		case !s.spec.ReplaceOnRebalance || m.pinned != "":
			m.forgetWarning()
		case metav1.HasAnnotation(m.Machine.ObjectMeta, WarnedAnnotation):
			m.warned = true
		case m.hasNews():
			m.warned = true
			metav1.SetMetaDataAnnotation(&m.change().ObjectMeta, WarnedAnnotation, conditions.Time(s.Now))
			m.edit.Reason, m.edit.Message = "Rebalancing", "The cloud may soon reclaim Machine "+m.Machine.Name+"; starting its replacement"
		}
	}
	s.warned = those(s.all, func(m *member) bool { return m.warned })
	s.staying = slices.DeleteFunc(s.staying, func(m *member) bool { return m.warned })
	s.load = nil
}

// hasNews reports whether the Machine has a warning that is worth acting on. If a
// replacement is warned as soon as it joins, its own would be too, without end.
func (m *member) hasNews() bool {
	if m.Node == nil {
		return false
	}
	warning := conditions.Node(m.Node, conditions.RebalanceRecommended)
	joined := sched.Later(m.Node.CreationTimestamp.Time, m.Machine.CreationTimestamp.Time)
	return warning.Status == corev1.ConditionTrue &&
		(!metav1.HasAnnotation(m.Machine.ObjectMeta, ReliefAnnotation) ||
			warning.LastTransitionTime.After(joined.Add(healthrules.Probation)))
}

func (s *steward) atRisk() map[offer]bool {
	offers := map[offer]bool{}
	for _, m := range s.warned {
		offers[m.offer] = true
	}
	return offers
}

// safest returns the option for a new Machine. It prefers a spot pool without a
// warning, but a warning is no shortage, so it never buys on-demand.
func (s *steward) safest(atRisk map[offer]bool) (best option, plentiful bool) {
	options := s.options(nil)
	if best, plentiful = s.firstPlentiful(options); atRisk[best.offer] {
		for o := range options {
			if o.offer.market == v1alpha1.Spot && !atRisk[o.offer] && s.shortage(o.offer) == nil {
				return o, true
			}
		}
	}
	return best, plentiful
}

func (m *member) forgetWarning() {
	if metav1.HasAnnotation(m.Machine.ObjectMeta, WarnedAnnotation) && m.ours() {
		delete(m.change().Annotations, WarnedAnnotation)
	}
}

// replaceWarned keeps a warned Machine for each that the set has yet to make available,
// however long that takes: a whole pool is warned at once, and may never be reclaimed.
func replaceWarned(s *steward) {
	for _, m := range slices.Clone(s.warned) {
		if m.worthless() && s.mayDelete() {
			s.replace(m, disruptionrules.Rebalance, "the cloud has reclaimed it")
		}
	}
	for len(s.warned) > max(s.replicas-count(s.staying, isAvailable), 0) && s.mayDelete() {
		if !s.replace(s.firstToGo(s.warned), disruptionrules.Rebalance,
			"the cloud may soon reclaim it, and the set can do without it") {
			return
		}
	}
}
