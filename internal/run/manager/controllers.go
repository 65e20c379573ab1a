package manager

import (
	"context"
	"fmt"
	"os"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	machinecontroller "github.com/muster/muster/internal/machine/controller"
	"github.com/muster/muster/internal/machineset/capacity"
	machinesetcontroller "github.com/muster/muster/internal/machineset/controller"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/run/kube"
)

// setDelay lets one pass over a set, and one status write, answer for a burst of
// changes to its Machines. A pass reads every member, so a large set's delay grows with
// it, which keeps the share of time that passes take the same at any size.
func (p parts) setDelay(ctx context.Context, key types.NamespacedName) time.Duration {
	const least, perMember = 250 * time.Millisecond, 500 * time.Microsecond
	set, err := p.cluster.MachineSet(ctx, key)
	if err != nil {
		return least
	}
	return max(least, time.Duration(set.Status.Replicas)*perMember)
}

func (p parts) addMachines() error {
	// A pod's host name is its name.
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this replica: %w", err)
	}
	var w waker
	r := machinecontroller.New(machinecontroller.Options{
		API: p.cluster, Providers: p.Providers, Accounts: p.accounts, Scheduler: p.scheduler, Wake: w.wake,
		Hurry:     w.hurry,
		Lifecycle: p.Lifecycle, PollInterval: p.PollInterval, Join: p.joinStep(), Admission: p.webhooks().Rules,
		OwnPod: types.NamespacedName{Namespace: p.HomeNamespace, Name: host},
	})
	// A Machine concerns its rivals for an instance; a Node, whoever it may belong to.
	near := concerned(p.machinesNear).after(0)
	return p.watchJoins(p.loop("machine", &machinev1.Machine{}, 16)).
		Watches(&machinev1.Machine{}, near).
		Watches(&corev1.Node{}, near).
		WatchesRawSource(w.source()).
		Complete(pass(r.Reconcile))
}

func (p parts) addMachineSets() error {
	policies, err := kube.NewPolicies(p.manager, p.Namespace)
	if err != nil {
		return err
	}
	r := &machinesetcontroller.Reconciler{
		API: p.cluster, Policies: policies, Ledgers: p.ledgers,
		Providers: p.Providers, Health: p.Health.HealthConfig, Now: p.scheduler.Now, Writers: 32,
	}
	// A policy has its set's name. No pass waits for this watch, which may never start.
	policyChanges := source.Func(func(ctx context.Context, q queue) error {
		ctx = logf.IntoContext(ctx, p.manager.GetLogger())
		go policies.Watch(ctx, func(key types.NamespacedName) {
			q.AddAfter(reconcile.Request{NamespacedName: key}, p.setDelay(ctx, key))
		})
		return nil
	})
	// Only an edit of the spec brings a pass at once. If a status write did, then during a
	// burst each pass would cause the next.
	itself := concerned(func(_ context.Context, set client.Object) ([]types.NamespacedName, error) {
		return []types.NamespacedName{client.ObjectKeyFromObject(set)}, nil
	})
	return p.loop("machineset", &machinev1.MachineSet{}, 4, predicate.GenerationChangedPredicate{}).
		Watches(&machinev1.MachineSet{}, itself.afterEach(p.setDelay)).
		Watches(&machinev1.Machine{}, concerned(p.setsOfMachine).afterEach(p.setDelay)).
		Watches(&corev1.Node{}, concerned(p.setsOfNode).afterEach(p.setDelay)).
		WatchesRawSource(policyChanges).
		Complete(pass(r.Reconcile))
}

func (p parts) addCapacity() error {
	var w waker
	r := &capacity.Reconciler{API: p.cluster, Providers: p.Providers, Accounts: p.accounts, Scheduler: p.scheduler,
		Wake: w.wake, Admission: p.webhooks().Rules}
	return p.loop("capacity", &machinev1.MachineSet{}, 1).WatchesRawSource(w.source()).Complete(pass(r.Reconcile))
}

func (p parts) machinesNear(ctx context.Context, obj client.Object) ([]types.NamespacedName, error) {
	near, err := p.cluster.MachinesNear(ctx, obj)
	var keys []types.NamespacedName
	for _, m := range near {
		keys = append(keys, client.ObjectKeyFromObject(m))
	}
	return keys, err
}

// setsOfMachine returns the set that controls a Machine, or those that could adopt it.
func (p parts) setsOfMachine(ctx context.Context, m client.Object) ([]types.NamespacedName, error) {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil {
		if owner.Kind != "MachineSet" {
			return nil, nil
		}
		return []types.NamespacedName{{Namespace: m.GetNamespace(), Name: owner.Name}}, nil
	}
	sets, err := p.cluster.MachineSets(ctx, m.GetNamespace())
	var keys []types.NamespacedName
	for _, set := range sets {
		if selector, invalid := machinesetrules.Selector(set); invalid == nil &&
			selector.Matches(labels.Set(m.GetLabels())) {
			keys = append(keys, client.ObjectKeyFromObject(set))
		}
	}
	return keys, err
}

func (p parts) setsOfNode(ctx context.Context, node client.Object) ([]types.NamespacedName, error) {
	near, err := p.cluster.MachinesNear(ctx, node)
	var keys []types.NamespacedName
	for _, m := range near {
		sets, err := p.setsOfMachine(ctx, m)
		if err != nil {
			return nil, err
		}
		keys = append(keys, sets...)
	}
	return keys, err
}
