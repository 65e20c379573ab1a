package rules

import (
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// decideWithoutSet takes the place of setRules when there is no Machine API set. A mirror is
// removed. Any other twin is unpaused and unpaired.
func (p *setPass) decideWithoutSet() bool {
	switch twin := p.in.Twin; {
	case p.Unreadable != nil:
		return false
	case twin == nil:
		return p.deleteTemplates()
	case !p.Marked(twin):
		return p.removeRestoredFinalizers()
	case isMirror(twin):
		return p.discardMirror()
	}
	return p.unpauseTwin() || p.unpairTwin()
}

// discardMirror removes a twin that is the mirror, and leaves the twin's Machines in place.
func (p *setPass) discardMirror() bool {
	if p.twin == nil {
		return false
	}
	return detachMembers(&p.pass, p.twin, p.in.Twins) || p.discardTwin()
}

func (p *setPass) deleteTemplates() bool { return p.deleteTemplatesExcept("") }

// deleteTemplatesExcept deletes the InfraMachineTemplates that Muster or the original made for this set.
func (p *setPass) deleteTemplatesExcept(keep string) (wrote bool) {
	for _, t := range p.in.Templates {
		madeByTheOriginal := paused(t) && !annotated(t, PairAnnotation)
		madeByMirroring := p.Marked(t) || madeByTheOriginal
		if t.Name != keep && madeByMirroring && p.delete(t) {
			wrote = true
		}
	}
	return wrote
}

// deleteUnderMachineAPI removes the twin of a deleted set. The twin's own deletion is never passed on
// to the set, because the set would take its Machines with it. The twin is created again instead.
func (p *setPass) deleteUnderMachineAPI() bool {
	if *p.stored.current != authority.MachineAPI || !p.eitherDeleted() {
		return false
	}
	if p.discardMirror() {
		return true
	}
	if !deleted(p.object) {
		p.syncFailure = blockedBy(conditions.TwinConflict,
			"Cluster API's MachineSet %s/%s is still being deleted", p.Namespace, p.twin.GetName())
		return false
	}
	if p.in.Twin == nil && p.deleteTemplates() {
		return true
	}
	return p.unpair(p.object)
}

// deleteUnderClusterAPI deletes the set, which is the mirror, when its twin is deleted. A deleted
// mirror goes without its Machines, and its deletion is not passed on to the twin.
func (p *setPass) deleteUnderClusterAPI() bool {
	if *p.stored.current != authority.ClusterAPI || !p.eitherDeleted() || p.twinUnknown || !paired(p.object) {
		return false
	}
	if !deleted(p.object) {
		return p.delete(p.object)
	}
	if detachMembers(&p.pass, p.object, p.in.Machines) {
		return true
	}
	if p.twinDeleted() {
		if hasClusterAPIFinalizer(p.twin) {
			return false
		}
		if p.deleteTemplates() {
			return true
		}
	}
	return p.unpairTwin() || p.unpair(p.object)
}
