package cloud

import (
	"encoding/json"
	"maps"
	"slices"
)

// A Variant is how a Machine departs from its MachineSet's template. A zero field
// leaves the template as it is.
type Variant struct {
	InstanceType string
	Zone         string
	// Subnet is an ID or a Name tag on AWS, and a name elsewhere.
	Subnet string
	// OnDemand takes a spot instance off the spot market.
	OnDemand bool
}

// A Varier is a Provider whose MachineSets can roll, fall back and spread over
// zones. Its methods make no network call.
type Varier interface {
	Admitter

	// Vary returns m.ProviderSpec with the variant applied, and every other key as it
	// was. When the variant cannot work, the error is Invalid and says why.
	Vary(m Machine, v Variant) (json.RawMessage, error)

	// VariantOf returns what m.ProviderSpec asks for, as far as it can be read.
	VariantOf(m Machine) Variant

	// Canonical returns a text that two providerSpecs share when they launch the same
	// thing, and only then. It is for comparing, and may change between releases.
	Canonical(m Machine) string

	// WarnsEarly reports whether the cloud warns that a spot instance is at risk
	// before it gives notice of the end.
	WarnsEarly() bool
}

// Matches reports whether a Machine made from the template could launch what spec
// does. Admission fills in a Machine's defaults only where its webhook runs, and
// chooses them by architecture and by which Secrets exist, so each outcome counts.
// They count one way only: a Machine that went without them was launched without them.
func Matches(v Varier, template Machine, spec json.RawMessage) bool {
	formOf := func(raw json.RawMessage) string {
		m := template
		m.ProviderSpec = raw
		return v.Canonical(m)
	}
	has := formOf(spec)
	if has == formOf(template.ProviderSpec) {
		return true
	}
	for _, arm := range []bool{false, true} {
		for _, exists := range secretOutcomes {
			defaults := v.Defaults(Candidate{Machine: template, ARM: arm, Expects: exists})
			if len(defaults) > 0 && has == formOf(defaults.Apply(template.ProviderSpec)) {
				return true
			}
		}
	}
	return false
}

// DefaultedVariant is VariantOf for the Machine as it will be launched: a template that
// was stored without its defaults may name no instance type.
func DefaultedVariant(v Varier, m Machine) Variant {
	if asked := v.VariantOf(m); asked.InstanceType != "" {
		return asked
	}
	m.ProviderSpec = v.Defaults(Candidate{Machine: m, ARM: OnARM,
		Expects: func(string) bool { return false }}).Apply(m.ProviderSpec)
	return v.VariantOf(m)
}

// secretOutcomes are the ways in which the two default Secrets can exist.
var secretOutcomes = []func(secret string) bool{
	func(string) bool { return true },
	func(string) bool { return false },
	func(secret string) bool { return secret == usualUserData },
	func(secret string) bool { return secret != usualUserData },
}

// Edit returns m.ProviderSpec with the changes, unless admission would refuse it for
// something that they brought about.
func Edit(a Admitter, m Machine, changes Defaults) (json.RawMessage, error) {
	if len(changes) == 0 {
		return m.ProviderSpec, nil
	}
	before := a.Review(Candidate{Machine: m})
	m.ProviderSpec = changes.Apply(m.ProviderSpec)
	brought := slices.DeleteFunc(a.Review(Candidate{Machine: m}), func(f Finding) bool {
		return slices.Contains(before, f)
	})
	if err := brought.Err(); err != nil {
		return nil, err
	}
	return m.ProviderSpec, nil
}

// Form returns the canonical form of a providerSpec that has been decoded and normalised.
func Form[T any](spec T) string {
	form, _ := json.Marshal(spec) // It came from JSON.
	return string(form)
}

// UnreadableForm returns the canonical form of a providerSpec that does not decode.
func UnreadableForm(raw json.RawMessage) string { return "unreadable " + Form(tree(raw)) }

// Unordered returns a list whose order and repeats mean nothing, sorted and without them.
func Unordered[T any](list []T) []T {
	byForm := map[string]T{}
	for _, item := range list {
		byForm[Form(item)] = item
	}
	var sorted []T
	for _, form := range slices.Sorted(maps.Keys(byForm)) {
		sorted = append(sorted, byForm[form])
	}
	return sorted
}
