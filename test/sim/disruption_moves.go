package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var (
	fleetNames  = []string{"red", "green", "blue", "gold"}
	budgetNames = []string{"first", "second", "third"}
)

// longestMaxAge is the longest that a simulated policy has.
const longestMaxAge = 90 * time.Second

func atMost(limit string) *intstr.IntOrString { return new(intstr.Parse(limit)) }

// windowEvery opens at a minute of the hour, and again every few minutes.
func windowEvery(first, every int, length v1alpha1.Duration) v1alpha1.Window {
	return v1alpha1.Window{Schedule: fmt.Sprintf(scheduleFormat, first, every), Duration: length}
}

// In a fleet's script, the dice's names are those of its sets.

// plannedWork gives budgets something to hold.
var plannedWork = []move{
	func(d *dice) []step { return d.duringGate(retype(d.instanceType(), d.names...)) },
	func(d *dice) []step { return d.duringGate(retype(d.instanceType(), d.known())) },
	func(d *dice) []step {
		return slices.Concat(d.duringGate(d.toMember(markForReplacement)), d.duringGate(d.toMember(markForReplacement)))
	},
}

var fleetMoves = []move{
	func(d *dice) []step {
		set := d.known()
		return d.sequence(onMember(set, d.IntN(4), markForReplacement), liftMarks(set))
	},
	func(d *dice) []step {
		set := d.known()
		return d.sequence(evacuateOnly(set, oneOf(d, threeZones...).Name), evacuateOnly(set, oneOf(d, "", defaultZone)))
	},
	func(d *dice) []step { return d.duringGate(promote(d.known())) },
	func(d *dice) []step { return d.duringGate(applyBudget(oneOf(d, budgetNames...), d.budget())) },
	func(d *dice) []step { return d.duringGate(deleteBudget(oneOf(d, budgetNames...))) },
	func(d *dice) []step { return d.duringGate(d.protection()) },
	func(d *dice) []step {
		return []step{at(d.now, d.protection()), at(d.now, d.protection()), at(d.now+d.span(), unprotectAll)}
	},
	func(d *dice) []step { return d.duringGate(freezeDeletions(oneOf(d, 0, d.span(), d.span()))) },
	func(d *dice) []step {
		return append(d.duringGate(freezeDeletions(0)), at(d.now+d.span(), unfreezeDeletions))
	},
	func(d *dice) []step { return d.duringGate(scaleSet(d.known(), d.Int32N(6))) },
	func(d *dice) []step { return d.duringGate(d.toMember(deleteMachine)) },
	func(d *dice) []step {
		return d.duringGate(oneOf(d, removeSet(d.known()), d.toMember(warnEarly), d.toMember(warnEarly)))
	},
	func(d *dice) []step { return d.duringGate(d.toMember(cordonFor(d.span()))) },
	func(d *dice) []step {
		length := d.span()
		return d.duringGate(d.toMember(func(name string) action { return cutOff(name, length) }))
	},
	func(d *dice) []step {
		terminate := func(name string) action { return inConsole(terminateInstance, name) }
		return d.duringGate(d.toMember(oneOf(d, interruptSpot, terminate)))
	},
	func(d *dice) []step {
		// A slow drain or a slow replacement keeps a place taken.
		return d.duringGate(oneOf(d, d.toMember(slowDrain(d.span())), refuseJoins(d.span()),
			refuseLaunches(cloudsim.NoCapacity, d.span())))
	},
}

func slowDrain(d time.Duration) func(name string) action {
	return func(name string) action {
		return onMachine(name, func(w *world, m *machinev1.Machine) {
			addHook(m.Name, true).do(w)
			w.disturb(d)
			w.after(d, func() { removeHooks(m.Name).do(w) })
		}, "a hook would hold the drain of %s for the next %s", d)
	}
}

var fleetFaults = []move{
	func(d *dice) []step { return []step{before(d.gateOp(), d.now, d.mishap())} },
	func(d *dice) []step { return []step{before(opDeleteMachine, d.now, d.mishap())} },
	func(d *dice) []step { return []step{after(d.gateOp(), d.now, crash(d.span()))} },
	func(d *dice) []step {
		return []step{oneOf(d, before, after)(d.gateOp(), d.now, failOver(oneOf(d, 0, d.span()), d.span()))}
	},
	func(d *dice) []step {
		resource := oneOf(d, "configmaps", "machines", "nodes", "machinesets", "machinesetpolicies",
			"machinedisruptionbudgets")
		return d.duringGate(oneOf(d, lagCache, breakWatch)(resource, d.span()))
	},
	func(d *dice) []step {
		// A leader sleeps between a decision and its effect, while its successor decides the same.
		o := oneOf(d, opCreateMachine, opDeleteMachine)
		return []step{before(o, d.now, oneOf(d, failOver(d.span(), d.span()), landLate(d.nearly(maxLateness))))}
	},
	func(d *dice) []step {
		// What a budget counts changes, and no cache shows it.
		length := d.span()
		return oneOf(d,
			[]step{at(d.now, breakWatch("nodes", length)), at(d.now, d.toMember(cordonFor(length)))},
			[]step{at(d.now, breakWatch("machinesets", length)), at(d.now, scaleSet(d.known(), d.Int32N(6)))},
			[]step{at(d.now, breakWatch("machines", length)), at(d.now, d.toMember(deleteMachine))})
	},
	func(d *dice) []step {
		// A hold begins between a decision and the retry of its deletion.
		hold := oneOf(d, freezeDeletions(d.span()), protect(oneOf(d, onItself, onNode, onPod), d.span())(it))
		return []step{before(opDeleteMachine, d.now, oneOf(d, loseRequest, crash(d.span()))),
			before(opDeleteMachine, d.now, hold)}
	},
}

func (d *dice) gateOp() op {
	return oneOf(d, opWriteLedger, opWriteLedger, opPatchPolicy, opReadFresh, opPatch, opCreateMachine, opDeleteMachine)
}

// duringGate takes an action now, or in the middle of a pass.
func (d *dice) duringGate(a action) []step {
	return []step{oneOf(d, at(d.now, a), at(d.now+d.upTo(8*time.Second), a), after(d.gateOp(), d.now, a))}
}

func (d *dice) toMember(to func(machine string) action) action {
	return onMember(d.known(), d.IntN(6), to)
}

func (d *dice) instanceType() string { return oneOf(d, "large", "large", "medium", "small") }

func (d *dice) protection() action {
	return d.toMember(protect(oneOf(d, onItself, onNode, onPod), oneOf(d, 0, d.span(), time.Minute)))
}

func (d *dice) budget() budgetSpec {
	spec := budgetSpec{
		MaxDisrupted: atMost(
			oneOf(d, "1", "1", "1", "1", "2", "2", "10%", "25%", "50%", oneOf(d, "0", "0%", "100%")),
		),
		OneZoneAtATime: d.IntN(4) == 0,
		Reasons: oneOf(
			d,
			nil,
			nil,
			nil,
			[]reason{v1alpha1.ForRollout},
			[]reason{v1alpha1.ForReplace, v1alpha1.ForMaxAge},
			[]reason{v1alpha1.ForRollout, v1alpha1.ForReplace, v1alpha1.ForRepair, v1alpha1.ForRebalance},
		),
	}
	spec.Selector.MatchLabels = oneOf(d, nil, nil, nil, map[string]string{tierLabel: "front"},
		map[string]string{tierLabel: "back"}, map[string]string{mapi.SetLabel: d.known()})
	if d.IntN(8) == 0 {
		spec.MaxDisrupted = nil
	}
	for range oneOf(d, 0, 0, 0, 1, 1, 2) {
		window := oneOf(d, windowEvery(0, 1, "20s"), windowEvery(0, 1, "40s"), windowEvery(0, 2, "30s"),
			windowEvery(1, 2, "70s"), windowEvery(30, 59, "1m"))
		if window.TimeZone = oneOf(d, "", "Asia/Kathmandu"); d.IntN(10) == 0 {
			window.Schedule = invalidSchedule
		}
		spec.Windows = append(spec.Windows, window)
	}
	return spec
}

func (d *dice) fleetSet(name string) fleetSet {
	s := fleetSet{
		name: name, replicas: 1 + d.Int32N(4), zone: oneOf(d, threeZones...).Name, tier: oneOf(d, "front", "back"),
		spot: d.IntN(3) == 0,
		policy: policySpec{
			Rollout: oneOf(d, nil, rolling(1, 0), rolling(1, 0), rolling(2, 0), rolling(2, 1), rolling(0, 1),
				rolling(0, 2), rolling(1, 2)),
			Zones: oneOf(d, nil, nil, threeZones), ReplaceFailed: d.IntN(2) == 0, ReplaceOnRebalance: true,
		},
	}
	if r := s.policy.Rollout; r != nil {
		if r.PauseAfter = oneOf[int32](d, 0, 0, 0, 1, 2); d.IntN(6) == 0 {
			r.ProgressDeadlineSeconds, r.MaxAge = 20, oneOf[v1alpha1.Duration](d, "45s", "90s")
		}
	}
	return s
}

// generateDisruptions returns a seed's script for several sets under budgets.
func generateDisruptions(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 17)), now: fleetReady}
	s := script{
		flavour: oneOf(d, flavours...), cacheLag: oneOf(d, 0, 200*time.Millisecond), jitter: d.Uint64N(1000),
		fleet: true,
	}
	d.names = fleetNames[:2+d.IntN(3)]
	for _, name := range d.names {
		s.steps = append(s.steps, at(0, addSet(d.fleetSet(name))))
	}
	for _, name := range budgetNames[:oneOf(d, 0, 1, 1, 1, 2, 2, 3)] {
		s.steps = append(s.steps, at(0, applyBudget(name, d.budget())))
	}
	if d.IntN(3) == 0 {
		s.steps = append(s.steps, at(0, addCheck("check", d.timeout())))
	}
	s.steps = append(s.steps, at(fleetReady+d.upTo(10*time.Second), retype("large", d.names[d.IntN(2):]...)))
	for range 3 + d.IntN(10) {
		d.now += d.upTo(oneOf(d, time.Second, 5*time.Second, 12*time.Second))
		moves := oneOf(d, plannedWork, fleetMoves, fleetMoves, fleetMoves, fleetFaults, fleetFaults)
		s.steps = append(s.steps, oneOf(d, moves...)(d)...)
	}
	s.steps = append(s.steps, at(d.now+oneOf(d, 0, 2*patience), act(func(*world) {}, "the holds last until now")))
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
