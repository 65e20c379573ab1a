package plan

import (
	"fmt"
	"slices"
	"time"
)

// attribute marks what happens to each set without the manifests too, and adds what they prevent. It leaves out the
// sets to whose Machines nothing happens, unless a wait explains why an edit of the set has no effect.
func attribute(with, without []Set, objects []Object) (sets []Set) {
	for _, s := range with {
		var before Set
		if n := slices.IndexFunc(without, func(other Set) bool { return other.Name == s.Name }); n >= 0 {
			before = without[n]
		}
		s.Machines = slices.Concat(markAnyway(s.Machines, before.Machines), spared(with, before))
		if moved := s.End.Sub(before.End).Abs() >= time.Minute; moved {
			s.EndWithout = before.End
		}
		explainsEdit := len(s.Waits) > 0 && slices.ContainsFunc(objects, func(o Object) bool {
			return o.Namespace == s.Namespace && o.Name == s.Name && o.Change != Unchanged
		})
		if len(s.Machines) > 0 || explainsEdit {
			sets = append(sets, s)
		}
	}
	return sets
}

// essence is equal for two entries that say the same, whenever it happens.
func (m Machine) essence() string {
	if m.Action == Create || m.Action == Remove {
		return fmt.Sprint(m.Name, m.Action)
	}
	return fmt.Sprintf("%q", []any{m.Name, m.Action, m.Cause, m.Fields, m.InPlace})
}

func markAnyway(machines, without []Machine) []Machine {
	left := map[string]int{}
	for _, m := range without {
		left[m.essence()]++
	}
	machines = slices.Clone(machines)
	for n, m := range machines {
		essence := m.essence()
		machines[n].Anyway = left[essence] > 0
		left[essence]--
	}
	return machines
}

// spared returns the Machines that go without the manifests, and to which nothing happens with them.
func spared(with []Set, without Set) (kept []Machine) {
	mentioned := map[string]bool{"": true}
	for _, s := range with {
		for _, m := range s.Machines {
			mentioned[m.Name] = true
		}
		if s.Undecided != nil {
			for _, name := range s.Undecided.Machines {
				mentioned[name] = true
			}
		}
	}
	for _, m := range without.Machines {
		if goes := m.Action == Replace || m.Action == Remove; goes && !mentioned[m.Name] {
			kept = append(
				kept,
				Machine{Name: m.Name, Action: Keep, Why: "without the manifests it would go, as " + m.Why},
			)
		}
	}
	return kept
}
