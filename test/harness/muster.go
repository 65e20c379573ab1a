package harness

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
)

// listenerFlags keep the controllers of different tests off each other's ports.
var listenerFlags = []string{"--metrics-bind-address=0", "--health-addr=0"}

// hasteFlags come before a test's own, which override them. With an election, each
// restart after a kill would wait out the Lease. Without a webhook, each bare Machine
// would wait out the delete window.
var hasteFlags = []string{"--poll-interval=250ms", "--leader-elect=false", "--delete-window=1ms"}

// Muster is a real `muster run`, under the shipped ServiceAccount and roles.
type Muster struct {
	*process
	t testing.TB
}

// StartMuster runs a controller for the tenant's namespace. It does not wait for it.
func (tn *Tenant) StartMuster(flags ...string) *Muster {
	tn.t.Helper()
	return tn.startMuster(slices.Concat(hasteFlags, flags), rareCollections)
}

// StartMusterWithEnv is StartMuster with one more variable, as NAME=value, that the sandbox does not set.
func (tn *Tenant) StartMusterWithEnv(variable string, flags ...string) *Muster {
	tn.t.Helper()
	return tn.startMuster(slices.Concat(hasteFlags, flags), rareCollections, variable)
}

// StartMusterAsShipped is StartMuster with the default of every flag that a test does not
// give, but for the listeners' addresses. The garbage collector runs as shipped too.
func (tn *Tenant) StartMusterAsShipped(flags ...string) *Muster {
	tn.t.Helper()
	return tn.startMuster(flags)
}

func (tn *Tenant) startMuster(flags []string, env ...string) *Muster {
	tn.t.Helper()
	// The controller starts as the manual says that a user's own does.
	viaEnv := []string{"-c", `. "$0" && exec "$@"`, tn.Dir.Env(), Binary(tn.t, "muster")}
	run := []string{"run", "--namespace", tn.Namespace, "--kubeconfig", tn.Dir.MusterKubeconfig()}
	m := &Muster{t: tn.t, process: &process{
		program: "/bin/sh",
		args:    slices.Concat(viaEnv, run, listenerFlags, flags),
		env:     append(env, "HOME="+tn.Dir.Home()),
		logFile: tn.Dir.Log(fmt.Sprintf("%s-muster%d", tn.Namespace, len(tn.musters)+1)),
	}}
	tn.musters = append(tn.musters, m)
	m.Start()
	return m
}

// KillMusters kills every controller that the tenant has started.
func (tn *Tenant) KillMusters() {
	for _, m := range tn.musters {
		m.Kill()
	}
}

// AsAdministrator returns the flag that runs a controller with credentials from outside
// its namespace, which outlast it.
func (tn *Tenant) AsAdministrator() string { return "--kubeconfig=" + tn.Dir.Kubeconfig() }

// Start runs the controller again after Kill or Stop, with the same flags.
func (m *Muster) Start() {
	m.t.Helper()
	if m.Running() {
		m.t.Fatal("the controller is already running")
	}
	must(m.t, m.crashed())
	must(m.t, m.spawn())
}

// Stop sends SIGTERM, and requires a clean exit.
func (m *Muster) Stop() {
	m.t.Helper()
	m.stop(m.t, syscall.SIGTERM)
}

// Terminate sends SIGTERM, and does not wait.
func (m *Muster) Terminate() {
	m.t.Helper()
	m.askToStop(m.t, syscall.SIGTERM)
}

// AwaitExit requires a clean exit after Terminate.
func (m *Muster) AwaitExit() {
	m.t.Helper()
	m.awaitSuccess(m.t, syscall.SIGTERM)
}

// Restart is a crash: Kill and then Start.
func (m *Muster) Restart() {
	m.t.Helper()
	m.Kill()
	m.Start()
}
