package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/window"
	"github.com/muster/muster/internal/mapi"
)

// ValidateBudget returns each field for which the gate takes a budget to be invalid.
func ValidateBudget(spec v1alpha1.MachineDisruptionBudgetSpec) (problems []mapi.FieldError) {
	for _, err := range metav1validation.ValidateLabelSelector(&spec.Selector,
		metav1validation.LabelSelectorValidationOptions{}, field.NewPath("spec", "selector")) {
		problems = append(problems, mapi.FieldError{Path: err.Field, Problem: err.ErrorBody()})
	}
	// The library visits labels in no fixed order, and a message that varied would be written in every pass.
	slices.SortFunc(problems, func(a, b mapi.FieldError) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Problem, b.Problem))
	})
	if problem := CountProblem(spec.MaxDisrupted); problem != "" {
		problems = append(problems, mapi.FieldError{Path: "spec.maxDisrupted", Problem: problem})
	}
	for _, err := range window.Validate(spec.Windows) {
		problems = append(problems, mapi.FieldError{Path: err.Field, Problem: err.Detail})
	}
	return problems
}

const maxCount = 100_000

var percentage = regexp.MustCompile(`^(100|[1-9]?[0-9])%$`)

// CountProblem repeats the rule that Muster's CRDs have for a count or percentage. It returns "" if v is nil or valid.
func CountProblem(v *intstr.IntOrString) string {
	if v == nil {
		return ""
	}
	isCount := v.Type == intstr.Int && v.IntVal >= 0 && v.IntVal <= maxCount
	if isCount || percentage.MatchString(v.StrVal) {
		return ""
	}
	return fmt.Sprintf("%q is not a count from 0 to %d without quotes, or a percentage from 0%% to 100%%", v, maxCount)
}
