package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func (w world) cliCommand(args ...string) *exec.Cmd {
	return w.Command(w.t, harness.Binary(w.t, "muster"), append(args, "-n", w.Namespace)...)
}

func (w world) cliSaid(output string, words ...string) {
	w.t.Helper()
	if !containsAll(output, words) || strings.Contains(output, "\x1b") {
		w.t.Fatalf("want %q, and no escapes, in:\n%s", words, output)
	}
}

// cliOutput collects what a running command prints.
type cliOutput struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *cliOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *cliOutput) has(word string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !strings.Contains(o.text.String(), word) {
		return fmt.Errorf("so far it printed:\n%s", &o.text)
	}
	return nil
}

func TestCLISaysThatAStoppedInstanceIsStopped(t *testing.T) {
	// The CLI reads only the Machine. TestStoppedInstanceIsShownAsStopped has each cloud's states.
	onOneCloud(t, cloudsim.GCP, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster()
		m := w.Machine(cloud, "a")
		w.running(m)

		var watched cliOutput
		watch := w.cliCommand("get", "machines", "-w")
		watch.Stdout, watch.Stderr = &watched, &watched
		if err := watch.Start(); err != nil {
			w.t.Fatal(err)
		}
		w.Eventually("the watch to show it ready", func() error { return watched.has("Ready") })

		w.Act(control.Stop, w.Instance(m.Name))
		w.awaitState(m, wordsOf[cloud].stopped)
		w.awaitReason(m, conditions.InstanceStopped)
		w.Eventually("the watch to show it stopped", func() error { return watched.has("Stopped") })
		_ = watch.Process.Signal(os.Interrupt)
		if err := watch.Wait(); err != nil {
			w.t.Errorf("an interrupted watch ends with %v", err)
		}

		w.cliSaid(harness.Output(w.t, w.cliCommand("get", "machines")), "Stopped", "Provisioned as node",
			wordsOf[cloud].stopped)
		w.cliSaid(harness.Output(w.t, w.cliCommand("explain", m.Name)), m.Name+": Stopped", "Start the instance",
			"Recent events")
	})
}

func TestCLIScalesAndWaits(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "web", 0)
	w.Create(set)

	w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity})
	w.cliSaid(harness.Output(t, w.cliCommand("scale", set.Name, "--replicas=2")), "from 0 to 2")
	for _, m := range w.awaitCount(2) {
		w.awaitReason(&m, "InsufficientCapacity")
	}
	w.cliSaid(harness.Refusal(t, w.cliCommand("scale", set.Name, "--replicas=2", "--wait", "--timeout=5s")),
		"timed out", "No capacity", "InsufficientInstanceCapacity")

	w.ClearFaults()
	w.cliSaid(harness.Output(t, w.cliCommand("scale", set.Name, "--replicas=2", "--wait")), "2 of 2 ready", "reached 2")
	if w.Get(set); set.Status.AvailableReplicas != 2 {
		t.Errorf("the wait ended at %+v", set.Status)
	}

	w.cliSaid(harness.Output(t, w.cliCommand("scale", set.Name, "--replicas=0", "--wait")), "reached 0")
	w.requireNothingLeft()
}

func TestCLIIsAKubectlPlugin(t *testing.T) {
	w := newWorld(t)
	kubectl, dir := testenv.Program(t, "kubectl"), t.TempDir()
	for _, name := range []string{"kubectl-muster", "kubectl_complete-muster"} {
		if err := os.Symlink(harness.Binary(t, "muster"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args ...string) string {
		cmd := w.Command(t, kubectl, args...)
		cmd.Env = append(cmd.Env, "PATH="+dir)
		return harness.Output(t, cmd)
	}
	set := w.MachineSet(cloudsim.AWS, "web", 0)
	w.Create(set)

	w.cliSaid(run("muster", "get", "sets", "-n", w.Namespace), set.Name, "Scaled to zero")
	w.cliSaid(run("muster", "explain", "--help"), "kubectl muster explain MACHINE", "kubectl muster explain worker")
	w.cliSaid(run("__complete", "muster", "scale", "-n", w.Namespace, ""), set.Name)
}
