package original

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// patience bounds a wait for Leases to change hands.
const patience = 10 * time.Minute

// A world is one story's sandbox, in which the original runs one set.
type world struct {
	*harness.Tenant
	t       *testing.T
	set     *machinev1.MachineSet
	history history
	// exits counts the exits of each of the original's programs.
	exits map[string]func() int
}

func newWorld(t *testing.T, replicas int32) *world {
	t.Helper()
	if *binaries == "" {
		t.Skip("needs the original's binaries: pass -original=FOLDER")
	}
	t.Parallel()
	sandbox := harness.New(t, "--boot-time=3s", "--node-monitor-grace-period=2m")
	w := &world{Tenant: sandbox.Tenant(t), t: t, exits: map[string]func() int{}}
	w.history.providerIDs = map[string]string{}
	w.repeat(w.checkMachines)
	w.startOriginal()
	w.set = w.MachineSet(cloudsim.AWS, "workers", replicas)
	w.Create(w.set)
	w.AwaitRunning(int(replicas))
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// repeat calls step in the background until the test ends.
func (w *world) repeat(step func()) {
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	running.Go(func() { wait.UntilWithContext(w.t.Context(), func(context.Context) { step() }, 500*time.Millisecond) })
}

// history has the first providerID of every Machine that has had one.
type history struct {
	mu          sync.Mutex
	providerIDs map[string]string
}

func (h *history) names(instance string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, providerID := range h.providerIDs {
		if strings.HasSuffix(providerID, "/"+instance) {
			return true
		}
	}
	return false
}

// checkMachines fails the test if a Machine has failed or changed its instance. No story gives either a cause.
func (w *world) checkMachines() {
	var machines machinev1.MachineList
	_ = w.Client.List(w.t.Context(), &machines, client.InNamespace(w.Namespace)) // The next round tries again.
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	for _, m := range machines.Items {
		first, now := w.history.providerIDs[m.Name], mapi.ProviderID(&m)
		if first != "" && first != now {
			w.t.Errorf("%s has changed from %s to %q", m.Name, first, now)
		}
		if w.history.providerIDs[m.Name] = now; mapi.IsFailed(&m) && !w.t.Failed() {
			w.t.Errorf("%s has failed: %+v", m.Name, m.Status)
		}
	}
}

func (w *world) scale(replicas int32) {
	w.t.Helper()
	w.Update(w.set, func() { w.set.Spec.Replicas = &replicas })
}

// muster runs a command, and logs what it printed.
func (w *world) muster(args ...string) {
	w.t.Helper()
	cmd := w.CommandWithin(w.t, patience, harness.Binary(w.t, "muster"), append(args, "--namespace", w.Namespace)...)
	w.t.Logf("$ muster %s\n%s", strings.Join(args, " "), harness.Output(w.t, cmd))
}

// A replica is a muster run with the chart's settings for OpenShift.
type replica struct {
	*harness.Muster
	w       *world
	metrics string
}

func (w *world) startMuster(flags ...string) replica {
	address := w.UnusedAddress()
	flags = append(flags, "--metrics-bind-address="+address)
	return replica{w.StartMusterAsShipped(flags...), w, "http://" + address + "/metrics"}
}

func (w *world) startReplica(flags ...string) replica {
	return w.startMuster(append(flags, "--leader-elect-lease-duration=120s")...)
}

func (r replica) awaitMetric(series string) {
	r.w.t.Helper()
	r.w.Eventually(series, func() error {
		reply, err := http.Get(r.metrics) //nolint:noctx // The test's timeout bounds it.
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		if page, err := io.ReadAll(reply.Body); err != nil || !strings.Contains(string(page), series+"\n") {
			return fmt.Errorf("it is not there: %w", err)
		}
		return nil
	})
}

// killInMidLaunch scales the set, and kills Muster once the cloud has started instances that Muster has not heard of.
func (r replica) killInMidLaunch(replicas int32) {
	w := r.w
	w.t.Helper()
	before := len(w.Instances())
	w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: "RunInstances"})
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: 20 * time.Second})
	w.scale(replicas)
	w.Eventually("the launches", func() error {
		if n := len(w.Instances()); n < int(replicas) {
			return fmt.Errorf("there are %d", n)
		}
		return nil
	})
	r.Kill()
	w.ClearFaults()
	killed := time.Now()
	w.t.Logf("killed Muster with %d launched instances unanswered", len(w.Instances())-before)
	w.EventuallyWithin("the original to resume", patience, func() error {
		return w.all(int(replicas), func(m *machinev1.Machine) bool { return mapi.Phase(m) == machinev1.PhaseRunning })
	})
	w.t.Logf("the original had every Machine Running %s after the kill", time.Since(killed).Round(time.Second))
}

func (w *world) all(count int, are func(*machinev1.Machine) bool) error {
	machines, good := w.Machines(), 0
	for n := range machines {
		if are(&machines[n]) {
			good++
		}
	}
	if good != count || len(machines) != count {
		return fmt.Errorf("%d of %d Machines are, want %d", good, len(machines), count)
	}
	return nil
}

// awaitReady waits until Muster calls that many Machines ready.
func (w *world) awaitReady(count int) {
	w.t.Helper()
	w.Eventually("the Machines to be Ready", func() error {
		return w.all(
			count,
			func(m *machinev1.Machine) bool { return conditions.ReadyOf(m).Reason == conditions.NodeReady },
		)
	})
}

// awaitLive waits until exactly that many instances live.
func (w *world) awaitLive(count int) {
	w.t.Helper()
	w.Eventually(fmt.Sprint(count, " live instances"), func() error {
		if live := w.LiveInstances(); len(live) != count {
			return fmt.Errorf("there are %d", len(live))
		}
		return nil
	})
}

func (w *world) requireExits(want int) {
	w.t.Helper()
	for name, exits := range w.exits {
		if got := exits(); got != want {
			w.t.Errorf("the original's %s has exited %d times, want %d", name, got, want)
		}
	}
}
