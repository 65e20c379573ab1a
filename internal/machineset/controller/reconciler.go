// Package controller is the MachineSet controller: it gathers, lets package fleet
// decide, and applies. It applies a set's policy too, so that no two controllers
// can disagree about one set.
package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/disruption/ledger"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/race"
)

// API is all that the reconciler asks of Kubernetes. Errors are the API server's.
// What it returns is shared, and must not be changed.
type API interface {
	// These read a cache, which may be stale.
	MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	// MachinesOfSet returns at least the Machines that name the set as their controller,
	// and those without a controller that the selector matches.
	MachinesOfSet(ctx context.Context, set *machinev1.MachineSet, selector labels.Selector) ([]*machinev1.Machine,
		error)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Platform(ctx context.Context) (cloud.Platform, error)

	// These ask the API server.
	FreshMachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error)
	FreshMachines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	FreshMachinesOfSet(ctx context.Context, set *machinev1.MachineSet, selector labels.Selector) ([]*machinev1.Machine,
		error)
	// FreshNodesOf returns at least the Nodes that the Machines name, by nodeRef or providerID.
	FreshNodesOf(ctx context.Context, machines []*machinev1.Machine) ([]*corev1.Node, error)
	ControlPlaneNodes(ctx context.Context) ([]*corev1.Node, error)
	// NodesWithWorkloads names at least those of the members' Nodes that hold a workload's pod.
	NodesWithWorkloads(ctx context.Context, members []rules.Member) (map[string]bool, error)
	FreshHealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error)

	CreateMachine(ctx context.Context, m *machinev1.Machine) (*machinev1.Machine, error)
	// DeleteMachine conflicts unless the Machine still has the same UID and, if it had no
	// finalizer, is unchanged.
	DeleteMachine(ctx context.Context, m *machinev1.Machine) error
	// A patch turns from into to, and conflicts unless from is current.
	PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error

	Event(object runtime.Object, eventType, reason, message string)
}

// Policies reads and writes MachineSetPolicies. A policy that does not exist is nil.
type Policies interface {
	// Installed reports whether their CRD was there at the last look.
	Installed() bool
	// Policy reads a cache, which may be stale or empty.
	Policy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	// FreshPolicy returns nil only on the API server's word.
	FreshPolicy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	// PatchPolicyStatus conflicts unless from is current.
	PatchPolicyStatus(ctx context.Context, from, to *v1alpha1.MachineSetPolicy) error
}

// Reconciler keeps no state, so a restart loses nothing.
type Reconciler struct {
	API       API
	Policies  Policies
	Ledgers   ledger.API
	Providers cloud.Providers
	Health    healthrules.HealthConfig
	Now       func() time.Time
	// Writers is how many Machines a pass may create or delete at once. With none or one,
	// it starts no goroutine.
	Writers int

	// controlPlane is held from counting the control plane until deleting from it.
	// Otherwise two sets could each remove their last Machine on the strength of the other's.
	controlPlane sync.Mutex
}

// lookAgain is the wait before a set that had work to do is checked. No event is
// sure to come: a broken watch hides a Machine that comes and goes meanwhile.
const lookAgain = 5 * time.Second

// turnPoll is the wait while another control-plane set has its pass, and after another
// claimant has written the ledger.
const turnPoll = 250 * time.Millisecond

// Reconcile makes one pass over a set, and returns when it wants the next, or zero.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	cached, err := r.look(ctx, key, r.cache())
	if err != nil {
		return 0, race.Ignore(err)
	}
	// The cache does not count the control plane outside the set.
	v, unsettled := cached, !cached.plan.Idle() || cached.plan.Step.Wait.Reason == conditions.LastControlPlaneMachine
	if unsettled && (cached.set != nil && rules.MakesControlPlane(cached.set) ||
		slices.ContainsFunc(cached.members, rules.Member.InControlPlane)) {
		if !r.controlPlane.TryLock() {
			return turnPoll, nil
		}
		defer r.controlPlane.Unlock()
	}
	if unsettled {
		// The cache only tells when to look. Counting what the API server holds
		// includes every earlier write, even one whose reply or author was lost,
		// so the set cannot overshoot.
		v, err = r.look(ctx, key, r.server())
	}
	if apierrors.IsForbidden(err) {
		// Waiting will not mend that, so the set says why it stands still.
		_, statusErr := r.writeStatus(ctx, cached, err)
		return 0, errors.Join(err, race.Ignore(statusErr))
	}
	if err != nil {
		return 0, race.Ignore(err)
	}
	unclaimed := r.claim(ctx, &v)
	if errors.Is(unclaimed, ledger.ErrChanged) {
		return turnPoll, nil
	}
	failure := r.writePolicyStatus(ctx, v)
	if failure == nil {
		failure = r.take(ctx, v)
	}
	failure = race.Ignore(failure)
	recheck, err := r.writeStatus(ctx, v, failure)
	if recheck = sooner(recheck, sooner(v.plan.Recheck, v.plan.Step.Wait.Recheck)); !cached.plan.Idle() ||
		!v.plan.Idle() {
		recheck = sooner(recheck, lookAgain)
	}
	return recheck, errors.Join(unclaimed, failure, race.Ignore(err))
}

// claim stores the plan's claims. If it cannot, the plan becomes one that replaces
// nothing, and says why.
func (r *Reconciler) claim(ctx context.Context, v *view) error {
	if v.governed == nil {
		return nil
	}
	err := ledger.Write(ctx, r.Ledgers, v.governed.Ledger, v.plan.Ledger)
	if err != nil {
		v.governed.Ledger.Err = err
		v.plan = rules.Decide(*v.governed)
	}
	return err
}

// sooner takes zero for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (r *Reconciler) writePolicyStatus(ctx context.Context, v view) error {
	if v.policy == nil || equality.Semantic.DeepEqual(v.policy.Status, v.plan.Status) {
		return nil
	}
	next := *v.policy
	next.Status = v.plan.Status
	if err := r.Policies.PatchPolicyStatus(ctx, v.policy, &next); err != nil {
		return fmt.Errorf("write the policy's status: %w", err)
	}
	for _, c := range next.Status.Conditions {
		before := meta.FindStatusCondition(v.policy.Status.Conditions, c.Type)
		switch {
		case c.Type == v1alpha1.Ready || c.Message == "" || before != nil && before.Reason == c.Reason:
		case c.Status == metav1.ConditionFalse && c.Reason != v1alpha1.ReasonRollingOut &&
			c.Reason != v1alpha1.ReasonRolloutPaused:
			r.API.Event(v.policy, corev1.EventTypeWarning, c.Reason, c.Message)
		default:
			r.API.Event(v.policy, corev1.EventTypeNormal, c.Reason, c.Message)
		}
	}
	return nil
}

func (r *Reconciler) writeStatus(ctx context.Context, v view, failure error) (time.Duration, error) {
	if v.set == nil {
		return 0, nil
	}
	o := rules.Observation{Members: v.members, Spare: v.plan.Spare, Wait: v.plan.Step.Wait, Invalid: v.invalid,
		Failure: failure}
	next := *v.set
	var recheck time.Duration
	next.Status, recheck = rules.Status(v.set, o, r.Now())
	before, after := conditions.Get(v.set.Status.Conditions, conditions.Ready), conditions.Get(next.Status.Conditions,
		conditions.Ready)
	if reflect.DeepEqual(next.Status, v.set.Status) {
		return recheck, nil
	}
	if err := r.API.PatchMachineSetStatus(ctx, v.set, &next); err != nil {
		return 0, fmt.Errorf("write status: %w", err)
	}
	if (v.invalid != nil || failure != nil) && before != after {
		r.API.Event(v.set, corev1.EventTypeWarning, "ReconcileError", after.Message)
	}
	if after.Reason == conditions.LastControlPlaneMachine && before.Reason != after.Reason {
		r.API.Event(v.set, corev1.EventTypeWarning, after.Reason, after.Message)
	}
	if have, want := int(v.set.Status.Replicas), mapi.Replicas(v.set); rules.Leaps(have, want) && v.invalid == nil &&
		next.Status.ObservedGeneration != v.set.Status.ObservedGeneration {
		r.API.Event(v.set, corev1.EventTypeWarning, "ReplicasLeap",
			fmt.Sprintf("The set leaps from %d to %d Machines. If that is a mistake, lower spec.replicas at once", have,
				want))
	}
	return recheck, nil
}
