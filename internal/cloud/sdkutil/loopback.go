package sdkutil

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
)

// LoopbackOnlyVariable keeps every client of HTTPClient on this machine when it is "true".
const LoopbackOnlyVariable = "MUSTER_LOOPBACK_ONLY"

// IsLoopback reports whether a host is this machine, without asking a name server.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// confine makes a transport refuse any other host before it is looked up. It also
// turns proxies off, for one on loopback could lead anywhere.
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
