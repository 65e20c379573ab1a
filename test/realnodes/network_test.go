//go:build linux

package realnodes

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// The island's one network. Instances get the addresses from 10.0.0.4 on.
const (
	// gatewayIP is the island's own address, on a bridge to which every host is plugged.
	gatewayIP      = "10.0.0.1"
	controlPlaneIP = "10.0.0.2"
	builderIP      = "10.0.0.3"
	prefixLength   = "/16"
)

// createNetwork makes the bridge. The island has no other link but loopback, so nothing has a route out.
func createNetwork(t *testing.T) {
	t.Helper()
	must(t, ip(
		"link set lo up",
		// Without an address of its own, a bridge changes its address as hosts come and go.
		"link add bridge0 address 02:00:00:00:00:01 type bridge",
		"address add "+gatewayIP+prefixLength+" dev bridge0",
		"link set bridge0 up",
	))
	must(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
}

// podNetwork configures CNI on a host, given the subnet of its pods.
const podNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
	{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q}}]}`

var podSubnets atomic.Int32

// newPodSubnet returns the addresses for one more host's pods.
func newPodSubnet() string { return fmt.Sprintf("10.244.%d.0/24", podSubnets.Add(1)) }

// plug gives the network namespace of a process the link eth0, and routes a subnet of pods to its address. The link
// goes with the namespace.
func plug(pid int, address, podSubnet string) error {
	return ip(
		fmt.Sprintf("link add host%d up master bridge0 type veth peer name eth0 netns %d", pid, pid),
		"route replace "+podSubnet+" via "+address,
	)
}

// ip runs commands of the hosts' own ip program, so that the machine needs none.
func ip(commands ...string) error {
	cmd := exec.Command("/usr/bin/ip", "-batch", "-")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: *programs}
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, out)
	}
	return nil
}
