package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// This file says what a forecast has done to the Machines of live, which is the namespace without the manifests.

// A fate is what has happened to one of the Machines that a forecast found. Its Action is empty if nothing has.
type fate struct {
	Machine
	of *machine
	// byChance is true for a Machine that is held, but only because others went before it.
	byChance bool
}

func (f *forecast) outcome(live *Namespace) (sets []Set) {
	stored := make(map[string]*machinev1.Machine, len(live.Machines))
	for _, m := range live.Machines {
		stored[m.Name] = m
	}
	members := map[*set][]*machine{}
	for _, m := range f.found {
		members[m.set] = append(members[m.set], m)
	}
	for _, s := range f.sets {
		o := outcome{forecast: f, set: s, stored: stored, standings: f.standings(s)}
		o.templateKeys = s.Spec.Template.Annotations
		if n := indexByName(live.Sets, s.Name); n >= 0 {
			o.formerTemplateKeys = live.Sets[n].Spec.Template.Annotations
		}
		sets = append(sets, o.ofSet(members[s]))
	}
	if loose := members[nil]; len(loose) > 0 {
		none := &set{MachineSet: &machinev1.MachineSet{}}
		none.Namespace, none.template = loose[0].first.Namespace, template.New(template.Input{Providers: f.Providers})
		sets = append(sets, outcome{forecast: f, set: none, stored: stored}.ofSet(loose))
	}
	return sets
}

// An outcome is one set at the end of a forecast.
type outcome struct {
	*forecast
	set *set
	// stored has the Machines as they are without the manifests.
	stored    map[string]*machinev1.Machine
	standings map[string]rules.Standing
	// templateKeys and formerTemplateKeys are the template's annotations, with and without the manifests.
	templateKeys, formerTemplateKeys map[string]string
}

func (o outcome) ofSet(members []*machine) Set {
	s := Set{Namespace: o.set.Namespace, Name: o.set.Name, Machines: []Machine{}, Waits: o.set.waits}
	if s.Name != "" {
		if wait := o.set.obstacle(); wait != nil {
			s.Waits = append(s.Waits, *wait)
		}
	}
	slices.SortFunc(members, func(a, b *machine) int { return cmp.Compare(a.first.Name, b.first.Name) })
	var fates []fate
	for _, m := range members {
		fates = append(fates, o.fateOf(m))
	}
	if o.cutShort() {
		o.extrapolate(&s, fates)
	}
	s.Undecided = o.hideUndecided(fates)
	for _, f := range fates {
		if f.Action != "" {
			s.Machines = append(s.Machines, f.Machine)
		}
	}
	launches, added := o.additions(fates)
	s.Launches, s.Machines = launches, append(added, s.Machines...)
	o.setTimes(&s)
	return s
}

func (o outcome) fateOf(m *machine) fate {
	f := fate{Machine: Machine{Name: m.first.Name, Waits: m.waits}, of: m}
	standing := o.standings[f.Name]
	switch due := standing.Due; {
	case o.stored[f.Name] == nil && !m.leaving():
		f.Action, f.At, f.Why = Create, o.start, "it has a manifest"
	case m.leaving():
		o.describeDeletion(&f)
	case due.Cause != "" && o.set.policy == nil:
		f.Action, f.Why = LeaveOutdated, due.Why+", and the set has no MachineSetPolicy"
	case due.Cause != "":
		wait, own := o.finalWait(m, standing)
		f.Action, f.Cause, f.Why, f.Waits, f.byChance = Hold, string(due.Cause), due.Why, []Wait{wait}, !own
	case standing.Difference != "":
		f.Action, f.Why = LeaveOutdated, "the set has no rollout"
	case standing.OlderImage:
		f.Action, f.Why = LeaveOutdated, "a new boot image alone starts no rollout without spec.rollout.replaceOnNewImage"
	}
	if !m.leaving() && f.Action != Create {
		f.Fields, f.InPlace = standing.Fields, o.changesInPlace(m)
	}
	if f.Action == "" && len(f.InPlace) > 0 {
		f.Action = Update
	}
	f.At = f.At.Truncate(time.Second)
	return f
}

func (o outcome) describeDeletion(f *fate) {
	m := f.of
	f.At, f.Action, f.Why = m.deleted, Remove, "the set has more Machines than it wants"
	if cause := m.cause(); cause != "" {
		f.Cause, f.Why = string(cause), m.why
		// A Machine that was kept for inspection has had its replacement.
		if cause != disruptionrules.Surge && !mapi.IsKept(m.first) {
			f.Action, f.Fields = Replace, m.standing.Fields
		}
	}
	if m.first.DeletionTimestamp != nil {
		f.Why = "its deletion has begun"
	}
	if f.Action == Remove {
		// Protection only puts a Machine last in a scale-down.
		f.Waits = slices.DeleteFunc(slices.Clone(f.Waits), func(w Wait) bool { return w.Rule == conditions.Protected })
	}
}

// changesInPlace leaves out the annotations in which Muster keeps its own records.
func (o outcome) changesInPlace(m *machine) []Field {
	stored := o.stored[m.first.Name]
	if stored == m.Machine {
		return nil
	}
	final := *m.Machine
	final.Annotations = maps.Clone(final.Annotations)
	before := *stored
	before.Annotations = maps.Clone(before.Annotations)
	isRecord := func(key, _ string) bool {
		_, inTemplate := o.templateKeys[key]
		_, wasInTemplate := o.formerTemplateKeys[key]
		was, had := stored.Annotations[key]
		is, has := m.first.Annotations[key]
		edited := had != has || was != is
		musters := strings.HasPrefix(key, "muster.dev/") && !inTemplate && !wasInTemplate && !edited
		return musters || key == corev1.LastAppliedConfigAnnotation
	}
	maps.DeleteFunc(final.Annotations, isRecord)
	maps.DeleteFunc(before.Annotations, isRecord)
	fields := o.set.template.MetadataChanges(&before, &final)
	if was, is := mapi.SetName(stored), mapi.SetName(m.Machine); was != is {
		fields = append(fields, Field{Path: "metadata.ownerReferences[kind=MachineSet].name", Old: was, New: is})
	}
	return fields
}

// additions returns how many new Machines the set ends with, and those of them that replace none.
func (o outcome) additions(fates []fate) (launches int, added []Machine) {
	var kept, replaced int
	for _, f := range fates {
		switch {
		case f.Action == Replace && f.of.first.DeletionTimestamp == nil:
			replaced++
		case !f.of.leaving() && !mapi.IsKept(f.of.Machine):
			kept++
		}
	}
	lacking := mapi.Replicas(o.set.MachineSet) - kept
	launches = len(o.set.created) - o.set.recreated
	if o.cutShort() && launches+replaced > 0 {
		// The creations so far do not say how the set ends.
		launches = max(lacking, 0)
	}
	for n := range min(launches-replaced, len(o.set.created)) {
		why := "the set has fewer Machines than it wants"
		if replaced+n >= lacking {
			why = "it is the surge of a rollout that is held"
		}
		added = append(added, Machine{Action: Create, Why: why, At: o.set.created[n].Truncate(time.Second)})
	}
	return launches, added
}

func (o outcome) setTimes(s *Set) {
	for _, m := range s.Machines {
		s.Start = earlier(s.Start, m.At)
	}
	if s.Start.IsZero() {
		return
	}
	if len(o.set.created) > 0 {
		s.Start = earlier(s.Start, o.set.created[0].Truncate(time.Second))
	}
	if s.Extrapolated {
		return
	}
	for _, m := range s.Machines {
		switch {
		case m.At.IsZero():
		case m.Action == Create:
			s.End = sched.Later(s.End, m.At.Add(o.pace.join))
		default:
			s.End = sched.Later(s.End, m.At.Add(o.pace.drain))
		}
	}
	if o.set.recreated == 0 {
		// Otherwise the set's last step concerns a Machine that does not exist yet, and has expired in turn.
		s.End = sched.Later(s.End, o.set.end)
	}
	s.End = sched.Later(s.End, o.start).Truncate(time.Second)
}

// extrapolate finishes a forecast that was cut short. The Machines that wait only for others, or for a time that is
// known, are replaced at the pace of those that have gone.
func (o outcome) extrapolate(s *Set, fates []fate) {
	var done, left int
	first, resumes := o.now, o.now
	for n := range fates {
		f := &fates[n]
		if f.Action == Replace {
			done, first = done+1, earlier(first, f.At)
		}
		if f.Action != Hold {
			continue
		}
		wait := f.Waits[0]
		progresses := f.byChance && wait.Rule != v1alpha1.ReasonRolloutStalled
		if progresses || !wait.Until.IsZero() {
			left, resumes = left+1, sched.Later(resumes, wait.Until)
			f.Action, f.Waits, f.InPlace, f.byChance = Replace, f.of.waits, nil, false
		}
	}
	if left == 0 {
		return
	}
	each := o.pace.join + o.pace.drain
	if done > 0 {
		each = o.now.Sub(sched.Later(first, o.start)) / time.Duration(done)
	}
	s.Extrapolated = true
	s.End = sched.Later(o.now.Add(each*time.Duration(left)), resumes.Add(each)).Truncate(time.Second)
}
