package validity

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file decides what TemplateValid says. It is pure.

// conditionAfter returns TemplateValid after a run of checks. known is the condition that the same template had
// before, or zero. A check that got no answer this time never changes it.
func conditionAfter(known machinev1.Condition, checks []cloud.Check) machinev1.Condition {
	broken, unanswered := selected(checks, isBroken), selected(checks, isUnanswered)
	mayHideKnownFault := func(c cloud.Check) bool {
		endsTheRun := c.Subject == specSubject || c.Subject == credentialsSubject
		return endsTheRun || strings.Contains(known.Message, c.Subject+": ")
	}
	switch {
	case known.Status == corev1.ConditionFalse && slices.ContainsFunc(unanswered, mayHideKnownFault):
		return known
	case len(broken) > 0:
		return conditions.False(conditions.TemplateValid, conditions.TemplateBroken, describe("", broken))
	case len(unanswered) == 0:
		leftOut := selected(checks, func(c cloud.Check) bool { return c.Outcome == cloud.NotChecked })
		return conditions.True(conditions.TemplateValid, conditions.TemplateResolves,
			describe("could not check ", leftOut))
	case known.Status == corev1.ConditionTrue || known.Status == corev1.ConditionUnknown:
		return known
	}
	return conditions.Unknown(conditions.TemplateValid, conditions.TemplateUnchecked,
		describe("could not check ", unanswered))
}

func isBroken(c cloud.Check) bool { return c.Outcome == cloud.NotHeld }

func isUnanswered(c cloud.Check) bool { return c.Outcome == cloud.NotChecked && c.Temporary }

// mayChangeSoon reports whether a run found a fault that somebody may be repairing, or lacks an answer.
func mayChangeSoon(checks []cloud.Check) bool {
	return slices.ContainsFunc(checks, isBroken) || slices.ContainsFunc(checks, isUnanswered)
}

func selected(checks []cloud.Check, keep func(cloud.Check) bool) []cloud.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c cloud.Check) bool { return !keep(c) })
}

// describe sorts the checks, so that the same findings always give the same message.
func describe(prefix string, checks []cloud.Check) string {
	if len(checks) == 0 {
		return ""
	}
	var parts []string
	for _, c := range checks {
		parts = append(parts, c.Subject+": "+c.Detail)
	}
	slices.Sort(parts)
	return prefix + strings.Join(parts, "; ")
}

// withEarlierFaults adds to an incomplete run the faults of the run before that it has not disproved.
func withEarlierFaults(checks, earlier []cloud.Check) []cloud.Check {
	if !slices.ContainsFunc(checks, isUnanswered) {
		return checks
	}
	return slices.Concat(checks, selected(earlier, func(fault cloud.Check) bool {
		return isBroken(fault) && !slices.ContainsFunc(checks, func(c cloud.Check) bool {
			return c.Subject == fault.Subject && !isUnanswered(c)
		})
	}))
}
