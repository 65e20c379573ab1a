// Package boundaries_test guards the module's shape: who may import what, and
// what keeps "go install" working.
package boundaries_test

import (
	"bytes"
	"encoding/json"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

const module = "github.com/muster/muster/"

// Each name stands for that package and all below it.
var (
	kubernetesClients = []string{"k8s.io/client-go", "sigs.k8s.io/controller-runtime", "k8s.io/kubectl"}
	cloudSDKs         = []string{
		"github.com/aws", "github.com/Azure/azure-sdk-for-go", "cloud.google.com/go", "google.golang.org/api",
	}
	controlPlane = []string{"k8s.io/kubernetes", "go.etcd.io/etcd/server"}
	providers    = ours("internal/cloud/aws", "internal/cloud/azure", "internal/cloud/gcp")
)

// A rule forbids imports, however indirect.
type rule struct {
	name   string
	from   []string
	forbid []string
	// inTests extends it to those packages' tests.
	inTests bool
	reason  string
}

var rules = []rule{{
	name: "decisions are pure",
	from: ours("internal/machine/rules", "internal/machineset/rules", "internal/mapi", "internal/join/rules",
		"internal/orphan/rules",
		"internal/admission/rules", "internal/tools/report", "internal/clusterapi/rules", "internal/disruption/rules"),
	forbid: slices.Concat(kubernetesClients, cloudSDKs),
	reason: "a decision takes observations and returns a plan, so that a simulation can drive the code that ships",
}, {
	name:   "providers never see the Kubernetes API",
	from:   providers,
	forbid: kubernetesClients,
	reason: "a Machine has one writer, and it is in the core",
}, {
	name:   "simulators know no provider",
	from:   ours("internal/sandbox/cloudsim"),
	forbid: providers,
	reason: "a simulator that shares a provider's code would agree with its mistakes",
}, {
	name:   "the controller links no sandbox",
	from:   ours("cmd/muster"),
	forbid: slices.Concat(controlPlane, ours("internal/sandbox", "test")),
	reason: "what holds production credentials carries no control plane, simulator or test helper",
}, {
	name:    "race builds stay small",
	from:    ours("internal/machine", "internal/machineset", "internal/cloud/inventory"),
	forbid:  slices.Concat(controlPlane, cloudSDKs),
	inTests: true,
	reason:  "CI builds these again with the race detector, and each of those libraries would add many minutes",
}}

func TestImports(t *testing.T) {
	packages := listPackages(t)
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			for _, name := range r.from {
				if !slices.ContainsFunc(slices.Collect(maps.Keys(packages)), func(path string) bool {
					return under(path, name)
				}) {
					t.Errorf("the rule guards %s, which does not exist", name)
				}
			}
			for _, chain := range r.violations(packages) {
				t.Errorf("%s\n%s", strings.Join(chain, "\n  imports "), r.reason)
			}
		})
	}
}

func TestARuleFindsIndirectImports(t *testing.T) {
	packages := map[string]pkg{
		"core/plan": {Imports: []string{"helper", "sdk-free"}, XTestImports: []string{"sdk"}},
		"helper":    {Imports: []string{"sdk/ec2"}},
	}
	for inTests, want := range map[bool][]string{false: {"core/plan", "helper", "sdk/ec2"},
		true: {"core/plan", "sdk"}} {
		got := rule{from: []string{"core"}, forbid: []string{"sdk"}, inTests: inTests}.violations(packages)
		if len(got) != 1 || !slices.Equal(got[0], want) {
			t.Errorf("with inTests %v, got %v, want %v", inTests, got, want)
		}
	}
}

// Reading every source file here also keeps "go test" from reusing a stale result:
// its cache does not see what "go list" reads.
func TestEveryPackageHasADocComment(t *testing.T) {
	root := testenv.Root(t)
	documented := map[string]bool{}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil,
			parser.PackageClauseOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		dir := filepath.Dir(path)
		documented[dir] = documented[dir] || file.Doc.Text() != ""
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for dir, ok := range documented {
		if !ok {
			t.Errorf("%s has no doc comment to say what it is for", dir)
		}
	}
}

func TestModuleInstallsFromItsURL(t *testing.T) {
	var mod struct{ Replace, Exclude []json.RawMessage }
	if err := json.Unmarshal(goCommand(t, "mod", "edit", "-json"), &mod); err != nil {
		t.Fatal(err)
	}
	if len(mod.Replace)+len(mod.Exclude) > 0 {
		t.Errorf("go install refuses a module with replace or exclude directives: %s %s", mod.Replace, mod.Exclude)
	}
	// Editors and scanners run this. It fails when a staging module of
	// k8s.io/kubernetes is left at v0.0.0: see internal/sandbox/pins.
	goCommand(t, "list", "-m", "all")
}

type pkg struct {
	ImportPath                         string
	Imports, TestImports, XTestImports []string
}

// violations returns, for each package that breaks the rule, a shortest chain of
// imports that does so.
func (r rule) violations(packages map[string]pkg) [][]string {
	var chains [][]string
	for _, start := range slices.Sorted(maps.Keys(packages)) {
		if !under(start, r.from...) {
			continue
		}
		seen := map[string]bool{start: true}
		for queue := [][]string{{start}}; len(queue) > 0; queue = queue[1:] {
			chain := queue[0]
			last := chain[len(chain)-1]
			if under(last, r.forbid...) {
				chains = append(chains, chain)
				break
			}
			imports := packages[last].Imports
			if r.inTests && last == start {
				imports = slices.Concat(imports, packages[last].TestImports, packages[last].XTestImports)
			}
			for _, next := range imports {
				if !seen[next] {
					seen[next] = true
					queue = append(queue, append(slices.Clip(chain), next))
				}
			}
		}
	}
	return chains
}

func listPackages(t *testing.T) map[string]pkg {
	t.Helper()
	out := goCommand(t, "list", "-deps", "-test", "-json=ImportPath,Imports,TestImports,XTestImports", "./...")
	packages := map[string]pkg{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p pkg
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		// -test is there for what tests import. It also lists test binaries and
		// the packages rebuilt for them, whose names end in .test or .test].
		if !strings.HasSuffix(strings.TrimSuffix(p.ImportPath, "]"), ".test") {
			packages[p.ImportPath] = p
		}
	}
	return packages
}

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = testenv.Root(t), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return out
}

func under(path string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(path+"/", name+"/") })
}

func ours(dirs ...string) []string {
	paths := make([]string, len(dirs))
	for n, dir := range dirs {
		paths[n] = module + dir
	}
	return paths
}
