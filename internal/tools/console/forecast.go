package console

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/run/kube"
)

// A forecast is what the controller would do with a set at its new size.
type forecast struct {
	members []machinesetrules.Member
	step    machinesetrules.Step
	// uncertain is true when the choice of Machines depends on Nodes or pods that the user may not read.
	uncertain bool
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
