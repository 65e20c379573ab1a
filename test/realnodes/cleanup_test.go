//go:build linux

package realnodes

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var ending = flag.String("ending", "", "how TestOneHost ends; TestNothingIsLeftBehind sets it")

const (
	hostIsUp     = "the host is up"
	keeperKilled = "kill of the keeper"
)

// TestOneHost is the victim of TestNothingIsLeftBehind.
func TestOneHost(t *testing.T) {
	if *ending == "" {
		t.Skip("only TestNothingIsLeftBehind runs this")
	}
	onIsland(t, func(t *testing.T) {
		createNetwork(t)
		h, err := newHost(blankDisk(t), "victim", builderIP)
		must(t, err)
		must(t, h.powerOn())
		h.mustRun(t, "mkdir -p /sys/fs/cgroup/memory/a/b; echo 1 >/sys/fs/cgroup/memory/a/b/cgroup.procs")
		fmt.Println(hostIsUp)
		if *ending == "failure" {
			t.Fatal("this failure was asked for")
		}
		h.mustRun(t, "sleep infinity")
	}, "-ending="+*ending)
}

func TestNothingIsLeftBehind(t *testing.T) {
	requireHosts(t)
	signalGroup := func(signal syscall.Signal) func(int) error {
		return func(pid int) error { return syscall.Kill(-pid, signal) }
	}
	for _, c := range []struct {
		name, timeout string
		end           func(pid int) error
	}{
		{name: "failure", timeout: "1m"},
		{name: "timeout", timeout: "8s"},
		{name: "interrupt", timeout: "1m", end: signalGroup(syscall.SIGINT)},
		{name: "kill", timeout: "1m", end: signalGroup(syscall.SIGKILL)},
		{name: keeperKilled, timeout: "1m", end: killKeeper},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := machineState(t)
			victim := exec.Command("/proc/self/exe", "-test.run=^TestOneHost$", "-test.v", "-test.timeout="+c.timeout,
				"-programs="+*programs, "-ending="+c.name)
			victim.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
			output, err := victim.StdoutPipe()
			must(t, err)
			must(t, victim.Start())
			pid := victim.Process.Pid
			awaitLine(t, output, hostIsUp)
			if c.end != nil {
				if leftBehind(t, before, pid) == nil {
					t.Error("the check for what is left does not notice a running host")
				}
				must(t, c.end(pid))
			}
			_, _ = io.Copy(io.Discard, output)
			if victim.Wait() == nil {
				t.Error("the test passed")
			}
			eventually(t, "the machine to be as it was", func() error {
				if c.name == keeperKilled {
					// Only empty cgroups remain, which the next run's keeper removes like this.
					cgroups, err := findHierarchies()
					must(t, err)
					cgroups.removeAbandonedRuns()
				}
				return leftBehind(t, before, pid)
			})
		})
	}
}

func killKeeper(testPID int) error {
	for _, pid := range processesOf(testPID) {
		if session, _ := unix.Getsid(pid); session == pid {
			return syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return errors.New("the run has no keeper")
}

func awaitLine(t *testing.T, output io.Reader, words string) {
	t.Helper()
	var earlier []string
	for lines := bufio.NewScanner(output); lines.Scan(); earlier = append(earlier, lines.Text()) {
		if strings.Contains(lines.Text(), words) {
			return
		}
	}
	t.Fatalf("the output ended without %q:\n%s", words, strings.Join(earlier, "\n"))
}

// machineState returns, by name, the settings of this machine that a host would change if it could reach them.
func machineState(t *testing.T) map[string]string {
	t.Helper()
	files := []string{"/proc/self/mountinfo", "/proc/net/route", "/etc/hosts"}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(kubeletSysctls)),
		[]string{"kernel/hostname", "net/ipv4/ip_forward", "net/netfilter/nf_conntrack_max"}) {
		files = append(files, "/proc/sys/"+name)
	}
	links, err := net.Interfaces()
	must(t, err)
	state := map[string]string{"the list of links": fmt.Sprint(links)}
	for _, file := range files {
		content, _ := os.ReadFile(file) // a missing file must stay missing
		state[file] = string(content)
	}
	return state
}

// leftBehind names what remains on this machine of the run of the test process with this ID.
func leftBehind(t *testing.T, before map[string]string, pid int) error {
	t.Helper()
	cgroups, err := findHierarchies()
	must(t, err)
	left := cgroups.folders(runName(pid))
	for name, now := range machineState(t) {
		if now != before[name] {
			left = append(left, "a change to "+name)
		}
	}
	for _, process := range processesOf(pid) {
		left = append(left, fmt.Sprint("process ", process))
	}
	return expect(len(left) == 0, "the run has left %q", left)
}

// processesOf returns the keeper and the island of a test process. Every other process of its run ends before these.
func processesOf(testPID int) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if command, _ := os.ReadFile(path); strings.HasPrefix(string(command), runName(testPID)+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
