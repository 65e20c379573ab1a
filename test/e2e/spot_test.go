package e2e

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/metasim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// spotSet returns a set of interruptible Machines. It is not yet created.
func (w world) spotSet(cloud cloudsim.Cloud, short string, replicas int32) *machinev1.MachineSet {
	w.t.Helper()
	set := w.MachineSet(cloud, short, replicas)
	switch spec := &set.Spec.Template.Spec; cloud {
	case cloudsim.AWS:
		editAWS(w, spec, func(s *machinev1.AWSMachineProviderConfig) {
			s.SpotMarketOptions = &machinev1.SpotMarketOptions{}
		})
	case cloudsim.Azure:
		harness.EditProviderSpec(w.Tenant, spec, func(s *machinev1.AzureMachineProviderSpec) {
			s.SpotVMOptions = &machinev1.SpotVMOptions{}
		})
	case cloudsim.GCP:
		harness.EditProviderSpec(w.Tenant, spec, func(s *machinev1.GCPMachineProviderSpec) { s.Preemptible = true })
	}
	return set
}

// spotFleet runs such a set under the example's health checks.
func (w world) spotFleet(cloud cloudsim.Cloud, replicas int32) []machinev1.Machine {
	w.t.Helper()
	set := w.spotSet(cloud, "set", replicas)
	checks, err := examples.Files.ReadFile("healthcheck.yaml")
	w.must(err)
	w.createInTenant(checks)
	w.StartMuster()
	w.Create(set)
	return w.AwaitRunning(int(replicas))
}

// terminationHandler prepares a handler whose metadata service is on loopback.
func (w world) terminationHandler(metadata http.Handler, flags ...string) *exec.Cmd {
	server := httptest.NewServer(metadata)
	w.t.Cleanup(server.Close)
	return w.Command(w.t, harness.Binary(w.t, "muster"),
		append([]string{"termination-handler", "--metadata-endpoint", server.URL}, flags...)...)
}

func TestSpotNoticeReplacesAMachineThatStillRuns(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		m := &w.spotFleet(cloud, 1)[0]
		w.Update(m, func() {
			m.Spec.LifecycleHooks.PreTerminate = []machinev1.LifecycleHook{{Name: "Inspect", Owner: "test"}}
		})
		// Only a twin in a model of the test's own is reclaimed, so that nothing but
		// the notice can tell Muster.
		model := cloudsim.New(cloudsim.Config{}, "key")
		twin, err := model.Launch(w.Instance(m.Name))
		w.must(err)
		node := harness.Node(m.Status.NodeRef.Name)
		handler := w.terminationHandler(metasim.New(model, twin),
			"--cloud", string(cloud), "--node-name", node.Name, "--namespace", w.Namespace, "--poll-interval-seconds=1")
		handler.Stderr = w.t.Output()
		w.must(handler.Start())
		defer func() {
			w.must(handler.Process.Signal(syscall.SIGTERM))
			w.must(handler.Wait())
		}()

		w.must(model.Interrupt(twin.ID))
		w.Await(node, "to be marked, and keep its other conditions", func() bool {
			c := conditions.Node(node, conditions.NodeTerminating)
			return c.Status == corev1.ConditionTrue && c.Reason == "TerminationRequested" &&
				conditions.Node(node, corev1.NodeReady).Status != ""
		})
		w.AwaitPhase(m, machinev1.PhaseDeleting)
		w.awaitLaunches(2)
	})
}

func TestSpotVMPreemptedWithoutNoticeIsReplacedAndRemoved(t *testing.T) {
	w := newWorld(t)
	m := &w.spotFleet(cloudsim.GCP, 2)[0]
	side := len(w.SideResources())
	w.Act(control.Interrupt, w.Instance(m.Name))
	w.AwaitGone(m)
	w.AwaitRunning(2)
	w.requireLaunches(3)
	if live, left := w.LiveInstances(), w.SideResources(); len(live) != 2 || len(left) != side {
		t.Errorf("%d instances live, with the side resources %v", len(live), left)
	}
}

func TestSpotHandlerRefusesBadFlags(t *testing.T) {
	w := newWorld(t)
	for flags, want := range map[string]string{
		"--node-name=a":                   "--cloud is required",
		"--cloud=aws":                     "--node-name is required",
		"--cloud=ibm --node-name=a":       "not aws, azure or gcp",
		"--cloud=gcp --node-name=unknown": `"unknown" not found`,
		"--cloud=aws --node-name=a --poll-interval-seconds=0":      "must be positive",
		"--cloud=aws --node-name=a --metadata-endpoint=/no/scheme": "is not a URL",
	} {
		if got := harness.Refusal(t,
			w.terminationHandler(http.NotFoundHandler(), strings.Fields(flags)...)); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", flags, got)
		}
	}
}
