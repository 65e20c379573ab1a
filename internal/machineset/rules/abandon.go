package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// autoscalerPatience is less than any autoscaler gives a Machine to join.
const autoscalerPatience = 3 * time.Minute

// recallAbandoned holds a rollout whose new Machine the autoscaler gives up on. It
// lowers the replicas as it does, so each further attempt would cost an old Machine.
func recallAbandoned(s *steward) {
	record := &s.plan.Status.Abandoned
	if !slices.ContainsFunc(s.staying, (*member).replaceable) {
		*record = nil
		return
	}
	attempt := template.Fingerprint([]string{s.template.origin.ProviderSpec, s.template.origin.Rest,
		s.spec.Rollout.Restart})
	updated := those(s.staying, func(m *member) bool { return m.outdated == "" })
	if last := *record; last != nil && (last.Template != attempt || slices.ContainsFunc(updated, func(m *member) bool {
		return m.available && conditions.ReadyOf(m.Machine).LastTransitionTime.After(last.Time.Time)
	})) {
		*record = nil
	}
	for _, m := range updated {
		late := !mapi.HasJoined(m.Machine, m.Node) && s.Now.Sub(m.Machine.CreationTimestamp.Time) >= autoscalerPatience
		if *record == nil && s.chosen(m) && (inTrouble(m) || late) {
			*record = &v1alpha1.Failure{
				Machine: m.Machine.Name, Reason: conditions.ReadyOf(m.Machine).Reason, Time: stored(s.Now),
				Template: attempt,
				Message:  conditions.Clip(cmp.Or(m.trouble, waitOf(m.Machine, "it has no ready Node"))),
			}
		}
	}
}

func (s *steward) abandoned() bool { return s.plan.Status.Abandoned != nil }
