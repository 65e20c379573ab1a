package kube

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAReadOnlyClientSendsOnlyPlainGets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	config := &rest.Config{Host: server.URL}
	client, err := rest.HTTPClientFor(ReadOnly(config))
	if err != nil || config.WrapTransport != nil {
		t.Fatalf("got %v, or the config that was given has changed", err)
	}
	for _, c := range []struct {
		method, upgrade string
		sent            bool
	}{
		{method: http.MethodGet, sent: true}, {method: http.MethodGet, upgrade: "websocket"},
		{method: http.MethodPost}, {method: http.MethodPut}, {method: http.MethodPatch}, {method: http.MethodDelete},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, server.URL, nil)
		if c.upgrade != "" {
			request.Header.Set("Upgrade", c.upgrade)
		}
		reply, err := client.Do(request)
		if err == nil {
			_ = reply.Body.Close()
		}
		if (err == nil) != c.sent {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
