package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// Probation is how long a new Machine must work for its failure not to count
// against its template.
const Probation = 10 * time.Minute

// follows reports whether the Machine replaces one of the streak's latest round.
func (p *patient) follows(s disruptionrules.Streak) bool {
	return s.Newest.Before(&p.machine.CreationTimestamp)
}

// Delay returns how long to back off after that many rounds of failed replacements.
func (c HealthConfig) Delay(rounds int) time.Duration {
	delay := c.Backoff
	for ; rounds > 1 && delay < c.MaxBackoff; rounds-- {
		delay *= 2
	}
	return min(delay, c.MaxBackoff)
}

// failedEarly reports whether to delete the Machine would probably bring another like it.
func (c candidate) failedEarly() bool {
	return c.method == ByDeletion &&
		(!mapi.HasJoined(c.machine, c.node) ||
			!c.doomed() && !c.since.IsZero() && c.since.Before(c.machine.CreationTimestamp.Add(Probation)))
}

func backingOff(t *triage, c candidate) *hold {
	s, ok := t.streaks[c.owner()]
	if !ok || !c.failedEarly() || !c.follows(s) {
		return nil
	}
	until := sched.Later(c.deadline,
		sched.Later(c.since, c.machine.CreationTimestamp.Time)).Add(t.Config.Delay(s.Rounds))
	if t.due(until) {
		return nil
	}
	return &hold{conditions.BackingOff,
		fmt.Sprintf("it failed like the Machines before it, and stays until %s: %s", conditions.Time(until), c.cause)}
}

func (t *triage) extendStreak(c candidate) {
	owner := c.owner()
	s, ok := t.streaks[owner]
	if !c.failedEarly() || ok && !c.follows(s) {
		return
	}
	s.Rounds, s.Template, s.Cause = s.Rounds+1, t.templateOf(owner), conditions.Clip(c.machine.Name+": "+c.cause)
	for _, p := range t.ownedBy(owner) {
		if p.follows(s) {
			s.Newest = p.machine.CreationTimestamp
		}
	}
	if set := t.sets[owner]; set != nil && t.hasReplicas(set) &&
		metav1.HasAnnotation(c.machine.ObjectMeta, template.Annotation) {
		s.Surge = t.Now.UTC()
	}
	t.streaks[owner] = s
}

// endStreaks forgets those whose template has changed, whose replacement works, or
// whose owner wants nothing more. Without a health check nothing would ever end one.
func (t *triage) endStreaks() {
	maps.DeleteFunc(t.streaks, func(owner types.UID, s disruptionrules.Streak) bool {
		owned := t.ownedBy(owner)
		if len(t.checks) == 0 || s.Template != t.templateOf(owner) ||
			slices.ContainsFunc(owned, func(p *patient) bool { return p.follows(s) && p.well() }) {
			return true
		}
		set := t.sets[owner]
		if set == nil {
			return len(owned) == 0
		}
		// Between a deletion and its replacement the set is short, not well.
		return t.hasReplicas(set) && (s.Surge.IsZero() ||
			!slices.ContainsFunc(owned, func(p *patient) bool { return !p.well() }) && t.due(s.Surge.Add(Probation)))
	})
}

func (t *triage) hasReplicas(set *machinev1.MachineSet) bool {
	return len(slices.DeleteFunc(t.ownedBy(set.UID), func(p *patient) bool { return !p.well() })) >= mapi.Replicas(set)
}

// templateOf is empty for an owner that is not a MachineSet.
func (t *triage) templateOf(owner types.UID) string {
	set := t.sets[owner]
	if set == nil {
		return ""
	}
	return template.Fingerprint(set.Spec.Template)
}

func (t *triage) ownedBy(owner types.UID) []*patient {
	return slices.DeleteFunc(slices.Clone(t.patients), func(p *patient) bool { return p.owner() != owner })
}

func (p *patient) owner() types.UID {
	if ref := metav1.GetControllerOfNoCopy(p.machine); ref != nil {
		return ref.UID
	}
	return ""
}
