//go:build clusterapi

package clusterapi

import (
	"fmt"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestRunningSetGoesToClusterAPIAndBack(t *testing.T) {
	withMuster(t, func(w *world) {
		set := w.MachineSet(cloudsim.AWS, "set", 3)
		w.Create(set)
		w.awaitFleet(3, machineAPI)
		original := w.footings()
		migrate := func(to string, api machinev1.MachineAuthority) {
			t.Helper()
			harness.Output(t, w.cli("migrate", "machineset", set.Name, "--to", to, "--with-machines"))
			// The command waits, so by now all of them have moved.
			w.Get(set)
			for _, m := range w.Machines() {
				if m.Status.AuthoritativeAPI != api || set.Status.AuthoritativeAPI != api {
					t.Fatalf("the command ended with the set at %s and %s at %s", set.Status.AuthoritativeAPI, m.Name,
						m.Status.AuthoritativeAPI)
				}
			}
		}

		migrate("cluster-api", clusterAPI)
		twin := w.twinSet(set)
		w.Await(twin, "to count them", func() bool {
			return twin.Status.ReadyReplicas != nil && *twin.Status.ReadyReplicas == 3
		})
		w.requireUndisturbed(original)
		w.requireLaunches(3, 0)

		must(t, w.patch(twin, `{"spec": {"replicas": 5}}`))
		w.awaitFleet(5, clusterAPI)
		w.Await(set, "to follow its twin", func() bool {
			return *set.Spec.Replicas == 5 && set.Status.ReadyReplicas == 5
		})
		w.requireLaunches(3, 2)
		grown := w.footings()

		migrate("machine-api", machineAPI)
		for _, m := range w.awaitFleet(5, machineAPI) {
			w.Await(&m, "to be watched by Muster", func() bool {
				return conditions.Get(m.Status.Conditions, conditions.Ready).Reason == conditions.NodeReady
			})
		}
		w.requireUndisturbed(original)
		w.requireUndisturbed(grown)

		must(t, w.patch(set, `{"spec": {"replicas": 6}}`))
		w.awaitFleet(6, machineAPI)
		w.requireLaunches(4, 2)
		must(t, w.patch(set, `{"spec": {"replicas": 2}}`))
		w.awaitFleet(2, machineAPI)
		if live := len(w.LiveInstances()); live != 2 {
			t.Errorf("%d instances are live, want 2", live)
		}

		w.Delete(set)
		w.awaitNothingLeft()
		w.requireLaunches(4, 2)
	})
}

// Each run of Muster gets to make one change, and is then killed.
func TestHandOverSurvivesACrashAfterEveryWrite(t *testing.T) {
	withMuster(t, func(w *world) {
		set := w.MachineSet(cloudsim.AWS, "set", 1)
		w.Create(set)
		m := &w.awaitFleet(1, machineAPI)[0]
		w.awaitAuthority(machineAPI, set)
		before := w.footings()

		w.traffic.ration(true)
		crashes := 0
		for _, api := range []machinev1.MachineAuthority{clusterAPI, machineAPI} {
			for _, object := range []client.Object{m, set} {
				w.request(api, object)
				for w.crashAfterNextWrite(object, api) {
					if crashes++; crashes > 200 {
						t.Fatalf("%s makes no progress towards %s", object.GetName(), api)
					}
				}
			}
		}
		w.traffic.ration(false)
		t.Logf("Muster was killed %d times", crashes)
		if crashes < 12 {
			t.Errorf("four hand-overs cannot take only %d writes", crashes)
		}
		w.requireUndisturbed(before)

		w.Delete(set)
		w.awaitNothingLeft()
		w.requireLaunches(1, 0)
	})
}

// crashAfterNextWrite returns false instead if the object comes to rest with the API.
func (w *world) crashAfterNextWrite(object client.Object, api machinev1.MachineAuthority) bool {
	w.t.Helper()
	w.Await(object, "to move towards "+string(api), func() bool {
		return w.traffic.spent.Load() || standingOf(object).restsAt(api)
	})
	if standingOf(object).restsAt(api) {
		return false
	}
	w.muster.Kill()
	w.traffic.ration(true)
	w.muster.Start()
	return true
}

// While the provider is down, nothing can say that an AWSMachine has paused.
func TestHandOverThatIsHeldUpSaysSoAndCanBeCancelledEditedOrDeleted(t *testing.T) {
	withMuster(t, func(w *world) {
		patient, cancelled, deleted := w.machine("patient", clusterAPI), w.machine("cancelled",
			clusterAPI), w.machine("deleted", clusterAPI)
		w.running(patient, cancelled, deleted)
		before := w.footings()
		delete(before, deleted.Name)

		w.stopProvider()
		for _, m := range []*machinev1.Machine{patient, cancelled, deleted} {
			w.request(machineAPI, m)
			w.awaitHeldUp(m, conditions.TwinNotPaused, "AWSMachine")
			if m.Status.AuthoritativeAPI != migrating {
				t.Fatalf("%s is at %s", m.Name, m.Status.AuthoritativeAPI)
			}
		}
		w.requireSaid(harness.Output(t, w.cli("explain", patient.Name)), "AWSMachine", "pause")

		w.request(clusterAPI, cancelled)
		w.awaitAuthority(clusterAPI, cancelled)
		must(t, w.patch(w.twin(patient), `{"metadata": {"labels": {"edited": "meanwhile"}}}`))
		w.Delete(deleted)

		w.startProvider()
		w.awaitAuthority(machineAPI, patient)
		if patient.Labels["edited"] != "meanwhile" {
			t.Errorf("the edit was lost: %v", patient.Labels)
		}
		w.AwaitGone(deleted, w.twin(deleted), w.awsMachine(deleted))
		w.requireUndisturbed(before)

		// Each API must be able to end what it now runs.
		w.Delete(patient, cancelled)
		w.awaitNothingLeft()
		w.requireLaunches(0, 3)
	})
}

func TestFieldThatCannotBeCarriedBlocksTheHandOver(t *testing.T) {
	withMuster(t, func(w *world) {
		m := w.machine("a", machineAPI)
		setDevices := func(devices ...machinev1.BlockDeviceMappingSpec) {
			harness.EditProviderSpec(w.Tenant, &m.Spec, func(s *machinev1.AWSMachineProviderConfig) {
				s.BlockDevices = append(s.BlockDevices[:1], devices...)
			})
		}
		setDevices(machinev1.BlockDeviceMappingSpec{DeviceName: new("/dev/sdb"), VirtualName: new("ephemeral0")})
		w.Create(m)
		w.AwaitPhase(m, machinev1.PhaseRunning)
		before := w.footings()

		const field = "blockDevices[1].virtualName"
		w.requireSaid(harness.Refusal(t, w.cli("migrate", "machine", m.Name, "--to", "cluster-api", "--dry-run")),
			field)
		w.request(clusterAPI, m)
		w.awaitHeldUp(m, conditions.FailedToConvertMAPIMachineToCAPI, field)
		w.requireSaid(harness.Output(t, w.cli("explain", m.Name)), field)
		if m.Status.AuthoritativeAPI != machineAPI {
			t.Fatalf("it is at %s", m.Status.AuthoritativeAPI)
		}

		w.Update(m, func() { setDevices() })
		w.awaitAuthority(clusterAPI, m)
		w.requireUndisturbed(before)
		w.requireLaunches(1, 0)
	})
}

func TestLaunchInFlightIsSettledBeforeTheHandOver(t *testing.T) {
	withMuster(t, func(w *world) {
		w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: "RunInstances", Count: 1})
		w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
		m := w.machine("a", machineAPI)
		w.Create(m)
		w.Eventually("the launch", func() error {
			if len(w.Instances()) == 0 {
				return fmt.Errorf("the calls are %v", w.Calls())
			}
			return nil
		})
		w.request(clusterAPI, m)
		w.awaitHeldUp(m, conditions.InstanceUnsettled)
		if m.Status.AuthoritativeAPI != machineAPI {
			t.Fatalf("it is at %s", m.Status.AuthoritativeAPI)
		}

		w.ClearFaults()
		w.muster.Restart()
		w.awaitAuthority(clusterAPI, m)
		w.AwaitPhase(m, machinev1.PhaseRunning)
		w.footings()
		w.requireLaunches(1, 0)
	})
}
