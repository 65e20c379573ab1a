package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// index finds the instances of one read by anything that a Query can name. It points into the slices that it is
// given and copies no instance, because building and searching it is most of the work for a fleet at rest.
type index struct {
	byID map[string]*cloud.Instance
	// ids maps every identifier of an instance, in lower case, to its ID. Identifiers of different kinds can collide,
	// so each match is checked against the instance.
	ids map[string][]string
}

func newIndex(instances []cloud.Instance) *index {
	x := &index{
		byID: make(map[string]*cloud.Instance, len(instances)),
		ids:  make(map[string][]string, 4*len(instances)),
	}
	x.add(instances)
	return x
}

// add adds instances, and replaces any that have the same IDs.
func (x *index) add(instances []cloud.Instance) {
	for n := range instances {
		i := &instances[n]
		x.byID[i.ID] = i
		for _, identifier := range []string{i.ID, i.Token, i.ProviderID, i.StatusID, i.Name, i.Owner} {
			identifier = strings.ToLower(identifier)
			if identifier != "" && !slices.Contains(x.ids[identifier], i.ID) {
				x.ids[identifier] = append(x.ids[identifier], i.ID)
			}
		}
	}
}

func (x *index) find(identifier string, accept func(cloud.Instance) bool) []*cloud.Instance {
	var out []*cloud.Instance
	for _, id := range x.ids[strings.ToLower(identifier)] {
		if i := x.byID[id]; accept(*i) {
			out = append(out, i)
		}
	}
	return out
}

func (x *index) matching(ref cloud.Ref) []*cloud.Instance {
	return x.find(cmp.Or(ref.ID, ref.Token, ref.ProviderID, ref.StatusID, ref.Name), ref.Matches)
}

// selectedBy returns the instances that a Query selects, in order of ID.
func (x *index) selectedBy(q Query) []cloud.Instance {
	found := x.find(q.Name, func(i cloud.Instance) bool { return i.Name == q.Name })
	found = append(found, x.find(q.Owner, func(i cloud.Instance) bool { return i.Owner == q.Owner })...)
	for _, target := range q.Targets {
		found = append(found, x.matching(target.Ref)...)
	}
	slices.SortFunc(found, func(a, b *cloud.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return copies(slices.Compact(found))
}

// copies copies instances, so that an Observation does not keep a whole read in memory.
func copies(instances []*cloud.Instance) []cloud.Instance {
	var out []cloud.Instance
	for _, i := range instances {
		out = append(out, *i)
	}
	return out
}
