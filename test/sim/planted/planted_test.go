// Package planted_test shows that the simulation can fail. It plants one bug at a
// time in an overlay of the source, and requires random seeds alone to find it:
//
//	go test ./test/sim/planted -v -plant -timeout=30m
package planted_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

var plant = flag.Bool("plant", false, "build and run the simulation once for each planted bug")

type bug struct {
	name  string
	edits []edit
}

// An edit replaces text that occurs once in a file below internal/.
type edit struct{ file, old, new string }

func TestEveryBugCanStillBePlanted(t *testing.T) {
	root := testenv.Root(t)
	for _, b := range slices.Concat(bugs, mirrorBugs, policyBugs, setBugs, gateBugs) {
		t.Run(b.name, func(t *testing.T) { b.sources(t, root) })
	}
}

var verdict = regexp.MustCompile(`(?:replay with .*=(\d+)\s+)?broken: (.*)`)

func TestEveryBugIsCaught(t *testing.T) {
	if !*plant {
		t.Skip("each bug takes a build; run with -plant")
	}
	hunt(t, bugs, "-run=^TestSeeds$", "-seeds=30000")
	hunt(t, mirrorBugs, "-run=^TestMirror", "-mirror-seeds=3000", "-failfast")
	hunt(t, policyBugs, "-run=^TestPolicySeeds$", "-policy-seeds=1000")
	hunt(t, setBugs, "-run=^TestSetSeeds$", "-set-seeds=1000")
	hunt(t, gateBugs, "-run=^TestOutageSeeds$", "-outage-seeds=1000")
}

func hunt(t *testing.T, planted []bug, flags ...string) {
	root := testenv.Root(t)
	for _, b := range planted {
		t.Run(b.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-overlay=" + b.overlay(t, root), "./test/sim"}, flags...)...)
			cmd.Dir = root
			out, err := cmd.CombinedOutput()
			found := verdict.FindSubmatch(out)
			if found == nil {
				t.Fatalf("no invariant broke; the run ended with %v:\n%s", err, out)
			}
			t.Logf("seed %s: %s", cmp.Or(string(found[1]), "none, a story"), found[2])
		})
	}
}

// sources returns the edited files, by path.
func (b bug) sources(t *testing.T, root string) map[string]string {
	t.Helper()
	sources := map[string]string{}
	for _, e := range b.edits {
		path := filepath.Join(root, "internal", e.file)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			must(t, err)
			sources[path] = string(source)
		}
		if n := strings.Count(sources[path], e.old); n != 1 {
			t.Fatalf("%s has %q %d times, want once: bring this bug up to date with the source", e.file, e.old, n)
		}
		sources[path] = strings.Replace(sources[path], e.old, e.new, 1)
	}
	return sources
}

// overlay writes the file that "go test -overlay" takes.
func (b bug) overlay(t *testing.T, root string) string {
	t.Helper()
	replace := map[string]string{}
	for path, source := range b.sources(t, root) {
		replace[path] = filepath.Join(t.TempDir(), filepath.Base(path))
		must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	path := filepath.Join(t.TempDir(), "overlay.json")
	must(t, os.WriteFile(path, overlay, 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
