package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// A process is a child that can be started again, and logs each run to one file.
type process struct {
	program   string
	args, env []string
	logFile   string

	cmd    *exec.Cmd
	exited chan struct{}
	// ended says that the test stopped it, so that its exit is no surprise.
	ended bool
	// logStart is where this run's output begins.
	logStart int64
}

func (p *process) spawn() error {
	log, err := os.OpenFile(p.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	info, err := log.Stat()
	if err != nil {
		return err
	}
	cmd := exec.Command(p.program, p.args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.env, log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited, p.ended, p.logStart = cmd, exited, false, info.Size()
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		close(exited)
	}()
	return nil
}

// PID returns the ID of the latest run's process.
func (p *process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process is alive.
func (p *process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Kill sends SIGKILL, and waits for the process to go.
func (p *process) Kill() {
	if p.Running() {
		p.ended = true
		_ = p.cmd.Process.Kill() // It may have just exited.
		<-p.exited
	}
}

// stop sends a signal, and fails the test unless the process then exits with success.
func (p *process) stop(t testing.TB, signal os.Signal) {
	t.Helper()
	p.askToStop(t, signal)
	p.awaitSuccess(t, signal)
}

func (p *process) askToStop(t testing.TB, signal os.Signal) {
	t.Helper()
	p.ended = true
	must(t, p.cmd.Process.Signal(signal))
}

func (p *process) awaitSuccess(t testing.TB, signal os.Signal) {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		t.Fatalf("after %q: %s\n%s", signal, p.cmd.ProcessState, tail(p.Log()))
	}
}

// crashed returns an error if the process has exited of its own accord.
func (p *process) crashed() error {
	if p.cmd == nil || p.ended || p.Running() {
		return nil
	}
	return fmt.Errorf("%s exited unasked (%s):\n%s", p.program, p.cmd.ProcessState, tail(p.Log()))
}

// Log returns the output of every run.
func (p *process) Log() string {
	log, _ := os.ReadFile(p.logFile) // There is none before the first run.
	return string(log)
}

func tail(log string) string {
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "")
}
