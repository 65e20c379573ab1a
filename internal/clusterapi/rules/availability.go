package rules

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// notOursToMirror reports whether the pass must leave the object alone. That is so until its authority
// has been recorded and, where Muster's mirroring is off, if the original's operator mirrors it.
func (p *pass) notOursToMirror() bool {
	mirroredByTheOriginal := !p.Covers(p.object.GetNamespace()) && paired(p.object) &&
		!annotated(p.object, PairAnnotation)
	return *p.stored.current == "" || mirroredByTheOriginal
}

// hideTwinIfUnavailable records what keeps the object from being mirrored at all, and hides from the
// rules any twin that Muster must not touch. hasInstance is false for a set.
func (p *pass) hideTwinIfUnavailable(hasInstance bool) {
	twinNamespace := p.object.GetAnnotations()[PairAnnotation]
	// Muster puts the sync finalizer on an object before it makes or adopts a twin for it.
	mayHaveTwin := paired(p.object) || hasInstance
	p.mirroringUnavailable = true
	switch {
	case !p.Enabled:
		p.hideTwin(mayHaveTwin, blockedBy(conditions.MirroringOff,
			"Muster runs without --cluster-api, so it mirrors nothing to Cluster API and hands nothing over"))
		p.syncFailure.message += p.consequenceOfMirroringOff(hasInstance)
	case !p.Covers(p.object.GetNamespace()):
		p.hideTwin(mayHaveTwin, blockedBy(conditions.MirroringOff,
			"only namespace %s is mirrored to Cluster API", p.MachineNamespace))
	case paired(p.object) && twinNamespace != "" && twinNamespace != p.Namespace:
		p.hideTwin(true, blockedBy(conditions.MirroringOff,
			"its twin is in namespace %s, and --cluster-api-namespace is %s", twinNamespace, p.Namespace))
	case p.Unreadable != nil && !meta.IsNoMatchError(p.Unreadable):
		p.hideTwin(true, blockedBy(conditions.ClusterAPIUnreadable,
			"cannot read Cluster API's objects: %v", p.Unreadable))
	case p.convert.Converter == nil:
		p.hideTwin(p.twin != nil, blockedBy(conditions.NoConverter,
			"Muster cannot convert this kind of providerSpec for Cluster API"))
	case p.Unreadable != nil:
		p.hideTwin(p.twin != nil, blockedBy(conditions.ClusterAPINotInstalled,
			"Cluster API or its provider is not installed: %v", p.Unreadable))
	case p.twin != nil && p.twinIsUnrelated():
		p.mirroringUnavailable = false
		p.hideTwin(false, blockedBy(conditions.TwinConflict,
			"Cluster API's %s %s/%s is not this one's mirror; "+
				"only an object created with authoritativeAPI ClusterAPI adopts another",
			p.kind.noun, p.Namespace, p.twin.GetName()))
	default:
		p.syncFailure = p.clusterMissing()
		p.mirroringUnavailable = p.syncFailure != nil
	}
}

// hideTwin makes the rest of the pass run without a twin. mayExist says whether this object may really have one.
func (p *pass) hideTwin(mayExist bool, why *wait) {
	p.twin, p.parts = nil, nil
	p.twinUnknown = mayExist
	p.syncFailure = why
}

func (p *pass) consequenceOfMirroringOff(hasInstance bool) string {
	switch source := p.source(); {
	case source == authority.ClusterAPI && paired(p.object):
		return "; this copy is out of date, and needs that flag in order to be handed back or deleted"
	case source == authority.MachineAPI && hasInstance && p.stored.requested == authority.ClusterAPI:
		return "; Machine API goes on running this Machine, and no health check or policy replaces it"
	}
	return ""
}

// twinIsUnrelated reports whether the Cluster API object of the same name belongs to something else.
func (p *pass) twinIsUnrelated() bool {
	switch {
	case p.markedForAnotherNamespace(p.twin):
		return true
	case p.source() == authority.ClusterAPI:
		return false
	case p.Marked(p.twin):
		return !pausedByMuster(p.twin) && !paired(p.object)
	}
	// Muster takes over the mirrors that the original made.
	madeByTheOriginal := paused(p.twin) && paired(p.twin) && paired(p.object)
	return !madeByTheOriginal
}

func (p *pass) clusterMissing() *wait {
	name := p.convert.ClusterName
	switch {
	case name == "":
		return blockedBy(conditions.ClusterMissing,
			"label %s is required, to name the Cluster", machinev1.MachineClusterIDLabel)
	case p.Cluster == nil:
		return blockedBy(conditions.ClusterMissing, "Cluster %s/%s does not exist", p.Namespace, name)
	case deleted(p.Cluster):
		return blockedBy(conditions.ClusterMissing, "Cluster %s/%s is being deleted", p.Namespace, name)
	case p.InfraCluster == nil:
		return blockedBy(conditions.ClusterMissing,
			"Cluster %s/%s has no %s", p.Namespace, name, p.convert.Converter.InfraKinds().Cluster.Kind)
	}
	return nil
}

// unpairWhileMirroringOff takes the sync finalizer off an object that the Machine API runs, so that
// turning mirroring off blocks no deletion. The twin stays paused. Once mirroring is on again, the
// twin is paired again or removed.
func (p *pass) unpairWhileMirroringOff() bool {
	return !p.Covers(p.object.GetNamespace()) && *p.stored.current == authority.MachineAPI && p.unpair(p.object)
}
