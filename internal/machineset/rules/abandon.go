package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi/conditions"
)

// minAutoscalerTimeout is less than the time that any autoscaler gives a Machine to join.
const minAutoscalerTimeout = 3 * time.Minute

// updateAbandoned stops a rollout when the autoscaler gives up on its new Machine. The autoscaler
// lowers the replicas as it does so, and each further attempt would therefore cost an old Machine.
// The rollout goes on when the template changes, when it is restarted, or when a new Machine works.
func updateAbandoned(p *policyPass) {
	status := &p.plan.Status
	if !p.rollingOut() {
		status.Abandoned = nil
		return
	}
	attempt := p.revision()
	updated := filter(p.staying, (*member).upToDate)
	if last := status.Abandoned; last != nil {
		workedSince := func(m *member) bool {
			return m.available && conditions.ReadyOf(m.Machine).LastTransitionTime.After(last.Time.Time)
		}
		if last.Template == attempt && !slices.ContainsFunc(updated, workedSince) {
			return
		}
		status.Abandoned = nil
	}
	if n := slices.IndexFunc(updated, p.autoscalerGaveUpOn); n >= 0 {
		m := updated[n]
		status.Abandoned = &v1alpha1.Failure{
			Machine:  m.Machine.Name,
			Reason:   conditions.ReadyOf(m.Machine).Reason,
			Message:  conditions.Clip(cmp.Or(m.trouble, readyMessage(m.Machine, "it has no ready Node"))),
			Time:     asStored(p.Now),
			Template: attempt,
		}
	}
}

// autoscalerGaveUpOn reports whether a Machine was marked for deletion before it worked.
func (p *policyPass) autoscalerGaveUpOn(m *member) bool {
	late := !m.joined() && p.Now.Sub(m.Machine.CreationTimestamp.Time) >= minAutoscalerTimeout
	notWorking := m.inTrouble() || late
	// Removing a Machine that the set gave up need not stop the rollout, if a surge Machine remains. That Machine keeps
	// retrying, and while it is refused the rollout deletes no old Machine.
	surgeRemains := m.givingUp() && len(p.staying) > int(p.Policy.Status.Desired)
	return notWorking && p.markedForDeletion(m) && !surgeRemains
}

func (p *policyPass) abandoned() bool { return p.plan.Status.Abandoned != nil }
