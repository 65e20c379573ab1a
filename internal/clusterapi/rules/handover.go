package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/handover"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// state returns the input of the hand-over's state machine, as far as the pass knows it yet.
// Ready is always false, because it is known only once every rule has run: see conclude.
func (p *pass) state() handover.State {
	waitBlocks := p.handOverWait != nil && p.handOverWait.blocks
	s := handover.State{
		Requested:        cmp.Or(p.stored.requested, authority.MachineAPI),
		Current:          *p.stored.current,
		Synchronized:     *p.stored.synchronized,
		MachineAPIPaused: p.stored.condition(conditions.Paused).Status == corev1.ConditionTrue,
		Deleted:          deleted(p.object),
		Twin:             p.twinState(),
		TwinDeleted:      p.twinDeleted(),
		Blocked:          p.syncFailure != nil || waitBlocks,
	}
	if s.Source() == authority.ClusterAPI && s.Twin == handover.TwinAbsent {
		// With no twin, nothing runs the object, so nothing can be in the way of taking it back.
		s.Blocked = false
		s.NeedsMachineAPIToDelete = s.Deleted && machineAPICanFinishDeletion(p.object)
	}
	return s
}

// machineAPICanFinishDeletion reports whether the object is a Machine with the Machine controller's
// finalizer, which either names its instance or is known never to have had one.
func machineAPICanFinishDeletion(o Object) bool {
	m, isMachine := o.(*machinev1.Machine)
	if !isMachine || !hasFinalizer(m, machinev1.MachineFinalizer) {
		return false
	}
	return mapi.ProviderID(m) != "" || machinerules.Unlaunched(m)
}

// source returns the side that is copied from.
func (p *pass) source() machinev1.MachineAuthority { return p.state().Source() }

// copiesFromTwin reports whether the twin is the source, and the Machine API has stopped writing the object.
func (p *pass) copiesFromTwin() bool {
	s := p.state()
	return p.twin != nil && s.Source() == authority.ClusterAPI && s.MachineAPIPaused
}

func (p *pass) twinState() handover.Twin {
	switch {
	case p.twinUnknown:
		return handover.TwinUnknown
	case p.twin == nil:
		return handover.TwinAbsent
	case !slices.ContainsFunc(p.parts, func(o part) bool { return pausedByMuster(o) }):
		return handover.TwinRunning
	case slices.ContainsFunc(p.parts, func(o part) bool { return !pausedByMuster(o) }):
		return handover.TwinPausePartlyRequested
	case p.partNotReportingPaused() != nil:
		return handover.TwinPauseRequested
	}
	return handover.TwinPaused
}

func (p *pass) partNotReportingPaused() *part {
	for n := range p.parts {
		if p.parts[n].reportsPaused != metav1.ConditionTrue {
			return &p.parts[n]
		}
	}
	return nil
}

// twinUnseen keeps an object from being handed to controllers that are not running.
func (p *pass) twinUnseen() *wait {
	if o := p.partNotReportingPaused(); o != nil {
		return routineWait(conditions.TwinUnseen,
			"its %s does not report Paused, so nothing shows that a controller would take it over", o.noun)
	}
	return nil
}

// pauseMirror pauses a mirror again that somebody has unpaused.
func (p *pass) pauseMirror() (wrote bool) {
	if p.source() != authority.MachineAPI {
		return false
	}
	for _, part := range p.parts {
		wrote = p.edit(part.Object, func(o Object) {
			p.markPaused(o)
			annotate(o, PairAnnotation, p.MachineNamespace)
		}) || wrote
	}
	return wrote
}

// finishHandOver takes the last steps of a hand-over. They need no accurate mirror, and come before
// the rules that copy, so that neither a cancellation nor a deletion waits for copying to succeed.
func (p *pass) finishHandOver() bool {
	switch step := p.state().Next(); step {
	case handover.UnpauseTwin:
		return p.unpauseTwin()
	case handover.FinishAtMachineAPI, handover.FinishAtClusterAPI:
		p.takeStep(step)
		return p.write(PatchStatus, p.object, p.next)
	}
	return false
}

// takeStep plans one step of the hand-over, and returns what the hand-over then waits for, or nil.
func (p *pass) takeStep(step handover.Step) *wait {
	s := p.state()
	moving := routineWait(conditions.Migrating, "authority is moving to %s", s.Target())
	switch step {
	case handover.Idle:
		if s.Requested == s.Current || p.eitherDeleted() {
			return nil
		}
		return cmp.Or(p.syncFailure, p.handOverWait)
	case handover.AwaitReady:
		return cmp.Or(p.syncFailure, p.handOverWait, routineWait(conditions.Migrating,
			"waiting for status.synchronizedAPI to be stored, which the CRD must allow"))
	case handover.Begin:
		// Paused is set from the present authority in the same write, so that a Paused=True which
		// appears later is an answer to this hand-over and not left over from an earlier one.
		authority.Verdict{API: s.Current}.Record(p.want.current, p.want.conditions, p.Now)
		*p.want.current = authority.Migrating
		*p.want.synchronized = machinev1.SynchronizedAPI(s.Current)
		p.event(false, conditions.Migrating, moving.message)
	case handover.AwaitMachineAPI:
		return routineWait(conditions.Migrating, "waiting for Machine API to finish its calls and report Paused")
	case handover.PauseTwin:
		return cmp.Or(p.pauseTwin(), moving)
	case handover.AwaitTwin:
		return routineWait(conditions.TwinNotPaused,
			"its %s is annotated paused, and does not report Paused", p.partNotReportingPaused().noun)
	case handover.Commit:
		p.recordVersionOnParts()
		*p.want.synchronized = machinev1.ClusterAPISynchronized
	case handover.UnpauseTwin:
		p.unpauseTwin()
		return cmp.Or(p.syncFailure, moving)
	case handover.FinishAtMachineAPI:
		if s.Source() == authority.ClusterAPI {
			//plant:hand-back-stamp
			p.recordVersionOnParts()
		}
		p.giveAuthorityTo(authority.MachineAPI)
		return nil
	case handover.FinishAtClusterAPI:
		p.giveAuthorityTo(authority.ClusterAPI)
		return nil
	}
	return moving
}

// pauseTwin asks Cluster API to stop. A Paused=True that is left from before the last unpause would
// be mistaken for the answer, so each part must first have reported Paused=False.
func (p *pass) pauseTwin() *wait {
	for _, o := range p.parts {
		if !paused(o) && !p.clusterPaused() && o.reportsPaused != metav1.ConditionFalse {
			return routineWait(conditions.TwinNotPaused,
				"its %s has not reported Paused=False since it was unpaused, "+
					"so it cannot be trusted to report a pause", o.noun)
		}
	}
	for _, o := range slices.Backward(p.parts) {
		p.edit(o.Object, func(to Object) {
			if !pausedByMuster(to) {
				annotate(to, PausedByMusterAnnotation, pausedForHandBack)
				p.markPaused(to)
			}
		})
	}
	return nil
}

func (p *pass) clusterPaused() bool {
	return p.Cluster != nil && ptr.Deref(p.Cluster.Spec.Paused, false)
}

// unpauseTwin unpauses the twin after its other parts, because those can be remade only while the twin is paused.
func (p *pass) unpauseTwin() (wrote bool) {
	if p.twinIncomplete {
		return false
	}
	unpause := func(o Object) { unannotate(o, clusterv1.PausedAnnotation, PausedByMusterAnnotation) }
	for _, o := range p.parts {
		if pausedByMuster(o) && p.edit(o.Object, unpause) {
			wrote = true
		}
	}
	return wrote
}

// recordVersionOnParts comes before each write that changes which side is the source. It annotates every part
// with the resourceVersion of the Machine API object, which that write is conditional on.
//
// A former leader, or a request that arrives late, may be about to unpause or overwrite a part
// because of an earlier version of the Machine API object. That writer read the part before it read
// the earlier version, and so before this annotation was written. Its write therefore conflicts. If its
// write arrives first, writing the annotation conflicts instead, and the source does not change.
func (p *pass) recordVersionOnParts() {
	for _, o := range p.parts {
		annotated := copyOf(o.Object)
		annotate(annotated, PausedByMusterAnnotation, p.object.GetResourceVersion())
		// The patch is sent even if it changes nothing, because its success proves that the part is as it was read.
		p.plan.Writes = append(p.plan.Writes, Write{Patch, o.Object, annotated})
	}
}

func (p *pass) giveAuthorityTo(api machinev1.MachineAuthority) {
	*p.want.synchronized = machinev1.SynchronizedAPI(api)
	*p.want.generation = 0
	authority.Verdict{API: api}.Record(p.want.current, p.want.conditions, p.Now)
	p.setCondition(conditions.Unknown(conditions.Synchronized, conditions.AuthoritativeAPIChanged,
		"authority is now with "+string(api)))
	conditions.Remove(p.want.conditions, conditions.HandedOver)
	p.event(false, conditions.AuthoritativeAPIChanged, "Authority is now with "+string(api))
}
