package controller

import (
	"context"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/machineset/rules"
)

func removes(plan rules.Plan) bool { return len(plan.Step.Delete)+len(plan.Step.Replace) > 0 }

// decideRemovals decides on the API server's word. Which Machine can be spared depends
// on the Nodes of all, and may depend on their pods and on the rest of the control plane.
func (r *Reconciler) decideRemovals(
	ctx context.Context, set *machinev1.MachineSet, machines []*machinev1.Machine, decide decider,
) (plan rules.Plan, err error) {
	nodes, err := r.API.FreshNodesOf(ctx, machines)
	if err != nil {
		return plan, fmt.Errorf("read the set's Nodes: %w", err)
	}
	members := rules.WithNodes(machines, nodes)
	var outside rules.ControlPlane
	if slices.ContainsFunc(members, rules.Member.InControlPlane) {
		if outside, err = r.controlPlaneOutside(ctx, set); err != nil {
			return plan, fmt.Errorf("read the control plane: %w", err)
		}
	}
	if plan = decide(members, outside); !rules.WeighsPods(set, members, plan.Step) {
		return plan, nil
	}
	busy, err := r.API.NodesWithWorkloads(ctx, members)
	if err != nil {
		return rules.Plan{}, fmt.Errorf("list the pods on the set's Nodes: %w", err)
	}
	return decide(rules.WithWorkloads(members, busy), outside), nil
}

func (r *Reconciler) controlPlaneOutside(
	ctx context.Context, set *machinev1.MachineSet,
) (none rules.ControlPlane, _ error) {
	machines, err := r.API.FreshMachines(ctx, set.Namespace, labels.Everything())
	if err != nil {
		return none, err
	}
	var labelled, theirs []*corev1.Node
	if labelled, err = r.API.ControlPlaneNodes(ctx); err != nil {
		return none, err
	}
	// A Machine's role need not show on its Node.
	byRole := slices.DeleteFunc(slices.Clone(machines), func(m *machinev1.Machine) bool {
		return !rules.Member{Machine: m}.InControlPlane()
	})
	if theirs, err = r.API.FreshNodesOf(ctx, byRole); err != nil {
		return none, err
	}
	return rules.ControlPlaneOutside(set, machines, slices.Concat(labelled, theirs)), nil
}
