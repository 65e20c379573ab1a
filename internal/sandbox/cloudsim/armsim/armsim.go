// Package armsim speaks Azure Resource Manager, and the token endpoint of
// Microsoft Entra ID, for the shared cloud model.
//
// Every subscription holds whatever resource group, network, subnet, load
// balancer, security group, identity or image a request names, unless the name
// contains "missing". A subnet whose name contains "dual" has an IPv6 prefix.
// The sizes are fixed, and ZonelessRegion has no availability zones.
package armsim

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The places that Credentials implies, and a region without zones.
const (
	DefaultRegion  = "eastus"
	DefaultGroup   = "sandbox-rg"
	ZonelessRegion = "westcentralus"
)

// Options set what Azure leaves undocumented or takes minutes over.
type Options struct {
	// PageSize is the length of a page of any list. It defaults to 100.
	PageSize int
	// SideDelay is how long a NIC, public IP or disk takes to come or go.
	SideDelay time.Duration
	// NICReservation is how long a refused VM keeps hold of its NIC. It is three
	// minutes on Azure, and defaults to one second.
	NICReservation time.Duration
}

type front struct {
	model   *cloudsim.Model
	options Options
	// mu makes each change a single step.
	mu sync.Mutex
	// listed and statuses are the two forms of a VM in a list.
	listed, statuses cloudsim.Renderings[json.RawMessage]
	// nics belongs to listedNIC.
	nics sync.Map
}

// New returns the front with the default Options.
func New(model *cloudsim.Model) cloudsim.Front { return NewWith(model, Options{}) }

// NewWith returns the front.
func NewWith(model *cloudsim.Model, options Options) cloudsim.Front {
	options.PageSize = cmp.Or(options.PageSize, 100)
	options.NICReservation = cmp.Or(options.NICReservation, time.Second)
	return &front{model: model, options: options}
}

func (*front) Cloud() cloudsim.Cloud { return cloudsim.Azure }

func (*front) NeedsTLS() bool { return true }

func (*front) Env(url, caFile string) map[string]string {
	return map[string]string{
		"MUSTER_AZURE_ENDPOINT":  url,
		"MUSTER_AZURE_CA_BUNDLE": caFile,
		"AZURE_AUTHORITY_HOST":   url,
	}
}

func (f *front) Credentials(name string) map[string][]byte {
	return map[string][]byte{
		"azure_subscription_id": []byte(Subscription(name)),
		"azure_tenant_id":       []byte(tenant),
		"azure_client_id":       []byte(name),
		"azure_client_secret":   []byte(f.model.Secret(account(name))),
		"azure_region":          []byte(DefaultRegion),
		"azure_resourcegroup":   []byte(DefaultGroup),
	}
}

func account(name string) cloudsim.Account {
	return cloudsim.Account{Cloud: cloudsim.Azure, Name: name}
}

// A request is one authenticated call to Resource Manager.
type request struct {
	address
	account cloudsim.Account
	url     url.URL
	header  http.Header
	body    []byte
	// blind hides every VM.
	blind bool
}

// A reply is an answer that has not been written yet.
type reply struct {
	status int
	header map[string]string
	body   any
}

func ok(body any) *reply { return &reply{status: http.StatusOK, body: body} }

func (r *reply) write(w http.ResponseWriter) {
	for key, value := range r.header {
		w.Header().Set(key, value)
	}
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body) // the caller may have left
}

const maxBody = 4 << 20

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(strings.ToLower(r.URL.Path), "/subscriptions/") {
		f.serveEntra(r).write(w)
		return
	}
	q, refusal := f.read(w, r)
	if refusal != nil {
		refusal.write(w)
		return
	}
	route, refusal := findRoute(r.Method, q)
	if refusal != nil {
		refusal.write(w)
		return
	}
	call := f.call(r.Method, route, q)
	f.model.Serve(w, r, call, func(w http.ResponseWriter, fault cloudsim.FaultKind) {
		f.answer(route, q, call.Mutating, fault).write(w)
	})
}

func (f *front) read(w http.ResponseWriter, r *http.Request) (*request, *reply) {
	caller, known := f.authenticate(r)
	if !known {
		return nil, invalidToken()
	}
	q := &request{address: parseAddress(r.URL.Path), account: caller, url: *r.URL, header: r.Header}
	q.url.Scheme, q.url.Host = "https", r.Host
	if !strings.EqualFold(q.subscription, Subscription(caller.Name)) {
		return nil, fail(http.StatusNotFound, "SubscriptionNotFound", "The subscription '%s' could not be found.",
			q.subscription)
	}
	var err error
	if q.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		return nil, fail(http.StatusBadRequest, "InvalidRequestContent", "The request content could not be read.")
	}
	return q, nil
}

func (f *front) answer(route route, q *request, mutating bool, fault cloudsim.FaultKind) *reply {
	switch fault {
	case cloudsim.Outage:
		return fail(http.StatusServiceUnavailable, "ServiceUnavailable", "The service is unavailable. Tracking ID: %s.",
			guid(f.model.Now().String()))
	case cloudsim.Revoked:
		return invalidToken()
	case cloudsim.Throttle:
		return throttled(q)
	}
	if missing(q.group) {
		return fail(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", q.group)
	}
	q.blind = fault == cloudsim.EmptyReads
	if mutating {
		f.mu.Lock()
		defer f.mu.Unlock()
	}
	return route.handle(f, q)
}

// of returns what p points to, or the zero value: the SDK's types are all pointers.
func of[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}
