package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// alternationMoves leave out what the original cannot survive by itself, such as a spec that moves to another zone.
var alternationMoves = []move{
	func(d *dice) []step { return d.sometime(deleteMachine(d.name())) },
	func(d *dice) []step { return []step{at(d.now, deleteMachine(d.known()))} },
	func(d *dice) []step { return d.named(at(d.now, oneOf(d, create, createBare)("b")), "b") },
	func(d *dice) []step { return d.named(at(d.now, scale(d.Int32N(4))), "set-1", "set-2") },
	func(d *dice) []step { return d.sometime(editSpec(d.name(), rotate)) },
	func(d *dice) []step {
		name := d.known()
		obstacle := oneOf(d, addHook(name, true), addHook(name, false), forbidEvictions)
		return d.sequence(obstacle, deleteMachine(name), removeHooks(name))
	},
	func(d *dice) []step { return d.sometime(crash(d.span())) },
	func(d *dice) []step { return []step{before(oneOf(d, d.op(), opLaunch), d.now, d.mishap())} },
	func(d *dice) []step { return []step{at(d.now, loseOriginalsReply)} },
	func(d *dice) []step {
		return d.sometime(refuseCalls(oneOf(d, cloudsim.Outage, cloudsim.Throttle), d.span()))
	},
	func(d *dice) []step { return []step{at(d.now, d.refusal())} },
	func(d *dice) []step {
		return []step{at(d.now, lagReads(oneOf(d, cloudsim.Lag, cloudsim.SearchLag), d.nearly(maxLag), d.span()))}
	},
	func(d *dice) []step { return d.sometime(emptyReads(d.nearly(maxEmptyReads))) },
	func(d *dice) []step {
		return d.sometime(inConsole(oneOf(d, terminateInstance, stopInstance), d.name()))
	},
}

var rolloutMoves = []move{
	func(d *dice) []step { return d.duringPolicy(editTemplate(oneOf(d, resize, revert, goSpot))) },
	func(d *dice) []step { return d.duringPolicy(oneOf(d, restartRollout, warnEarly(d.known()))) },
	func(d *dice) []step { return d.duringPolicy(autoscaleDown(d.known(), d.upTo(time.Second))) },
	func(d *dice) []step { return []step{at(d.now, addCheck("check", d.timeout()))} },
	func(d *dice) []step { return []step{at(d.now, d.shortage()), at(d.now, scale(1+d.Int32N(4)))} },
}

func (d *dice) refusal() action {
	return refuseLaunches(oneOf(d, cloudsim.NoCapacity, cloudsim.NoQuota, cloudsim.LateFailure), d.span())
}

// alternation has Muster die at any step, and the original lead until it is stopped at any step. Other moves fall
// before the death, in the original's term, and around Muster's return.
func (d *dice) alternation(moves [][]move) (steps []step) {
	term := d.upTo(oneOf(d, time.Second, 4*time.Second, 15*time.Second, time.Minute))
	fatal := oneOf(d, opLaunch, opLaunch, opPatch, opPatchStatus, opTerminate, d.op())
	from := d.now + oneOf(d, 0, 0, d.upTo(4*time.Second))
	// The last of these steps does nothing if the trap has sprung.
	steps = append(steps, oneOf(d, before, after)(fatal, from, goAway(term)), at(from+5*time.Second, goAway(term)))
	if d.IntN(2) == 0 {
		last := oneOf(d, opLaunch, opLaunch, opCreateNIC, opJoin, opPatch, opPatchStatus, opTerminate, opDeleteNode)
		steps = append(steps, at(from, stopOriginalAfter(last)))
	}
	resumed := from + originalResumesAfter
	for _, t := range []time.Duration{d.now, from, resumed, resumed + term} {
		for range d.IntN(3) {
			d.now = t + oneOf(d, 0, d.upTo(2*time.Second), d.upTo(periods.SettlePeriod))
			steps = append(steps, oneOf(d, oneOf(d, moves...)...)(d)...)
		}
	}
	d.now = resumed + term + periods.SettlePeriod
	return steps
}

// generateAlternation returns a seed's script in which Muster and the original take turns. Every fourth has a policy.
func generateAlternation(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 16))}
	s := script{
		flavour: oneOf(d, aws, aws, azure, gcp), stockSchema: d.IntN(2) == 0,
		cacheLag: oneOf(d, 0, 200*time.Millisecond), jitter: d.Uint64N(1000),
	}
	moves, size := [][]move{alternationMoves}, 1+d.Int32N(3)
	for n := range size {
		d.names = append(d.names, fmt.Sprintf("%s-%d", setName, n+1))
	}
	if d.IntN(3) == 0 {
		s.steps = append(s.steps, at(0, d.refusal()))
	}
	switch seed % 4 {
	case 0:
		spec := d.policy()
		if s.flavour.nics {
			// A simulated NIC belongs to a zone, and a real one does not.
			spec.Zones = nil
		}
		moves = append(moves, rolloutMoves)
		s.steps = append(s.steps, at(0, scale(size)), at(0, applyPolicy(spec)), at(fleetReady, editTemplate(resize)))
		if d.IntN(3) == 0 {
			s.steps = append(s.steps, at(0, autoscale(d.IntN(2), 1+d.IntN(4))))
		}
		d.now = oneOf(d, 0, fleetReady, fleetReady)
	case 1:
		s.steps = append(s.steps, at(0, scale(size)))
	default:
		d.names = []string{"a"}
		s.steps = append(s.steps, at(0, oneOf(d, create, create, createBare)("a")))
	}
	for range oneOf(d, 1, 1, 2) {
		s.steps = append(s.steps, d.alternation(moves)...)
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
