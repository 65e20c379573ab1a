package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports that UnusedAddress hands out lie below those that a system picks for outgoing connections. One of those
// could be taken before a program listens on it, or while a test restarts that program.
const firstPort, portCount = 20000, 12000

// portOffset differs between the test programs that run at once, and portsTried between the tests of one.
var (
	portOffset = rand.Int32N(portCount)
	portsTried atomic.Int32
)

// UnusedAddress returns an address on loopback for a program to listen on.
func (tn *Tenant) UnusedAddress() string {
	tn.t.Helper()
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTried.Add(1))%portCount)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			must(tn.t, listener.Close())
			return address
		}
	}
	tn.t.Fatalf("no port is free: %v", err)
	return ""
}
