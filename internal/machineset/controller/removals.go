package controller

import (
	"context"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// mayRemove reports whether the plan removes Machines or prepares to, or has a wait that may keep it from that.
func (v view) mayRemove() bool {
	step := v.plan.Step
	waits := step.Wait.Reason != "" && len(v.members) > 0
	return waits || len(step.Delete) > 0 || len(step.Replace) > 0 || len(v.plan.UnreadNodes) > 0
}

// decideRemovals reads more from the API server, and decides again. Which Machine can be spared depends
// on the Nodes of all members, and may depend on their pods, on the rest of the control plane and on what
// budgets count. Those reads are costly, so each is made only when the plan so far shows that it matters.
func (r *Reconciler) decideRemovals(ctx context.Context, v *view) error {
	in := &v.input
	if err := r.gatherFreshNodes(ctx, in); err != nil {
		return err
	}
	for recounted := false; ; {
		if err := r.decide(ctx, v, r.server()); err != nil {
			return err
		}
		switch {
		case len(v.plan.UnreadNodes) > 0:
			survey, err := r.API.SurveyPods(ctx, v.plan.UnreadNodes, in.Now)
			if err != nil {
				return fmt.Errorf("list the pods on the set's Nodes: %w", err)
			}
			in.Members = rules.WithPods(in.Members, v.plan.UnreadNodes, survey)
		case len(v.plan.Step.Replace) > 0 && len(in.Budgets.Items) > 0 && !recounted:
			recounted = true
			if err := r.gatherFreshNeighbours(ctx, in); err != nil {
				return err
			}
		default:
			return nil
		}
	}
}

// gatherFreshNeighbours replaces the cached sets and Nodes that budgets count. A cache may not show that another
// set has shrunk, or that one of its Nodes is down.
func (r *Reconciler) gatherFreshNeighbours(ctx context.Context, in *rules.Input) (err error) {
	if in.Sets, err = r.API.FreshMachineSets(ctx, in.Set.Namespace); err != nil {
		return fmt.Errorf("list the MachineSets that budgets count: %w", err)
	}
	machines := machinesOf(in.Neighbours)
	nodes, err := r.API.FreshNodesOf(ctx, machines)
	if err != nil {
		return fmt.Errorf("read the Nodes that budgets count: %w", err)
	}
	in.Neighbours = rules.WithNodes(machines, nodes)
	return nil
}

func machinesOf(members []rules.Member) []*machinev1.Machine {
	machines := make([]*machinev1.Machine, len(members))
	for n, member := range members {
		machines[n] = member.Machine
	}
	return machines
}

// gatherFreshNodes replaces the members' cached Nodes. For a control-plane set, it also reads the rest
// of the control plane.
func (r *Reconciler) gatherFreshNodes(ctx context.Context, in *rules.Input) error {
	machines := machinesOf(in.Members)
	nodes, err := r.API.FreshNodesOf(ctx, machines)
	if err != nil {
		return fmt.Errorf("read the set's Nodes: %w", err)
	}
	in.Members = rules.WithNodes(machines, nodes)
	if !slices.ContainsFunc(in.Members, rules.Member.InControlPlane) {
		return nil
	}
	if in.OtherControlPlane, err = r.controlPlaneOutside(ctx, in.Set); err != nil {
		return fmt.Errorf("read the control plane: %w", err)
	}
	return nil
}

func (r *Reconciler) controlPlaneOutside(
	ctx context.Context, set *machinev1.MachineSet,
) (none rules.ControlPlane, _ error) {
	machines, err := r.API.FreshMachines(ctx, set.Namespace, labels.Everything())
	if err != nil {
		return none, err
	}
	labelled, err := r.API.ControlPlaneNodes(ctx)
	if err != nil {
		return none, err
	}
	// A Machine can have the control-plane role while its Node lacks the label.
	byRole := slices.DeleteFunc(slices.Clone(machines), func(m *machinev1.Machine) bool {
		return !mapi.IsControlPlane(m, nil)
	})
	nodesByRole, err := r.API.FreshNodesOf(ctx, byRole)
	if err != nil {
		return none, err
	}
	return rules.ControlPlaneOutside(set, machines, slices.Concat(labelled, nodesByRole)), nil
}
