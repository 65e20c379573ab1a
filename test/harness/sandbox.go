package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/statedir"
	"github.com/muster/muster/test/testenv"
)

// sandboxFlags come before a test's own, which override them. Tests poll many
// times faster than production, so the request quotas are lifted.
var sandboxFlags = []string{
	"--empty", "--no-controller", "--no-request-quotas", "--openshift-role",
	"--boot-time=300ms", "--shutdown-time=300ms", "--node-monitor-grace-period=8s",
}

// rareCollections makes a Go program spend memory in place of CPU time, which is what limits the tests.
const rareCollections = "GOGC=400"

// Sandbox is a running muster-sandbox.
type Sandbox struct {
	*process
	Dir statedir.Dir
	// Config and Client are the administrator's. Client has no cache. Start replaces both.
	Config *rest.Config
	Client client.WithWatch
	// Cloud is the console of the simulated clouds.
	Cloud control.Client

	tenants atomic.Int32
	addons  addons
}

// New starts a sandbox for one test. It is empty and runs no controller, unless
// flags say --empty=false or --no-controller=false.
func New(t testing.TB, flags ...string) *Sandbox {
	t.Helper()
	return NewIn(t, t.TempDir(), flags...)
}

// NewIn is New in a directory of the test's choosing.
func NewIn(t testing.TB, dir string, flags ...string) *Sandbox {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o700))
	s := newSandbox(Binary(t, "muster-sandbox"), dir, flags)
	t.Cleanup(s.Kill)
	t.Cleanup(s.addons.kill)
	s.Start(t)
	return s
}

func newSandbox(program, path string, flags []string) *Sandbox {
	dir := statedir.Dir(path)
	args := slices.Concat([]string{"--dir", path}, sandboxFlags, flags)
	env := append(os.Environ(), rareCollections, "GOMEMLIMIT=1GiB")
	return &Sandbox{
		process: &process{program: program, args: args, env: env, logFile: dir.Path("output.log")},
		Dir:     dir,
		Cloud:   control.Client{Dir: dir},
	}
}

// Start runs a sandbox again after Stop or Kill, and waits until it is ready.
func (s *Sandbox) Start(t testing.TB) {
	t.Helper()
	must(t, s.start())
}

// Stop presses Ctrl-C, and requires a clean exit.
func (s *Sandbox) Stop(t testing.TB) {
	t.Helper()
	s.stop(t, os.Interrupt)
}

// Restart is Stop and then Start.
func (s *Sandbox) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

func (s *Sandbox) start() error {
	if err := s.spawn(); err != nil {
		return err
	}
	for deadline := time.Now().Add(3 * Timeout); !strings.Contains(s.Log()[s.logStart:],
		"\nReady in "); time.Sleep(pollInterval) {
		if err := s.crashed(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the sandbox did not become ready:\n%s", tail(s.Log()))
		}
	}
	return s.connect()
}

func (s *Sandbox) connect() error {
	config, err := clientcmd.BuildConfigFromFlags("", s.Dir.Kubeconfig())
	if err != nil {
		return err
	}
	config.QPS = -1
	config.DisableCompression = true // On loopback, compression only costs CPU time.
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, machinev1.Install,
		configv1.Install, clusterv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	s.Config = config
	s.Client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}

// Kubectl runs the real kubectl as the administrator, requires success, and returns its output.
func (s *Sandbox) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, s.Command(t, testenv.Program(t, "kubectl"), args...))
}

// OC is Kubectl with the real oc.
func (s *Sandbox) OC(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, s.Command(t, testenv.Program(t, "oc"), args...))
}

// Command prepares a program that knows the administrator's kubeconfig and nothing
// else of this machine. It is killed after Timeout.
func (s *Sandbox) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	return s.CommandWithin(t, Timeout, program, args...)
}

// CommandWithin is Command with a time limit of the test's choosing.
func (s *Sandbox) CommandWithin(t testing.TB, limit time.Duration, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"KUBECONFIG=" + s.Dir.Kubeconfig(), "HOME=" + s.Dir.Home()}
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Output runs a command, requires success, and returns both of its outputs.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// Refusal runs a command, requires it to exit with a failure, and returns both of its outputs.
func Refusal(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		t.Fatalf("%s: got error %v, want a failing exit status\n%s", cmd, err, out)
	}
	return string(out)
}
