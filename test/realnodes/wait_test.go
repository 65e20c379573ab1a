//go:build linux

package realnodes

import (
	"fmt"
	"testing"
	"time"
)

const (
	// patience bounds every wait. It is long, for the sake of a loaded machine.
	patience     = 3 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// eventually waits until check returns nil, and otherwise fails with its last error.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > patience {
			t.Fatalf("timed out waiting for %s: %v", what, err)
		}
		time.Sleep(pollInterval)
	}
	if waited := time.Since(began).Round(time.Second); waited > 0 {
		t.Logf("%s: waited %s for %s", time.Now().Format(time.TimeOnly), waited, what)
	}
}

// consistently requires check to return nil throughout a period.
func consistently(t *testing.T, what string, period time.Duration, check func() error) {
	t.Helper()
	for began := time.Now(); time.Since(began) < period; time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatalf("expected %s, but after %s: %v", what, time.Since(began).Round(time.Second), err)
		}
	}
}

// expect returns nil if ok, and otherwise an error that says how things are.
func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
