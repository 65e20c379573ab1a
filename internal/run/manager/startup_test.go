package manager

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestStartUpWaitsOnlyForWhatTimeCanMend(t *testing.T) {
	const outage = 20 * time.Second
	noRoute := &net.OpError{Op: "dial", Err: syscall.ENETUNREACH}
	for name, c := range map[string]struct {
		err                 error
		status              int
		outside, over, ever bool
		wait                time.Duration
	}{
		"no route":            {err: noRoute, wait: outage},
		"a closed connection": {err: io.EOF, wait: outage},
		"a starting server":   {status: http.StatusServiceUnavailable, wait: outage},
		"no route, for ever":  {err: noRoute, ever: true, wait: startUpPatience + startUpPause},
		"outside a pod":       {err: noRoute, outside: true},
		"after start-up":      {err: noRoute, over: true},
		"wrong credentials":   {status: http.StatusUnauthorized},
		"a missing role":      {status: http.StatusForbidden},
		"another CA":          {err: &tls.CertificateVerificationError{Err: errors.New("unknown authority")}},
		"a refused handshake": {err: &net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")}},
		"an unknown host":     {err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("KUBERNETES_SERVICE_HOST", map[bool]string{false: "127.0.0.1"}[c.outside])
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				server := transportFunc(func(r *http.Request) (*http.Response, error) {
					if body, _ := io.ReadAll(r.Body); string(body) != "body" {
						t.Errorf("an attempt has the body %q", body)
					}
					switch {
					case !c.ever && time.Since(began) >= outage:
						return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
					case c.err != nil:
						return nil, c.err
					}
					return &http.Response{StatusCode: c.status, Status: "refused", Body: http.NoBody}, nil
				})
				o := Options{Config: &rest.Config{Transport: server}}
				_, cancel := o.WaitForAPIServer(t.Context())
				defer cancel()
				if c.over {
					o.startUp.over.Store(true)
				}
				client, err := rest.HTTPClientFor(o.Config)
				if err != nil {
					t.Fatal(err)
				}
				reply, err := client.Post("https://127.0.0.1/", "text/plain", strings.NewReader("body"))
				answered := err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
				if waited := time.Since(began); waited != c.wait || answered != (c.wait == outage) {
					t.Errorf("after %s, answered is %v (%v); want a wait of %s", waited, answered, err, c.wait)
				}
			})
		})
	}
}
