package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func (w world) all(want string) func() error {
	return func() error {
		for _, m := range w.Machines() {
			if phase(&m) != want {
				return fmt.Errorf("%s is %q", m.Name, phase(&m))
			}
		}
		return nil
	}
}

func TestEmptyReadsAfterARestartFailNothing(t *testing.T) {
	// The controller decides what an empty read proves. TestAnInstanceThatReadsMissIsDrainedAndTerminated
	// has each cloud's empty reads.
	onOneCloud(t, cloudsim.Azure, func(w world, cloud cloudsim.Cloud) {
		// The empty reads outlast the hold that applies when there are witnesses.
		muster := w.StartMuster("--absence-hold=1s")
		machines := []*machinev1.Machine{w.Machine(cloud, "a"), w.Machine(cloud, "b"), w.Machine(cloud, "c")}
		w.running(machines...)

		muster.Kill()
		w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
		muster.Start()
		w.awaitReason(machines[0], conditions.InstanceMissing)
		late := w.Machine(cloud, "d")
		w.Create(late)
		w.awaitReason(late, conditions.AccountLooksEmpty)
		w.deleteAndAwait(late)
		w.Consistently("all to stay Running", 8*time.Second, w.all(machinev1.PhaseRunning))

		w.ClearFaults()
		for _, m := range machines {
			w.awaitReason(m, conditions.NodeReady)
		}
		w.requireLaunches(3)
	})
}

func TestOneNotFoundFailsNothing(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	version := m.ResourceVersion

	// Both the list and the look-up by ID miss it.
	w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads, Count: 3})
	w.Await(m, "to doubt and recover", func() bool {
		return m.ResourceVersion != version && ready(m).Reason == conditions.NodeReady
	})
	w.awaitReads()
	w.must(w.all(machinev1.PhaseRunning)())
	w.requireLaunches(1)
}

func TestUnreadableCloudIsSaidSo(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster("--absence-hold=1s", "--blind-hold=1s")
		m := w.Machine(cloud, "a")
		w.running(m)
		for _, fault := range []cloudsim.FaultKind{cloudsim.Outage, cloudsim.Revoked} {
			w.Inject(cloudsim.Fault{Kind: fault})
			w.awaitReason(m, conditions.CloudUnreadable)
			w.awaitState(m, "Unknown")
			if c := conditions.Get(m.Status.Conditions,
				machinev1.InstanceExistsCondition); c.Status != corev1.ConditionUnknown {
				w.t.Errorf("InstanceExists is %+v", c)
			}
			w.Consistently("it to stay Running", 2*time.Second, w.all(machinev1.PhaseRunning))
			w.ClearFaults()
			w.awaitState(m, wordsOf[cloud].running)
		}
	})
}

func TestOneAccountsOutageDelaysNoOther(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Latency, Cloud: cloudsim.AWS, Delay: harness.Timeout})
	w.StartMuster()
	w.Create(w.MachineSet(cloudsim.AWS, "stuck", 20))
	stuck := w.awaitCount(20)
	w.running(w.Machine(cloudsim.Azure, "a"), w.Machine(cloudsim.GCP, "b"))
	w.awaitReason(&stuck[0], conditions.CloudUnreadable, "does not answer")
}

func TestSteadyFleetReadsByThePageAndSurvivesThrottling(t *testing.T) {
	slow.enter(t)
	// A call or a write for each Machine would break the limits below with either fleet. The
	// large one takes more CPU time than any other test by far.
	machines := 50
	if testenv.Long() {
		machines = 500
	}
	// Instances that stay pending spare the sandbox as many kubelets.
	w := world{harness.New(t, "--boot-time=1h").Tenant(t), t}
	template := w.Machine(cloudsim.AWS, "m")
	editAWS(w, &template.Spec, func(s *machinev1.AWSMachineProviderConfig) { s.Tags = nil })
	for n := range machines {
		m := template.DeepCopy()
		m.Name = fmt.Sprint(m.Name, n)
		w.LaunchAsOriginal(cloudsim.AWS, m.Name)
		w.Create(m)
	}
	var writes atomic.Int64
	// The shipped interval. At a shorter one, a busy machine's first read is slow enough to be reported.
	muster := w.StartMuster("--absence-hold=1s", "--blind-hold=1s", "--poll-interval=3s",
		w.proxy(func(*http.Request) int {
			writes.Add(1)
			return 0
		}))
	allReport := func(reason string) func() error {
		return func() error {
			all := w.Machines()
			if n := slices.IndexFunc(all,
				func(m machinev1.Machine) bool { return ready(&m).Reason != reason }); n >= 0 {
				return fmt.Errorf("%s reports %+v", all[n].Name, ready(&all[n]))
			}
			return nil
		}
	}
	w.Eventually("the fleet to be adopted", allReport(conditions.InstanceStarting))

	muster.Kill()
	before := len(w.Calls())
	writes.Store(0)
	muster.Start()
	w.awaitCalls(before + 4)
	if calls := len(w.Calls()) - before; calls > 15 || writes.Load() > 0 {
		t.Errorf("a restart cost %d calls and %d writes", calls, writes.Load())
	}

	w.Inject(cloudsim.Fault{Kind: cloudsim.Throttle})
	before = len(w.Calls())
	w.Eventually("the fleet to be told", allReport(conditions.CloudUnreadable))
	w.awaitCalls(before + 5)
	if calls := w.Calls()[before:]; calls[4].At.Sub(calls[3].At) < 6*time.Second {
		t.Errorf("reads did not back off: %v", calls)
	}
	w.must(w.all(machinev1.PhaseProvisioned)())
	w.requireLaunches(machines)
}
