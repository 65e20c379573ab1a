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
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// standing is what is known so far. It is never Ready: only conclude knows that.
func (p *pass) standing() handover.Standing {
	s := handover.Standing{
		Requested: cmp.Or(p.stored.requested, authority.MachineAPI), API: *p.stored.api, Copied: *p.stored.copied,
		LetGo:   p.stored.condition(conditions.Paused).Status == corev1.ConditionTrue,
		Deleted: deleted(p.own), Twin: p.twinState(), TwinDeleted: p.twin != nil && deleted(p.twin),
		Blocked: p.trouble != nil || p.obstacle != nil && p.obstacle.blocks,
	}
	if s.Source() == authority.ClusterAPI && s.Twin == handover.TwinAbsent {
		// Nobody has it, so nothing can stand in the way of taking it back.
		m, _ := p.own.(*machinev1.Machine)
		s.Blocked = false
		s.Unattended = s.Deleted && m != nil && has(m, machinev1.MachineFinalizer) &&
			(providerIDOf(m) != "" || machinerules.Unlaunched(m))
	}
	return s
}

func (p *pass) source() machinev1.MachineAuthority { return p.standing().Source() }

func (p *pass) twinState() handover.Twin {
	switch {
	case p.blind:
		return handover.TwinUnknown
	case p.twin == nil:
		return handover.TwinAbsent
	case !slices.ContainsFunc(p.parts, func(o part) bool { return held(o) }):
		return handover.TwinFree
	case slices.ContainsFunc(p.parts, func(o part) bool { return !held(o) }):
		return handover.TwinPartlyHeld
	case p.unacknowledged() != nil:
		return handover.TwinHeld
	}
	return handover.TwinPaused
}

// unacknowledged returns a part that does not report Paused=True, or nil.
func (p *pass) unacknowledged() *part {
	if n := slices.IndexFunc(p.parts, func(o part) bool { return o.paused != metav1.ConditionTrue }); n >= 0 {
		return &p.parts[n]
	}
	return nil
}

// twinUnseen keeps an object from being handed to controllers that are not running.
func (p *pass) twinUnseen() *finding {
	if o := p.unacknowledged(); o != nil {
		return awaited(conditions.TwinUnseen,
			"its %s does not report Paused, so nothing shows that a controller would take it over", o.noun)
	}
	return nil
}

func (p *pass) hold(o Object) {
	if !paused(o) {
		annotate(o, clusterv1.PausedAnnotation, "")
	}
	if !annotated(o, HeldAnnotation) {
		annotate(o, HeldAnnotation, p.own.GetResourceVersion())
	}
}

// mirrorAwake pauses a mirror that somebody has unpaused.
func (p *pass) mirrorAwake() (wrote bool) {
	if p.source() != authority.MachineAPI {
		return false
	}
	for _, part := range p.parts {
		wrote = p.edit(part.Object, func(o Object) {
			p.hold(o)
			annotate(o, PairAnnotation, p.MachineNamespace)
		}) || wrote
	}
	return wrote
}

// authoritySettling takes the steps that need no true copy, so that neither a cancellation
// nor a deletion waits for one.
func (p *pass) authoritySettling() bool {
	switch step := p.standing().Next(); step {
	case handover.UnpauseTwin:
		return p.unpause()
	case handover.FinishAtMachineAPI, handover.FinishAtClusterAPI:
		p.advance(step)
		return p.write(PatchStatus, p.own, p.next)
	}
	return false
}

// advance takes a step, and returns what the hand-over then waits for.
func (p *pass) advance(step handover.Step) *finding {
	s := p.standing()
	moving := awaited(conditions.Migrating, "authority is moving to %s", s.Target())
	switch step {
	case handover.Rest:
		if s.Requested == s.API || p.deleting() {
			return nil
		}
		return cmp.Or(p.trouble, p.obstacle)
	case handover.AwaitReady:
		return cmp.Or(p.trouble, p.obstacle,
			awaited(conditions.Migrating, "waiting for status.synchronizedAPI to be stored, which the CRD must allow"))
	case handover.Begin:
		// Recording where authority is now means that a later Paused=True is about this hand-over.
		authority.Verdict{API: s.API}.Record(p.want.api, p.want.conditions, p.Now)
		*p.want.api, *p.want.copied = authority.Migrating, machinev1.SynchronizedAPI(s.API)
		p.event(false, conditions.Migrating, moving.message)
	case handover.AwaitMachineAPI:
		return awaited(conditions.Migrating, "waiting for Machine API to finish its calls and report Paused")
	case handover.PauseTwin:
		return cmp.Or(p.pause(), moving)
	case handover.AwaitTwin:
		return awaited(conditions.TwinNotPaused, "its %s is annotated paused, and does not report Paused",
			p.unacknowledged().noun)
	case handover.Commit:
		p.seal()
		*p.want.copied = machinev1.ClusterAPISynchronized
	case handover.UnpauseTwin:
		p.unpause()
		return cmp.Or(p.trouble, moving)
	case handover.FinishAtMachineAPI:
		if s.Source() == authority.ClusterAPI {
			//plant:hand-back-stamp
			p.seal()
		}
		p.finish(authority.MachineAPI)
		return nil
	case handover.FinishAtClusterAPI:
		p.finish(authority.ClusterAPI)
		return nil
	}
	return moving
}

// pause stops Cluster API. A Paused=True that is left from before the last unpause would
// pass for the answer, so each part must first have reported that it runs.
func (p *pass) pause() *finding {
	for _, o := range p.parts {
		if !paused(o) && !p.clusterPaused() && o.paused != metav1.ConditionFalse {
			return awaited(
				conditions.TwinNotPaused,
				"its %s has not reported Paused=False since it was unpaused, so it cannot be trusted to report a pause",
				o.noun,
			)
		}
	}
	for _, o := range slices.Backward(p.parts) {
		p.edit(o.Object, func(to Object) {
			if !held(to) {
				annotate(to, HeldAnnotation, borrowed)
				p.hold(to)
			}
		})
	}
	return nil
}

func (p *pass) clusterPaused() bool {
	return p.Cluster != nil && ptr.Deref(p.Cluster.Spec.Paused, false)
}

// unpause leaves the twin until last, so that while it is held its other parts can still be remade.
func (p *pass) unpause() (wrote bool) {
	if p.incomplete {
		return false
	}
	for _, o := range p.parts {
		if held(o) {
			wrote = p.edit(o.Object, func(o Object) { unannotate(o, clusterv1.PausedAnnotation, HeldAnnotation) }) ||
				wrote
		}
	}
	return wrote
}

// seal comes before each write that turns the copying round. It stamps every part with
// the version of the Machine API object that the write is conditional on.
//
// A deposed leader, or a request that lands late, may be about to unpause or overwrite
// a part because of an earlier version. It read that part before that version, and so
// before the stamp, and now conflicts. If it came first, the stamp conflicts instead.
func (p *pass) seal() {
	for _, o := range p.parts {
		stamped := copyOf(o.Object)
		annotate(stamped, HeldAnnotation, p.own.GetResourceVersion())
		// Even one that changes nothing proves that the part is as it was read.
		p.plan.Writes = append(p.plan.Writes, Write{Patch, o.Object, stamped})
	}
}

func (p *pass) finish(at machinev1.MachineAuthority) {
	*p.want.copied, *p.want.generation = machinev1.SynchronizedAPI(at), 0
	authority.Verdict{API: at}.Record(p.want.api, p.want.conditions, p.Now)
	p.set(conditions.Unknown(conditions.Synchronized, conditions.AuthoritativeAPIChanged,
		"authority is now with "+string(at)))
	conditions.Remove(p.want.conditions, conditions.HandedOver)
	p.event(false, conditions.AuthoritativeAPIChanged, "Authority is now with "+string(at))
}
