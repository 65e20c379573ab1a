package capacity

import "github.com/muster/muster/internal/run/loop"

// Controller describes the capacity controller and its watches.
func (r *Reconciler) Controller() loop.Controller {
	return loop.Controller{
		Name: "capacity", Kind: loop.MachineSets, Workers: 1, Reconcile: r.Reconcile,
		Watches: []loop.Watch{{Kind: loop.MachineSets, Keys: loop.Itself}},
		// A set is also woken when the cloud has described its instance type, or failed to.
		Waker: &r.waker,
	}
}
