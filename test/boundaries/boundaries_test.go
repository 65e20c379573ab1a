// Package boundaries_test guards the module's shape: who may import what, and
// what keeps "go install" working.
package boundaries_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

const module = "github.com/muster/muster/"

// Each name stands for that package and all below it. A * stands for any one folder.
var (
	kubernetesClients = []string{"k8s.io/client-go", "sigs.k8s.io/controller-runtime", "k8s.io/kubectl"}
	cloudSDKs         = []string{
		"github.com/aws", "github.com/Azure/azure-sdk-for-go", "cloud.google.com/go", "google.golang.org/api",
	}
	controlPlane = []string{"k8s.io/kubernetes", "go.etcd.io/etcd/server"}

	providers   = ours("internal/cloud/aws", "internal/cloud/azure", "internal/cloud/gcp")
	controllers = ours("internal/*/controller", "internal/machine/credentials", "internal/machineset/capacity",
		"internal/machineset/validity")
	process = ours("internal/run/manager", "internal/run/kube", "internal/run/election", "internal/run/metrics")
	sandbox = ours("internal/sandbox", "cmd/muster-sandbox")
)

// A rule forbids imports, however indirect.
type rule struct {
	name string
	// from are the packages that the rule guards, other than those in except.
	from, except []string
	// forbid are the packages that they must not import, other than those in allow.
	forbid, allow []string
	// inTests extends the rule to the guarded packages' tests.
	inTests bool
	reason  string
}

var rules = []rule{{
	name:   "the vocabulary is a leaf",
	from:   ours("internal/mapi"),
	forbid: ours("internal", "api"),
	allow:  ours("internal/mapi"),
	reason: "every package must be able to use it",
}, {
	name: "decisions are pure",
	from: ours("internal/*/rules", "internal/mapi", "internal/machine/launchrecord", "internal/machineset/template",
		"internal/clusterapi/convert", "internal/clusterapi/guard", "internal/clusterapi/handover",
		"internal/tools/report"),
	forbid: slices.Concat(kubernetesClients, cloudSDKs, controllers),
	reason: "a decision takes observations and returns a plan, so that a simulation can drive the code that ships",
}, {
	name:   "features know neither the process nor the tools",
	from:   ours("internal"),
	except: slices.Concat(process, sandbox, ours("internal/tools")),
	forbid: slices.Concat(process, ours("internal/tools")),
	reason: "a feature declares what it needs as an interface, which both the process and the simulation serve",
}, {
	name:   "templates compare without a policy",
	from:   ours("internal/machineset/template"),
	forbid: ours("api/v1alpha1", "internal/machineset/rules"),
	reason: "whatever makes Machines from a template must be able to use it",
}, {
	name:   "only the command chooses the clouds",
	from:   ours("internal"),
	except: slices.Concat(providers, sandbox, ours("internal/cloud/providers", "internal/tools/cli")),
	forbid: slices.Concat(providers, cloudSDKs),
	reason: "everything else is given cloud.Providers, so a new cloud is one package and one line",
}, {
	name:   "providers never see the Kubernetes API",
	from:   providers,
	forbid: kubernetesClients,
	reason: "a provider returns instances and errors, and the core decides what to write",
}, {
	name:   "simulators know no provider",
	from:   ours("internal/sandbox/cloudsim"),
	forbid: providers,
	reason: "a simulator that shares a provider's code would agree with its mistakes",
}, {
	name:   "the product links no sandbox and no test helper",
	from:   ours("cmd", "internal", "api", "deploy"),
	except: sandbox,
	forbid: slices.Concat(controlPlane, sandbox, ours("test"), []string{"testing"}),
	reason: "what holds production credentials carries no control plane, simulator or test helper",
}, {
	name:    "race builds stay small",
	from:    slices.Concat(controllers, ours("internal/cloud/inventory", "internal/cloud/accounts")),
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
		if !under(start, r.from...) || under(start, r.except...) {
			continue
		}
		seen := map[string]bool{start: true}
		for queue := [][]string{{start}}; len(queue) > 0; queue = queue[1:] {
			chain := queue[0]
			last := chain[len(chain)-1]
			if under(last, r.forbid...) && !under(last, r.allow...) {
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

func under(importPath string, names ...string) bool {
	steps := strings.Split(importPath, "/")
	return slices.ContainsFunc(names, func(name string) bool {
		top := steps[:min(len(steps), strings.Count(name, "/")+1)]
		matches, _ := path.Match(name, strings.Join(top, "/"))
		return matches
	})
}

func ours(dirs ...string) []string {
	paths := make([]string, len(dirs))
	for n, dir := range dirs {
		paths[n] = module + dir
	}
	return paths
}
