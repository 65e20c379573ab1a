package cloudsim

import (
	"slices"
	"strings"
)

// Page returns up to limit instances that keep accepts, in order of provider ID, starting after the
// provider ID after. keep must not call the model.
func (m *Model) Page(after string, limit int, keep func(*Instance) bool) []Instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(m.data.Instances), func(i *Instance) bool { return i.ProviderID <= after })
	slices.SortFunc(rest, func(a, b *Instance) int { return strings.Compare(a.ProviderID, b.ProviderID) })
	var out []Instance
	for _, i := range rest {
		if len(out) < limit && keep(i) {
			out = append(out, *i)
		}
	}
	return out
}
