package sandbox

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// exampleFleet is the number of Machines in the example.
const exampleFleet = 6

// TestNewcomer follows one sandbox from its first start. Each step builds on those before.
func TestNewcomer(t *testing.T) {
	t.Parallel()
	s := harness.New(t, "--empty=false", "--no-controller=false", "--no-request-quotas=false")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *harness.Tenant)
	}{
		{"the example runs", exampleRuns},
		{"kubectl works", func(t *testing.T, tn *harness.Tenant) { clientWorks(t, tn, "kubectl") }},
		{"oc works", func(t *testing.T, tn *harness.Tenant) { clientWorks(t, tn, "oc") }},
		{"manifests are defaulted and checked", admissionWorks},
		{"Muster is restarted if it dies", musterIsRestarted},
		{"the webhooks are named as the chart's", func(_ *testing.T, tn *harness.Tenant) { tn.RequireChartWebhooks() }},
		{"a stopped instance shows, and returns", stopAndStart},
		{"a terminated instance shows as Failed", terminate},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, s.Example(t)) }) {
			return
		}
	}
	restartResumes(t, s.Example(t))
}

// cloud runs `muster-sandbox cloud`.
func cloud(t *testing.T, s *harness.Sandbox, args ...string) *exec.Cmd {
	return s.Command(t, harness.Binary(t, "muster-sandbox"),
		append([]string{"cloud", "--dir", string(s.Dir)}, args...)...)
}

func requireMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no match for %q in:\n%s", pattern, text)
	}
}

// processes returns the IDs of the processes whose command line holds a text.
func processes(t *testing.T, text string) []int {
	t.Helper()
	var pids []int
	for line := range strings.Lines(harness.Output(t,
		exec.Command(testenv.Program(t, "ps"), "-A", "-ww", "-o", "pid=", "-o", "args="))) {
		if pid, err := strconv.Atoi(strings.Fields(line)[0]); err == nil && strings.Contains(line, text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func exampleRuns(t *testing.T, tn *harness.Tenant) {
	machines := tn.AwaitRunning(exampleFleet)
	listing := harness.Output(t, cloud(t, tn.Sandbox, "list"))
	for _, m := range machines {
		requireMatch(t, listing, m.Name+` +(aws|azure|gcp) +\S+ +running `)
	}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	tn.Await(budget, "to allow a disruption", func() bool { return budget.Status.DisruptionsAllowed == 1 })
}

func clientWorks(t *testing.T, tn *harness.Tenant, name string) {
	program := testenv.Program(t, name)
	run := func(args ...string) string { return harness.Output(t, tn.Command(t, program, args...)) }
	requireMatch(t, run("version"), `(Server|Kubernetes) Version: v1\.\d+\.\d+\n`)

	run("scale", "machineset", "worker-aws", "--replicas", "3")
	tn.AwaitRunning(exampleFleet + 1)
	run("scale", "machineset", "worker-aws", "--replicas", "2")
	victim := tn.AwaitRunning(exampleFleet)[0]
	node := victim.Status.NodeRef.Name
	requireMatch(t, run("get", "machines"), victim.Name+` +Running .*`+node)
	requireMatch(t, run("describe", "machine", victim.Name), `Phase: +Running`)

	run("delete", "machine", victim.Name)
	tn.AwaitGone(&victim, harness.Node(node))
	tn.AwaitRunning(exampleFleet)
	requireMatch(t, harness.Output(t, cloud(t, tn.Sandbox, "list", victim.Name)), ` terminated `)
}

func musterIsRestarted(t *testing.T, tn *harness.Tenant) {
	before := processes(t, tn.Dir.MusterKubeconfig())
	if len(before) != 1 {
		t.Fatalf("Muster's processes are %v, want one", before)
	}
	if err := syscall.Kill(before[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	tn.Eventually("a new Muster", func() error {
		if now := processes(t, tn.Dir.MusterKubeconfig()); len(now) != 1 || now[0] == before[0] {
			return fmt.Errorf("its processes are %v", now)
		}
		return nil
	})
	requireMatch(t, tn.Log(), `Muster exited \(signal: killed\)`)
}

func stopAndStart(t *testing.T, tn *harness.Tenant) {
	machine := &tn.Machines()[0]
	awaitState := func(state string) {
		tn.Await(machine, "to be "+state, func() bool {
			return machine.Annotations["machine.openshift.io/instance-state"] == state
		})
	}
	harness.Output(t, cloud(t, tn.Sandbox, "stop", machine.Name))
	awaitState("stopped")
	harness.Output(t, cloud(t, tn.Sandbox, "start", machine.Name))
	awaitState("running")
	tn.AwaitNode(machine.Status.NodeRef.Name, corev1.ConditionTrue)
}

func terminate(t *testing.T, tn *harness.Tenant) {
	machine := &tn.Machines()[0]
	harness.Output(t, cloud(t, tn.Sandbox, "terminate", machine.Name))
	tn.AwaitPhase(machine, machinev1.PhaseFailed)
	tn.Delete(machine)
	tn.AwaitRunning(exampleFleet)
}

func restartResumes(t *testing.T, tn *harness.Tenant) {
	workload := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	tn.Delete(workload)
	launched := len(tn.Instances())

	tn.Stop(t)
	if left := processes(t, string(tn.Dir)); len(left) > 0 {
		t.Fatalf("processes %v outlived Ctrl-C", left)
	}
	requireMatch(t, harness.Refusal(t, cloud(t, tn.Sandbox, "list")), "no sandbox is running")

	tn.Start(t)
	tn.AwaitGone(workload)
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: "worker-gcp"}}
	tn.Update(set, func() { *set.Spec.Replicas++ })
	tn.AwaitRunning(exampleFleet + 1)
	if now := len(tn.Instances()); now != launched+1 {
		t.Errorf("%d instances were launched after the restart, want 1", now-launched)
	}

	tn.Kill()
	tn.Eventually("Muster to follow a killed sandbox", func() error {
		if left := processes(t, string(tn.Dir)); len(left) > 0 {
			return fmt.Errorf("processes %v are left", left)
		}
		return nil
	})
}
