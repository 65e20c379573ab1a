//go:build clusterapi

package clusterapi

import (
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The original wrote Provisioning to such Machines before it learnt that they were not its own.
func TestFiftyMachinesReachRunningThroughClusterAPI(t *testing.T) {
	withMuster(t, func(w *world) {
		const count = 50
		set := w.MachineSet(cloudsim.AWS, "set", count)
		set.Spec.Template.Spec.AuthoritativeAPI = clusterAPI
		w.Create(set)
		w.Await(set, "to create them", func() bool { return set.Status.Replicas == count })
		for ready := int32(1); ready <= count; ready++ {
			w.Await(set, "to count one more ready", func() bool { return set.Status.ReadyReplicas >= ready })
		}
		machines := w.awaitFleet(count, clusterAPI)

		w.requireLaunches(0, count)
		w.footings()
		history := w.history()
		order := []string{"", machinev1.PhaseProvisioning, machinev1.PhaseProvisioned, machinev1.PhaseRunning}
		for _, m := range machines {
			phases := phasesOf(history, m.Name)
			if !slices.IsSortedFunc(phases, func(a, b string) int {
				return slices.Index(order, a) - slices.Index(order, b)
			}) {
				t.Errorf("%s went through the phases %q", m.Name, phases)
			}
			if record, ok := m.Annotations[launchrecord.Annotation]; ok {
				t.Errorf("%s has the launch record %s", m.Name, record)
			}
			if i := w.Instance(m.Name); i.Type != "m6i.xlarge" || i.Zone != "us-east-1a" ||
				i.Tags["team"] != "platform" || !strings.Contains(string(i.UserData), "ignition") {
				t.Fatalf("the instance is not what the template asks for: %+v", i)
			}
		}

		w.Delete(set)
		for _, m := range machines {
			w.AwaitGone(&m)
		}
		w.awaitNothingLeft()
		w.requireOnlyProviderCalled(func(c cloudsim.Call) bool { return c.Mutating })
	})
}

func TestSetThatStartsInClusterAPIIsMirroredBack(t *testing.T) {
	withMuster(t, func(w *world) {
		set := w.MachineSet(cloudsim.AWS, "set", 2)
		set.Spec.AuthoritativeAPI = clusterAPI
		w.Create(set)
		w.awaitFleet(2, clusterAPI)
		w.Await(set, "to count them", func() bool { return set.Status.ReadyReplicas == 2 })
		w.footings()

		w.Delete(w.twinSet(set))
		w.awaitNothingLeft()
		w.requireLaunches(0, 2)
	})
}
