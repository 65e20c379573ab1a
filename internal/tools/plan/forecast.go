package plan

import (
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
)

const (
	// longestForecast limits how long the Machines that are due now are followed.
	longestForecast = 366 * 24 * time.Hour
	// maxWork limits the work after the first instant, in members that a pass has looked at. Each pass looks at every
	// member, so a large set that rolls one Machine at a time would take minutes to follow to its end.
	maxWork = 400_000
	// neighboursPerMember is how many of the namespace's other Machines cost the gate as much as one member.
	neighboursPerMember = 10
	// passCost is what a pass costs without any member.
	passCost = 10
)

// A forecast runs the rules of all of a namespace's sets on a virtual clock.
type forecast struct {
	Options
	snapshot *Snapshot
	stored   *Namespace
	pace     pace

	start, now time.Time
	// nextSurvey is when a pod's protection ends, or zero.
	nextSurvey time.Time
	sets       []*set
	// machines are those that exist now, and found those that existed at the start.
	machines, found []*machine
	byName          map[string]*machine
	ledger          disruptionrules.Stored
	work            int
}

// A set is a MachineSet during a forecast.
type set struct {
	*machinev1.MachineSet
	// policy is nil for a set without one.
	policy   *v1alpha1.MachineSetPolicy
	template *template.Template
	// changed is true if the set has not had a pass since one of its inputs changed.
	changed bool
	// requeue is when time alone changes the set's plan, or zero.
	requeue time.Time
	// last is the latest plan.
	last rules.Plan
	// created has the time of each creation, and recreated counts the Machines that were created and deleted again.
	created   []time.Time
	recreated int
	// end is when the last Machine joined or went.
	end   time.Time
	waits []Wait
}

// runForecast runs the sets until nothing is left to do, or the work is spent.
func runForecast(s *Snapshot, stored *Namespace, pace pace, o Options) *forecast {
	f := newForecast(s, stored, pace, o)
	f.settle()
	for f.work = 0; !f.cutShort() && f.advance(); {
		f.settle()
	}
	return f
}

func (f *forecast) cutShort() bool { return f.work > maxWork }

func newForecast(s *Snapshot, stored *Namespace, pace pace, o Options) *forecast {
	now := s.Now.UTC()
	f := &forecast{
		Options: o, snapshot: s, stored: stored, pace: pace, start: now, now: now,
		byName: map[string]*machine{}, ledger: stored.Ledger,
	}
	for _, member := range rules.WithNodes(stored.Machines, s.Nodes) {
		f.track(member)
	}
	f.surveyPods()
	for _, object := range stored.Sets {
		f.addSet(object)
	}
	slices.SortFunc(f.sets, func(a, b *set) int { return strings.Compare(a.Name, b.Name) })
	for _, set := range f.sets {
		for name, standing := range f.standings(set) {
			f.byName[name].standing = standing
			f.noteProtection(f.byName[name])
		}
	}
	return f
}

func (f *forecast) addSet(object *machinev1.MachineSet) {
	s := &set{MachineSet: object, changed: true}
	if n := indexByName(f.stored.Policies, s.Name); n >= 0 {
		s.policy = f.stored.Policies[n].DeepCopy()
	}
	s.template = template.New(template.Input{
		Providers: f.Providers, Platform: f.snapshot.Platform, Spec: s.Spec.Template,
		Owner: types.NamespacedName{Namespace: s.Namespace, Name: s.Name},
	})
	f.sets = append(f.sets, s)
	if _, err := rules.Selector(object); err != nil || !authority.OfSet(object).Ours() {
		return
	}
	for _, m := range slices.Concat(rules.Members(object, f.stored.Machines), rules.Leaving(object, f.stored.Machines)) {
		if tracked := f.byName[m.Name]; tracked.set == nil {
			tracked.set = s
		}
	}
}

// input gathers what the controller would. The pods are all there at once, which leads to the same removals.
func (f *forecast) input(s *set) rules.Input {
	in := rules.Input{
		Now: f.now, Set: s.MachineSet, Policy: s.policy, SeesEveryChange: true, Ledger: f.ledger,
		Config: healthrules.DefaultConfig, Providers: f.Providers, Platform: f.snapshot.Platform,
		Budgets: disruptionrules.Budgets{Items: f.stored.Budgets}, Sets: f.stored.Sets,
	}
	for _, m := range f.machines {
		if m.set == s && m.leaving() {
			in.Leaving = append(in.Leaving, m.Machine)
		} else if m.set == s {
			in.Members = append(in.Members, m.Member)
		}
	}
	if s.policy != nil && in.ConsultsHealth() {
		in.Checks, in.Neighbours = f.stored.Checks, f.members()
	} else if s.policy != nil && len(f.stored.Budgets) > 0 {
		in.Neighbours = f.members()
	}
	if slices.ContainsFunc(in.Members, rules.Member.InControlPlane) {
		in.OtherControlPlane = f.controlPlaneOutside(s)
	}
	return in
}

func (f *forecast) members() []rules.Member {
	members := make([]rules.Member, len(f.machines))
	for n, m := range f.machines {
		members[n] = m.Member
	}
	return members
}

func (f *forecast) controlPlaneOutside(s *set) rules.ControlPlane {
	// A Machine that has gone is still listed as being deleted, so that its Node in the snapshot does not count.
	var machines []*machinev1.Machine
	for _, m := range f.found {
		machines = append(machines, m.Machine)
	}
	return rules.ControlPlaneOutside(s.MachineSet, machines, f.snapshot.Nodes)
}

// standings judges the members of a set without a policy as an empty policy would.
func (f *forecast) standings(s *set) map[string]rules.Standing {
	in := f.input(s)
	if in.Policy == nil {
		in.Policy = &v1alpha1.MachineSetPolicy{}
	}
	return rules.Standings(in)
}

// maxPassesAtOnce ends an instant in which the rules never come to rest. A set of the largest size needs a hundred.
const maxPassesAtOnce = 1000

// settle gives passes to the sets in turn, until none has anything to do at this instant.
func (f *forecast) settle() {
	for range maxPassesAtOnce {
		var passed bool
		for _, s := range f.sets {
			if s.changed {
				passed = true
				f.pass(s)
			}
		}
		if !passed {
			return
		}
	}
}

// pass does what the controller's Reconcile does.
func (f *forecast) pass(s *set) {
	in := f.input(s)
	plan := rules.Decide(in)
	f.work += passCost + len(in.Members) + len(in.Neighbours)/neighboursPerMember
	s.last, s.changed, s.requeue = plan, !plan.Idle(), time.Time{}
	for _, delay := range []time.Duration{plan.Requeue, plan.Step.Wait.Requeue} {
		if delay > 0 {
			s.requeue = earlier(s.requeue, f.now.Add(delay))
		}
	}
	if s.policy != nil {
		s.policy.Status = plan.Status
	}
	if plan.Ledger != nil {
		f.ledger.Ledger = *plan.Ledger
	}
	f.noteWaits(s)
	f.takeStep(s, plan.Step)
	for _, edit := range plan.MachineStatus {
		// The write conflicts if the step has changed the Machine.
		if m := f.byName[edit.From.Name]; m.Machine == edit.From {
			m.Machine = edit.To
		}
	}
	if plan.Ledger != nil || len(plan.Step.Delete) > 0 {
		f.wakeHeldSets()
	}
}

func (f *forecast) takeStep(s *set, step rules.Step) {
	for _, m := range step.Adopt {
		f.byName[m.Name].Machine = rules.Adopted(s.MachineSet, m)
	}
	for _, edit := range step.Patch {
		f.byName[edit.From.Name].Machine = edit.To
	}
	for _, m := range step.Delete {
		// The annotation may be left from a replacement that was never carried out.
		m = m.DeepCopy()
		delete(m.Annotations, rules.ReplacedAnnotation)
		f.delete(m)
	}
	for _, edit := range step.Replace {
		f.delete(edit.To)
		_, f.byName[edit.To.Name].why, _ = strings.Cut(edit.Message, ": ")
	}
	for _, m := range step.Create {
		f.launch(s, m)
	}
}

func (f *forecast) delete(object *machinev1.Machine) {
	m := f.byName[object.Name]
	if m.first == nil {
		m.set.recreated++
	}
	f.drain(m, object)
}

// wakeHeldSets stands in for the polls of the sets that wait for the gate.
func (f *forecast) wakeHeldSets() {
	for _, s := range f.sets {
		s.changed = s.changed || len(s.last.Holds) > 0
	}
}

// advance moves the clock to the next thing that happens. It returns false if nothing is left.
func (f *forecast) advance() bool {
	var next time.Time
	for _, m := range f.machines {
		next = earlier(next, m.next)
	}
	for _, s := range f.sets {
		if !s.requeue.IsZero() && !f.follows(s) {
			s.requeue = time.Time{}
		}
		next = earlier(next, s.requeue)
	}
	if next.IsZero() {
		return false
	}
	f.now = next
	if f.reached(f.nextSurvey) {
		f.surveyPods()
	}
	for _, s := range f.sets {
		s.changed = f.reached(s.requeue)
	}
	f.machines = slices.DeleteFunc(f.machines, f.moveOn)
	f.maintainLedger()
	f.wakeHeldSets()
	return true
}

func (f *forecast) reached(at time.Time) bool { return !at.IsZero() && !at.After(f.now) }

// follows reports whether a set's next requeue can still matter to today's Machines. Without that test, maxAge would
// keep a forecast going for ever.
func (f *forecast) follows(s *set) bool {
	ahead := s.requeue.Sub(f.start)
	return slices.ContainsFunc(f.machines, func(m *machine) bool {
		if m.set != s || m.first == nil || m.leaving() {
			return false
		}
		dueNow := m.standing.Due.Cause != "" && ahead <= longestForecast
		return dueNow || ahead <= f.Horizon
	})
}

// moveOn lets a Machine join or go if its time has come, and reports whether it has gone.
func (f *forecast) moveOn(m *machine) (gone bool) {
	if !f.reached(m.next) {
		return false
	}
	if m.set != nil {
		m.set.changed, m.set.end = true, f.now
	}
	if !m.leaving() {
		f.join(m)
	}
	return m.leaving()
}

// maintainLedger does what the passes between two instants would have done: the waiting sets renew their turns, and
// the health checks' pass closes the claims that have had their outcome.
func (f *forecast) maintainLedger() {
	ledger := &f.ledger.Ledger
	ledger.Turns = slices.DeleteFunc(slices.Clone(ledger.Turns), func(t disruptionrules.Turn) bool {
		return indexByName(f.stored.Sets, t.Set) < 0
	})
	for n := range ledger.Turns {
		ledger.Turns[n].Renewed = f.now
	}
	if !ledger.NeedsReview() {
		return
	}
	in := disruptionrules.Input{
		Brake: healthrules.DefaultConfig.Brake, Now: f.now, Stored: f.ledger, Sets: f.stored.Sets,
		Budgets: disruptionrules.Budgets{Items: f.stored.Budgets},
	}
	for _, m := range f.machines {
		in.Machines = append(in.Machines, disruptionrules.Describe(m.Machine, m.Node))
	}
	gate := disruptionrules.New(in)
	gate.Review()
	if next := gate.Next(); next != nil {
		*ledger = *next
	}
}

// protection returns what keeps planned work from a Machine now, or nil.
func (f *forecast) protection(m *machine) *mapi.Protection {
	view := disruptionrules.Describe(m.Machine, m.Node)
	view.Pods = m.Pods
	return view.Protection(f.now)
}
