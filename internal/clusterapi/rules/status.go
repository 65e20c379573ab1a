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

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// recheck is how soon a trouble is looked at again, for not every cure is watched.
	recheck = 10 * time.Second
	// recount is the same for a hand-over that waits for other pairs.
	recount = time.Second
)

// conclude follows rules that found nothing to write, so the copy is as true as it
// can be. It takes the hand-over's next step, and says where things stand. The
// argument is the twin's readiness, if there is a twin.
func (p *pass) conclude(twinReady func() machinev1.Condition) Plan {
	p.trouble = cmp.Or(p.trouble, p.noUserData)
	if p.Refusal != nil {
		p.plan, p.trouble, p.unavailable = Plan{}, p.refused(), false
	}
	if p.unavailable && !p.stored.asks() && !paired(p.own) {
		conditions.Remove(p.want.conditions, conditions.Synchronized)
		conditions.Remove(p.want.conditions, conditions.HandedOver)
		p.write(PatchStatus, p.own, p.next)
		return p.plan
	}
	s := p.standing()
	s.Ready = s.Twin == handover.TwinAbsent && s.Source() == authority.ClusterAPI ||
		p.twin != nil && p.trouble == nil && p.obstacle == nil && string(s.Copied) == string(s.Source())
	step := s.Next()
	if cancelled := s.Source() == authority.MachineAPI &&
		(s.Requested == authority.MachineAPI || p.deleting()); p.Refusal != nil && !cancelled {
		// To begin, and go back at each refusal, would never end.
		step = handover.Rest
	}
	p.writeSynchronized(s.Source())
	if s.API == authority.ClusterAPI && s.LetGo {
		p.writeReady(twinReady)
	}
	p.writeHandedOver(p.advance(step))
	p.write(PatchStatus, p.own, p.next)
	return p.plan
}

func (p *pass) set(c machinev1.Condition) (changed bool) {
	return conditions.Set(p.want.conditions, c, p.Now)
}

func (p *pass) writeSynchronized(source machinev1.MachineAuthority) {
	if t := p.trouble; t != nil {
		c := conditions.False(conditions.Synchronized, t.reason, t.message)
		c.Severity = machinev1.ConditionSeverityError
		if p.set(c) && p.stored.asks() {
			p.event(true, t.reason, t.message)
		}
		if p.Covers(p.own.GetNamespace()) && (p.stored.asks() || t.reason == conditions.TwinConflict) {
			p.plan.Requeue = recheck
		}
		return
	}
	if p.twin == nil || p.deleting() && source == authority.MachineAPI {
		return
	}
	from := p.own
	if source == authority.ClusterAPI {
		from = p.twin
	}
	// The schema lets it drop only as a migration ends.
	*p.want.copied, *p.want.generation = machinev1.SynchronizedAPI(source), max(*p.want.generation,
		from.GetGeneration())
	if p.Undrained {
		p.warnings = append(
			p.warnings,
			"Cluster API neither drains nor deletes Nodes while its Cluster has no Machine labelled cluster.x-k8s.io/control-plane",
		)
	}
	warnings := strings.Join(p.warnings, "; ")
	if p.set(conditions.True(conditions.Synchronized, conditions.ResourceSynchronized, warnings)) && warnings != "" &&
		p.stored.asks() {
		p.event(true, "ConversionWarning", warnings)
	}
}

func (p *pass) writeHandedOver(w *finding) {
	switch {
	case w == nil:
		conditions.Remove(p.want.conditions, conditions.HandedOver)
	case w.routine:
		p.set(conditions.NotYet(conditions.HandedOver, w.reason, w.message))
	case p.set(conditions.False(conditions.HandedOver, w.reason, w.message)) && w != p.trouble:
		p.event(true, w.reason, w.message)
	}
	if w != nil && w.reason == conditions.MembersNotMirrored {
		p.plan.Requeue = recount
	}
}

func (p *pass) writeReady(twinReady func() machinev1.Condition) {
	switch {
	case p.twin == nil && p.trouble != nil:
		p.set(conditions.Unknown(conditions.Ready, p.trouble.reason, p.trouble.message))
	case p.twin == nil:
		p.set(conditions.Unknown(conditions.Ready, conditions.NotAuthoritative, "it has no twin in Cluster API"))
	case p.clusterPaused():
		p.set(conditions.False(conditions.Ready, conditions.TwinPaused,
			fmt.Sprintf("Cluster %s/%s is paused", p.Namespace, p.Cluster.Name)))
	case paused(p.twin) && !held(p.twin):
		p.set(conditions.False(conditions.Ready, conditions.TwinPaused, "somebody has paused its twin"))
	default:
		p.set(twinReady())
	}
}

// refused words the write that the API server turned away.
func (p *pass) refused() *finding {
	o, reason := p.Refusal.Subject(), p.kind.update
	switch o.(type) {
	case *corev1.Secret:
		reason = conditions.UserDataMissing
	case *convert.Infra:
		reason = p.kind.updateInfra
	case *machinev1.Machine, *machinev1.MachineSet:
		reason = p.kind.updateOwn
	default:
		if p.Refusal.Verb == Create {
			reason = p.kind.create
		}
	}
	return found(reason, "cannot write %s/%s: %v", o.GetNamespace(), o.GetName(), p.Refusal.Cause)
}

func conditionOf(list []metav1.Condition, t string) metav1.Condition {
	if c := meta.FindStatusCondition(list, t); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// quoting appends what Cluster API says in the first of some conditions that says anything.
func quoting(message string, list []metav1.Condition, types ...string) string {
	for _, t := range types {
		if said := conditionOf(list, t).Message; said != "" {
			lines := strings.Split(said, "\n")
			for n, line := range lines {
				lines[n] = strings.TrimLeft(line, " *")
			}
			return message + ": " + strings.ReplaceAll(strings.Join(lines, "; "), ":; ", ": ")
		}
	}
	return message
}
