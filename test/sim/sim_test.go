package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seeds    = flag.Uint64("seeds", 1000, "how many seeds to run")
	first    = flag.Uint64("first", 1, "the first of those seeds")
	seed     = flag.Uint64("seed", 0, "replay only this seed, and print its whole trace")
	failures = flag.Int("failures", 1, "stop after this many failing seeds")
	depth    = flag.Int("depth", 1, "how many times the search may depart from one Machine's orderly life")
)

func TestMain(m *testing.M) {
	flag.Parse()
	// A run's heap is tiny, so at the default pace the collector would never rest.
	debug.SetGCPercent(800)
	if *seed != 0 {
		*first, *seeds = *seed, 1
		must(flag.Set("test.run", "^TestSeeds$"))
	}
	os.Exit(m.Run())
}

func TestSeeds(t *testing.T) {
	t.Parallel()
	if *seed != 0 {
		w := newWorld(generate(*seed))
		w.tracing = true
		w.run()
		fmt.Printf("%s\n\n%s\n", w.script, strings.Join(w.trace, "\n"))
	}
	runSeeds(t, *seeds, generate)
}

func TestSearch(t *testing.T) {
	t.Parallel()
	for _, f := range flavours {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			s := search{states: map[uint64]struct{}{}}
			if s.explore(life(f), 1, *depth); s.violation != nil {
				t.Fatal(s.failed.explain(s.violation))
			}
			t.Logf("depth %d: %d schedules, %d states", *depth, s.runs, len(s.states))
		})
	}
}

func TestASeedFixesTheWholeRun(t *testing.T) {
	t.Parallel()
	trace := func(seed uint64) []string {
		w := newWorld(generate(seed))
		w.tracing = true
		w.run()
		return append(w.trace, fmt.Sprint(w.ticks))
	}
	for seed := range uint64(100) {
		if a, b := trace(seed), trace(seed); !slices.Equal(a, b) {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, strings.Join(a, "\n"), strings.Join(b, "\n"))
		}
	}
}

func TestAJumpMovesOnlyTheWallClock(t *testing.T) {
	t.Parallel()
	before, after := clockReading(epoch, 0), clockReading(epoch.Add(-time.Hour), time.Second)
	if elapsed, wall := after.Sub(before), after.Round(0).Sub(epoch); elapsed != time.Second || wall != -time.Hour {
		t.Errorf("%s passed and the wall clock moved by %s, want 1s and -1h", elapsed, wall)
	}
}
