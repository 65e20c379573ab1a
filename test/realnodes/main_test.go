//go:build linux

package realnodes

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/muster/muster/test/testenv"
)

var programs = flag.String("programs", "",
	"the folder that test/realnodes/install-programs has filled; without it, these tests are skipped")

// A role is what a process of the test binary is there to do. The package's comment describes each.
type role string

const (
	keeperRole role = "keeper"
	islandRole role = "island"
	hostRole   role = "host"
)

const roleVariable = "MUSTER_REALNODES_ROLE"

func currentRole() role { return role(os.Getenv(roleVariable)) }

// currentRun returns the name of the run that this process belongs to.
func currentRun() string { return os.Args[0] }

// command returns a command that runs the test binary again in this role, under the name of its run.
func (r role) command(run string, args ...string) *exec.Cmd {
	// This path works even after go test has deleted the binary.
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0], cmd.Env = run, append(os.Environ(), roleVariable+"="+string(r))
	return cmd
}

func TestMain(m *testing.M) {
	switch currentRole() {
	case keeperRole:
		exitOnError(keep(os.Args[1:]))
		return
	case hostRole:
		exitOnError(becomeHost(os.Stdin))
	case islandRole:
		exitOnError(mountIsland())
	}
	m.Run()
}

func exitOnError(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "the %s: %v\n", currentRole(), err)
		os.Exit(1)
	}
}

// requireHosts skips a test that was not asked for, and skips or fails one that this machine cannot run.
func requireHosts(t *testing.T) {
	t.Helper()
	if *programs == "" {
		t.Skip("this test boots real hosts: pass -programs, as docs/contributing/testing.md describes")
	}
	if !filepath.IsAbs(*programs) {
		t.Fatalf("-programs must be an absolute path, and is %s", *programs)
	}
	if os.Geteuid() != 0 {
		testenv.Missing(t, "the hosts need root")
	}
	if _, err := os.Stat(filepath.Join(*programs, "usr/local/bin/kubelet")); err != nil {
		testenv.Missing(t, fmt.Sprintf("run test/realnodes/install-programs %s: %v", *programs, err))
	}
	if _, err := findHierarchies(); err != nil {
		testenv.Missing(t, err.Error())
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
