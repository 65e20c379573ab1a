package sim

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	waitsExplained   = "Every wait names a rule that is in force"
	fairTurns        = "Sets take fair turns"
	heldWorkFinishes = "Held work finishes"

	// patience outlasts the poll by which a set notices what it does not watch, such as pods.
	patience = 35 * time.Second
)

// waits follows the sets that wait.
type waits struct {
	// moved is when each set last gained or lost a Machine.
	moved map[string]time.Duration
	// queueing has the sets that have said, ever since their last deletion, that they wait for a place.
	queueing map[string]*queueing
	judged   time.Duration
	// lifted is true once the script's holds have been lifted.
	lifted bool
}

type queueing struct {
	since   int
	machine string
	// passedBy counts the places that each other set has taken meanwhile.
	passedBy map[string]int
}

func newWaits() waits {
	return waits{moved: map[string]time.Duration{}, queueing: map[string]*queueing{}}
}

var (
	heldMachine = regexp.MustCompile(
		`Machine (\S+) is (?:due for replacement|beyond the set's replicas), and stays because (.*)`,
	)
	namedBudget = regexp.MustCompile(`^MachineDisruptionBudget (\S+) (.*)`)
)

// holdIn returns the Machine that a policy's condition says is held, and why.
func holdIn(p *policy, condition string) (machine, why string) {
	if c := meta.FindStatusCondition(p.Status.Conditions, condition); c != nil {
		if found := heldMachine.FindStringSubmatch(c.Message); found != nil {
			return found[1], found[2]
		}
	}
	return "", ""
}

func (d *disruptions) followPolicy(p *policy) {
	switch machine, why := holdIn(p, v1alpha1.UpToDate); {
	case !strings.Contains(why, " at once"):
		delete(d.queueing, p.Name)
	case d.queueing[p.Name] == nil:
		d.queueing[p.Name] = &queueing{d.w.tick(), machine, map[string]int{}}
	}
	if d.lifted && p.Status.Canary != "" {
		d.w.after(0, func() { promote(p.Name).do(d.w) })
	}
}

// judgeTurn lets a set take one place more than a budget has, while another waits for one. It may have been ahead
// in the queue, and may take the places that are to spare.
func (d *disruptions) judgeTurn(p period, r *removal) {
	w, set := d.w, setOf(r.machine)
	if !isPlanned(r.reason) {
		return
	}
	delete(d.queueing, set)
	if w.now < w.lastBlur+promptly {
		// A set that cannot act, or cannot say so, is not being passed over.
		return
	}
	for _, other := range w.api.Sets.Items {
		q := d.queueing[other.Name]
		if q == nil || q.since > w.actor.began || w.api.Machines.Find(q.machine) == nil {
			continue
		}
		waiting := w.api.Machines.Find(q.machine)
		reasons := p.last().reasonsToReplace(waiting, p.now)
		for _, b := range p.budgetsOf(waiting) {
			if b.Spec.MaxDisrupted == nil || !slices.Contains(r.admittedBy, b.Name) || len(reasons) == 0 ||
				!applies(b, reasons[0]) || p.last().limit(b) > 1 && len(p.last().disrupted(b))+1 < p.last().limit(b) {
				continue
			}
			if q.passedBy[set]++; q.passedBy[set] > p.last().limit(b)+1 {
				w.violate(
					fairTurns,
					fmt.Sprintf("%s takes the last place in budget %s for time number %d while %s waits",
						set, b.Name, q.passedBy[set], other.Name),
				)
			}
			break
		}
	}
}

func (d *disruptions) lately(length time.Duration) period {
	from := d.w.now - length
	n := sort.Search(len(d.history), func(n int) bool { return d.history[n].at >= from })
	return period{d.history[max(n-1, 0):], epoch.Add(from), d.w.time()}
}

// judgeWaits looks, every few seconds, at each set that Muster has had time and means to tell the truth about.
func (d *disruptions) judgeWaits() string {
	w := d.w
	if w.now < d.judged+pollInterval || w.now < w.lastBlur+patience {
		return ""
	}
	d.judged = w.now
	p := d.lately(patience)
	for _, m := range w.api.Machines.Items {
		if phaseOf(p.orNew(m)) == machinev1.PhaseFailed && d.dead(m) && m.DeletionTimestamp == nil {
			if why := d.budgetHolding(m); why != "" {
				return fmt.Sprintf("the instance of %s is dead, and it waits for a budget: %s", m.Name, why)
			}
		}
	}
	for _, set := range w.api.Sets.Items {
		if w.now > d.moved[set.Name]+patience {
			if wrong := d.unexplained(p, set.Name); wrong != "" {
				return wrong
			}
		}
	}
	return ""
}

// orNew returns a Machine as it was when the period began, or an empty one.
func (p period) orNew(m *machinev1.Machine) *machinev1.Machine {
	if then := p.snapshots[0].machines.Find(m.Name); then != nil {
		return then
	}
	return &machinev1.Machine{}
}

// budgetHolding returns a message of a policy's or a health check's that blames a budget for a Machine's wait, or "".
func (d *disruptions) budgetHolding(m *machinev1.Machine) string {
	if p := d.w.policies.Find(setOf(m)); p != nil {
		for _, c := range p.Status.Conditions {
			if machine, why := holdIn(p, c.Type); machine == m.Name && namedBudget.MatchString(why) {
				return why
			}
		}
	}
	blames := regexp.MustCompile(`\b` + m.Name + `\b[^;]*MachineDisruptionBudget`)
	for _, c := range d.w.health.checks.Items {
		if held := conditions.Get(c.Status.Conditions, conditions.RemediationHeld); blames.MatchString(held.Message) {
			return held.Message
		}
	}
	return ""
}

// unexplained judges a set that has stood still throughout a period.
func (d *disruptions) unexplained(p period, set string) string {
	members := p.last().members(set)
	due := slices.IndexFunc(members, func(m *machinev1.Machine) bool {
		return p.throughout(func(s *snapshot) bool {
			then := s.machines.Find(m.Name)
			// A time early enough that no Machine counts which may not have expired yet.
			return hasJoined(then) && len(s.reasonsToReplace(then, p.from.Add(-longestMaxAge/5))) > 0
		})
	})
	if due < 0 {
		return ""
	}
	policy := d.w.policies.Find(set)
	c := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.UpToDate)
	if c == nil || c.Status != metav1.ConditionFalse {
		return fmt.Sprintf("%s is due, and its policy does not say so", members[due].Name)
	}
	troubled := p.ever(func(s *snapshot) bool {
		return slices.ContainsFunc(s.machines.Items, func(m *machinev1.Machine) bool {
			return setOf(m) == set && (!s.inService(m) || isWarned(s, m) || d.dead(m))
		})
	})
	var explained bool
	switch machine, why := holdIn(policy, v1alpha1.UpToDate); {
	case machine != "":
		explained = inForce(p, machine, why)
	case c.Reason == v1alpha1.ReasonRolloutPaused:
		explained = policy.Spec.Rollout.PauseAfter > 0 && policy.Status.Canary != ""
	default:
		// Something that has changed lately may have ended a wait, and the set may be about to act.
		explained = troubled || c.LastTransitionTime.After(p.now.Add(-promptly))
	}
	if !explained {
		return fmt.Sprintf("%s is due, %s has stood still for %s, and says %s: %s", members[due].Name, set, patience,
			c.Reason, c.Message)
	}
	return ""
}

// inForce reports whether the rule that a message names has held a Machine at some time in a period.
func inForce(p period, machine, why string) bool {
	return p.ever(func(s *snapshot) bool {
		found := namedBudget.FindStringSubmatch(why)
		switch {
		case strings.HasPrefix(why, "deletions are frozen"):
			return s.frozen(p.now.Add(-promptly))
		case strings.Contains(why, "do-not-disrupt"):
			return slices.ContainsFunc([]bearer{onItself, onNode, onPod}, func(on bearer) bool {
				return s.protected(machine, on, p.now.Add(-promptly))
			})
		case found == nil:
			return false
		}
		b, m := s.budgets.Find(found[1]), s.machines.Find(machine)
		switch rule := found[2]; {
		case b == nil || m == nil || !covers(b, m):
			return false
		case isInvalid(b):
			return strings.HasPrefix(rule, "is invalid")
		case strings.HasPrefix(rule, "has no window open"):
			earlier := p.now.Add(-pollInterval)
			return !openBetween(b, p.now, p.now) || !openBetween(b, earlier, earlier)
		case strings.HasPrefix(rule, "disrupts one zone"):
			return b.Spec.OneZoneAtATime
		case rule == "allows no disruption":
			return allowsNone(b)
		default:
			return b.Spec.MaxDisrupted != nil && strings.Contains(rule, " at once")
		}
	})
}

// lift ends the holds that would last. Limits and zones stay, so the held work must finish under them.
func (d *disruptions) lift() {
	w := d.w
	d.lifted = true
	unfreezeDeletions.do(w)
	unprotectAll.do(w)
	for _, b := range w.budgets.Items {
		edit(w.budgets, b.Name, func(b *budget) {
			if b.Spec.Windows = nil; allowsNone(b) {
				b.Spec.MaxDisrupted = nil
			}
		})
	}
	for _, p := range w.policies.Items {
		promote(p.Name).do(w)
		edit(w.policies, p.Name, func(p *policy) {
			if p.Spec.Rollout != nil {
				// A set with a maxAge never comes to rest.
				p.Spec.Rollout.MaxAge = ""
			}
		})
	}
	// A Machine that nothing repairs would take a budget's place for good.
	w.after(w.lastFault-w.now, func() {
		for _, m := range w.api.Machines.Items {
			if w.instanceOf(m) != nil && d.dead(m) {
				remove(w.api.Machines, m.Name)
			}
		}
	})
}

func (d *disruptions) unfinished() string {
	w, s := d.w, d.latest()
	for _, m := range w.api.Machines.Items {
		if reasons := s.reasonsToReplace(m, w.time()); len(reasons) > 0 {
			return fmt.Sprintf("%s is still due for %s", m.Name, reasons[0])
		}
	}
	for _, set := range w.api.Sets.Items {
		status := w.policies.Find(set.Name).Status
		if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Ready) || status.Surge != 0 {
			return fmt.Sprintf("the policy of %s has a surge of %d, and says %v", set.Name, status.Surge,
				meta.FindStatusCondition(status.Conditions, v1alpha1.Ready))
		}
		if len(status.Shortages) > 0 {
			return fmt.Sprintf("the policy of %s remembers a shortage", set.Name)
		}
	}
	for _, turn := range disruptionrules.Decode(namespace, s.ledger).Ledger.Turns {
		return turn.Set + " still has a turn"
	}
	return ""
}
