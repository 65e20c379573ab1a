package rules

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

// IgnoredFields returns what a policy's Accepted condition would report whatever its set is, for muster lint.
func IgnoredFields(spec v1alpha1.MachineSetPolicySpec) (ignored []mapi.FieldError) {
	p := &policyPass{pass: &pass{Input: Input{Set: &machinev1.MachineSet{}}}, spec: *spec.DeepCopy()}
	for _, message := range slices.Concat(p.dropShortMaxAge(), p.raiseShortReturnAfter(), p.acceptKeepFailed()) {
		path, problem, _ := strings.Cut(message, ": ")
		ignored = append(ignored, mapi.FieldError{Path: path, Problem: problem})
	}
	return ignored
}
