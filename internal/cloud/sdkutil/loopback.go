package sdkutil

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
)

// LoopbackOnlyVariable names an environment variable. If it is "true", the clients that HTTPClient
// returns connect only to this machine.
const LoopbackOnlyVariable = "MUSTER_LOOPBACK_ONLY"

// IsLoopback reports whether a host is this machine, without asking a name server.
func IsLoopback(host string) bool {
	if host == "localhost" {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}

// confine makes a transport refuse every host but this machine, before any name lookup. It also turns
// proxies off, because a proxy on loopback could forward a request anywhere.
func confine(t *http.Transport) {
	dial := t.DialContext
	t.Proxy = nil
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); !IsLoopback(host) {
			return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New(address + " is outside the sandbox")}
		}
		return dial(ctx, network, address)
	}
}
