package shadow

import (
	"context"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api/v1alpha1"
	machinesetcontroller "github.com/muster/muster/internal/machineset/controller"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
)

// This file wraps the MachineSet controller.

// Sets takes over a MachineSet reconciler, and returns its controller.
func (s *Shadow) Sets(r *machinesetcontroller.Reconciler) loop.Controller {
	api := &setAPI{API: r.API, overlay: s.overlay}
	ledgers := &withheldLedgers{API: r.Ledgers, shadow: s}
	r.API, r.Policies, r.Ledgers = api, policyAPI{r.Policies, &api.pass}, ledgers
	r.Writers, r.Created = 1, func(*machinev1.Machine) {}
	return ledgers.serve(s.recorded(r.Controller(), &api.pass.result))
}

// A setPass is what one pass over a set has withheld so far.
type setPass struct {
	result
	// created counts the Machines of the pass's CreateMachine action, if it has one.
	created int
	// awaitsEvent is true if the next event gives the reason for the last action.
	awaitsEvent bool
}

// setAPI reads Machines from the cache even when it is asked for the API server's. Those reads guard against doing work
// twice, and a set whose work is withheld would repeat them for ever.
type setAPI struct {
	machinesetcontroller.API
	overlay *overlay
	pass    setPass
}

func (a *setAPI) Machines(ctx context.Context, namespace string, s labels.Selector) ([]*machinev1.Machine, error) {
	return a.overlay.viewAll(a.API.Machines(ctx, namespace, s))
}

func (a *setAPI) FreshMachines(ctx context.Context, namespace string, s labels.Selector) ([]*machinev1.Machine, error) {
	return a.Machines(ctx, namespace, s)
}

func (a *setAPI) MachinesOfSet(
	ctx context.Context, set *machinev1.MachineSet, s labels.Selector,
) ([]*machinev1.Machine, error) {
	return a.overlay.viewAll(a.API.MachinesOfSet(ctx, set, s))
}

func (a *setAPI) FreshMachinesOfSet(
	ctx context.Context, set *machinev1.MachineSet, s labels.Selector,
) ([]*machinev1.Machine, error) {
	return a.MachinesOfSet(ctx, set, s)
}

// CreateMachine adds to one action for the whole pass, because the Machines have no names yet.
func (a *setAPI) CreateMachine(_ context.Context, m *machinev1.Machine) (*machinev1.Machine, error) {
	p := &a.pass
	if n := len(p.actions); n == 0 || p.actions[n-1].Verb != CreateMachine {
		p.created = 0
		p.actions = append(p.actions,
			Action{Verb: CreateMachine, Kind: "MachineSet", Namespace: m.Namespace, Name: mapi.SetName(m)})
	}
	p.created++
	p.actions[len(p.actions)-1].Message = fmt.Sprintf("its next step is to create and launch %d Machine(s)", p.created)
	p.awaitsEvent = false
	return m, nil
}

func (a *setAPI) DeleteMachine(_ context.Context, m *machinev1.Machine) error {
	// A Machine that a policy replaces is marked first, which is no action of its own.
	a.pass.actions = slices.DeleteFunc(a.pass.actions, func(earlier Action) bool {
		return earlier.Verb == UpdateMachine && earlier.Name == m.Name
	})
	a.withhold(actionOn(m, DeleteMachine, "", "MachineSet "+mapi.SetName(m)+" has more Machines than it wants"))
	return nil
}

// PatchMachine keeps an adoption in memory, because a set decides nothing else until it owns its Machines.
func (a *setAPI) PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	if !slices.EqualFunc(from.OwnerReferences, to.OwnerReferences, func(x, y metav1.OwnerReference) bool {
		return x.UID == y.UID
	}) {
		return a.overlay.patch(ctx, from, to)
	}
	a.withhold(actionOn(from, UpdateMachine, "", "MachineSet "+mapi.SetName(from)+" brings it up to date"))
	return to, nil
}

// PatchMachineStatus drops the UpToDate condition, which is no action.
func (*setAPI) PatchMachineStatus(_ context.Context, _, to *machinev1.Machine) (*machinev1.Machine, error) {
	return to, nil
}

func (a *setAPI) withhold(action Action) {
	a.pass.actions, a.pass.awaitsEvent = append(a.pass.actions, action), true
}

// PatchMachineSetStatus notes a set that stops short of its replicas.
func (a *setAPI) PatchMachineSetStatus(_ context.Context, _, to *machinev1.MachineSet) error {
	a.pass.awaitsEvent = false
	ready := conditions.Get(to.Status.Conditions, conditions.Ready)
	if ready.Status == corev1.ConditionFalse && ready.Reason != conditions.MachinesNotReady &&
		len(a.pass.actions) == 0 {
		a.pass.waits = append(a.pass.waits, wait{"MachineSet", keyOf(to), ready.Message})
	}
	return nil
}

func (a *setAPI) Event(_ runtime.Object, _, _, message string) {
	if n := len(a.pass.actions); n > 0 && a.pass.awaitsEvent {
		a.pass.actions[n-1].Message = message
	}
	a.pass.awaitsEvent = false
}

type policyAPI struct {
	machinesetcontroller.Policies
	pass *setPass
}

// PatchPolicyStatus notes a policy that has more to do, such as the later steps of a rollout.
func (a policyAPI) PatchPolicyStatus(_ context.Context, _, to *v1alpha1.MachineSetPolicy) error {
	ready := meta.FindStatusCondition(to.Status.Conditions, v1alpha1.Ready)
	if ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason != v1alpha1.ReasonMachinesNotReady {
		a.pass.waits = append(a.pass.waits, wait{"MachineSetPolicy", keyOf(to), ready.Message})
	}
	return nil
}
