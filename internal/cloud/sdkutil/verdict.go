package sdkutil

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// FieldCheck turns the result of reading what a field names into a check. Only an error from cloud.InvalidField or
// BlockedField is definite, and the check is then about the field that the error names.
func FieldCheck(field string, err error) cloud.Check {
	if err == nil {
		return cloud.Check{Subject: field, Verdict: cloud.Verdict{Outcome: cloud.Held}}
	}
	if rest, blamed := strings.CutPrefix(err.Error(), cloud.SpecPath+"."); blamed {
		field, detail, _ := strings.Cut(rest, ": ")
		return cloud.Check{Subject: field, Verdict: cloud.NotHeld.Because("%s", detail)}
	}
	if cloud.Classify(err).Class == cloud.Invalid {
		return cloud.Check{Subject: "providerSpec", Verdict: cloud.NotHeld.Because("%v", err)}
	}
	return Unanswered(field, err)
}

// Unanswered returns the check for a question that the cloud did not answer. Only a denial is expected to last.
func Unanswered(subject string, err error) cloud.Check {
	return cloud.Check{
		Subject: subject, Verdict: cloud.NotChecked.Because("%v", err),
		Temporary: cloud.Classify(err).Class != cloud.Unauthorised,
	}
}

// WorstBySubject keeps one check for each subject: the first of those with the worst outcome.
func WorstBySubject(checks []cloud.Check) []cloud.Check {
	severity := func(c cloud.Check) int {
		return slices.Index([]cloud.Outcome{cloud.Held, cloud.NotChecked, cloud.NotHeld}, c.Outcome)
	}
	var kept []cloud.Check
	for _, c := range checks {
		n := slices.IndexFunc(kept, func(k cloud.Check) bool { return k.Subject == c.Subject })
		if n < 0 {
			kept = append(kept, c)
		} else if severity(c) > severity(kept[n]) {
			kept[n] = c
		}
	}
	return kept
}
