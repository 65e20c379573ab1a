package armsim

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A side is a stored NIC, public IP, disk or availability set.
type side struct {
	cloudsim.Resource
	sideDetail
}

type sideDetail struct {
	// Path is the ID as its creator wrote it, and Body the SDK's type.
	Path     string          `json:"path"`
	Body     json.RawMessage `json:"body"`
	Revision int             `json:"revision"`
	// Ready is when its last PUT finishes.
	Ready time.Time `json:"ready,omitzero"`
	// Holder is the instance that a NIC or disk was last attached to, or the NIC
	// that a public IP was.
	Holder string `json:"holder,omitempty"`
	// A NIC is kept for a while for a VM whose creation was refused.
	ReservedFor   string    `json:"reservedFor,omitempty"`
	ReservedUntil time.Time `json:"reservedUntil,omitzero"`
}

func newSide(owner cloudsim.Account, kind string, a address) side {
	return side{
		Resource:   cloudsim.Resource{Account: owner, Kind: kind, ID: a.key(), Side: true},
		sideDetail: sideDetail{Path: a.path},
	}
}

func sideOf(r cloudsim.Resource) side { return side{r, restore[sideDetail](r.Detail)} }

// load returns the stored resource, or a blank one for that address.
func (f *front) load(owner cloudsim.Account, kind string, a address) (side, bool) {
	r, found := f.model.Get(owner, kind, a.key())
	if !found {
		return newSide(owner, kind, a), false
	}
	return sideOf(r), true
}

func (f *front) store(s side) {
	s.Revision++
	s.Detail = encode(s.sideDetail)
	f.model.Put(s.Resource)
}

func (s side) name() *string { return new(parseAddress(s.Path).name) }

func (s side) etag() string {
	if s.Revision == 0 {
		return ""
	}
	return etag(s.Revision)
}

func (f *front) provisioningState(s side) string {
	switch {
	case !s.Gone.IsZero():
		return "Deleting"
	case s.Ready.After(f.model.Now()):
		return "Updating"
	}
	return "Succeeded"
}

// attachedVM returns the resource ID of the VM that holds a NIC or disk, or "".
func (f *front) attachedVM(s side) string {
	vm, found := f.model.Instance(s.Holder)
	if !found || vm.State(f.model.Now()) == cloudsim.Terminated {
		return ""
	}
	return addressOf(vm).path
}

func getSide[View any](f *front, q *request, kind string, view func(side) View) *reply {
	s, found := f.load(q.account, kind, q.address)
	if !found {
		return notFound(q.address)
	}
	return ok(view(s))
}

func listSides[View any](f *front, q *request, kind string, view func(side) View) *reply {
	now, after := f.model.Now(), q.url.Query().Get("$skiptoken")
	group := "/resourcegroups/" + strings.ToLower(q.group) + "/"
	all := f.model.Resources(func(r cloudsim.Resource) bool {
		return r.Account == q.account && r.Kind == kind && r.ID > after && !r.Searchable.After(now) &&
			(q.group == "" || strings.Contains(r.ID, group))
	})
	return page(f, q, all,
		func(r cloudsim.Resource) string { return r.ID },
		func(r cloudsim.Resource) View { return view(sideOf(r)) })
}

// writable refuses a PUT that the headers or an operation in progress forbid.
func (f *front) writable(q *request, s side) *reply {
	if refusal := precondition(q, s.etag()); refusal != nil {
		return refusal
	}
	return f.busy(s)
}

func (f *front) busy(s side) *reply {
	if f.provisioningState(s) == "Succeeded" {
		return nil
	}
	return fail(http.StatusTooManyRequests, "RetryableErrorDueToAnotherOperation",
		"Another operation on resource %s is in progress.", s.Path)
}

// accept stores a network resource, and answers with its operation.
func accept[View any](f *front, q *request, s side, view func(side) View) *reply {
	status := http.StatusOK
	if s.Revision == 0 {
		status = http.StatusCreated
	}
	s.Ready = f.model.Now().Add(f.options.SideDelay)
	f.store(s)
	return &reply{status: status, header: operationUntil(q, s.Ready), body: view(s)}
}

// remove starts a deletion, unless the resource is absent or inUse refuses.
func (f *front) remove(q *request, kind string, inUse func(side) *reply) *reply {
	s, found := f.load(q.account, kind, q.address)
	if !found {
		return &reply{status: http.StatusNoContent}
	}
	if refusal := inUse(s); refusal != nil {
		return refusal
	}
	if s.Gone.IsZero() {
		if refusal := f.busy(s); refusal != nil {
			return refusal
		}
		s.Gone = f.model.Now().Add(f.options.SideDelay)
		f.store(s)
	}
	return &reply{status: http.StatusAccepted, header: operationUntil(q, s.Gone)}
}

func plainTags(tags map[string]*string) map[string]string {
	out := make(map[string]string, len(tags))
	for key, value := range tags {
		out[key] = of(value)
	}
	return out
}

func wireTags(tags map[string]string) map[string]*string {
	out := make(map[string]*string, len(tags))
	for key, value := range tags {
		out[key] = &value
	}
	return out
}
