package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
)

const tierLabel = "tier"

// createSelecting makes a set whose selector holds the labels too.
func createSelecting(replicas int32, deletePolicy string, selected map[string]string) action {
	return act(func(w *world) {
		set := w.newSet(replicas)
		set.Spec.DeletePolicy = deletePolicy
		maps.Copy(set.Spec.Selector.MatchLabels, selected)
		maps.Copy(set.Spec.Template.Labels, selected)
		if w.api.Sets.Find(setName) == nil {
			must(errorOf(w.api.Sets.Create(set)))
		}
	}, "a user creates the set with %d replicas and deletePolicy %q, selecting also %v", replicas, deletePolicy, selected)
}

// setReplicas is scale for a set that may be lost for now.
func setReplicas(replicas int32) action {
	return act(func(w *world) {
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) { set.Spec.Replicas = &replicas })
	}, "a user scales the set to %d", replicas)
}

func relabel(name, key, value string) action {
	return editMachine(name, func(m *machinev1.Machine) { metav1.SetMetaDataLabel(&m.ObjectMeta, key, value) },
		"somebody labels %s with %s=%s", key, value)
}

// A recovery says how long after their loss a set, its policy and its Machines come back.
type recovery struct {
	set, policy time.Duration
	machines    []time.Duration
	// setSurvives loses only the Machines, and nodesLost has every kubelet register anew.
	setSurvives, nodesLost bool
}

// loseAndRestore takes objects from the API server while their instances run on, and
// brings each back with a new UID, and without its status or owner.
func loseAndRestore(r recovery) action {
	return act(func(w *world) {
		set, policy, machines := w.api.Sets.Find(setName), w.policies.Find(setName), slices.Clone(w.api.Machines.Items)
		if set == nil || len(machines) > len(r.machines) ||
			slices.ContainsFunc(machines, func(m *machinev1.Machine) bool {
				return m.DeletionTimestamp != nil || providerIDOf(m) == ""
			}) {
			return
		}
		// No finalizer can hold an instance while its Machine is lost. watchRemovals judges leaks at rest.
		w.waived = append(w.waived, noLeak)
		comeBack := func(d time.Duration, create func() error) {
			w.disturb(d)
			w.after(d, func() { must(create()) })
		}
		for n, m := range machines {
			w.api.Machines.Remove(m)
			if r.nodesLost {
				remove(w.api.Nodes, nodeNameOf(m))
			}
			saved := m.DeepCopy()
			saved.OwnerReferences = nil
			comeBack(r.machines[n], func() error { return errorOf(w.api.Machines.Create(saved)) })
		}
		if r.setSurvives {
			return
		}
		remove(w.api.Sets, setName)
		comeBack(r.set, func() error { return errorOf(w.api.Sets.Create(set)) })
		if policy != nil {
			remove(w.policies, setName)
			comeBack(r.policy, func() error { return errorOf(w.policies.Create(policy)) })
		}
	}, "the cluster's objects are lost, and restored: %+v", r)
}

func (d *dice) recovery(size int32) recovery {
	delay := func() time.Duration { return d.upTo(oneOf(d, time.Second, 5*time.Second, 20*time.Second)) }
	r := recovery{set: delay(), policy: delay(), setSurvives: d.IntN(4) == 0, nodesLost: d.IntN(4) == 0}
	for range size {
		r.machines = append(r.machines, delay())
	}
	return r
}

var shrinkMoves = []move{
	func(d *dice) []step { return d.sometime(setReplicas(d.Int32N(6))) },
	func(d *dice) []step {
		return d.sequence(inConsole(stopInstance, d.known()), setReplicas(1+d.Int32N(2)))
	},
	func(d *dice) []step { return d.sequence(setReplicas(6), setReplicas(1+d.Int32N(3))) },
	func(d *dice) []step { return d.sometime(autoscaleDown(d.known(), d.upTo(time.Second))) },
}

var driftMoves = []move{
	func(d *dice) []step { return d.sometime(relabel(d.name(), tierLabel, oneOf(d, "back", "front"))) },
	func(d *dice) []step {
		return []step{after(opCreateMachine, d.now, relabel(d.known(), tierLabel, "back"))}
	},
	// Muster itself then relabels each new Machine, with the type of its instance.
	func(d *dice) []step { return d.sequence(editTemplate(resize), setReplicas(1+d.Int32N(5))) },
}

// generateSet returns a seed's script for a set whose labels drift, or that is lost and restored.
func generateSet(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 12)), now: fleetReady}
	s := script{flavour: oneOf(d, flavours...), cacheLag: oneOf(d, 0, 200*time.Millisecond), jitter: d.Uint64N(1000)}
	size := 1 + d.Int32N(4)
	for n := range size + 2 {
		d.names = append(d.names, fmt.Sprintf("%s-%d", setName, n+1))
	}
	moves, selected := [][]move{shrinkMoves, faultMoves}, map[string]string{}
	s.steps = []step{at(0, judgeSets)}
	if seed%2 == 0 {
		moves, selected = append(moves, driftMoves), map[string]string{tierLabel: "front",
			mapi.InstanceTypeLabel: "small"}
	} else {
		s.steps = append(s.steps, at(fleetReady, loseAndRestore(d.recovery(size))))
	}
	s.steps = append(s.steps, at(0, createSelecting(size, oneOf(d, "", "Newest", "Oldest"), selected)))
	if d.IntN(3) == 0 {
		s.steps = append(s.steps, at(oneOf(d, 0, time.Second),
			applyPolicy(policySpec{Zones: oneOf(d, nil, threeZones), SyncNodeMetadata: d.IntN(2) == 0})))
	}
	for range 1 + d.IntN(5) {
		d.now += d.upTo(4 * time.Second)
		s.steps = append(s.steps, oneOf(d, oneOf(d, moves...)...)(d)...)
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
