package sim

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var policySeeds = flag.Uint64("policy-seeds", 100, "how many seeds to run with policies")

func TestPolicySeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *policySeeds, generatePolicy)
}

// expectFleet counts the working Machines by type, zone and market.
func expectFleet(want map[string]int) action {
	return act(func(w *world) {
		got := map[string]int{}
		for _, m := range w.api.Machines.Select(func(m *machinev1.Machine) bool { return counts(m) && w.working(m) }) {
			i := w.instanceOf(m)
			got[i.Type+" "+i.Zone+map[bool]string{true: " spot"}[i.Spot]]++
		}
		if !maps.Equal(got, want) {
			w.violate("The story", fmt.Sprintf("the fleet is %v", got))
		}
	}, "the fleet must be %v", want)
}

func machinesCreated(w *world) int {
	return len(
		slices.DeleteFunc(slices.Clone(w.api.Machines.History), func(c machineChange) bool { return c.Old != nil }),
	)
}

func expectPolicy(condition, reason string) action {
	return act(func(w *world) {
		if c := meta.FindStatusCondition(w.policies.Find(setName).Status.Conditions, condition); c == nil ||
			c.Reason != reason {
			w.violate("The story", fmt.Sprintf("the policy says %+v", c))
		}
	}, "the policy's %s must be %s", condition, reason)
}

func noCapacity(f cloudsim.Fault) action {
	f.Kind = cloudsim.NoCapacity
	return runShort(f, time.Minute)
}

var orMedium = &v1alpha1.Fallback{InstanceTypes: []string{"medium"}}

func TestPolicyRollsStallsAndRecovers(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(5)), at(fleetReady, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(20*sec, expectLaunches(5)), at(20*sec, editTemplate(resize)),
		at(90*sec, expectFleet(map[string]int{"large east": 5})),
		at(90*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonComplete)),
		at(90*sec, editTemplate(breakSpec)),
		at(130*sec, expectFleet(map[string]int{"large east": 5})),
		at(130*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled)),
		at(130*sec, editTemplate(resize)),
		at(140*sec, expectPolicy(v1alpha1.Ready, v1alpha1.ReasonSettled)), at(140*sec, expectLaunches(10)))
}

func TestPolicyKeepsWhatWorksWhenTheAutoscalerRemovesABrokenSurge(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(3)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
		at(fleetReady, editTemplate(breakSpec)), at(40*sec, autoscaleDown("set-4", sec)),
		at(80*sec, expectGone("set-4")), at(80*sec, expectFleet(map[string]int{"small east": 3})),
		at(80*sec, expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled)),
		at(80*sec, editTemplate(resize)), at(140*sec, expectFleet(map[string]int{"large east": 2})))
}

func TestPolicyFallsBackWhetherTheCloudRefusesAtOnceOrLate(t *testing.T) {
	t.Parallel()
	for _, kind := range []cloudsim.FaultKind{cloudsim.NoCapacity, cloudsim.LateFailure} {
		story(t, flavours, at(0, runShort(cloudsim.Fault{Kind: kind, Type: "small"}, 2*time.Minute)),
			at(0, applyPolicy(policySpec{Fallback: orMedium, Rollout: rolling(1, 0)})), at(0, scale(1)),
			at(40*sec, expectFleet(map[string]int{"medium east": 1})), at(40*sec,
				expectPolicy(v1alpha1.UpToDate, v1alpha1.ReasonComplete)))
	}
}

func TestPolicyFallsBackForNothingButCapacity(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, runShort(cloudsim.Fault{Kind: cloudsim.NoQuota, Type: "small"}, 30*sec)),
		at(0, applyPolicy(policySpec{Fallback: orMedium})), at(0, scale(1)),
		at(29*sec, expectLaunches(0)), at(100*sec, expectFleet(map[string]int{"small east": 1})))
}

func TestPolicyGoesOnDemandOnlyWithConsent(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, noCapacity(cloudsim.Fault{Spot: true})),
		at(0, applyPolicy(policySpec{Fallback: orMedium})), at(0, scale(1)), at(0, editTemplate(goSpot)),
		at(30*sec, expectLaunches(0)), at(30*sec, expectPolicy(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoCapacity)),
		at(30*sec, applyPolicy(policySpec{Fallback: &v1alpha1.Fallback{OnDemand: true}})),
		at(55*sec, expectFleet(map[string]int{"small east": 1})))
}

func TestPolicySendsOneScoutForManyMachines(t *testing.T) {
	t.Parallel()
	// A second launch of the template's type would succeed.
	story(t, flavours, at(0, noCapacity(cloudsim.Fault{Type: "small", Count: 1})),
		at(0, applyPolicy(policySpec{Fallback: orMedium})), at(0, scale(20)),
		at(40*sec, expectFleet(map[string]int{"medium east": 20})))
}

func TestPolicySpreadsUpAndDownAndRoundAShortZone(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, applyPolicy(policySpec{Zones: threeZones})), at(0, scale(6)),
		at(20*sec, expectFleet(map[string]int{"small east": 2, "small west": 2, "small south": 2})),
		at(20*sec, scale(3)),
		at(30*sec, expectFleet(map[string]int{"small east": 1, "small west": 1, "small south": 1})),
		at(30*sec, noCapacity(cloudsim.Fault{Zone: "west"})), at(30*sec, scale(7)),
		at(70*sec, expectFleet(map[string]int{"small east": 3, "small west": 1, "small south": 3})))
}

func TestPolicyReplacesAWarnedMachineBeforeItsDrain(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, applyPolicy(policySpec{ReplaceOnRebalance: true})), at(0, scale(2)),
		at(0, editTemplate(goSpot)),
		at(fleetReady, warnEarly("set-1")), at(50*sec, expectGone("set-1")), at(50*sec,
			expectFleet(map[string]int{"small east spot": 2})))
}

func TestPolicyThatTheCacheHasNotSeenStillHolds(t *testing.T) {
	t.Parallel()
	story(t, flavours, at(0, scale(1)), at(fleetReady, breakWatch("machinesetpolicies", time.Minute)),
		at(fleetReady, applyPolicy(policySpec{Zones: threeZones})), at(fleetReady, scale(3)),
		at(30*sec, expectFleet(map[string]int{"small east": 1, "small west": 1, "small south": 1})))
}

func TestPolicyStalledRolloutIsNotChurnedByAHealthCheck(t *testing.T) {
	t.Parallel()
	attempts := act(func(w *world) {
		if created := machinesCreated(w); created > 2+8 {
			w.violate("The story", fmt.Sprintf("%d Machines were created", created))
		}
	}, "the broken template must have been tried only a few times")
	story(t, on(aws), at(0, scale(2)), at(0, addCheck("check", 0)),
		at(0, applyPolicy(policySpec{Rollout: rolling(1, 0), ReplaceFailed: true})),
		at(fleetReady, editTemplate(breakSpec)), at(100*sec, attempts), at(100*sec,
			expectFleet(map[string]int{"small east": 2})))
}
