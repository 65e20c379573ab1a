package validity

import "github.com/muster/muster/internal/run/loop"

// Controller describes the validity controller and its watches.
func (r *Reconciler) Controller() loop.Controller {
	return loop.Controller{
		Name: "validity", Kind: loop.MachineSets, Workers: 1, Reconcile: r.Reconcile,
		Watches: []loop.Watch{{Kind: loop.MachineSets, Keys: loop.Itself}},
		// A set is also woken after each check.
		Waker: &r.waker,
	}
}
