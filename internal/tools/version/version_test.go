package version_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

// script builds a tiny program for this machine, in the configuration that the
// build cache already holds.
func script(t *testing.T, out string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, "bash"),
		append([]string{filepath.Join(testenv.Root(t), "hack/release")}, args...)...)
	cmd.Env = append(os.Environ(), "OUT="+out, "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH,
		"PACKAGES=./internal/tools/version/testdata/hello",
		"BUILD_FLAGS=", "CGO_ENABLED="+strings.TrimSpace(output(t, exec.Command("go", "env", "CGO_ENABLED"))))
	return cmd
}

func TestArchiveHoldsAStampedProgramAndMatchesItsChecksum(t *testing.T) {
	out := t.TempDir()
	output(t, script(t, out, "v1.2.3-rc.1"))
	name := "muster_1.2.3-rc.1_" + runtime.GOOS + "_" + runtime.GOARCH
	archive := filepath.Join(out, name+".tar.gz")

	want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(t, archive)), name)
	if got := string(read(t, filepath.Join(out, "muster_1.2.3-rc.1_checksums.txt"))); got != want {
		t.Errorf("the checksums are %q, want %q", got, want)
	}
	output(t, exec.Command("tar", "-C", out, "-xzf", archive))
	if got := output(t, exec.Command(filepath.Join(out, name, "hello"))); got != "v1.2.3-rc.1" {
		t.Errorf("the program says that it is %q", got)
	}
	read(t, filepath.Join(out, name, "LICENSE"))
	read(t, filepath.Join(out, name, "deploy/chart/Chart.yaml"))
}

func TestRefusesWhatIsNoVersion(t *testing.T) {
	if out, err := script(t, t.TempDir(), "latest").CombinedOutput(); err == nil ||
		!strings.Contains(string(out), "such as v1.2.3") {
		t.Errorf("got %v: %s", err, out)
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
