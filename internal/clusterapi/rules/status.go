package rules

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// syncFailureRetry is how soon a failure to copy is looked at again. Not everything that cures one is watched.
	syncFailureRetry = 10 * time.Second
	// membersRetry is how soon a set's hand-over counts the members again while it waits for their twins.
	membersRetry = time.Second
)

// conclude runs when no rule had anything to write, so the mirror is as accurate as it can be. It
// takes the hand-over's next step and plans the status. twinReady is called only if there is a twin.
func (p *pass) conclude(twinReady func() machinev1.Condition) Plan {
	p.syncFailure = cmp.Or(p.syncFailure, p.userDataFailure)
	if p.RefusedWrite != nil {
		// The rules have planned the refused write again, so their plan is dropped.
		p.plan = Plan{}
		p.syncFailure = p.writeRefused()
		p.mirroringUnavailable = false
	}
	if p.mirroringUnavailable && !p.stored.involvesClusterAPI() && !paired(p.object) {
		conditions.Remove(p.want.conditions, conditions.Synchronized)
		conditions.Remove(p.want.conditions, conditions.HandedOver)
		p.write(PatchStatus, p.object, p.next)
		return p.plan
	}
	s := p.state()
	step := p.nextStep(s)
	p.setSynchronized(s.Source())
	if s.Current == authority.ClusterAPI && s.MachineAPIPaused {
		p.setReady(twinReady)
	}
	p.setHandedOver(p.takeStep(step))
	p.write(PatchStatus, p.object, p.next)
	return p.plan
}

func (p *pass) nextStep(s handover.State) handover.Step {
	handOverUnwanted := s.Requested == authority.MachineAPI || p.eitherDeleted()
	cancelled := s.Source() == authority.MachineAPI && handOverUnwanted
	if p.RefusedWrite != nil && !cancelled {
		// A hand-over that was undone at each refusal would begin again, without end.
		return handover.Idle
	}
	nothingToTakeOver := s.Source() == authority.ClusterAPI && s.Twin == handover.TwinAbsent
	mirrorAccurate := p.twin != nil && p.syncFailure == nil && string(s.Synchronized) == string(s.Source())
	otherAPICanTakeOver := mirrorAccurate && p.handOverWait == nil
	s.Ready = nothingToTakeOver || otherAPICanTakeOver
	return s.Next()
}

func (p *pass) setCondition(c machinev1.Condition) (changed bool) {
	return conditions.Set(p.want.conditions, c, p.Now)
}

func (p *pass) setSynchronized(source machinev1.MachineAuthority) {
	if p.syncFailure != nil {
		p.setNotSynchronized(p.syncFailure)
		return
	}
	mirrorBeingRemoved := p.eitherDeleted() && source == authority.MachineAPI
	if p.twin == nil || mirrorBeingRemoved {
		return
	}
	from := p.object
	if source == authority.ClusterAPI {
		from = p.twin
	}
	*p.want.synchronized = machinev1.SynchronizedAPI(source)
	// The CRD lets synchronizedGeneration go down only when a hand-over ends.
	*p.want.generation = max(*p.want.generation, from.GetGeneration())
	if p.NoControlPlane {
		p.warnings = append(p.warnings, "Cluster API neither drains nor deletes Nodes "+
			"while its Cluster has no Machine labelled cluster.x-k8s.io/control-plane")
	}
	warnings := strings.Join(p.warnings, "; ")
	changed := p.setCondition(conditions.True(conditions.Synchronized, conditions.ResourceSynchronized, warnings))
	if changed && warnings != "" && p.stored.involvesClusterAPI() {
		p.event(true, "ConversionWarning", warnings)
	}
}

func (p *pass) setNotSynchronized(failure *wait) {
	c := conditions.False(conditions.Synchronized, failure.reason, failure.message)
	c.Severity = machinev1.ConditionSeverityError
	changed := p.setCondition(c)
	if changed && p.stored.involvesClusterAPI() {
		p.event(true, failure.reason, failure.message)
	}
	needsRetry := p.stored.involvesClusterAPI() || failure.reason == conditions.TwinConflict
	if needsRetry && p.Covers(p.object.GetNamespace()) {
		p.plan.Requeue = syncFailureRetry
	}
}

func (p *pass) setHandedOver(w *wait) {
	switch {
	case w == nil:
		conditions.Remove(p.want.conditions, conditions.HandedOver)
		return
	case w.routine:
		p.setCondition(conditions.NotYet(conditions.HandedOver, w.reason, w.message))
	default:
		changed := p.setCondition(conditions.False(conditions.HandedOver, w.reason, w.message))
		// A syncFailure gets its event from setNotSynchronized.
		if changed && w != p.syncFailure {
			p.event(true, w.reason, w.message)
		}
	}
	if w.reason == conditions.MembersNotMirrored {
		p.plan.Requeue = membersRetry
	}
}

func (p *pass) setReady(twinReady func() machinev1.Condition) {
	var c machinev1.Condition
	switch {
	case p.twin == nil && p.syncFailure != nil:
		c = conditions.Unknown(conditions.Ready, p.syncFailure.reason, p.syncFailure.message)
	case p.twin == nil:
		c = conditions.Unknown(conditions.Ready, conditions.NotAuthoritative, "it has no twin in Cluster API")
	case p.clusterPaused():
		message := fmt.Sprintf("Cluster %s/%s is paused", p.Namespace, p.Cluster.Name)
		c = conditions.False(conditions.Ready, conditions.TwinPaused, message)
	case paused(p.twin) && !pausedByMuster(p.twin):
		c = conditions.False(conditions.Ready, conditions.TwinPaused, "somebody has paused its twin")
	default:
		c = twinReady()
	}
	p.setCondition(c)
}

// writeRefused describes the write that the API server refused.
func (p *pass) writeRefused() *wait {
	o := p.RefusedWrite.Target()
	reason := p.kind.updateTwin
	switch o.(type) {
	case *corev1.Secret:
		reason = conditions.UserDataMissing
	case *convert.Infra:
		reason = p.kind.updateInfra
	case *machinev1.Machine, *machinev1.MachineSet:
		reason = p.kind.updateObject
	default:
		if p.RefusedWrite.Verb == Create {
			reason = p.kind.createTwin
		}
	}
	return blockedBy(reason, "cannot write %s/%s: %v", o.GetNamespace(), o.GetName(), p.RefusedWrite.Cause)
}

// conditionOf returns a Cluster API condition, or the zero condition.
func conditionOf(list []metav1.Condition, t string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(list, t), metav1.Condition{})
}

// withDetail appends, on one line, the message of the first of the named Cluster API conditions that has one.
func withDetail(message string, list []metav1.Condition, conditionTypes ...string) string {
	for _, t := range conditionTypes {
		if detail := conditionOf(list, t).Message; detail != "" {
			lines := strings.Split(detail, "\n")
			for n, line := range lines {
				lines[n] = strings.TrimLeft(line, " *")
			}
			return message + ": " + strings.ReplaceAll(strings.Join(lines, "; "), ":; ", ": ")
		}
	}
	return message
}
