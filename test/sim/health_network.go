package sim

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A partition keeps some kubelets from the API server for a time. Their instances run on.
type partition struct {
	until time.Duration
	cuts  func(*cloudsim.Instance) bool
}

// reachable reports whether an instance's kubelet can register its Node, and report on it.
func (w *world) reachable(i *cloudsim.Instance) bool {
	for _, p := range w.partitions {
		if w.now < p.until && p.cuts(i) {
			return false
		}
	}
	return true
}

func (w *world) partition(d time.Duration, cuts func(*cloudsim.Instance) bool) {
	w.partitions = append(w.partitions, partition{w.now + d, cuts})
	w.disturb(d)
	w.syncKubelets()
	w.after(d, w.syncKubelets)
}

func (w *world) cutOff(m *machinev1.Machine, d time.Duration) {
	if own := w.instanceOf(m); own != nil {
		w.partition(d, func(i *cloudsim.Instance) bool { return i.ID == own.ID })
	}
}

func cutOff(name string, d time.Duration) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) { w.cutOff(m, d) }, "the Node of %s is cut off for %s",
		d)
}

// cutOffSlowly spreads too slowly for any threshold to see it in time.
func cutOffSlowly(apart, d time.Duration) action {
	return act(func(w *world) {
		w.disturb(d)
		for n, m := range w.api.Machines.Items {
			if delay := time.Duration(n) * apart; delay < d {
				w.after(delay, func() { w.cutOff(m, d-delay) })
			}
		}
	}, "one Node after another is cut off, %s apart, for %s in all", apart, d)
}

func cutOffZone(zone string, d time.Duration) action {
	return act(func(w *world) {
		w.partition(d, func(i *cloudsim.Instance) bool { return i.Zone == zone })
	}, "zone %s is cut off for %s", zone, d)
}

func refuseJoins(d time.Duration) action {
	return act(func(w *world) {
		joined := map[string]bool{}
		for _, node := range w.api.Nodes.Items {
			joined[w.instanceBehind(node.Name).ID] = true
		}
		w.partition(d, func(i *cloudsim.Instance) bool { return !joined[i.ID] })
	}, "no new Node can join for %s", d)
}
