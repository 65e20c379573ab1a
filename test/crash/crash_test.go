package crash

import (
	"flag"
	"testing"
	"time"

	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

var (
	soak = flag.Duration("soak", 0, "churn a larger fleet for this long, and require flat memory and goroutine counts")
	seed = flag.Uint64("seed", 1, "seed of the order of events")
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestFleetSurvivesCrashes(t *testing.T) {
	if *soak > 0 {
		Run(t, Options{Largest: 100, Period: *soak / 2, Soak: true, Seed: *seed})
		return
	}
	testenv.SkipUnlessLong(t)
	Run(t, Options{Largest: 70, Period: 24 * time.Second, Seed: *seed})
}
