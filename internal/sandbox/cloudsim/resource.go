package cloudsim

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// A Resource is anything besides an instance that a simulator must remember: a NIC, a disk, a host, a load
// balancer's target, an operation.
type Resource struct {
	Account Account `json:"account"`
	Kind    string  `json:"kind"`
	ID      string  `json:"id"`
	// Side marks a side resource: one that was created for one Machine, and so is a leak if it outlives
	// that Machine.
	Side bool `json:"side,omitempty"`
	// Instance, when set, is the ID of an instance whose termination also removes the resource.
	Instance string            `json:"instance,omitempty"`
	Tags     map[string]string `json:"tags,omitempty"`
	// Searchable is when lists first show the resource. Put sets this field.
	Searchable time.Time `json:"searchable"`
	// Gone is when a deletion in progress finishes, or zero.
	Gone time.Time `json:"gone,omitzero"`
	// Detail is the simulator's own data. The model only stores it.
	Detail json.RawMessage `json:"detail,omitempty"`
}

func resourceKey(account Account, kind, id string) string {
	return string(account.Cloud) + "|" + account.Name + "|" + kind + "|" + id
}

// Put creates or replaces a resource.
func (m *Model) Put(r Resource) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.Now()
	key := resourceKey(r.Account, r.Kind, r.ID)
	if old, ok := m.data.Resources[key]; ok && m.exists(old, now) {
		r.Searchable = old.Searchable
	} else {
		_, lag := m.triggerLags(r.Account, now)
		r.Searchable = now.Add(lag)
	}
	if m.data.Resources == nil {
		m.data.Resources = map[string]Resource{}
	}
	m.data.Resources[key] = r
	m.revision++
}

// Get returns a resource that exists now.
func (m *Model) Get(account Account, kind, id string) (Resource, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, ok := m.data.Resources[resourceKey(account, kind, id)]
	if !ok || !m.exists(r, m.Now()) {
		return Resource{}, false
	}
	return r, true
}

// Delete removes a resource at once.
func (m *Model) Delete(account Account, kind, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.data.Resources, resourceKey(account, kind, id))
	m.revision++
}

// Resources returns the existing resources that keep accepts, ordered by ID. keep must not call the model.
func (m *Model) Resources(keep func(Resource) bool) []Resource {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.Now()
	var out []Resource
	for key, r := range m.data.Resources {
		switch {
		case !m.exists(r, now):
			delete(m.data.Resources, key)
		case keep(r):
			out = append(out, r)
		}
	}
	slices.SortFunc(out, func(a, b Resource) int {
		if order := strings.Compare(a.ID, b.ID); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Account.Name, b.Account.Name))
	})
	return out
}

// SideResources returns what would be a leak once every Machine is gone.
func (m *Model) SideResources() []Resource {
	return m.Resources(func(r Resource) bool { return r.Side })
}

func (m *Model) exists(r Resource, now time.Time) bool {
	if !r.Gone.IsZero() && !r.Gone.After(now) {
		return false
	}
	owner, owned := m.byID[r.Instance]
	return !owned || owner.State(now) != Terminated
}
