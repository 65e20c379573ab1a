package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

const (
	holdsKept    = "Nothing that is held is deleted"
	withinBudget = "A budget is never exceeded"
	surgeFirst   = "Planned work goes surge first"
	canaryPauses = "A canary pauses its rollout"
	noIdleSurge  = "No surge is started to stand idle"
)

// disruptions judges each deletion and creation that Muster makes in a fleet of several sets.
type disruptions struct {
	w       *world
	history []*snapshot
	// removals are the deletions that Muster has originated, by Machine.
	removals map[string]*removal
	// actors are the tasks that have changed each set's Machines or its policy.
	actors map[string]*recounts
	// canaries are the Machines that each set has made of its current template, while it had others.
	canaries map[string][]string
	waits
}

// A removal is a deletion that Muster originated.
type removal struct {
	machine *machinev1.Machine
	reason  reason
	by      *task
	// coveredBy names the budgets that selected the Machine, and admittedBy those that had to have a place for it.
	coveredBy, admittedBy []string
}

func watchDisruptions(w *world) {
	d := &disruptions{
		w: w, history: []*snapshot{{}}, removals: map[string]*removal{}, actors: map[string]*recounts{},
		canaries: map[string][]string{}, waits: newWaits(),
	}
	w.disruptions = d
	w.api.Machines.Watch(d.machineChanged)
	w.api.Sets.Watch(d.setChanged)
	w.policies.Watch(func(c policyChange) {
		d.noteActor(c.Object().Name)
		d.record()
		d.followPolicy(c.New)
	})
	w.api.Nodes.Watch(func(nodeChange) { d.record() })
	w.api.Pods.Watch(func(apimodel.Change[*corev1.Pod]) { d.record() })
	w.budgets.Watch(func(apimodel.Change[*budget]) { d.record() })
	w.ledgers.Watch(func(apimodel.Change[*corev1.ConfigMap]) { d.record() })
	w.checks = append(w.checks, checks{name: waitsExplained, always: d.judgeWaits},
		checks{name: heldWorkFinishes, atRest: d.unfinished})
}

func (d *disruptions) latest() *snapshot { return d.history[len(d.history)-1] }

// record takes a snapshot, which the caller may still amend.
func (d *disruptions) record() *snapshot {
	w, last := d.w, d.latest()
	s := &snapshot{
		tick: w.tick(), at: w.now, machines: w.api.Machines.Table, nodes: w.api.Nodes.Table, pods: w.api.Pods.Table,
		sets: w.api.Sets.Table, policies: w.policies.Table, budgets: w.budgets.Table,
		ledger: w.ledgers.Find(disruptionrules.LedgerName),
	}
	s.unwanted = s.withinSurplus(last.unwanted)
	for _, r := range last.unreplaced {
		if s.machines.Find(r.machine.Name) != nil || s.lacks(setOf(r.machine)) > 0 {
			s.unreplaced = append(s.unreplaced, r)
		}
	}
	d.history = append(d.history, s)
	return s
}

// withinSurplus returns counts by set, none larger than the number of Machines that its set has beyond its replicas.
func (s *snapshot) withinSurplus(counts map[string]int) map[string]int {
	within := map[string]int{}
	for set, n := range counts {
		if n = min(n, len(s.members(set))-s.replicas(set)); n > 0 {
			within[set] = n
		}
	}
	return within
}

// pass returns the period since the running task began, which is when it made its first uncached read.
func (d *disruptions) pass() period {
	t := d.w.actor
	n := sort.Search(len(d.history), func(n int) bool { return d.history[n].tick > t.began })
	return period{d.history[n-1:], epoch.Add(t.beganAt), d.w.time()}
}

func (d *disruptions) noteActor(set string) {
	if d.actors[set] == nil {
		d.actors[set] = &recounts{}
	}
	if d.w.actor != nil {
		d.actors[set].add(d.w)
	}
}

func (d *disruptions) setChanged(c setChange) {
	s, name := d.record(), c.Object().Name
	if c.Old == nil || c.New == nil {
		return
	}
	if *c.New.Spec.Replicas < *c.Old.Spec.Replicas {
		s.unwanted[name] = len(s.members(name)) - s.replicas(name)
	}
	if templateOf(c.New) != templateOf(c.Old) {
		delete(d.canaries, name)
	}
}

func (d *disruptions) machineChanged(c machineChange) {
	set := setOf(c.Object())
	created := c.Old == nil
	deleted := !created && c.Old.DeletionTimestamp == nil && (c.New == nil || c.New.DeletionTimestamp != nil)
	if created || deleted {
		d.noteActor(set)
	}
	if created || deleted || c.New == nil {
		d.moved[set] = d.w.now
	}
	switch {
	case d.w.actor != nil && created:
		d.judgeCreation(c.New)
	case d.w.actor != nil && deleted:
		d.judgeSetsDeletion(c.Old)
	default:
		d.record()
	}
}

// judgeSetsDeletion takes any deletion for Muster's own, unless the set has a surplus that has another cause.
func (d *disruptions) judgeSetsDeletion(m *machinev1.Machine) {
	p, set := d.pass(), setOf(m)
	cause := m.Annotations[machinesetrules.ReplacedAnnotation]
	// The annotation may be left from an attempt that failed, but then this pass has not written it.
	if cause == "" || !slices.Contains(d.w.actor.patched, m.Name) {
		if p.ever(func(s *snapshot) bool { return s.unwanted[set] > 0 }) {
			d.record().unwanted[set] = p.last().unwanted[set] - 1
			return
		}
		cause = string(disruptionrules.Surge)
	}
	r := reason(cause)
	switch disruptionrules.Cause(cause) {
	case disruptionrules.Surge:
		r = v1alpha1.ForRollout
	case disruptionrules.Failure:
		r = v1alpha1.ForRepair
	case disruptionrules.Rollout, disruptionrules.Replace, disruptionrules.MaxAge, disruptionrules.Evacuation:
		if !slices.Contains(d.reasonsToReplace(p, m), r) {
			d.w.violate(holdsKept, fmt.Sprintf("%s is deleted for %s, which is not so", m.Name, r))
		}
	default:
	}
	if isPlanned(r) {
		d.w.violate(surgeFirst, d.judgeAvailability(p, m, r))
		d.w.violate(canaryPauses, d.judgeCanary(p, set, p.fewestReplicas(set)-len(p.last().members(set))+1))
	}
	d.judgeDeletion(m, r)
}

func (d *disruptions) reasonsToReplace(p period, m *machinev1.Machine) (reasons []reason) {
	for _, s := range p.snapshots {
		if then := s.machines.Find(m.Name); then != nil {
			reasons = append(reasons, s.reasonsToReplace(then, p.now)...)
		}
	}
	return reasons
}

// judgeDeletion judges a deletion that Muster originates. The history does not have it yet.
func (d *disruptions) judgeDeletion(m *machinev1.Machine, why reason) {
	p := d.pass()
	r := &removal{machine: m, reason: why, by: d.w.actor}
	if hold := d.lastingHold(p, m, why); hold != "" {
		d.w.violate(holdsKept, fmt.Sprintf("%s is deleted for %s, although %s", m.Name, why, hold))
	}
	for _, b := range p.budgetsOf(m) {
		r.coveredBy = append(r.coveredBy, b.Name)
		if d.disrupts(p, m) && !isInvalid(b) && applies(b, why) {
			d.w.violate(withinBudget, d.judgePlace(p, r, b))
		}
	}
	d.judgeTurn(p, r)
	d.removals[m.Name] = r
	short := d.others(p, m, func(s *snapshot, other *machinev1.Machine) bool {
		return hasJoined(other) || s.node(other) != nil
	}) < p.fewestReplicas(setOf(m))
	if s := d.record(); short && hasJoined(p.snapshots[0].machines.Find(m.Name)) {
		s.unreplaced = append(s.unreplaced, r)
	}
}

// dead reports whether the cloud has ended or reclaimed a Machine's instance.
func (d *disruptions) dead(m *machinev1.Machine) bool {
	i := d.w.instanceOf(m)
	return i == nil || d.w.cloud.state(i) != cloudsim.Running && d.w.cloud.state(i) != cloudsim.Pending
}

// disrupts reports whether a Machine's deletion could end pods, which is all that budgets care about.
func (d *disruptions) disrupts(p period, m *machinev1.Machine) bool {
	return hasJoined(p.snapshots[0].machines.Find(m.Name)) && !d.dead(m)
}

// lastingHold returns what has held a Machine throughout a period, whatever other Machines did, or "".
func (d *disruptions) lastingHold(p period, m *machinev1.Machine, why reason) string {
	if p.throughout(func(s *snapshot) bool { return s.frozen(p.now) }) {
		return "deletions are frozen"
	}
	for _, on := range []bearer{onItself, onNode, onPod} {
		counts := on == onItself || why != v1alpha1.ForRepair && !d.dead(m)
		if counts && p.throughout(func(s *snapshot) bool { return s.protected(m.Name, on, p.now) }) {
			return "it is protected on " + string(on)
		}
	}
	if !d.disrupts(p, m) {
		return ""
	}
	for _, b := range p.budgetsOf(m) {
		switch {
		case isInvalid(b):
			if isPlanned(why) {
				return "budget " + b.Name + " is invalid"
			}
		case !applies(b, why):
		case allowsNone(b):
			return "budget " + b.Name + " allows none"
		case why != v1alpha1.ForRebalance && !openBetween(b, p.from, p.now):
			return "budget " + b.Name + " has no open window"
		}
	}
	return ""
}

// judgePlace counts what was disrupted throughout the pass. It also counts every other deletion that needed a place
// in the budget, however lately that was made and by whichever leader.
func (d *disruptions) judgePlace(p period, r *removal, b *budget) string {
	m, taken := r.machine, p.last().disrupted(b)
	healthy := p.throughout(func(s *snapshot) bool { return s.inService(s.machines.Find(m.Name)) })
	if healthy {
		r.admittedBy = append(r.admittedBy, b.Name)
	}
	for _, s := range p.snapshots {
		then := s.disrupted(b)
		maps.DeleteFunc(taken, func(name string, _ counted) bool {
			if other := d.removals[name]; other != nil && slices.Contains(other.admittedBy, b.Name) {
				return false
			}
			// A Machine that is down may go although others are down too.
			was, found := then[name]
			return name == m.Name || !found || was.down && !healthy
		})
	}
	names := slices.Sorted(maps.Keys(taken))
	if b.Spec.MaxDisrupted != nil {
		if limit := p.most(func(s *snapshot) int { return s.limit(b) }); len(taken) >= limit {
			return fmt.Sprintf("%s is deleted for %s beside %v, and budget %s allows %d", m.Name, r.reason, names,
				b.Name, limit)
		}
	}
	for _, name := range names {
		if zone := taken[name].zone; b.Spec.OneZoneAtATime && zone != specOf(m).Zone {
			return fmt.Sprintf("%s is deleted in %s beside %s in %s, and budget %s allows one zone", m.Name,
				specOf(m).Zone, name, zone, b.Name)
		}
	}
	return ""
}

// others counts the rest of a Machine's set that the running pass may have seen in some state, and has not deleted.
func (d *disruptions) others(p period, m *machinev1.Machine, is func(*snapshot, *machinev1.Machine) bool) int {
	seen := map[string]bool{}
	for _, s := range p.snapshots {
		for _, other := range s.members(setOf(m)) {
			if r := d.removals[other.Name]; other.Name != m.Name && is(s, other) && (r == nil || r.by != d.w.actor) {
				seen[other.Name] = true
			}
		}
	}
	return len(seen)
}

// judgeAvailability lets only a change of template use maxUnavailable, unless the policy allows no surge.
func (d *disruptions) judgeAvailability(p period, m *machinev1.Machine, why reason) string {
	if d.dead(m) || !p.throughout(func(s *snapshot) bool { return s.inService(s.machines.Find(m.Name)) }) {
		return ""
	}
	floor := p.fewestReplicas(setOf(m))
	if r := p.last().rollout(setOf(m)); r != nil && (why == v1alpha1.ForRollout || r.MaxSurge.IntValue() == 0) {
		floor -= r.MaxUnavailable.IntValue()
	}
	if left := d.others(p, m, (*snapshot).inService); left < floor {
		return fmt.Sprintf("deleting %s for %s leaves %d Machines in service, and must leave %d", m.Name, why, left,
			floor)
	}
	return ""
}

// underCanary reports whether pauseAfter has limited the rollout of one template throughout a period.
func underCanary(p period, set string) bool {
	now := p.last().sets.Find(set)
	return now != nil && p.throughout(func(s *snapshot) bool {
		then, r := s.sets.Find(set), s.rollout(set)
		return then != nil && templateOf(then) == templateOf(now) && r != nil && r.PauseAfter > 0 &&
			s.policies.Find(set).Annotations[promotedTypeAnnotation] != templateOf(now).Type &&
			slices.ContainsFunc(
				s.members(set),
				func(m *machinev1.Machine) bool { return s.differs(m) && !isWarned(s, m) },
			)
	})
}

// judgeCanary judges a step of Muster's own that commits a set to more new Machines.
func (d *disruptions) judgeCanary(p period, set string, more int) string {
	if more <= 0 || !underCanary(p, set) || d.actors[set].raced(d.w) {
		return ""
	}
	if first := p.snapshots[0]; first.replicas(set) != p.last().replicas(set) || p.ever(func(s *snapshot) bool {
		return slices.ContainsFunc(first.members(set), func(m *machinev1.Machine) bool {
			now := s.machines.Find(m.Name)
			return (now == nil || now.DeletionTimestamp != nil) && d.removals[m.Name] == nil
		})
	}) {
		// A user has changed how many Machines the set lacks.
		return ""
	}
	made := slices.DeleteFunc(p.last().members(set), func(m *machinev1.Machine) bool {
		return !slices.Contains(d.canaries[set], m.Name) || isWarned(p.last(), m)
	})
	if limit := int(p.last().rollout(set).PauseAfter); len(made)+more > limit {
		return fmt.Sprintf("%s goes to %d new Machines, and is to pause after %d", set, len(made)+more, limit)
	}
	return ""
}

func isWarned(s *snapshot, m *machinev1.Machine) bool {
	return warned(s.node(m)) || metav1.HasAnnotation(m.ObjectMeta, machinesetrules.WarnedAnnotation)
}

func (d *disruptions) judgeCreation(m *machinev1.Machine) {
	p, set := d.pass(), setOf(m)
	// A pass that another has overtaken may make a Machine too many. Undoing that needs no gate.
	overtaken := d.actors[set].raced(d.w)
	// surge is the least that the pass can have thought it was making.
	surge := 1 - p.most(func(s *snapshot) int { return s.replicas(set) })
	for _, other := range p.last().members(set) {
		if !p.ever(func(s *snapshot) bool { return isWarned(s, other) }) {
			surge++
		}
	}
	if surge > 0 && !overtaken {
		d.w.violate(canaryPauses, d.judgeCanary(p, set, 1))
		d.w.violate(noIdleSurge, d.judgeSurge(p, m, surge))
	}
	if underCanary(p, set) {
		d.canaries[set] = append(d.canaries[set], m.Name)
	}
	shrunk := p.ever(func(s *snapshot) bool { return s.replicas(set) > p.last().replicas(set) })
	if s := d.record(); shrunk {
		s.unwanted[set]++
	}
}

// judgeSurge requires a Machine that may go for each Machine beyond the replicas.
func (d *disruptions) judgeSurge(p period, m *machinev1.Machine, surge int) string {
	free, hold := 0, ""
	for _, old := range p.snapshots[0].members(setOf(m)) {
		if slices.ContainsFunc(d.reasonsToReplace(p, old), func(why reason) bool {
			holds := d.lastingHold(p, old, why)
			hold = cmp.Or(holds, hold)
			return holds == ""
		}) {
			free++
		}
	}
	if free < surge {
		return fmt.Sprintf("%s makes a surge of %d, and %d Machines may go: %s", m.Name, surge, free,
			cmp.Or(hold, "no other is due"))
	}
	return ""
}
