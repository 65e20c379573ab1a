package controller

import (
	"context"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/ledger"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
)

// A source is the cache or the API server.
type source struct {
	fresh    bool
	set      func(context.Context, types.NamespacedName) (*machinev1.MachineSet, error)
	policy   func(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	machines func(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine, error)
	ledger   ledger.Getter
	budgets  func(ctx context.Context, namespace string) disruptionrules.Budgets
	// neighbours lists a namespace's Machines.
	neighbours func(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
}

func (r *Reconciler) cache() source {
	return source{
		set: r.API.MachineSet,
		//plant:cached-policy
		policy: r.Policies.Policy,
		//plant:cached-machines
		machines:   r.API.MachinesOfSet,
		ledger:     r.Ledgers.Ledger,
		budgets:    r.Budgets.Budgets,
		neighbours: r.API.Machines,
	}
}

func (r *Reconciler) server() source {
	return source{
		fresh: true,
		set:   r.API.FreshMachineSet,
		//plant:fresh-policy
		policy: r.Policies.FreshPolicy,
		//plant:fresh-machines
		machines:   r.API.FreshMachinesOfSet,
		ledger:     r.Ledgers.FreshLedger,
		budgets:    r.Budgets.FreshBudgets,
		neighbours: r.API.FreshMachines,
	}
}

// gather reads the input of a decision. It returns a view that has no plan yet.
func (r *Reconciler) gather(ctx context.Context, key types.NamespacedName, from source) (v view, _ error) {
	set, err := from.set(ctx, key)
	if apierrors.IsNotFound(err) {
		set = nil
	} else if err != nil {
		return v, err
	}
	policy, policyErr := from.policy(ctx, key)
	if policyErr != nil {
		policy = nil
		policyErr = fmt.Errorf("read the set's policy: %w", policyErr)
		if !apierrors.IsForbidden(policyErr) {
			return v, policyErr
		}
	}

	var members, leaving []*machinev1.Machine
	if set != nil && authority.OfSet(set).Ours() {
		var selector labels.Selector
		selector, v.invalid = rules.Selector(set)
		if v.invalid == nil {
			found, err := from.machines(ctx, set, selector)
			if err != nil {
				return v, err
			}
			members = rules.Members(set, found)
			leaving = rules.Leaving(set, found)
		}
	}
	// A Role that may not read policies stops only the sets whose Machines show that they have had one.
	if policyErr != nil && rules.HasPolicyAnnotations(slices.Concat(members, leaving)) {
		return v, policyErr
	}
	if v.members, err = r.withCachedNodes(ctx, members); err != nil {
		return v, err
	}

	v.input = rules.Input{
		Config: r.Health, Now: r.Now(), Providers: r.Providers,
		Policy: policy, PolicyMayCome: r.Policies.Installed(),
		Set: set, Members: v.members, Leaving: leaving,
	}
	if v.input.ConsultsLedger() {
		v.input.Ledger = ledger.Read(ctx, from.ledger, key.Namespace)
	}
	if policy != nil {
		err = r.gatherForPolicy(ctx, &v.input)
	}
	return v, err
}

// gatherForPolicy adds the parts of the input that only a policy's rules read.
func (r *Reconciler) gatherForPolicy(ctx context.Context, in *rules.Input) (err error) {
	for _, member := range in.Members {
		if m := member.Machine; r.RecordUnchecked != nil && mapi.ProviderID(m) == "" && r.RecordUnchecked(m) {
			in.UncheckedRecords = append(in.UncheckedRecords, m.Name)
		}
	}
	namespace := in.Policy.Namespace
	if in.Platform, err = r.API.Platform(ctx); err != nil {
		return err
	}
	if !in.ConsultsHealth() {
		return nil
	}
	if in.Checks, err = r.API.FreshHealthChecks(ctx, namespace); err != nil {
		return fmt.Errorf("list MachineHealthChecks: %w", err)
	}
	// The cache is good enough, because the brake allows for Machines that go before an outage shows.
	all, err := r.API.Machines(ctx, namespace, labels.Everything())
	if err != nil {
		return err
	}
	in.Neighbours, err = r.withCachedNodes(ctx, all)
	return err
}

// gatherForBudgets adds the budgets and, if there are any, the rest of the namespace that they count.
func (r *Reconciler) gatherForBudgets(ctx context.Context, in *rules.Input, from source) (err error) {
	namespace := in.Policy.Namespace
	if in.Budgets = from.budgets(ctx, namespace); len(in.Budgets.Items) == 0 {
		return nil
	}
	if in.Sets, err = r.API.MachineSets(ctx, namespace); err != nil {
		return err
	}
	all, err := from.neighbours(ctx, namespace, labels.Everything())
	if err != nil {
		return fmt.Errorf("list the Machines that budgets count: %w", err)
	}
	in.Neighbours, err = r.withCachedNodes(ctx, all)
	return err
}

func (r *Reconciler) withCachedNodes(ctx context.Context, machines []*machinev1.Machine) ([]rules.Member, error) {
	members := make([]rules.Member, len(machines))
	for n, m := range machines {
		members[n].Machine = m
		if m.Status.NodeRef == nil {
			continue
		}
		node, err := r.API.Node(ctx, mapi.NodeName(m))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil && mapi.IsNodeOf(m, node) {
			members[n].Node = node
		}
	}
	return members, nil
}
