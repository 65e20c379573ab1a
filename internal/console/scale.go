package console

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/kube"
)

// A forecast is what the controller would do with a set at its new size.
type forecast struct {
	members []fleet.Member
	step    fleet.Step
	// blind says that the choice of Machines depends on Nodes or pods that the user may not read.
	blind bool
}

// forecast asks the controller's own rules, as if the set had no policy.
func (c *Console) forecast(ctx context.Context, scaled *machinev1.MachineSet) forecast {
	nodes := c.cluster.nodes.all()
	in := fleet.ScaleInput{
		Now: time.Now(), Set: scaled, Members: fleet.WithNodes(c.cluster.membersOf(scaled), nodes),
		OtherControlPlane: fleet.ControlPlaneOutside(scaled, c.cluster.machines.all(), nodes),
	}
	f := forecast{members: in.Members, step: fleet.Scale(in), blind: !c.cluster.nodes.source().readable()}
	if fleet.WeighsPods(scaled, in.Members, f.step) {
		busy, err := kube.NodesWithWorkloads(ctx, c.Client, in.Members)
		in.Members = fleet.WithWorkloads(in.Members, busy)
		f.step, f.blind = fleet.Scale(in), err != nil
	}
	return f
}
