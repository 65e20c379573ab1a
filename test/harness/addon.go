package harness

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// addons are other projects' programs that run against a sandbox for as long as it does.
type addons struct {
	mu        sync.Mutex
	processes []*process
}

// StartAddon runs a program that knows a kubeconfig and nothing else of this machine.
// It does not wait for it. Its log is among the sandbox's, and its exit fails every wait.
func (s *Sandbox) StartAddon(t testing.TB, name, kubeconfig, program string, args ...string) {
	t.Helper()
	s.StartAddonWith(t, name, []string{"KUBECONFIG=" + kubeconfig}, program, args...)
}

// StartAddonWith is StartAddon for a program that needs a larger environment, or that a test ends by calling kill.
func (s *Sandbox) StartAddonWith(
	t testing.TB, name string, env []string, program string, args ...string,
) (kill func()) {
	t.Helper()
	p := &process{program: program, args: args, env: append([]string{"HOME=" + s.Dir.Home()}, env...),
		logFile: s.Dir.Log(name)}
	must(t, p.spawn())
	s.addons.mu.Lock()
	defer s.addons.mu.Unlock()
	s.addons.processes = append(s.addons.processes, p)
	return func() {
		s.addons.mu.Lock()
		defer s.addons.mu.Unlock()
		p.Kill()
	}
}

// StartRestartingAddon is StartAddonWith for a program that starts again a second after each exit, as in a pod. It
// returns a function that counts the exits.
func (s *Sandbox) StartRestartingAddon(
	t testing.TB, name string, env []string, program string, args ...string,
) (exits func() int) {
	t.Helper()
	p := &process{program: program, args: args, env: append([]string{"HOME=" + s.Dir.Home()}, env...),
		logFile: s.Dir.Log(name)}
	must(t, p.spawn())
	var count atomic.Int32
	var supervisor sync.WaitGroup
	t.Cleanup(supervisor.Wait)
	supervisor.Go(func() {
		defer p.Kill()
		wait.UntilWithContext(t.Context(), func(context.Context) {
			if p.Running() {
				return
			}
			count.Add(1)
			if err := p.spawn(); err != nil {
				t.Errorf("restart %s: %v", name, err)
			}
		}, time.Second)
	})
	return func() int { return int(count.Load()) }
}

func (a *addons) crashed() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.processes {
		err = errors.Join(err, p.crashed())
	}
	return err
}

func (a *addons) kill() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.processes {
		p.Kill()
	}
}
