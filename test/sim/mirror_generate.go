package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
)

func (d *dice) side() machinev1.MachineAuthority { return oneOf(d, machineAPI, theirAPI) }

func (d *dice) mirrorOp() op {
	return oneOf(d, opWriteTwin, opWriteTwin, opWriteTwin, opPatchStatus, opPatchStatus, opPatchSet, opPatch,
		opReadFresh)
}

// amid takes an action in the middle of what has just been asked for: at one of its next few requests.
func (d *dice) amid(a action) []step {
	o := d.mirrorOp()
	t := d.now + oneOf(d, 0, d.upTo(300*time.Millisecond), d.upTo(2*time.Second))
	return []step{oneOf(d, before(o, t, a), after(o, t, a), at(t, a))}
}

var handOverMoves = []move{
	func(d *dice) []step { return []step{at(d.now, askAll(d.side()))} },
	func(d *dice) []step {
		return []step{at(d.now, oneOf(d, handOver(d.known(), d.side()), handOverSet(d.side())))}
	},
	func(d *dice) []step { return d.amid(oneOf(d, askAll(d.side()), handOver(it, d.side()))) },
}

var mirrorMoves = []move{
	func(d *dice) []step { return d.amid(paint(d.name(), oneOf(d, "red", "blue", ""))) },
	func(d *dice) []step { return d.amid(whileOurs(d.name(), respec(oneOf(d, resize, resize, rotate)))) },
	func(d *dice) []step {
		return d.amid(whileOurs(d.name(), func(name string) action { return addHook(name, true) }))
	},
	func(d *dice) []step {
		return d.amid(oneOf(d, condemn(d.name(), d.side()), deleteInfraMirror(d.name())))
	},
	func(d *dice) []step { return d.amid(oneOf(d, rescale(d.Int32N(4)), retemplate, editUserData)) },
	func(d *dice) []step { return d.amid(replace("a", d.side(), d.side())) },
	func(d *dice) []step { return d.amid(deleteSetIn(d.side(), d.IntN(2) == 0)) },
}

var mirrorFaults = []move{
	func(d *dice) []step { return d.amid(crash(d.span())) },
	func(d *dice) []step { return []step{before(d.mirrorOp(), d.now, d.mishap())} },
	func(d *dice) []step {
		// A deposed leader's write lands after its successor has done the opposite.
		return []step{before(d.mirrorOp(), d.now, failOver(d.upTo(8*time.Second), 10*time.Second)),
			at(d.now+d.upTo(2*time.Second), askAll(d.side()))}
	},
	func(d *dice) []step {
		resource := oneOf(d, "", theirPrefix) + oneOf(d, twinsResource, twinSetsResource, infrasResource)
		return d.amid(oneOf(d, lagCache, breakWatch)(resource, d.span()))
	},
	func(d *dice) []step { return d.amid(pauseClusterAPI(d.span())) },
}

// generateMirrored returns a seed's script with Cluster API installed: rounds of a
// request for authority, and of whatever gets in its way.
func generateMirrored(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 7))}
	s := script{flavour: mirrored, cacheLag: oneOf(d, 0, 10*time.Millisecond, 200*time.Millisecond),
		jitter: d.Uint64N(1000)}
	if d.IntN(2) == 0 {
		s.steps = d.named(at(0, oneOf(d, create, create, createForClusterAPI)("a")), "a")
	} else {
		s.steps = d.named(at(0, createSet(1+d.Int32N(2), d.side(), d.side())), "set-1", "set-2", "set-c1")
	}
	for range 1 + d.IntN(4) {
		d.now += oneOf(d, 0, d.upTo(time.Second), d.upTo(6*time.Second), 8*time.Second)
		s.steps = append(s.steps, oneOf(d, handOverMoves...)(d)...)
		for range d.IntN(4) {
			s.steps = append(s.steps, oneOf(d,
				oneOf(d, handOverMoves, mirrorMoves, mirrorMoves, mirrorFaults, mirrorFaults, faultMoves)...)(d)...)
		}
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
