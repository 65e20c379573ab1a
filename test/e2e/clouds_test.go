package e2e

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

func TestAzureWithoutQuotaPilesUpNoNICs(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota})
	w.StartMuster()
	set := w.MachineSet(cloudsim.Azure, "set", 3)
	w.Create(set)
	w.awaitCalls(9, wordsOf[cloudsim.Azure].launch)
	if side := w.SideResources(); len(side) > 3 {
		t.Errorf("three Machines hold %v", side)
	}
	w.scale(set, 0)
	w.awaitCount(0)
	w.requireNothingLeft()
}

func TestAzureSpotAllocationFailureLeavesNothing(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure})
	w.StartMuster("--absence-hold=1s")
	m := w.Machine(cloudsim.Azure, "a")
	harness.EditProviderSpec(w.Tenant, &m.Spec, func(s *machinev1.AzureMachineProviderSpec) {
		s.SpotVMOptions = &machinev1.SpotVMOptions{}
	})
	w.Create(m)
	w.awaitReason(m, string(cloud.NoCapacity), "OverconstrainedZonalAllocationRequest")
	w.deleteAndAwait(m)
	w.requireNothingLeft()
}

func TestPreemptedVMShowsAsStoppedAndGoesWithItsMachine(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.GCP, "set", 2)
	harness.EditProviderSpec(w.Tenant, &set.Spec.Template.Spec, func(s *machinev1.GCPMachineProviderSpec) {
		s.Preemptible = true
	})
	w.Create(set)
	m := &w.AwaitRunning(2)[0]
	node := harness.Node(m.Status.NodeRef.Name)
	w.Await(node, "to be marked interruptible", func() bool {
		_, marked := node.Labels[mapi.InterruptibleLabel]
		return marked
	})

	w.Act(control.Interrupt, w.Instance(m.Name))
	w.awaitState(m, "TERMINATED")
	w.awaitReason(m, conditions.InstanceStopped)
	w.awaitReplicas(set, 2, 1)

	w.deleteAndAwait(m)
	w.AwaitRunning(2)
	if live := w.LiveInstances(); len(live) != 2 {
		t.Errorf("%d instances live", len(live))
	}
}
