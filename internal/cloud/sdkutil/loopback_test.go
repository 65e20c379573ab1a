package sdkutil

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/muster/muster/internal/cloud"
)

func TestAConfinedTransportDialsOnlyLoopback(t *testing.T) {
	var dialled []string
	transport := &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		dialled = append(dialled, address)
		return nil, errors.New("this dialer only records")
	}}
	confine(transport)
	loopback := []string{"127.0.0.1:1", "[::1]:1", "localhost:1"}
	for _, address := range slices.Concat(loopback,
		[]string{"cloud.invalid:443", "192.0.2.1:80", "127.0.0.1.invalid:80"}) {
		_, _ = transport.DialContext(t.Context(), "tcp", address)
	}
	if !slices.Equal(dialled, loopback) {
		t.Errorf("dialled %q", dialled)
	}
}

func TestOnlyASandboxsClientIsConfined(t *testing.T) {
	for value, confined := range map[string]bool{"true": true, "": false} {
		env := map[string]string{LoopbackOnlyVariable: value}
		client, err := HTTPClient(cloud.Platform{}, func(name string) string { return env[name] }, "CA")
		if err != nil || (client.Transport.(*http.Transport).Proxy == nil) != confined {
			t.Errorf("with %q, want confined to be %t: %v", value, confined, err)
		}
	}
}
