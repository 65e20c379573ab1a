//go:build linux

package realnodes

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// scratch is a file system in memory that only the island sees. It holds all that the island writes, so nothing is
// left to delete.
const scratch = "/run"

// namespaces are those that the island has of its own, and each host too.
const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS |
	syscall.CLONE_NEWIPC

// onIsland runs body, in another process that runs the same top-level test on an island. That process gets args too.
func onIsland(t *testing.T, body func(*testing.T), args ...string) {
	if currentRole() == islandRole {
		body(t)
		return
	}
	before := machineState(t)
	keeper := keeperRole.command(runName(os.Getpid()), append(islandFlags(t), args...)...)
	keeper.Stdout, keeper.Stderr = t.Output(), t.Output()
	// In its own session, the keeper outlives a signal to the test's process group.
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// The kernel closes this pipe when the test's process ends, however it ends.
	_, err := keeper.StdinPipe()
	must(t, err)
	if err := keeper.Run(); err != nil {
		t.Errorf("the test failed on its island: %v", err)
	}
	must(t, leftBehind(t, before, os.Getpid()))
}

// islandFlags returns the flags with which the island runs this test and no other.
func islandFlags(t *testing.T) []string {
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	var timeout time.Duration
	if deadline, ok := t.Deadline(); ok {
		// The island times out first, because its stacks are those that say what hangs.
		timeout = time.Until(deadline) * 95 / 100
	}
	return []string{
		"-programs=" + *programs, "-test.run=" + pattern, "-test.v=" + strconv.FormatBool(testing.Verbose()),
		"-test.timeout=" + timeout.String(),
		// The stories mostly wait, so more of them can run together than there are cores.
		"-test.parallel=16",
	}
}

// keep runs the island until it ends or the test's process does, and then removes the run's cgroups.
func keep(args []string) (err error) {
	// The island is killed when the thread that started it ends.
	runtime.LockOSThread()
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		stop <- syscall.SIGHUP
	}()

	hierarchies, err := findHierarchies()
	if err != nil {
		return err
	}
	hierarchies.removeAbandonedRuns()
	run := currentRun()
	defer func() { err = errors.Join(err, hierarchies.remove(run)) }()
	if err := hierarchies.createRun(run); err != nil {
		return err
	}

	island := islandRole.command(run, args...)
	island.Stdout, island.Stderr = os.Stdout, os.Stderr
	if err := startInNamespaces(island, syscall.SIGKILL); err != nil {
		return err
	}
	go func() {
		<-stop
		_ = island.Process.Kill()
	}()
	// The kernel reports the end of a PID 1 only after every other process of its namespace has ended.
	return island.Wait()
}

// startInNamespaces starts cmd as PID 1 of new namespaces. It gets the signal, unless that is 0, when its parent ends.
func startInNamespaces(cmd *exec.Cmd, orphaned syscall.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: namespaces &^ syscall.CLONE_NEWNS,
		// When Go unshares the mount namespace, it also stops mounts from propagating out of it.
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    orphaned,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a process in new namespaces: %w", err)
	}
	return nil
}

// requireOwnNamespaces keeps a process that got its role by mistake from changing the machine's mounts.
func requireOwnNamespaces() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("only the test may set %s", roleVariable)
	}
	return nil
}

func mountIsland() error {
	if err := requireOwnNamespaces(); err != nil {
		return err
	}
	if err := mountAll("/", []mount{{kind: "proc", at: "proc"}, {kind: "tmpfs", at: scratch}}); err != nil {
		return err
	}
	return errors.Join(os.Setenv("TMPDIR", scratch), os.Setenv("GOTMPDIR", scratch))
}
