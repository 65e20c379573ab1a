package sim

import (
	"maps"
	"time"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const otherSetName = "other"

func addOtherSet(replicas int32) action {
	return act(func(w *world) {
		set := w.newSet(replicas)
		labels := maps.Clone(set.Spec.Template.Labels)
		labels[mapi.SetLabel] = otherSetName
		set.Name, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = otherSetName, labels, labels
		must(errorOf(w.api.Sets.Create(set)))
	}, "a user adds another set of %d", replicas)
}

func exhaustQuota(d time.Duration) action {
	return act(func(w *world) {
		w.inject(cloudsim.NoQuota, 0, d)
		w.health.noLaunch.from, w.health.noLaunch.until = w.now, w.now+d
	}, "the quota allows no launch for %s", d)
}

// outageLength outlasts several of the brake's windows.
func (d *dice) outageLength() time.Duration { return time.Minute + d.upTo(time.Minute) }

// nodeOutages cut Nodes off while their instances work.
var nodeOutages = []move{
	func(d *dice) []step { return []step{at(d.now, cutOffSlowly(d.upTo(25*time.Second), d.outageLength()))} },
	func(d *dice) []step { return []step{at(d.now, cutOffSlowly(d.upTo(25*time.Second), d.outageLength()))} },
	func(d *dice) []step {
		return []step{at(d.now, cutOffZone(oneOf(d, defaultZone, "west"), d.outageLength()))}
	},
	func(d *dice) []step {
		return []step{at(d.now+d.upTo(30*time.Second), cutOff(d.known(), d.outageLength()))}
	},
}

// repairObstacles keep a repair from doing any good.
var repairObstacles = []move{
	func(d *dice) []step { return []step{at(d.now, refuseJoins(d.outageLength()))} },
	func(d *dice) []step { return []step{at(d.now, refuseJoins(d.outageLength()))} },
	func(d *dice) []step { return []step{at(d.now, refuseCalls(cloudsim.Outage, d.outageLength()))} },
	func(d *dice) []step { return []step{at(d.now, exhaustQuota(d.outageLength()))} },
}

// gateMishaps strike between a decision, its claim and its deletion.
var gateMishaps = []move{
	func(d *dice) []step { return []step{before(d.healthOp(), d.now+d.upTo(30*time.Second), d.mishap())} },
	func(d *dice) []step {
		return []step{after(d.healthOp(), d.now+d.upTo(30*time.Second), crash(d.span()))}
	},
	func(d *dice) []step {
		return []step{before(d.healthOp(), d.now+d.upTo(30*time.Second), failOver(d.span(), d.span()))}
	},
	func(d *dice) []step {
		return d.sometime(oneOf(d, lagCache, breakWatch)(oneOf(d, "configmaps", "machines", "nodes"), d.span()))
	},
	func(d *dice) []step { return d.sometime(addCheck("another", d.timeout())) },
	func(d *dice) []step { return d.sometime(oneOf(d, scale(2+d.Int32N(6)), deleteMachine(d.known()))) },
}

// generateOutage returns a seed's script for checked sets whose Nodes are cut off while repairs are futile.
func generateOutage(seed uint64) script {
	return generateFleet(seed, 4+int32(seed%5), func(d *dice) []step {
		steps := append(oneOf(d, nodeOutages...)(d), oneOf(d, repairObstacles...)(d)...)
		if d.IntN(2) == 0 {
			steps = append(steps, at(time.Second, addOtherSet(2+d.Int32N(3))))
		}
		if d.IntN(2) == 0 {
			steps = append([]step{at(0, applyPolicy(policySpec{Zones: threeZones, ReplaceFailed: true}))}, steps...)
		}
		return steps
	}, gateMishaps, gateMishaps, gateMishaps, nodeOutages)
}
