//go:build clusterapi

package clusterapi

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// traffic sees what Muster asks of the API server, and can ration its writes.
type traffic struct {
	mu     sync.Mutex
	writes []string
	// refusals are the requests that its roles, or somebody's admission, did not allow.
	refusals []string

	// While rationed, writes pass one at a time, until one has changed something.
	turn            sync.Mutex
	rationed, spent atomic.Bool
}

func (tr *traffic) serve(forward *httputil.ReverseProxy) http.HandlerFunc {
	forward.ModifyResponse = tr.noteRefusal
	return func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || rehearsal(r) || strings.Contains(r.URL.Path, "/leases") ||
			strings.Contains(r.URL.Path, "/events") {
			forward.ServeHTTP(rw, r)
			return
		}
		tr.mu.Lock()
		tr.writes = append(tr.writes, r.Method+" "+r.URL.Path)
		tr.mu.Unlock()
		if tr.rationed.Load() {
			tr.serveRationed(forward, rw, r)
		} else {
			forward.ServeHTTP(rw, r)
		}
	}
}

var versionField = regexp.MustCompile(`"resourceVersion":"\d+"`)

// serveRationed loses the reply to the write that uses the ration, as a crash would.
func (tr *traffic) serveRationed(forward http.Handler, rw http.ResponseWriter, r *http.Request) {
	tr.turn.Lock()
	defer tr.turn.Unlock()
	sent, err := io.ReadAll(r.Body)
	if err != nil || tr.spent.Load() {
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(sent))
	reply := httptest.NewRecorder()
	forward.ServeHTTP(reply, r)
	if reply.Code < http.StatusMultipleChoices &&
		!bytes.Equal(versionField.Find(sent), versionField.Find(reply.Body.Bytes())) {
		tr.spent.Store(true)
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	maps.Copy(rw.Header(), reply.Header())
	rw.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(rw) // Muster may have been killed.
}

// rehearsal reports whether a request is a dry run, which changes nothing and may be sent for its refusal.
func rehearsal(r *http.Request) bool { return r.URL.Query().Has("dryRun") }

func (tr *traffic) noteRefusal(reply *http.Response) error {
	if rehearsal(reply.Request) || !slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden,
		http.StatusUnprocessableEntity}, reply.StatusCode) {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	reply.Body = io.NopCloser(bytes.NewReader(body))
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.refusals = append(tr.refusals, fmt.Sprintf("%s %s: %q", reply.Request.Method, reply.Request.URL.Path, body))
	return err
}

// ration allows one more change, or with false any number.
func (tr *traffic) ration(on bool) {
	tr.rationed.Store(on)
	tr.spent.Store(false)
}

func (tr *traffic) seen() (writes, refusals []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.writes), slices.Clone(tr.refusals)
}
