package sim

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// runAll runs scripts on every core, and returns what each one broke, or nil. Worlds share
// nothing, so a script's result does not depend on what runs beside it.
func runAll(scripts []script) []*violation {
	violations := make([]*violation, len(scripts))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for n, s := range scripts {
		group.Go(func() error {
			violations[n] = newWorld(s).run()
			return nil
		})
	}
	must(group.Wait())
	return violations
}

// runSeeds runs count seeds from -first on. It judges them in rounds, each in the order of its
// seeds, so the seed that it reports is the lowest that fails on any number of cores.
func runSeeds(t *testing.T, count uint64, scriptOf func(seed uint64) script) {
	t.Helper()
	round := uint64(25 * runtime.GOMAXPROCS(0))
	began, failed := time.Now(), 0
	for done := uint64(0); done < count; {
		scripts := make([]script, min(round, count-done))
		for n := range scripts {
			scripts[n] = scriptOf(*first + done + uint64(n))
		}
		for n, v := range runAll(scripts) {
			if v != nil {
				t.Errorf("replay with -run='^%s$' -first=%d\n%s", t.Name(), *first+done, scripts[n].explain(v))
				if failed++; failed == *failures {
					return
				}
			}
			if done++; done%10_000 == 0 || done == count {
				t.Logf("%d seeds run, %d failed, %.0f a second", done, failed,
					float64(done)/time.Since(began).Seconds())
			}
		}
	}
}
