package rules

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Setting names what else must be observed for a pair.
type Setting struct {
	// Converter is nil for a cloud that has none.
	Converter cloud.Converter
	Cluster   string
	// UserData names the Secret that Cluster API launches with, if it is to launch.
	UserData string
}

// Setting needs only the Machine and the twin to have been observed.
func (in MachinePair) Setting() (s Setting) {
	if m := in.Machine; m != nil {
		s = in.settingOf(m.Labels, m.Spec)
	}
	if in.Twin != nil {
		s = in.refined(s, in.Twin.Spec, in.Twin.Spec.ClusterName, in.Machine != nil && ledgerOf(in.Machine).asks())
	}
	return s
}

// Setting needs only the two sets to have been observed.
func (in SetPair) Setting() (s Setting) {
	if set := in.Set; set != nil {
		s = in.settingOf(set.Spec.Template.Labels, set.Spec.Template.Spec)
	}
	if in.Twin != nil {
		s = in.refined(s, in.Twin.Spec.Template.Spec, in.Twin.Spec.ClusterName, in.Set != nil &&
			ledgerOf(in.Set).asks())
	}
	return s
}

func (s Scene) settingOf(labels map[string]string, spec machinev1.MachineSpec) Setting {
	return Setting{Converter: s.Providers.Converter(convert.ProviderSpec(spec)),
		Cluster: convert.ClusterName(s.Platform, labels)}
}

// refined lets a twin speak for itself, so that no edit to the other side loses sight of it.
func (s Scene) refined(setting Setting, spec clusterv1.MachineSpec, cluster string, launches bool) Setting {
	setting.Converter, setting.Cluster = ConverterOf(s.Providers, spec.InfrastructureRef.GroupKind()), cluster
	if name := spec.Bootstrap.DataSecretName; launches && name != nil {
		setting.UserData = *name
	}
	return setting
}

// ConverterOf returns the converter for a kind of InfraMachine or template, or nil.
func ConverterOf(providers cloud.Providers, kind schema.GroupKind) cloud.Converter {
	for _, c := range providers.Converters() {
		if kinds := c.InfraKinds(); kind == kinds.Machine.GroupKind() || kind == kinds.Template.GroupKind() {
			return c
		}
	}
	return nil
}

func newPass(s Scene, k kind, setting Setting) pass {
	return pass{Scene: s, kind: k, convert: convert.Context{
		Converter: setting.Converter, ClusterName: setting.Cluster, Namespace: s.Namespace,
		MachineNamespace: s.MachineNamespace,
		InfraCluster:     s.InfraCluster, Platform: s.Platform, Credentials: s.Credentials,
	}}
}

// survey finds what keeps this object from being mirrored at all, and puts out of
// sight any twin that Muster must not touch. hasInstance is false for a set.
func (p *pass) survey(hasInstance bool) {
	elsewhere := p.own.GetAnnotations()[PairAnnotation]
	// Every twin that Muster makes or adopts follows the finalizer.
	mayHaveTwin := paired(p.own) || hasInstance
	p.unavailable = true
	switch {
	case !p.Enabled:
		p.hide(mayHaveTwin, found(conditions.MirroringOff,
			"Muster runs without --cluster-api, so it mirrors nothing to Cluster API and hands nothing over"))
		if paired(p.own) && p.source() == authority.ClusterAPI {
			p.trouble.message += "; this copy is out of date, and needs that flag in order to be handed back or deleted"
		}
		if hasInstance && p.stored.requested == authority.ClusterAPI && p.source() == authority.MachineAPI {
			p.trouble.message += "; Machine API goes on running this Machine, and no health check or policy replaces it"
		}
	case !p.Covers(p.own.GetNamespace()):
		p.hide(mayHaveTwin,
			found(conditions.MirroringOff, "only namespace %s is mirrored to Cluster API", p.MachineNamespace))
	case paired(p.own) && elsewhere != "" && elsewhere != p.Namespace:
		p.hide(true, found(conditions.MirroringOff, "its twin is in namespace %s, and --cluster-api-namespace is %s",
			elsewhere, p.Namespace))
	case p.Unreadable != nil && !meta.IsNoMatchError(p.Unreadable):
		p.hide(true, found(conditions.ClusterAPIUnreadable, "cannot read Cluster API's objects: %v", p.Unreadable))
	case p.convert.Converter == nil:
		p.hide(p.twin != nil,
			found(conditions.NoConverter, "Muster cannot convert this kind of providerSpec for Cluster API"))
	case p.Unreadable != nil:
		p.hide(p.twin != nil,
			found(conditions.ClusterAPINotInstalled, "Cluster API or its provider is not installed: %v", p.Unreadable))
	case p.twin != nil && p.foreign():
		p.unavailable = false
		p.hide(false, found(
			conditions.TwinConflict,
			"Cluster API's %s %s/%s is not this one's mirror; only an object created with authoritativeAPI ClusterAPI adopts another",
			p.kind.noun,
			p.Namespace,
			p.twin.GetName(),
		))
	default:
		p.trouble = p.clusterTrouble()
		p.unavailable = p.trouble != nil
	}
}

func (p *pass) hide(blind bool, why *finding) {
	p.twin, p.parts, p.blind, p.trouble = nil, nil, blind, why
}

// foreign reports whether a twin by name is none in fact.
func (p *pass) foreign() bool {
	switch {
	case annotated(p.twin, PairAnnotation) && !p.Marked(p.twin):
		return true
	case p.source() == authority.ClusterAPI:
		return false
	case p.Marked(p.twin):
		return !held(p.twin) && !paired(p.own)
	}
	// The original's mirrors are taken over.
	return !paused(p.twin) || !paired(p.twin) || !paired(p.own)
}

func (p *pass) clusterTrouble() *finding {
	name := p.convert.ClusterName
	switch {
	case name == "":
		return found(conditions.ClusterMissing, "label %s is required, to name the Cluster",
			machinev1.MachineClusterIDLabel)
	case p.Cluster == nil:
		return found(conditions.ClusterMissing, "Cluster %s/%s does not exist", p.Namespace, name)
	case deleted(p.Cluster):
		return found(conditions.ClusterMissing, "Cluster %s/%s is being deleted", p.Namespace, name)
	case p.InfraCluster == nil:
		return found(conditions.ClusterMissing, "Cluster %s/%s has no %s", p.Namespace, name,
			p.convert.Converter.InfraKinds().Cluster.Kind)
	}
	return nil
}

// notOursToMirror leaves alone an object whose authority is yet to be recorded, and,
// where mirroring is off, one that the original's operator mirrors.
func (p *pass) notOursToMirror() bool {
	return *p.stored.api == "" || !p.Covers(p.own.GetNamespace()) && paired(p.own) && !annotated(p.own, PairAnnotation)
}

// switchedOff lets go of what Machine API runs, so that turning mirroring off strands
// no finalizer. The twin stays paused, and is picked up again or removed with the flag.
func (p *pass) switchedOff() bool {
	return !p.Covers(p.own.GetNamespace()) && *p.stored.api == authority.MachineAPI && p.release(p.own)
}
