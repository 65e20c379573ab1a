package preflight

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// The errors come from the providers' own client where they can, because the diagnosis depends on their words.
func TestRouteFaultsAreToldApart(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	refusing := httptest.NewServer(http.NotFoundHandler())
	defer refusing.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()

	get := func(address, proxy string) error {
		client, err := sdkutil.HTTPClient(cloud.Platform{}, func(string) string { return "" }, "")
		if err != nil {
			t.Fatal(err)
		}
		if through, _ := url.Parse(proxy); proxy != "" {
			// The usual choice of a proxy leaves loopback addresses out.
			client.Transport.(*http.Transport).Proxy = http.ProxyURL(through)
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, http.NoBody)
		reply, err := client.Do(request)
		if err == nil {
			_ = reply.Body.Close()
		}
		return err
	}
	for _, c := range []struct {
		err    error
		advice string
	}{
		{&net.OpError{Op: "dial", Err: &net.DNSError{Name: "ec2.invalid", IsNotFound: true}}, "DNS"},
		{get(closed.URL, ""), "firewall"},
		{context.DeadlineExceeded, "firewall"},
		{get(untrusted.URL, ""), "not trusted"},
		{get(untrusted.URL, closed.URL), "The proxy"},
		{get(untrusted.URL, refusing.URL), "The proxy"},
	} {
		err := sdkutil.TransportError("List", c.err)
		if check, advice := diagnose(err, true); check != CloudUnreachable || !strings.Contains(advice, c.advice) {
			t.Errorf("%v: got %s and %q, want advice with %q", err, check, advice, c.advice)
		}
	}
}
