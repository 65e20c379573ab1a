package controller

import (
	"context"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/ledger"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/run/race"
)

// view is a set with its policy and members, and the plan that they call for.
// Either the set or the policy may be nil.
type view struct {
	set     *machinev1.MachineSet
	policy  *v1alpha1.MachineSetPolicy
	members []rules.Member
	invalid error
	plan    rules.Plan
	// governed is the input of the plan, if the set has a policy.
	governed *rules.Input
}

// A source is the cache or the API server.
type source struct {
	fresh    bool
	set      func(context.Context, types.NamespacedName) (*machinev1.MachineSet, error)
	policy   func(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error)
	machines func(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine, error)
	ledger   ledger.Getter
}

func (r *Reconciler) cache() source {
	return source{
		set: r.API.MachineSet,
		//plant:cached-policy
		policy: r.Policies.Policy,
		//plant:cached-machines
		machines: r.API.MachinesOfSet,
		ledger:   r.Ledgers.Ledger,
	}
}

func (r *Reconciler) server() source {
	return source{
		fresh: true,
		set:   r.API.FreshMachineSet,
		//plant:fresh-policy
		policy: r.Policies.FreshPolicy,
		//plant:fresh-machines
		machines: r.API.FreshMachinesOfSet,
		ledger:   r.Ledgers.FreshLedger,
	}
}

func (r *Reconciler) look(ctx context.Context, key types.NamespacedName, from source) (v view, err error) {
	if v.set, err = from.set(ctx, key); apierrors.IsNotFound(err) {
		v.set = nil
	} else if err != nil {
		return v, err
	}
	var unread error
	if v.policy, err = from.policy(ctx, key); err != nil {
		if v.policy, unread = nil, fmt.Errorf("read the set's policy: %w", err); !apierrors.IsForbidden(err) {
			return v, unread
		}
	}
	var members, leaving []*machinev1.Machine
	if v.set != nil && authority.OfSet(v.set).Ours() {
		var selector labels.Selector
		if selector, v.invalid = rules.Selector(v.set); v.invalid == nil {
			found, err := from.machines(ctx, v.set, selector)
			if err != nil {
				return v, err
			}
			members, leaving = rules.Members(v.set, found), rules.Leaving(v.set, found)
			// A Role from before policies stops only the sets that one has touched.
			if unread != nil && (rules.Marked(members) || rules.Marked(leaving)) {
				return v, unread
			}
		}
	}
	if v.members, err = r.withCachedNodes(ctx, members); err != nil {
		return v, err
	}
	decide, err := r.decider(ctx, &v, leaving, from)
	if err != nil {
		return v, err
	}
	if v.plan = decide(v.members, rules.ControlPlane{}); from.fresh &&
		(removes(v.plan) || v.plan.Step.Wait.Reason != "" && len(members) > 0) {
		v.plan, err = r.decideRemovals(ctx, v.set, members, decide)
	}
	return v, err
}

// A decider returns the plan for a set's members. A pass that would remove any of
// them learns more, and asks again.
type decider func(members []rules.Member, outside rules.ControlPlane) rules.Plan

func (r *Reconciler) decider(
	ctx context.Context, v *view, leaving []*machinev1.Machine, from source,
) (_ decider, err error) {
	if v.policy == nil {
		in := rules.Input{Now: r.Now(), Set: v.set, PolicyMayCome: r.Policies.Installed()}
		return func(members []rules.Member, outside rules.ControlPlane) rules.Plan {
			in.Members, in.OtherControlPlane = members, outside
			return rules.Decide(in)
		}, nil
	}
	in := rules.Input{
		Config: r.Health, Now: r.Now(), Providers: r.Providers, Policy: v.policy, Set: v.set, Members: v.members,
		Leaving: leaving,
	}
	in.Ledger, v.governed = ledger.Read(ctx, from.ledger, v.policy.Namespace), &in
	if in.Platform, err = r.API.Platform(ctx); err != nil {
		return nil, err
	}
	if in.ConsultsHealth() {
		if in.Checks, err = r.API.FreshHealthChecks(ctx, v.set.Namespace); err != nil {
			return nil, fmt.Errorf("list MachineHealthChecks: %w", err)
		}
		// The cache will do: the brake allows for the Machines that go before an outage shows.
		all, err := r.API.Machines(ctx, v.set.Namespace, labels.Everything())
		if err != nil {
			return nil, err
		}
		if in.Neighbours, err = r.withCachedNodes(ctx, all); err != nil {
			return nil, err
		}
	}
	return func(members []rules.Member, outside rules.ControlPlane) rules.Plan {
		in.Members, in.OtherControlPlane = members, outside
		return rules.Decide(in)
	}, nil
}

func (r *Reconciler) withCachedNodes(ctx context.Context, machines []*machinev1.Machine) ([]rules.Member, error) {
	members := make([]rules.Member, len(machines))
	for n, m := range machines {
		members[n].Machine = m
		if ref := m.Status.NodeRef; ref != nil {
			node, err := r.API.Node(ctx, ref.Name)
			if race.Ignore(err) != nil {
				return nil, err
			}
			if err == nil {
				members[n].Node = mapi.IndexNodes(node).NodeOf(m)
			}
		}
	}
	return members, nil
}
