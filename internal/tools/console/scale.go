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
	// blind says that the choice of Machines depends on Nodes or pods that the user may not read.
	blind bool
}

// forecast asks the controller's own rules, as if the set had no policy.
func (c *Console) forecast(ctx context.Context, scaled *machinev1.MachineSet) forecast {
	nodes := c.cluster.nodes.all()
	in := machinesetrules.Input{
		Now: time.Now(), Set: scaled, Members: machinesetrules.WithNodes(c.cluster.membersOf(scaled), nodes),
		OtherControlPlane: machinesetrules.ControlPlaneOutside(scaled, c.cluster.machines.all(), nodes),
	}
	f := forecast{members: in.Members, step: machinesetrules.Decide(in).Step,
		blind: !c.cluster.nodes.source().readable()}
	if machinesetrules.WeighsPods(scaled, in.Members, f.step) {
		busy, err := kube.NodesWithWorkloads(ctx, c.Client, in.Members)
		in.Members = machinesetrules.WithWorkloads(in.Members, busy)
		f.step, f.blind = machinesetrules.Decide(in).Step, err != nil
	}
	return f
}
