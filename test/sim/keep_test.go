package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// expectKept requires that just the named Machines are kept, with their instances, and say so.
func expectKept(want ...string) action {
	return act(func(w *world) {
		var got []string
		for _, m := range w.api.Machines.Select(mapi.IsKept) {
			says := strings.Contains(conditions.ReadyOf(m).Message, "kept for inspection until")
			if says && w.cloud.live(w.instanceOf(m)) {
				got = append(got, m.Name)
			}
		}
		if !slices.Equal(got, want) {
			w.violate("The story", fmt.Sprintf("%v are kept", got))
		}
	}, "%v must be kept", want)
}

func TestPolicyDrainWaitsForAProtectedPodOnlyIfItIsPlanned(t *testing.T) {
	t.Parallel()
	// The hook holds the deleted Machine while its pod gets the protection.
	for deletion, outcome := range map[*action]action{
		new(editTemplate(resize)):   expect("set-1", machinev1.PhaseDeleting, conditions.DrainBlocked),
		new(deleteMachine("set-1")): expectGone("set-1"),
	} {
		story(t, on(aws), at(0, scale(1)), at(0, applyPolicy(policySpec{Rollout: rolling(1, 0)})),
			at(10*sec, addHook("set-1", true)), at(fleetReady, *deletion),
			at(40*sec, protect(onPod, time.Minute)("set-1")), at(41*sec, removeHooks("set-1")),
			at(90*sec, outcome), at(130*sec, expectGone("set-1")))
	}
}

func TestPolicyKeepsOneOfTwoMachinesThatNeverJoin(t *testing.T) {
	t.Parallel()
	neverJoin := func(name string) action {
		return onMachine(name, func(w *world, m *machinev1.Machine) {
			w.partition(3*time.Minute, func(i *cloudsim.Instance) bool { return i.Name == m.Name })
		}, "%s cannot join")
	}
	story(t, flavours, at(0, addCheck("check", 0)), at(0, scale(2)),
		at(0, applyPolicy(policySpec{KeepFailed: &v1alpha1.KeepFailed{Max: 1, For: "1m"}})),
		at(sec, neverJoin("set-1")), at(sec, neverJoin("set-2")),
		at(70*sec, expectKept("set-1")), at(70*sec, expectGone("set-2")),
		at(70*sec, expectFleet(map[string]int{"small east": 2})),
		at(70*sec, expectPolicy(v1alpha1.Ready, v1alpha1.ReasonSettled)),
		at(120*sec, expectGone("set-1")), at(120*sec, expectLaunches(4)))
}

// Few policy seeds last until a Machine is kept, so these begin with Machines that cannot join.
func TestKeepSeeds(t *testing.T) {
	t.Parallel()
	runSeeds(t, *policySeeds/5, func(seed uint64) script {
		s, d := generatePolicy(seed), &dice{Rand: rand.New(rand.NewPCG(seed, 9))}
		spec, delay := d.policy(), startupTimeout+d.upTo(30*sec)
		spec.KeepFailed = &v1alpha1.KeepFailed{Max: 1 + d.Int32N(2), For: oneOf[v1alpha1.Duration](d, "20s", "1m")}
		for n := range s.steps {
			s.steps[n].at += delay
		}
		s.steps = append([]step{
			at(0, applyPolicy(spec)), at(0, addCheck("check", d.timeout())), at(0, scale(1+d.Int32N(3))),
			at(0, refuseJoins(startupTimeout+d.upTo(time.Minute))),
		}, s.steps...)
		return s
	})
}
