package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	healthrules "github.com/muster/muster/internal/health/rules"
)

const (
	// nodeDark stands for a Node that is lost while its instance runs.
	nodeDark       corev1.NodeConditionType = "Dark"
	startupTimeout                          = 30 * time.Second
)

func addCheck(name string, timeout time.Duration) action {
	return act(func(w *world) {
		c := &healthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		c.Spec.NodeStartupTimeout = &metav1.Duration{Duration: startupTimeout}
		c.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: timeout}},
			{Type: nodeDark, Status: corev1.ConditionTrue, Timeout: metav1.Duration{Duration: timeout}},
		}
		if w.health.checks.Find(name) == nil {
			must(errorOf(w.health.checks.Create(c)))
		}
	}, "a user adds the health check %s, with a timeout of %s", name, timeout)
}

func pauseCheck(name string, paused bool) action {
	return act(func(w *world) {
		edit(w.health.checks, name, func(c *healthCheck) {
			if delete(c.Annotations, healthrules.PausedAnnotation); paused {
				metav1.SetMetaDataAnnotation(&c.ObjectMeta, healthrules.PausedAnnotation, "")
			}
		})
	}, "a user sets the pause of %s to %t", name, paused)
}

func (w *world) setDark(node string, status corev1.ConditionStatus) {
	editStatus(w.api.Nodes, node, func(n *corev1.Node) {
		n.Status.Conditions = append(
			slices.DeleteFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == nodeDark }),
			corev1.NodeCondition{Type: nodeDark, Status: status, LastTransitionTime: metav1.Unix(w.time().Unix(), 0)})
	})
}

func darken(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) { w.setDark(nodeNameOf(m), corev1.ConditionTrue) },
		"the Node of %s goes dark for good")
}

func blackout(apart, d time.Duration) action {
	return act(func(w *world) {
		for n, node := range w.api.Nodes.Items {
			delay := time.Duration(n) * apart
			w.after(delay, func() { w.setDark(node.Name, corev1.ConditionTrue) })
			w.after(delay+d, func() { w.setDark(node.Name, corev1.ConditionFalse) })
			w.disturb(delay + d)
		}
	}, "every Node goes dark, %s apart, for %s", apart, d)
}

var healthMoves = []move{
	func(d *dice) []step { return d.sometime(darken(d.name())) },
	func(d *dice) []step { return d.sometime(darken(d.name())) },
	func(d *dice) []step { return d.sometime(blackout(d.upTo(2*time.Second), d.span())) },
	func(d *dice) []step { return d.sometime(addCheck("another", d.timeout())) },
	func(d *dice) []step { return d.sequence(pauseCheck("check", true), pauseCheck("check", false)) },
	func(d *dice) []step { return []step{before(d.healthOp(), d.now, d.mishap())} },
	func(d *dice) []step { return []step{after(d.healthOp(), d.now, crash(d.span()))} },
	func(d *dice) []step {
		return []step{at(d.now, darken(d.known())),
			before(opDeleteMachine, d.now, handOver(it, machinev1.MachineAuthorityClusterAPI))}
	},
	func(d *dice) []step { return d.sometime(oneOf(d, deleteNode, deleteMachine)(d.name())) },
}

func (d *dice) timeout() time.Duration { return oneOf(d, 0, 2*time.Second, 10*time.Second) }
func (d *dice) healthOp() op {
	return oneOf(d, opWriteLedger, opWriteLedger, opPatchCheck, opReadFresh, opDeleteMachine)
}

// fleetReady is when a set that was there from the start has all its Nodes.
const fleetReady = 12 * time.Second

// generateFleet returns a seed's script for a checked set: given steps, and then
// moves from the lists.
func generateFleet(seed uint64, size int32, given func(*dice) []step, moves ...[]move) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, uint64(size))), now: fleetReady}
	s := script{flavour: oneOf(d, flavours...), cacheLag: oneOf(d, 0, 200*time.Millisecond), jitter: d.Uint64N(1000)}
	for n := range size {
		d.names = append(d.names, fmt.Sprintf("%s-%d", setName, n+1))
	}
	s.steps = append([]step{at(0, scale(size)), at(0, addCheck("check", d.timeout()))}, given(d)...)
	for range 1 + d.IntN(6) {
		d.now += d.upTo(3 * time.Second)
		s.steps = append(s.steps, oneOf(d, oneOf(d, moves...)...)(d)...)
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
