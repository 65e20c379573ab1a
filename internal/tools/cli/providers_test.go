package cli

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/run/kube"
)

func apiServerAnswering(t *testing.T, status int, sandboxEnv string) *rest.Config {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(kube.SandboxHeader, sandboxEnv)
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestAClusterThatCannotSayWhatItIsGetsNoProviders(t *testing.T) {
	for status, known := range map[int]bool{
		http.StatusOK: true, http.StatusForbidden: true, http.StatusUnauthorized: false,
		http.StatusServiceUnavailable: false,
	} {
		if _, err := providersFor(t.Context(), apiServerAnswering(t, status, "")); (err == nil) != known {
			t.Errorf("status %d: got %v", status, err)
		}
	}
}

// The check never contacts the endpoint that it judges.
func TestTheTerminationHandlerAsksNoRealServiceAboutASandbox(t *testing.T) {
	for _, c := range []struct {
		endpoint, sandboxEnv string
		refused              bool
	}{
		{"http://metadata.invalid", "A=b", true},
		{"http://127.0.0.1:1", "A=b", false},
		{"http://metadata.invalid", "", false},
	} {
		err := terminationOptions{endpoint: c.endpoint}.checkSandbox(t.Context(),
			apiServerAnswering(t, http.StatusOK, c.sandboxEnv))
		if (err != nil) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
