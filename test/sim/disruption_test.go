package sim

import (
	"flag"
	"testing"
)

var disruptionSeeds = flag.Uint64("disruption-seeds", 30, "how many seeds to run with several sets under budgets")

func TestDisruptionSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *disruptionSeeds, generateDisruptions)
}
