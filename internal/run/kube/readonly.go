package kube

import (
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

// This file serves the shadow and the forecast, which must change nothing.

// ReadOnly returns a copy of config whose clients send only reads, whatever the credentials allow.
func ReadOnly(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnlyTransport{next} })
	return config
}

type readOnlyTransport struct{ next http.RoundTripper }

// WrappedRoundTripper lets Kubernetes' client reach the connections.
func (t readOnlyTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t readOnlyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// A GET that upgrades its connection can run a command in a pod.
	if request.Method == http.MethodGet && request.Header.Get("Upgrade") == "" {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, fmt.Errorf("this client only reads, so it does not send %s %s", request.Method, request.URL.Path)
}
