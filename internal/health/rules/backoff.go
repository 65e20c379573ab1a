package rules

import (
	"fmt"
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

// probation is how long a new Machine must work before a failure no longer counts against its template.
const probation = 10 * time.Minute

// BackoffAfter returns how long to back off after that many rounds of failed replacements.
func (c Config) BackoffAfter(rounds int) time.Duration {
	delay := c.Backoff
	for ; rounds > 1 && delay < c.MaxBackoff; rounds-- {
		delay *= 2
	}
	return min(delay, c.MaxBackoff)
}

// isReplacement reports whether the Machine replaces one that failed in the back-off's latest round.
func (t *target) isReplacement(b disruptionrules.Backoff) bool {
	return b.Newest.Before(&t.machine.CreationTimestamp)
}

// failedEarly reports whether the Machine failed so soon that its replacement would probably fail too.
func (c candidate) failedEarly() bool {
	switch {
	case c.method != ByDeletion:
		return false
	case !mapi.HasJoined(c.machine, c.node):
		return true
	}
	return !c.instanceLost() && !c.since.IsZero() && c.since.Before(c.machine.CreationTimestamp.Add(probation))
}

func backingOff(p *pass, c candidate) *Wait {
	b, found := p.gate.Backoff(c.owner())
	if !found || !c.failedEarly() || !c.isReplacement(b) {
		return nil
	}
	due := sched.Later(c.deadline, sched.Later(c.since, c.machine.CreationTimestamp.Time))
	until := due.Add(p.Config.BackoffAfter(b.Rounds))
	message := fmt.Sprintf("it failed like the Machines before it, and stays until %s: %s",
		conditions.Time(until), c.cause)
	return p.waitUntil(until, conditions.BackingOff, message)
}

// extendBackoff counts another round if the candidate is the first of a new round to fail early.
func (p *pass) extendBackoff(c candidate) {
	owner := c.owner()
	b, found := p.gate.Backoff(owner)
	roundCounted := found && !c.isReplacement(b)
	if !c.failedEarly() || roundCounted {
		return
	}
	b.Rounds++
	b.Template = p.templateOf(owner)
	b.Cause = conditions.Clip(c.machine.Name + ": " + c.cause)
	for _, t := range p.ownedBy(owner) {
		if t.isReplacement(b) {
			b.Newest = t.machine.CreationTimestamp
		}
	}
	madeByPolicy := metav1.HasAnnotation(c.machine.ObjectMeta, template.Annotation)
	if set := p.sets[owner]; set != nil && madeByPolicy && p.hasHealthyReplicas(set) {
		b.Surge = p.Now.UTC()
	}
	p.gate.SetBackoff(owner, b)
}

// endBackoffs forgets the back-offs that have ended, and asks for a pass when another will.
func (p *pass) endBackoffs() {
	for owner, b := range p.gate.Backoffs() {
		switch at, ends := p.backoffEnd(owner, b); {
		case !ends:
		case p.reached(at):
			p.gate.EndBackoff(owner)
		default:
			p.requeueAt(at)
		}
	}
}

// backoffEnd returns when a back-off ends, if it ends with no further change in the namespace.
// A back-off ends when the template changes, when a replacement is healthy, or when the owner
// wants no more Machines. It also ends with the last health check, because nothing else would end it.
func (p *pass) backoffEnd(owner types.UID, b disruptionrules.Backoff) (at time.Time, ends bool) {
	owned := p.ownedBy(owner)
	replaced := slices.ContainsFunc(owned, func(t *target) bool { return t.isReplacement(b) && t.healthy() })
	switch set := p.sets[owner]; {
	case len(p.checks) == 0 || b.Template != p.templateOf(owner) || replaced:
		return p.Now, true
	case set == nil:
		return p.Now, len(owned) == 0
	case !p.hasHealthyReplicas(set):
		// Between a deletion and its replacement no Machine is unhealthy, but one is missing.
		return time.Time{}, false
	case b.Surge.IsZero():
		return p.Now, true
	}
	return b.Surge.Add(probation), !slices.ContainsFunc(owned, isUnhealthy)
}

func isUnhealthy(t *target) bool { return !t.healthy() }

func (p *pass) hasHealthyReplicas(set *machinev1.MachineSet) bool {
	return len(slices.DeleteFunc(p.ownedBy(set.UID), isUnhealthy)) >= mapi.Replicas(set)
}

// templateOf returns the fingerprint of the owner's template, or "" if the owner is not a MachineSet.
func (p *pass) templateOf(owner types.UID) string {
	set := p.sets[owner]
	if set == nil {
		return ""
	}
	return template.Fingerprint(set.Spec.Template)
}

func (p *pass) ownedBy(owner types.UID) []*target {
	return slices.DeleteFunc(slices.Clone(p.targets), func(t *target) bool { return t.owner() != owner })
}

func (t *target) owner() types.UID { return disruptionrules.OwnerOf(t.machine) }
