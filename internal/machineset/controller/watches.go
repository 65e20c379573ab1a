package controller

import (
	"context"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
)

// Controller describes the MachineSet controller and its watches.
func (r *Reconciler) Controller() loop.Controller {
	return loop.Controller{
		Name: "machineset", Kind: loop.MachineSets, Workers: 4, Reconcile: r.Reconcile,
		Watches: []loop.Watch{
			// Only a change to the spec brings a pass at once. If a status write did too, then during a
			// burst each pass would cause the next.
			{Kind: loop.MachineSets, When: specChanged, Keys: loop.Itself},
			{Kind: loop.MachineSets, Keys: loop.Itself, Delay: r.burstDelay},
			{Kind: loop.Machines, Keys: loop.OldAndNew(r.setsOfMachine), Delay: r.burstDelay},
			{Kind: loop.Nodes, Keys: loop.OldAndNew(r.setsOfNode), Delay: r.burstDelay},
			// A policy has the name of its set.
			{Kind: loop.Policies, Keys: loop.Itself, Delay: r.burstDelay, KeepPriority: true},
			// A budget's status changes when a place comes free, and the ledger has the turns and the freeze.
			{Kind: loop.Budgets, Keys: r.setsWhosePolicy(isWaiting), Delay: r.burstDelay},
			{Kind: loop.Ledgers, Keys: r.setsWhosePolicy(isWaiting), Delay: r.burstDelay},
			// A policy says whether any health check would hand a Machine to its keepFailed.
			{Kind: loop.HealthChecks, When: specChanged, Keys: r.setsWhosePolicy(keepsFailed), Delay: r.burstDelay},
		},
	}
}

func specChanged(c loop.Change) bool {
	return c.AddedOrRemoved() || c.Old.GetGeneration() != c.New.GetGeneration()
}

// burstDelay lets one pass over a set, and one status write, cover a burst of changes to its Machines.
// A pass reads every member, so the delay grows with the set. That keeps the share of time spent in
// passes the same at any size.
func (r *Reconciler) burstDelay(ctx context.Context, key loop.Key) time.Duration {
	const least, perMember = 250 * time.Millisecond, 500 * time.Microsecond
	set, err := r.API.MachineSet(ctx, key)
	if err != nil {
		return least
	}
	return max(least, time.Duration(set.Status.Replicas)*perMember)
}

// setsWhosePolicy returns a KeysFunc for the sets in the changed object's namespace whose policies pass a test.
func (r *Reconciler) setsWhosePolicy(passes func(*v1alpha1.MachineSetPolicy) bool) loop.KeysFunc {
	return func(ctx context.Context, c loop.Change) ([]loop.Key, error) {
		sets, err := r.API.MachineSets(ctx, c.Object().GetNamespace())
		return slices.DeleteFunc(loop.KeysOf(sets...), func(key loop.Key) bool {
			policy, _ := r.Policies.Policy(ctx, key)
			return policy == nil || !passes(policy)
		}), err
	}
}

func isWaiting(policy *v1alpha1.MachineSetPolicy) bool {
	return !meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.Ready)
}

func keepsFailed(policy *v1alpha1.MachineSetPolicy) bool { return policy.Spec.KeepFailed != nil }

// setsOfMachine returns the set that controls a Machine or, if nothing does, the sets that could adopt it.
func (r *Reconciler) setsOfMachine(ctx context.Context, m loop.Object) ([]loop.Key, error) {
	if name := mapi.SetName(m); name != "" {
		return []loop.Key{{Namespace: m.GetNamespace(), Name: name}}, nil
	}
	if metav1.GetControllerOfNoCopy(m) != nil {
		return nil, nil
	}
	sets, err := r.API.MachineSets(ctx, m.GetNamespace())
	var adopters []*machinev1.MachineSet
	for _, set := range sets {
		selector, invalid := rules.Selector(set)
		if invalid == nil && selector.Matches(labels.Set(m.GetLabels())) {
			adopters = append(adopters, set)
		}
	}
	return loop.KeysOf(adopters...), err
}

// setsOfNode returns the sets of the Machines that a Node may belong to.
func (r *Reconciler) setsOfNode(ctx context.Context, node loop.Object) ([]loop.Key, error) {
	machines, err := r.API.RelatedMachines(ctx, node)
	if err != nil {
		return nil, err
	}
	var keys []loop.Key
	for _, m := range machines {
		sets, err := r.setsOfMachine(ctx, m)
		if err != nil {
			return nil, err
		}
		keys = append(keys, sets...)
	}
	return keys, nil
}
