package cloud

import (
	"encoding/json"
	"iter"
	"slices"
)

// A Variant is how a Machine differs from its MachineSet's template. A zero field leaves the template as it is.
type Variant struct {
	InstanceType string
	Zone         string
	// Subnet is an ID or a Name tag on AWS, and a name elsewhere.
	Subnet string
	// OnDemand turns a spot instance into an on-demand one.
	OnDemand bool
}

// A Varier is a Provider whose MachineSets can roll out a new template, fall back to other offerings
// and spread over zones. Its methods make no network call.
type Varier interface {
	Admitter

	// Vary returns m.ProviderSpec with the variant applied, and every other key as it
	// was. When the variant cannot work, the error is Invalid and says why.
	Vary(m Machine, v Variant) (json.RawMessage, error)

	// VariantOf returns what m.ProviderSpec asks for, as far as it can be read.
	VariantOf(m Machine) Variant

	// Canonical returns a text that is equal for two providerSpecs exactly when they launch the same
	// thing. The text is only for comparing, and may change between releases.
	Canonical(m Machine) string

	// WarnsEarly reports whether the cloud warns that a spot instance is at risk, some time before the
	// termination notice.
	WarnsEarly() bool
}

// Matches reports whether a Machine made from the template could launch the same thing as spec.
//
// Admission fills in a Machine's defaults only where the webhook runs, and chooses them by the
// architecture and by which Secrets exist. So spec matches if it equals the template with any of those
// sets of defaults, or with none. Defaults are never added to spec, because a Machine that was stored
// without them was launched without them.
func Matches(v Varier, template Machine, spec json.RawMessage) bool {
	canonical := func(raw json.RawMessage) string {
		m := template
		m.ProviderSpec = raw
		return v.Canonical(m)
	}
	actual := canonical(spec)
	for admitted := range AdmittedForms(v, template) {
		if actual == canonical(admitted) {
			return true
		}
	}
	return false
}

// AdmittedForms yields the providerSpecs that a Machine made from the template may be stored with: the template's own,
// and then that with each set of defaults. Some may be equal.
func AdmittedForms(v Varier, template Machine) iter.Seq[json.RawMessage] {
	return func(yield func(json.RawMessage) bool) {
		if !yield(template.ProviderSpec) {
			return
		}
		for _, arm := range []bool{false, true} {
			for _, exists := range secretOutcomes {
				for _, admitted := range slices.Compact([]bool{false, template.Platform.OpenShift()}) {
					defaults := v.Defaults(Candidate{Machine: template, ARM: arm, Admitted: admitted, Expects: exists})
					if len(defaults) > 0 && !yield(defaults.Apply(template.ProviderSpec)) {
						return
					}
				}
			}
		}
	}
}

// DefaultedVariant is VariantOf for the Machine as it will be launched. It is needed because a
// template that was stored without its defaults may name no instance type.
func DefaultedVariant(v Varier, m Machine) Variant {
	if asked := v.VariantOf(m); asked.InstanceType != "" {
		return asked
	}
	candidate := Candidate{Machine: m, ARM: OnARM, Expects: func(string) bool { return false }}
	m.ProviderSpec = v.Defaults(candidate).Apply(m.ProviderSpec)
	return v.VariantOf(m)
}

// secretOutcomes are the four combinations in which the two default Secrets can exist or not.
var secretOutcomes = []func(secret string) bool{
	func(string) bool { return true },
	func(string) bool { return false },
	func(secret string) bool { return secret == usualUserData },
	func(secret string) bool { return secret != usualUserData },
}
