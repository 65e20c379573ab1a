package sim

import (
	"flag"
	"testing"

	"github.com/muster/muster/api/v1alpha1"
)

var openShiftSeeds = flag.Uint64("openshift-seeds", 40, "how many seeds to run with the machine-config operator")

func TestOpenShiftSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *openShiftSeeds, generateOpenShift)
}

func TestANewBootImageRollsOnRequestAndWaitsForAnUpdatingNode(t *testing.T) {
	t.Parallel()
	enact(t, script{flavour: flavours[0], platform: openShift, steps: []step{
		at(0, scale(2)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(fleetReady, newBootImage), at(30*sec, scale(3)),
		at(50*sec, expectLaunches(3)), at(50*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonComplete)),
		at(50*sec, updateNode("set-3", 40*sec)), at(51*sec, replaceOnNewImage(true)),
		at(85*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonWaitingForNodes)), at(85*sec, expectLaunches(4)),
		at(130*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonComplete)), at(130*sec, expectLaunches(5)),
	}})
}
