//go:build clusterapi

package clusterapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
)

// A gateway is a provider's only way out. As an endpoint, it counts calls and passes them to the simulated
// cloud. As an HTTP proxy, it refuses everything.
type gateway struct {
	*httptest.Server

	mu    sync.Mutex
	calls map[string]int
	// faults are the requests that were for another address, or that the simulator does not know or allow.
	faults []string
}

var (
	loopbackEndpoint = regexp.MustCompile(`AWS_ENDPOINT_URL=(http://127\.0\.0\.1:\d+)`)
	notSimulated     = regexp.MustCompile(
		`UnauthorizedOperation|InvalidAction|UnknownParameter|NoSuchVersion|MalformedQueryString|The filter .* is invalid`,
	)
)

// providerActions are what the provider needs beyond OpenShift's role for the Machine API.
var providerActions = []string{
	"DeleteTags", "DescribeNetworkInterfaces", "ModifyInstanceMetadataOptions", "ModifyNetworkInterfaceAttribute",
}

// admitProvider opens the tenant's account to a provider. Muster has the same keys, so the test
// fails if Muster uses what is granted here.
func (w *world) admitProvider() {
	w.t.Helper()
	for _, action := range providerActions {
		must(w.t, w.Cloud.Grant(w.t.Context(), cloudsim.Grant{
			Account: cloudsim.Account{Cloud: cloudsim.AWS, Name: w.Account}, Permission: "ec2:" + action,
		}))
	}
	w.gateway = w.newGateway()
	w.t.Cleanup(func() {
		w.gateway.Close()
		w.requireOnlyProviderCalled(func(c cloudsim.Call) bool { return slices.Contains(providerActions, c.Action) })
		w.gateway.requireNoFault(w.t)
		if installation.gateway != nil {
			installation.gateway.requireNoFault(w.t)
		}
	})
}

// requireOnlyProviderCalled requires that every such call to the cloud came through the gateway.
func (w *world) requireOnlyProviderCalled(such func(cloudsim.Call) bool) {
	w.t.Helper()
	// The test's own context may have ended.
	calls, err := w.Cloud.Calls(context.Background(), control.Scope{Account: w.Account})
	if err != nil && w.Running() {
		w.t.Error(err)
	}
	counts := map[string]int{}
	for _, call := range calls {
		if counts[call.Action]++; such(call) && counts[call.Action] > w.gateway.callsOf(call.Action) {
			w.t.Errorf("Muster called %s", call.Action)
			return
		}
	}
}

func (w *world) newGateway() *gateway {
	w.t.Helper()
	env, err := os.ReadFile(w.Dir.Env())
	must(w.t, err)
	endpoint := loopbackEndpoint.FindSubmatch(env)
	if endpoint == nil {
		w.t.Fatal("the sandbox names no EC2 endpoint on loopback")
	}
	simulator, err := url.Parse(string(endpoint[1]))
	must(w.t, err)

	g := &gateway{calls: map[string]int{}}
	forward := httputil.NewSingleHostReverseProxy(simulator)
	forward.ModifyResponse = g.noteRefusal
	forward.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) {
		rw.WriteHeader(http.StatusBadGateway)
	}
	g.Server = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.URL.IsAbs() {
			g.noteFault("a request for %s", r.Host)
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		g.count(r)
		forward.ServeHTTP(rw, r)
	}))
	return g
}

func (g *gateway) count(r *http.Request) {
	// The simulator refuses what cannot be read.
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls[form.Get("Action")]++
}

func (g *gateway) noteRefusal(reply *http.Response) error {
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	reply.Body = io.NopCloser(bytes.NewReader(body))
	if notSimulated.Match(body) {
		g.noteFault("a call that is not simulated, or not granted: %s", body)
	}
	return err
}

func (g *gateway) noteFault(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.faults = append(g.faults, fmt.Sprintf(format, args...))
}

func (g *gateway) callsOf(action string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.calls[action]
}

func (g *gateway) requireNoFault(t *testing.T) {
	t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.faults) > 0 {
		t.Errorf("the provider made %s", g.faults[0])
	}
}
