package e2e

import (
	"testing"
	"time"

	"github.com/muster/muster/test/crash"
)

// The long runs are in test/crash. This short run mostly waits, and here other tests use that time.
func TestSmallFleetSurvivesCrashes(t *testing.T) {
	slow.enter(t)
	crash.Run(t, crash.Options{Largest: 6, Period: 12 * time.Second, Seed: 1})
}
