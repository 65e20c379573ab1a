package manager

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// This file makes a starting pod wait for the API server. On a Node that has just become ready, a pod can start before
// the route to the API server exists.

const (
	// startUpPatience, with the 30 s that a last attempt may take to connect, is less than the 100 s after which the
	// chart's liveness probe can end the pod.
	startUpPatience = time.Minute
	startUpPause    = time.Second
)

func inPod() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// WaitForAPIServer makes every request through o.Config wait for an API server that cannot be reached, until Run has
// started the controllers. It does so only in a pod: anywhere else a wrong address is the likelier cause.
//
// The context that it returns is for requests before Run, and lasts as long as they may wait.
func (o *Options) WaitForAPIServer(ctx context.Context) (context.Context, context.CancelFunc) {
	if !inPod() {
		return context.WithCancel(ctx)
	}
	s := &startUp{stopped: ctx.Done(), log: logr.FromContextOrDiscard(ctx), deadline: time.Now().Add(startUpPatience)}
	o.startUp = s
	o.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return patientTransport{s, next} })
	return context.WithTimeout(ctx, startUpPatience+30*time.Second)
}

// A startUp is the time in which requests are repeated. Each request in that time only reads, so repeating is safe.
type startUp struct {
	stopped  <-chan struct{}
	log      logr.Logger
	deadline time.Time
	over     atomic.Bool
}

type patientTransport struct {
	*startUp
	next http.RoundTripper
}

// WrappedRoundTripper lets Kubernetes' client reach the connections.
func (t patientTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.over.Load() {
		return t.next.RoundTrip(request)
	}
	for logged := ""; ; {
		reply, err := t.next.RoundTrip(request)
		cause := whyUnavailable(reply, err)
		if cause == "" || time.Now().After(t.deadline) {
			return reply, err
		}
		again, ok := repeatable(request)
		if !ok {
			return reply, err
		}
		if err == nil {
			_ = reply.Body.Close()
		}
		if cause != logged {
			logged = cause
			t.log.Info("Waiting for the API server", "request", request.Method+" "+request.URL.Redacted(),
				"cause", cause, "until", t.deadline)
		}
		select {
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-t.stopped:
			return nil, context.Canceled
		case <-time.After(startUpPause):
			request = again
		}
	}
}

// repeatable returns a copy of a request that was sent, with its body unread.
func repeatable(request *http.Request) (_ *http.Request, ok bool) {
	again := request.Clone(request.Context())
	if request.GetBody == nil {
		return again, request.Body == nil || request.Body == http.NoBody
	}
	body, err := request.GetBody()
	again.Body = body
	return again, err == nil
}

// whyUnavailable returns why a request got no real answer. It returns "" for an answer, and for a fault that waiting
// does not mend, such as a refusal, an untrusted certificate or an unknown host.
func whyUnavailable(reply *http.Response, err error) string {
	if err == nil {
		if reply.StatusCode >= http.StatusInternalServerError || reply.StatusCode == http.StatusTooManyRequests {
			return reply.Status
		}
		return ""
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return ""
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "remote error" {
		// The server has refused the TLS handshake.
		return ""
	}
	if _, ok := errors.AsType[net.Error](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return err.Error()
	}
	return ""
}
