package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Progress is how near a MachineSet is to the size that it asks for.
type Progress struct {
	Want  int
	Ready int
	// Leaving counts the Machines that are deleted and not gone, or yet to be deleted.
	Leaving int
	// Others counts the Machines that are not ready, by headline.
	Others map[string]int
	// Troubles are what needs attention, one for each cause, the widest first.
	Troubles []Trouble
	// Done says that exactly Want Machines exist, that all are ready and available,
	// and that the set's own status agrees.
	Done bool

	// Rollout says that Ready counts only updated Machines, and Leaving the Outdated too.
	Rollout  bool
	Outdated int
}

// A Trouble is one cause, in the words of the first object that suffers from it.
type Trouble struct {
	Summary
	Example string
	Count   int
}

// Scaling measures a set's progress, given the Machines that its selector matches.
func Scaling(set *machinev1.MachineSet, selected []*machinev1.Machine, nodes Nodes, now time.Time) Progress {
	p := Progress{Want: mapi.Replicas(set), Others: map[string]int{}}
	if s := MachineSet(set).At(now); s.Level.NeedsAttention() && s.Reason != conditions.MachinesNotReady {
		p.add("MachineSet "+set.Name, s)
	}
	staying := 0
	for _, m := range selected {
		if owner := metav1.GetControllerOfNoCopy(m); owner != nil && owner.UID != set.UID {
			continue
		}
		if m.DeletionTimestamp == nil {
			staying++
		} else {
			p.Leaving++
		}
		// Duplicates cost money, and do not keep a Machine from working.
		s := nodes.Machine(m).At(now)
		if s.Level == Healthy || s.Reason == reasonDuplicates && !slices.ContainsFunc(s.also, unhealthy) {
			p.Ready++
			continue
		}
		p.Others[s.Headline]++
		if s.Level.NeedsAttention() {
			p.add(m.Name, s)
		}
	}
	p.Leaving += max(0, staying-p.Want)
	slices.SortStableFunc(p.Troubles, func(a, b Trouble) int { return cmp.Compare(b.Count, a.Count) })
	p.Done = p.Leaving == 0 && p.Ready == p.Want && int(set.Status.Replicas) == p.Want &&
		int(set.Status.AvailableReplicas) == p.Want
	return p
}

func unhealthy(s Summary) bool { return s.Level != Healthy }

func (p *Progress) add(name string, s Summary) {
	if n := slices.IndexFunc(p.Troubles, func(t Trouble) bool { return t.Cause == s.Cause }); n >= 0 {
		p.Troubles[n].Count++
		return
	}
	p.Troubles = append(p.Troubles, Trouble{Summary: s, Example: name, Count: 1})
}

// String words it in a line: "1 of 3 ready, 2 Starting".
func (p Progress) String() string {
	parts := []string{fmt.Sprintf("%d of %d ready", p.Ready, p.Want)}
	switch {
	case p.Rollout:
		parts[0] = fmt.Sprintf("%d of %d updated and available", p.Ready, p.Want)
	case p.Ready > p.Want:
		parts[0] = fmt.Sprintf("%d ready and %d wanted", p.Ready, p.Want)
	}
	if p.Outdated > 0 {
		parts = append(parts, fmt.Sprintf("%d out of date", p.Outdated))
	}
	for _, headline := range slices.Sorted(maps.Keys(p.Others)) {
		parts = append(parts, fmt.Sprintf("%d %s", p.Others[headline], headline))
	}
	if !p.Done && !p.Rollout && p.Ready == p.Want && len(p.Others) == 0 {
		parts = append(parts, "waiting for the set to count them as available")
	}
	return strings.Join(parts, ", ")
}

// String words it in a line: "a and 2 more: No capacity: the cloud's message".
func (t Trouble) String() string {
	who := t.Example
	if t.Count > 1 {
		who += fmt.Sprintf(" and %d more", t.Count-1)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", who, t.Headline, t.Detail), ": ")
}
