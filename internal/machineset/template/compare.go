package template

import (
	"encoding/json"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// A Difference is one way in which a Machine differs from its template.
type Difference int

// The differences, in the order in which Compare looks for them.
const (
	NoDifference Difference = iota
	ProviderSpecDiffers
	ClusterDiffers
	HookMissing
	MetadataDiffers
)

// A Tolerance says how a Machine may differ from the template and still be up to date.
// The zero value tolerates nothing.
type Tolerance struct {
	// Variants are those that the Machine may have launched, besides the unvaried template.
	Variants []Variant
	// Applied is the variant that Apply gave the Machine, which may lack the labels that Apply removed.
	Applied Variant
	// ProviderSpec tolerates any providerSpec, for a caller that has asked HasOlderImage.
	ProviderSpec bool
	// BootImage has Fields leave out a boot image that HasOlderImage would accept, if more of the providerSpec differs.
	BootImage bool
	// Metadata tolerates any labels, annotations and taints, for a caller that uses SyncMetadata.
	Metadata bool
}

// Compare returns the first way in which a Machine differs from the template.
//
// launched is the providerSpec of the Machine's instance, from LaunchedSpec in machine/rules.
// The Machine's own providerSpec will not do, because editing it does not change the instance.
func (t *Template) Compare(m *machinev1.Machine, launched json.RawMessage, tolerate Tolerance) Difference {
	origin := ReadAnnotation[Origin](m, Annotation)
	switch {
	case !tolerate.ProviderSpec && t.providerSpecDiffers(m, origin, tolerate.Variants, launched):
		return ProviderSpecDiffers
	case origin.Rest == t.origin.Rest:
		return NoDifference
	case t.clusterDiffers(m):
		return ClusterDiffers
	case lacksHooks(m.Spec.LifecycleHooks, t.in.Spec.Spec.LifecycleHooks):
		return HookMissing
	case !tolerate.Metadata && t.metadataDiffers(m, tolerate.Applied):
		return MetadataDiffers
	}
	return NoDifference
}

func (t *Template) clusterDiffers(m *machinev1.Machine) bool {
	return t.view.ClusterID != "" && t.view.ClusterID != m.Labels[machinev1.MachineClusterIDLabel]
}

func (t *Template) providerSpecDiffers(
	m *machinev1.Machine, origin Origin, variants []Variant, launched json.RawMessage,
) bool {
	return origin.ProviderSpec != t.origin.ProviderSpec && !t.matchesLaunch(m, variants, launched)
}

// matchesLaunch is matchesAny for a Machine's launched providerSpec, with or without the defaults that its launch gave
// it. The original writes those into templates too.
func (t *Template) matchesLaunch(m *machinev1.Machine, variants []Variant, launched json.RawMessage) bool {
	if t.matchesAny(variants, launched) {
		return true
	}
	record, _ := launchrecord.OwnedBy(m)
	return len(record.Defaults) > 0 && t.matchesAny(variants, record.Defaults.Apply(launched))
}

// matchesAny reports whether the template, unvaried or with one of the variants, launches the
// same instance as providerSpec.
func (t *Template) matchesAny(variants []Variant, providerSpec json.RawMessage) bool {
	matches := func(v Variant) bool { return t.matches(v, providerSpec) }
	return slices.ContainsFunc(variants, matches) || matches(Variant{})
}

type comparison struct {
	variant      Variant
	providerSpec string
}

func (t *Template) matches(v Variant, providerSpec json.RawMessage) bool {
	key := comparison{v, string(providerSpec)}
	same, cached := t.matched[key]
	if cached {
		return same
	}
	switch want, err := t.Vary(v); {
	case err != nil:
		same = false
	case t.varier == nil:
		same = cloud.SameJSON(want, providerSpec)
	default:
		same = cloud.Matches(t.varier, t.viewWith(want), providerSpec)
	}
	t.matched[key] = same
	return same
}

// lacksHooks ignores hooks beyond the template's, because other controllers add their own.
func lacksHooks(have, want machinev1.LifecycleHooks) bool {
	lacks := func(have, want []machinev1.LifecycleHook) bool {
		return slices.ContainsFunc(want, func(hook machinev1.LifecycleHook) bool {
			return !slices.Contains(have, hook)
		})
	}
	return lacks(have.PreDrain, want.PreDrain) || lacks(have.PreTerminate, want.PreTerminate)
}
