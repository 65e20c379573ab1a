package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// index finds the instances of one read by anything that a Query can name. It points
// into what it is given, for a settled fleet's whole cost is to build and search it.
type index struct {
	byID map[string]*cloud.Instance
	// ids maps every handle of an instance to its ID. A handle is only a hint:
	// matches are checked against the instance.
	ids map[string][]string
}

func newIndex(instances []cloud.Instance) *index {
	x := &index{byID: make(map[string]*cloud.Instance, len(instances)),
		ids: make(map[string][]string, 4*len(instances))}
	x.add(instances)
	return x
}

// add replaces what was known of the same instances.
func (x *index) add(instances []cloud.Instance) {
	for n := range instances {
		i := &instances[n]
		x.byID[i.ID] = i
		for _, handle := range []string{i.ID, i.Token, i.ProviderID, i.StatusID, i.Name, i.Owner} {
			if handle = strings.ToLower(handle); handle != "" && !slices.Contains(x.ids[handle], i.ID) {
				x.ids[handle] = append(x.ids[handle], i.ID)
			}
		}
	}
}

func (x *index) find(handle string, accept func(cloud.Instance) bool) []*cloud.Instance {
	var out []*cloud.Instance
	for _, id := range x.ids[strings.ToLower(handle)] {
		if i := x.byID[id]; accept(*i) {
			out = append(out, i)
		}
	}
	return out
}

func (x *index) matching(ref cloud.Ref) []*cloud.Instance {
	return x.find(cmp.Or(ref.ID, ref.Token, ref.ProviderID, ref.StatusID, ref.Name), ref.Matches)
}

// concerning returns what a Query selects, in order of ID.
func (x *index) concerning(q Query) []cloud.Instance {
	found := x.find(q.Name, func(i cloud.Instance) bool { return i.Name == q.Name })
	found = append(found, x.find(q.Owner, func(i cloud.Instance) bool { return i.Owner == q.Owner })...)
	for _, want := range q.Wants {
		found = append(found, x.matching(want.Ref)...)
	}
	slices.SortFunc(found, func(a, b *cloud.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return copies(slices.Compact(found))
}

// copies keeps a Sighting from holding on to the whole of a read.
func copies(instances []*cloud.Instance) []cloud.Instance {
	var out []cloud.Instance
	for _, i := range instances {
		out = append(out, *i)
	}
	return out
}
