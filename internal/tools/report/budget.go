package report

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/window"
	"github.com/muster/muster/internal/mapi/conditions"
)

// BudgetHeadline returns a budget's headline for a wait that an operator asked for, or "" for any other reason.
func BudgetHeadline(reason string) string { return budgetHeadlines[reason] }

var budgetHeadlines = map[string]string{
	conditions.Frozen:             "Frozen",
	conditions.OutsideWindow:      "Outside its windows",
	conditions.BudgetSpent:        "Spent",
	conditions.OtherZoneDisrupted: "Several zones disrupted",
}

// BudgetIsCounted reports whether a budget's status describes its present spec.
func BudgetIsCounted(b *v1alpha1.MachineDisruptionBudget) bool {
	return meta.FindStatusCondition(b.Status.Conditions, v1alpha1.DisruptionAllowed) != nil &&
		b.Status.ObservedGeneration == b.Generation
}

// Budget returns the summary of a MachineDisruptionBudget, from its status alone.
func Budget(b *v1alpha1.MachineDisruptionBudget) Summary {
	if !BudgetIsCounted(b) {
		var since time.Time
		if len(b.Status.Conditions) == 0 {
			since = b.CreationTimestamp.Time
		}
		return summarise(reasonNotPickedUp, "no controller has reported on this spec", since).
			finish(b.Namespace, b.Name, "")
	}
	c := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.DisruptionAllowed)
	if meta.IsStatusConditionFalse(b.Status.Conditions, v1alpha1.Accepted) {
		// This comes before the wait, which a freeze would take over.
		c = meta.FindStatusCondition(b.Status.Conditions, v1alpha1.Accepted)
	}
	s := summarise(c.Reason, c.Message, c.LastTransitionTime.Time)
	if headline := BudgetHeadline(c.Reason); headline != "" {
		s.Headline, s.Level = headline, Paused
	}
	return s.finish(b.Namespace, b.Name, "")
}

// Windows says when a budget's windows are open. It follows the spec, so it is right although no controller runs.
func Windows(b *v1alpha1.MachineDisruptionBudget, now time.Time) string {
	windows, err := window.Parse(b.Spec.Windows)
	if err != nil {
		return "invalid"
	}
	switch state := windows.At(now); {
	case !state.Open:
		return "opens " + conditions.Time(state.Next)
	case state.Closes.IsZero():
		return "always open"
	default:
		return "closes " + conditions.Time(state.Closes)
	}
}
