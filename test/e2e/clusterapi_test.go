package e2e

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// What needs Cluster API itself is in test/clusterapi.
func TestMachineThatClusterAPICannotTakeSaysWhy(t *testing.T) {
	t.Parallel()
	for reason, c := range map[string]struct {
		cloud   cloudsim.Cloud
		flag    string
		mention string
	}{
		conditions.MirroringOff:           {cloudsim.AWS, "--cluster-api=false", "--cluster-api"},
		conditions.ClusterAPINotInstalled: {cloudsim.AWS, "--cluster-api", "not installed"},
		conditions.NoConverter:            {cloudsim.GCP, "--cluster-api", "cannot convert"},
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			w.StartMuster(c.flag)
			fresh, running := w.Machine(c.cloud, "fresh"), w.Machine(c.cloud, "running")
			fresh.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
			w.Create(fresh)
			w.running(running)
			w.Update(running, func() { running.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI })

			for m, kind := range map[*machinev1.Machine]machinev1.ConditionType{fresh: conditions.Synchronized,
				running: conditions.HandedOver} {
				w.Await(m, "to report "+reason, func() bool {
					return conditions.Get(m.Status.Conditions, kind).Reason == reason
				})
				w.cliSaid(harness.Output(t, w.cliCommand("explain", m.Name)), c.mention)
			}
			if phase(fresh) != "" || running.Status.AuthoritativeAPI != machinev1.MachineAuthorityMachineAPI {
				t.Errorf("the new Machine has the phase %q, and the running one is at %s", phase(fresh),
					running.Status.AuthoritativeAPI)
			}

			// Neither is stuck: nobody has launched for one, and Muster still runs the other.
			w.deleteAndAwait(fresh, running)
			w.requireLaunches(1)
			w.requireNothingLeft()
		})
	}
}
