package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/muster/muster/test/testenv"
)

var builds struct {
	sync.Mutex
	root   string
	byName map[string]func() (string, error)
}

// prebuilt is the directory that UseProgramsIn has named, or "".
var prebuilt string

// UseProgramsIn makes Binary return the programs in a directory until the test ends. No
// other test may run meanwhile.
func UseProgramsIn(t testing.TB, dir string) {
	prebuilt = dir
	t.Cleanup(func() { prebuilt = "" })
}

// Binary returns the path of "muster" or "muster-sandbox", built from this checkout.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if prebuilt != "" {
		return filepath.Join(prebuilt, name)
	}
	return Tool(t, ".", "./cmd/"+name)
}

// Tool returns the path of a main package's program, built in the module that a
// directory of this checkout holds.
func Tool(t testing.TB, module, pkg string) string {
	t.Helper()
	path, err := builder(t, module, pkg)()
	must(t, err)
	return path
}

func builder(t testing.TB, module, pkg string) func() (string, error) {
	builds.Lock()
	defer builds.Unlock()
	if builds.root == "" {
		builds.root, builds.byName = testenv.Root(t), map[string]func() (string, error){}
		dependOnSources(builds.root)
	}
	name := filepath.Base(pkg)
	if builds.byName[name] == nil {
		builds.byName[name] = sync.OnceValues(func() (string, error) { return build(builds.root, module, pkg) })
	}
	return builds.byName[name]
}

// build writes to the same place every time, because go does not link again over
// a binary that is up to date.
func build(root, module, pkg string) (string, error) {
	name := filepath.Base(pkg)
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	checkout := sha256.Sum256([]byte(root))
	path := filepath.Join(cache, "muster-test", fmt.Sprintf("%x", checkout[:6]), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// Test processes of several packages start together.
	lock, err := fileutil.LockFile(path+".lock", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	// Even finding that a binary is up to date takes seconds, so each run of go test does that once.
	run, stamp := goTestRun(), path+".run"
	if last, _ := os.ReadFile(stamp); run != "" && string(last) == run {
		return path, nil
	}
	// Leaving out debug information halves the time to link.
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, pkg)
	cmd.Dir = filepath.Join(root, module)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return path, os.WriteFile(stamp, []byte(run), 0o600)
}

var goWorkDir = regexp.MustCompile(`^go-build\d+$`)

// goTestRun returns a name that the test processes of one run of go test share, or "" if go test did not
// start this process. The name is that of the temporary directory that holds the run's test binaries.
func goTestRun() string {
	work := filepath.Dir(filepath.Dir(os.Args[0]))
	if !goWorkDir.MatchString(filepath.Base(work)) {
		return ""
	}
	return work
}

// dependOnSources looks at the binaries' sources, which is how `go test` learns
// that a cached result is void once one of them changes.
func dependOnSources(root string) {
	for _, source := range []string{"go.mod", "api", "cmd", "deploy", "examples", "internal"} {
		_ = filepath.Walk(filepath.Join(root, source), func(string, fs.FileInfo, error) error { return nil })
	}
}
