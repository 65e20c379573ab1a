package controller

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/run/index"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// Controller describes the certificate approver and its watches.
func (r *Reconciler) Controller() loop.Controller {
	pending := loop.OldAndNew(r.pendingRequests)
	return loop.Controller{
		Name: "approver", Kind: loop.CertificateRequests, Workers: 8, Reconcile: r.Reconcile,
		Watches: []loop.Watch{
			{Kind: loop.CertificateRequests, Keys: loop.Itself},
			{Kind: loop.Machines, Keys: pending},
			// Approval depends only on whether the Node exists.
			{Kind: loop.Nodes, When: loop.Change.AddedOrRemoved, Keys: pending},
		},
	}
}

// pendingRequests returns the pending requests for a Node, or for the Node of a Machine.
func (r *Reconciler) pendingRequests(ctx context.Context, obj loop.Object) (keys []loop.Key, err error) {
	requests, err := r.requestsFor(ctx, index.NodeNames(obj))
	for _, request := range requests {
		if rules.Pending(request.CertificateSigningRequest) {
			keys = append(keys, loop.Key{Name: request.Name})
		}
	}
	return keys, err
}

// A Tracker tells the Machine controller how far each Machine has come in joining, and when to ask again.
type Tracker struct {
	*Reconciler
	Scheduler sched.Scheduler
}

// Watches returns watches for the Machine controller. They wake a Machine whenever Step or ServingRefusal
// may have a new answer: when a certificate request changes, and through wake when its join becomes overdue.
func (t Tracker) Watches(wake func(loop.Key)) []loop.Watch {
	alarms := &Alarms{Config: t.Config, Scheduler: t.Scheduler}
	resetAlarm := func(_ context.Context, c loop.Change) ([]loop.Key, error) {
		if m, exists := c.New.(*machinev1.Machine); exists {
			alarms.Set(m, wake)
		} else {
			alarms.Clear(loop.Key{Namespace: c.Old.GetNamespace(), Name: c.Old.GetName()})
		}
		return nil, nil
	}
	watches := []loop.Watch{{Kind: loop.Machines, Keys: resetAlarm}}
	if t.Config.Mode == rules.None {
		// With approval off, Muster needs no permission to read certificate requests.
		return watches
	}
	return append(watches, loop.Watch{Kind: loop.CertificateRequests, Keys: loop.OldAndNew(t.joiningMachines)})
}

// joiningMachines returns the Machines that may report a request: those without a Node for a client request, and
// those with one for a serving request.
func (t Tracker) joiningMachines(ctx context.Context, csr loop.Object) ([]loop.Key, error) {
	var joining []*machinev1.Machine
	serving := rules.KindOf(csr.(*certificatesv1.CertificateSigningRequest)) == rules.Serving
	for _, node := range index.NodeNames(csr) {
		machines, err := t.API.MachinesForNodeName(ctx, node)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			if hasNode := m.Status.NodeRef != nil; hasNode == serving {
				joining = append(joining, m)
			}
		}
	}
	return loop.KeysOf(joining...), nil
}
