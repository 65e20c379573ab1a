//go:build linux

package realnodes

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A host is a disk and an address, and while it has power, a tree of processes in namespaces of their own.
type host struct {
	// name is the full DNS name. The kernel's name for the host is the first label, as on EC2.
	name, ip, podSubnet string
	disk                disk

	mu sync.Mutex
	// init is the host's PID 1, or nil while the host has no power.
	init *exec.Cmd
}

// newHost returns a host without power, whose disk is a copy of image.
func newHost(image disk, name, ip string) (*host, error) {
	h := &host{name: name, ip: ip, podSubnet: newPodSubnet()}
	var err error
	if h.disk, err = image.clone(name); err != nil {
		return nil, err
	}
	return h, h.disk.write(map[string]string{
		"etc/hosts":                     fmt.Sprintf("127.0.0.1 localhost\n%s %s %s\n", ip, name, h.shortName()),
		"etc/machine-id":                fmt.Sprintf("%x\n", rand.Text()[:16]),
		"etc/cni/net.d/bridge.conflist": fmt.Sprintf(podNetwork, h.podSubnet),
	})
}

func (h *host) shortName() string {
	short, _, _ := strings.Cut(h.name, ".")
	return short
}

func (h *host) cgroup() string { return filepath.Join(currentRun(), h.name) }

// pid returns the ID of the host's first process, or 0 while the host has no power.
func (h *host) pid() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return 0
	}
	return h.init.Process.Pid
}

// powerOn boots the host unless it has power. When it returns, the host has its network and can run commands.
func (h *host) powerOn() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init != nil {
		return nil
	}
	cgroups, err := findHierarchies()
	if err != nil {
		return err
	}
	if err := cgroups.create(h.cgroup()); err != nil {
		return err
	}
	cmd := hostRole.command(currentRun())
	input, inputErr := cmd.StdinPipe()
	complaints, complaintsErr := cmd.StderrPipe()
	if err := errors.Join(inputErr, complaintsErr, startInNamespaces(cmd, 0)); err != nil {
		return err
	}
	h.init = cmd
	// The process waits for its order, so its link is there in time.
	if err := plug(cmd.Process.Pid, h.ip, h.podSubnet); err != nil {
		return err
	}
	order := bootOrder{Disk: string(h.disk), Programs: *programs, Cgroup: h.cgroup(), Hostname: h.shortName(), IP: h.ip}
	if err := json.NewEncoder(input).Encode(order); err != nil {
		return err
	}
	// /etc/rc closes this pipe once the host is set up.
	text, err := io.ReadAll(complaints)
	if len(text) > 0 {
		return fmt.Errorf("boot %s: %s", h.name, text)
	}
	return err
}

// powerOff ends every process of the host at once, with no warning. The disk stays.
func (h *host) powerOff() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return nil
	}
	if err := h.init.Process.Kill(); err != nil {
		return err
	}
	_ = h.init.Wait() // it reports the kill
	h.init = nil
	cgroups, err := findHierarchies()
	if err != nil {
		return err
	}
	return cgroups.remove(h.cgroup())
}

// run runs a bash script as root in the host's /root, and returns its output. The script stops at its first error.
func (h *host) run(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/bash", "-euo", "pipefail", "-c", script)
	var out, complaints bytes.Buffer
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = hostEnv, "/root", &out, &complaints, time.Second
	done := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine and nothing else runs in the host's namespaces.
		runtime.LockOSThread()
		err := enterNamespacesOf(h.pid())
		if err == nil {
			err = cmd.Run()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		return "", fmt.Errorf("on %s: %s: %w\n%s%s", h.name, script, err, &out, &complaints)
	}
	return out.String(), nil
}

func (h *host) mustRun(t *testing.T, script string) string {
	t.Helper()
	out, err := h.run(t.Context(), script)
	must(t, err)
	return out
}

// enterNamespacesOf moves the calling thread, and so the processes that it starts, into a process's namespaces.
func enterNamespacesOf(pid int) error {
	if pid == 0 {
		return errors.New("the host has no power")
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(process) }()
	// A thread that shares its root folder with others cannot change its mount namespace.
	if err := syscall.Unshare(syscall.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(process, namespaces)
}
