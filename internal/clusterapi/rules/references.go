package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi"
)

// References name the other objects that the caller must read for a pair.
type References struct {
	// Converter is that of the pair's own cloud, or nil if that cloud has none.
	Converter cloud.Converter
	Cluster   string
	// UserData names the Secret that Cluster API launches with. It is empty unless the pair involves Cluster API.
	UserData string
}

// References needs only the Machine and the twin to have been read.
func (in MachinePair) References() References {
	m := in.Machine
	switch {
	case in.Twin != nil:
		needsUserData := m != nil && authorityFieldsOf(m).involvesClusterAPI()
		return in.referencesOfTwin(in.Twin.Spec, in.Twin.Spec.ClusterName, needsUserData)
	case m != nil:
		return in.referencesOfObject(m.Labels, m.Spec)
	}
	return References{}
}

// References needs only the two sets to have been read.
func (in SetPair) References() References {
	set := in.Set
	switch {
	case in.Twin != nil:
		needsUserData := set != nil && authorityFieldsOf(set).involvesClusterAPI()
		return in.referencesOfTwin(in.Twin.Spec.Template.Spec, in.Twin.Spec.ClusterName, needsUserData)
	case set != nil:
		return in.referencesOfObject(set.Spec.Template.Labels, set.Spec.Template.Spec)
	}
	return References{}
}

func (env Environment) referencesOfObject(machineLabels map[string]string, spec machinev1.MachineSpec) References {
	return References{
		Converter: env.Providers.Converter(convert.ProviderSpec(spec)),
		Cluster:   convert.ClusterName(env.Platform, machineLabels),
	}
}

// referencesOfTwin wins whenever there is a twin, so that no edit to the Machine API object can
// make Muster lose sight of what the twin refers to.
func (env Environment) referencesOfTwin(spec clusterv1.MachineSpec, cluster string, needsUserData bool) References {
	refs := References{Converter: converterOf(env.Providers, spec.InfrastructureRef.GroupKind()), Cluster: cluster}
	if needsUserData {
		refs.UserData = ptr.Deref(spec.Bootstrap.DataSecretName, "")
	}
	return refs
}

// converterOf returns the converter for a kind of InfraMachine or template, or nil.
func converterOf(providers cloud.Providers, kind schema.GroupKind) cloud.Converter {
	for _, c := range providers.Converters() {
		if kinds := c.InfraKinds(); kind == kinds.Machine.GroupKind() || kind == kinds.Template.GroupKind() {
			return c
		}
	}
	return nil
}

// SetNames returns the names of the sets that the caller must read into Sets.
func (in MachinePair) SetNames() (names []string) {
	if in.Machine != nil {
		names = append(names, mapi.SetName(in.Machine))
	}
	if in.Twin != nil {
		names = append(names, mapi.SetName(in.Twin))
	}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// NeedsMembers reports whether the caller must read Machines and Twins, which it does after the sets.
// Only a deletion or a hand-over depends on a set's members.
func (in SetPair) NeedsMembers() bool {
	switch {
	case in.Set == nil:
		return in.Twin != nil && pausedByMuster(in.Twin)
	case deleted(in.Set) && paired(in.Set):
		return true
	case in.Twin == nil:
		return false
	}
	f := authorityFieldsOf(in.Set)
	return deleted(in.Twin) || f.requested != *f.current
}
