package console

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/kube"
)

// A forecast is what the controller would do with a set at its new size.
type forecast struct {
	members []machinesetrules.Member
	step    machinesetrules.Step
	// uncertain is true when the choice of Machines depends on Nodes or pods that the user may not read.
	uncertain bool
}

// reliable reports whether the set will delete the Machines that the forecast names. A set without a Ready condition
// is run by the original, which may choose others.
func (f forecast) reliable(scaled *machinev1.MachineSet) bool {
	return !f.uncertain && conditions.Get(scaled.Status.Conditions, conditions.Ready).Status != ""
}

// picks returns every Machine that a scale-down removes, or nil if the forecast cannot name them all.
func (f forecast) picks(scaled *machinev1.MachineSet) []*machinev1.Machine {
	if !f.reliable(scaled) || len(f.step.Delete) != len(f.members)-mapi.Replicas(scaled) {
		return nil
	}
	return f.step.Delete
}

// forecast runs the controller's own rules, as if the set had no policy.
func (c *Console) forecast(ctx context.Context, scaled *machinev1.MachineSet) forecast {
	nodes := c.cluster.nodes.Items()
	in := machinesetrules.Input{
		Now: time.Now(), Set: scaled, Members: machinesetrules.WithNodes(c.cluster.membersOf(scaled), nodes),
		OtherControlPlane: machinesetrules.ControlPlaneOutside(scaled, c.cluster.machines.Items(), nodes),
	}
	f := forecast{members: in.Members, uncertain: !c.cluster.nodes.source().readable()}
	plan := machinesetrules.Decide(in)
	for len(plan.UnreadNodes) > 0 {
		survey, err := kube.SurveyPods(ctx, c.Client, plan.UnreadNodes, in.Now)
		f.uncertain = f.uncertain || err != nil
		in.Members = machinesetrules.WithPods(in.Members, plan.UnreadNodes, survey)
		plan = machinesetrules.Decide(in)
	}
	f.step = plan.Step
	return f
}
