package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

const (
	withAutoscaler = "Muster does not work against the autoscaler"

	// The autoscaler's periods are shorter than its defaults, like Muster's.
	scanInterval = 3 * time.Second
	unneededTime = 15 * time.Second
)

// An autoscaler models the two rules by which the cluster autoscaler removes a Machine, and the pods that decide which
// Nodes are empty. test/autoscaler runs the real one.
type autoscaler struct {
	*world
	least int
	// pods is how many pods there are. Each fills a Node, and busy names the Nodes that have one.
	pods int
	busy map[string]bool
	// emptySince is when each Node was first found removable.
	emptySince map[string]time.Duration

	// failedRemoved counts the Machines that the first rule removed.
	failedRemoved int
	// displaced counts the pods that were evicted with no Node to go to.
	displaced int
}

// autoscale has the autoscaler manage the set.
func autoscale(least, pods int) action {
	return act(func(w *world) {
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, mapi.AutoscalerMinAnnotation, strconv.Itoa(least))
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, mapi.AutoscalerMaxAnnotation, "50")
		})
		a := &autoscaler{
			world: w, least: least, pods: pods, busy: map[string]bool{}, emptySince: map[string]time.Duration{},
		}
		w.autoscaler = a
		w.api.Pods.Watch(a.followEviction)
		w.api.Machines.Watch(a.judgeDeletion)
		w.checks = append(w.checks, checks{name: withAutoscaler, atRest: a.leftovers})
		a.scan()
	}, "the autoscaler keeps the set at %d or more, for %d pods", least, pods)
}

func (a *autoscaler) scan() {
	a.schedule()
	if set := a.api.Sets.Find(setName); set != nil {
		a.removeFailed(set)
		a.removeEmpty(set)
	}
	if p := a.policies.Find(setName); p != nil && p.Status.Abandoned != nil && a.now > a.lastFault {
		// The policy's status asks for this.
		a.take(restartRollout)
	}
	a.after(scanInterval, a.scan)
}

// schedule gives each pending pod an empty Node, if there is one.
func (a *autoscaler) schedule() {
	maps.DeleteFunc(a.busy, func(name string, _ bool) bool { return !nodeReady(a.api.Nodes.Find(name)) })
	for _, node := range a.api.Nodes.Items {
		if len(a.busy) < a.pods && schedulable(node) {
			a.busy[node.Name] = true
		}
	}
}

func schedulable(node *corev1.Node) bool { return nodeReady(node) && !node.Spec.Unschedulable }

// followEviction moves the pod of a Node that is drained. The pod that every simulated Node has is evicted with it.
func (a *autoscaler) followEviction(c apimodel.Change[*corev1.Pod]) {
	if pod := c.New; pod != nil && pod.DeletionTimestamp != nil && a.busy[pod.Spec.NodeName] {
		had := len(a.busy)
		delete(a.busy, pod.Spec.NodeName)
		a.schedule()
		a.displaced += max(had-len(a.busy), 0)
	}
}

// removeFailed is the first rule: a Machine that is Failed with an errorMessage, and has no Node, is a failed scale-up.
func (a *autoscaler) removeFailed(set *machinev1.MachineSet) {
	failed := slices.DeleteFunc(a.members(set), func(m *machinev1.Machine) bool {
		return phaseOf(m) != machinev1.PhaseFailed || m.Status.ErrorMessage == nil || m.Status.NodeRef != nil ||
			m.Annotations[mapi.DeleteAnnotation] != ""
	})
	if a.remove(failed...) {
		a.failedRemoved += len(failed)
	}
}

// removeEmpty is the second rule: a Node that has been empty for long enough goes, unless an annotation forbids that.
func (a *autoscaler) removeEmpty(set *machinev1.MachineSet) {
	before := a.emptySince
	a.emptySince = map[string]time.Duration{}
	for _, m := range a.members(set) {
		node := a.api.Nodes.Find(nodeNameOf(m))
		if !schedulable(node) || a.busy[node.Name] || m.Annotations[mapi.DeleteAnnotation] != "" ||
			node.Annotations[mapi.ScaleDownDisabledAnnotation] == "true" {
			continue
		}
		since, known := before[node.Name]
		if !known {
			since = a.now
		}
		if a.now-since < unneededTime || !a.remove(m) {
			a.emptySince[node.Name] = since
		}
	}
}

// remove annotates each Machine and lowers the replicas. It removes none if the set would end below its minimum.
func (a *autoscaler) remove(machines ...*machinev1.Machine) (removed bool) {
	if int(*a.api.Sets.Find(setName).Spec.Replicas)-len(machines) < a.least {
		return false
	}
	for _, m := range machines {
		a.logf("* the autoscaler removes %s", m.Name)
		edit(a.api.Machines, m.Name, func(m *machinev1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, mapi.DeleteAnnotation, "now")
		})
		edit(a.api.Sets, setName, func(set *machinev1.MachineSet) { set.Spec.Replicas = new(*set.Spec.Replicas - 1) })
	}
	return true
}

// judgeDeletion requires that replaceFailed leaves a Machine that was given up to the autoscaler. The health checks'
// judge requires the same of them.
func (a *autoscaler) judgeDeletion(c machineChange) {
	if m := c.New; m != nil && mapi.GivenUp(m) && m.Annotations[machinesetrules.ReplacedAnnotation] == "Failure" {
		a.violate(withAutoscaler, m.Name+" is repaired before the autoscaler has seen it fail")
	}
}

// leftovers requires that a set whose replacements are done lets the autoscaler remove any Node.
func (a *autoscaler) leftovers() string {
	if g, ok := a.governed(); ok && g.sick() {
		return ""
	}
	for _, m := range a.api.Machines.Select(a.working) {
		node := a.api.Nodes.Find(nodeNameOf(m))
		if value := node.Annotations[mapi.ScaleDownDisabledAnnotation]; value != "" && !a.givenUp(m) {
			return fmt.Sprintf("Node %s still has scale-down-disabled=%s", node.Name, value)
		}
	}
	return ""
}

// generateAutoscaled returns a seed's script for a set that has a policy for some of the time, and an autoscaler.
func generateAutoscaled(seed uint64) script {
	s := generatePolicy(seed)
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 9))}
	refused := d.upTo(fleetReady + 20*time.Second)
	s.steps = slices.Insert(s.steps, 1, at(0, autoscale(d.IntN(3), 1+d.IntN(7))))
	s.steps = append(s.steps,
		at(refused, refuseLaunches(oneOf(d, cloudsim.NoQuota, cloudsim.NoCapacity, cloudsim.LateFailure), d.span())),
		at(refused, scale(1+d.Int32N(7))))
	return s
}
