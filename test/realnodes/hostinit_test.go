//go:build linux

package realnodes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// hostEnv is the environment of every process on a host. Nothing of the machine's, such as a proxy or a cloud's
// credentials, gets in.
var hostEnv = []string{"PATH=/opt/bin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"}

// kubeletSysctls are the machine-wide settings that a kubelet overwrites unless they have these values. A host sees
// plain files in their place.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// A bootOrder tells a host's first process what to become.
type bootOrder struct {
	Disk, Programs, Cgroup string
	Hostname, IP           string
}

// becomeHost turns this process into a host's PID 1. It returns only if it fails.
func becomeHost(input io.Reader) error {
	if err := requireOwnNamespaces(); err != nil {
		return err
	}
	var order bootOrder
	if err := json.NewDecoder(input).Decode(&order); err != nil {
		return err
	}
	cgroups, err := findHierarchies()
	if err != nil {
		return err
	}
	if err := cgroups.join(order.Cgroup); err != nil {
		return err
	}
	// The cgroup namespace makes the host's cgroup the root of what it sees. Only this thread enters it.
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("unshare the cgroup namespace: %w", err)
	}
	if err := syscall.Sethostname([]byte(order.Hostname)); err != nil {
		return fmt.Errorf("set the host's name: %w", err)
	}
	if err := mountAll(order.Disk, hostMounts(order, cgroups)); err != nil {
		return err
	}
	if err := linkKernelFiles(order.Disk, cgroups); err != nil {
		return err
	}
	if err := changeRoot(order.Disk); err != nil {
		return fmt.Errorf("change the root to %s: %w", order.Disk, err)
	}
	return syscall.Exec("/bin/sh", []string{"sh", "/etc/rc", order.IP + prefixLength, gatewayIP}, hostEnv)
}

func hostMounts(order bootOrder, cgroups hierarchies) []mount {
	inside := func(path string) string { return filepath.Join(order.Disk, path) }
	mounts := []mount{
		{bind: order.Disk, at: "."},
		{bind: filepath.Join(order.Programs, "usr"), at: "usr", readOnly: true},
		{kind: "tmpfs", at: "run"},
		{kind: "tmpfs", at: "dev"},
		{kind: "devpts", at: "dev/pts", options: "newinstance,ptmxmode=0666"},
		{kind: "proc", at: "proc"},
		// Of the kernel's settings, only the network's are the host's own.
		{bind: inside("proc/sys"), at: "proc/sys"},
		{bind: inside("proc/sys/net"), at: "proc/sys/net"},
		{at: "proc/sys", readOnly: true},
		{kind: "sysfs", at: "sys", readOnly: true},
		{kind: "tmpfs", at: cgroupRoot},
	}
	for _, device := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, mount{bind: "/dev/" + device, at: "dev/" + device})
	}
	for name := range kubeletSysctls {
		mounts = append(mounts, mount{bind: inside("etc/sysctl/" + name), at: "proc/sys/" + name})
	}
	for _, h := range cgroups {
		mounts = append(mounts, h.mount())
	}
	return mounts
}

func linkKernelFiles(root string, cgroups hierarchies) error {
	// The kubelet insists on the kernel's log, which is the whole machine's.
	links := map[string]string{"dev/kmsg": "null", "dev/ptmx": "pts/ptmx", "dev/fd": "/proc/self/fd"}
	for _, h := range cgroups {
		for _, controller := range h.controllers {
			if controller != h.name() {
				links[filepath.Join(cgroupRoot, controller)] = h.name()
			}
		}
	}
	return symlinkAll(root, links)
}

// changeRoot leaves none of the machine's other mounts within reach.
func changeRoot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	// This stacks the old root on the new one, from where it can be unmounted.
	if err := syscall.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := syscall.Unmount(".", syscall.MNT_DETACH); err != nil {
		return err
	}
	// The kubelet's mounts must reach the containers.
	return cmp.Or(os.Chdir("/"), syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""))
}
