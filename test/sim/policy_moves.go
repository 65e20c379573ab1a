package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

type policySpec = v1alpha1.MachineSetPolicySpec

var threeZones = []v1alpha1.Zone{{Name: defaultZone}, {Name: "west"}, {Name: "south"}}

func rolling(surge, unavailable int32) *v1alpha1.Rollout {
	return &v1alpha1.Rollout{MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable))}
}

func applyPolicy(spec policySpec) action {
	text, _ := json.Marshal(spec) // every field has a JSON form
	return act(func(w *world) {
		if w.policies.Find(setName) == nil {
			must(errorOf(w.policies.Create(&policy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: setName},
				Spec: spec})))
			return
		}
		edit(w.policies, setName, func(p *policy) { p.Spec = spec })
	}, "a user applies the policy %s", text)
}

var deletePolicy = act(func(w *world) { remove(w.policies, setName) }, "a user deletes the policy")

func editRollout(w *world, change func(*v1alpha1.Rollout)) {
	edit(w.policies, setName, func(p *policy) {
		if p.Spec.Rollout != nil {
			change(p.Spec.Rollout)
		}
	})
}

func pauseRollout(paused bool) action {
	return act(func(w *world) { editRollout(w, func(r *v1alpha1.Rollout) { r.Paused = paused }) },
		"a user sets the rollout's pause to %t", paused)
}

var restartRollout = act(func(w *world) {
	editRollout(w, func(r *v1alpha1.Rollout) { r.Restart = strconv.Itoa(w.tick()) })
}, "a user restarts the rollout")

func templateOf(set *machinev1.MachineSet) providerSpec {
	return decodeSpec(set.Spec.Template.Spec.ProviderSpec.Value.Raw)
}

var (
	revert = specEdit{"its first type", func(s *providerSpec) { s.Type = "small" }}
	mend   = specEdit{"a type, if it has none", func(s *providerSpec) { s.Type = cmp.Or(s.Type, "small") }}
	goSpot = specEdit{"spot instances", func(s *providerSpec) { s.Spot = true }}
)

func editTemplate(e specEdit) action {
	return act(func(w *world) {
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) {
			s := templateOf(set)
			e.change(&s)
			setSpec(&set.Spec.Template.Spec, s)
		})
	}, "a user gives the template %s", e.name)
}

const teamLabel = "team"

// labelNodes removes the label for an empty value.
func labelNodes(value string) action {
	return act(func(w *world) {
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) {
			if set.Spec.Template.Spec.Labels = nil; value != "" {
				set.Spec.Template.Spec.Labels = map[string]string{teamLabel: value}
			}
		})
	}, "a user sets the template's Node label to %q", value)
}

// autoscaleDown is the autoscaler's two writes.
func autoscaleDown(name string, apart time.Duration) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		edit(w.api.Machines, m.Name, func(m *machinev1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, mapi.DeleteAnnotation, "now")
		})
		w.disturb(apart)
		w.after(apart, func() {
			edit(w.api.Sets, setName, func(set *machinev1.MachineSet) {
				set.Spec.Replicas = new(max(*set.Spec.Replicas-1, 0))
			})
		})
	}, "the autoscaler annotates %s, and lowers the replicas %s later", apart)
}

// runShort takes NoCapacity or LateFailure.
func runShort(f cloudsim.Fault, d time.Duration) action {
	return act(func(w *world) {
		f.Until = w.time().Add(d)
		must(w.cloud.Inject(f))
		w.disturb(d)
	}, "launches of type %q in zone %q, spot only %t, meet %s for %s", f.Type, f.Zone, f.Spot, f.Kind, d)
}

func warnEarly(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		editStatus(w.api.Nodes, nodeNameOf(m), func(n *corev1.Node) {
			if !warned(n) {
				n.Status.Conditions = append(n.Status.Conditions,
					corev1.NodeCondition{Type: conditions.RebalanceRecommended, Status: corev1.ConditionTrue})
			}
		})
	}, "the cloud recommends a rebalance of %s")
}

func warned(n *corev1.Node) bool {
	return n != nil && conditions.Node(n, conditions.RebalanceRecommended).Status == corev1.ConditionTrue
}

var policyMoves = []move{
	func(d *dice) []step {
		return d.duringPolicy(editTemplate(oneOf(d, resize, resize, revert, rezone, goSpot)))
	},
	func(d *dice) []step { return d.duringPolicy(editTemplate(resize)) },
	func(d *dice) []step {
		return d.sequence(editTemplate(breakSpec), scale(d.Int32N(7)), editTemplate(oneOf(d, revert, resize)))
	},
	func(d *dice) []step { return d.duringPolicy(editTemplate(breakSpec)) },
	func(d *dice) []step { return d.duringPolicy(scale(d.Int32N(7))) },
	func(d *dice) []step { return d.duringPolicy(autoscaleDown(d.known(), d.upTo(time.Second))) },
	func(d *dice) []step { return d.sequence(pauseRollout(true), scale(d.Int32N(7)), pauseRollout(false)) },
	func(d *dice) []step { return d.duringPolicy(oneOf(d, restartRollout, pauseRollout(true))) },
	func(d *dice) []step { return d.duringPolicy(labelNodes(oneOf(d, "", "red", "blue"))) },
	func(d *dice) []step {
		return d.duringPolicy(oneOf(d, applyPolicy(d.policy()), applyPolicy(d.policy()), deletePolicy))
	},
	func(d *dice) []step { return []step{at(d.now, d.shortage()), at(d.now, scale(1+d.Int32N(7)))} },
	func(d *dice) []step { return d.duringPolicy(d.shortage()) },
	func(d *dice) []step {
		return d.duringPolicy(oneOf(d, warnEarly, warnEarly, deleteMachine, deleteNode)(d.known()))
	},
	func(d *dice) []step { return d.sequence(forbidEvictions, editTemplate(resize)) },
	func(d *dice) []step { return d.duringPolicy(handOver(d.name(), machinev1.MachineAuthorityClusterAPI)) },
	func(d *dice) []step {
		return d.duringPolicy(oneOf(d, lagCache, breakWatch)("machinesetpolicies", d.span()))
	},
	func(d *dice) []step { return d.sometime(addCheck("check", d.timeout())) },
	failJoins,
	func(d *dice) []step { return []step{before(d.policyOp(), d.now, d.mishap())} },
	func(d *dice) []step { return []step{after(d.policyOp(), d.now, crash(d.span()))} },
}

func (d *dice) policyOp() op {
	return oneOf(d, opPatchPolicy, opReadFresh, opPatch, opCreateMachine, opDeleteMachine)
}

// duringPolicy takes an action now, or in the middle of a set's pass.
func (d *dice) duringPolicy(a action) []step {
	return []step{oneOf(d, at(d.now, a), at(d.now+d.upTo(8*time.Second), a), after(d.policyOp(), d.now, a))}
}

func (d *dice) shortage() action {
	return runShort(cloudsim.Fault{
		Kind: oneOf(d, cloudsim.NoCapacity, cloudsim.LateFailure),
		Type: oneOf(d, "", "small", "small", "large"), Zone: oneOf(d, "", "", defaultZone), Spot: d.IntN(4) == 0,
	}, oneOf(d, d.span(), time.Minute))
}

func (d *dice) policy() policySpec {
	return policySpec{
		Rollout: oneOf(d, nil, rolling(1, 0), rolling(1, 0), rolling(2, 1), rolling(0, 1), rolling(0, 2),
			rolling(1, 2)),
		Fallback: oneOf(d, nil, &v1alpha1.Fallback{InstanceTypes: []string{"medium"}},
			&v1alpha1.Fallback{OnDemand: true}, onDemandUpTo(oneOf(d, "1", "50%")),
			&v1alpha1.Fallback{InstanceTypes: []string{"medium", "large"}, OnDemand: true}),
		Zones:         oneOf(d, nil, nil, threeZones, evacuatingEast),
		ReplaceFailed: d.IntN(2) == 0, SyncNodeMetadata: d.IntN(2) == 0, ReplaceOnRebalance: d.IntN(2) == 0,
		KeepFailed: d.keepFailed(),
	}
}

// generatePolicy returns a seed's script for a set with a policy.
func generatePolicy(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 8))}
	s := script{flavour: oneOf(d, flavours...), cacheLag: oneOf(d, 0, 200*time.Millisecond), jitter: d.Uint64N(1000)}
	size := 1 + d.Int32N(5)
	for n := range size + 2 {
		d.names = append(d.names, fmt.Sprintf("%s-%d", setName, n+1))
	}
	s.steps = []step{at(0, scale(size)), at(oneOf(d, 0, 0, fleetReady), applyPolicy(d.policy()))}
	if d.IntN(3) == 0 {
		s.steps = append(s.steps, at(0, editTemplate(goSpot)))
	}
	d.now = oneOf(d, 0, fleetReady, fleetReady)
	returns := d.IntN(6) == 0
	if returns {
		s.steps, d.now = d.fallenBack(size), returnAfter-5*time.Second
	}
	for range 2 + d.IntN(7) {
		d.now += d.upTo(4 * time.Second)
		s.steps = append(s.steps, oneOf(d, oneOf(d, policyMoves, policyMoves, faultMoves)...)(d)...)
	}
	if returns {
		s.steps = append(s.steps, at(d.now+time.Minute, awaitReturns))
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
