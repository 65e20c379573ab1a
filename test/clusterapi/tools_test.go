//go:build clusterapi

package clusterapi

import (
	"encoding/json"
	"os/exec"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster/muster/test/harness"
)

// One older dependency would have Kubernetes' libraries compiled a second time.
func TestToolsKeepUpWithMustersDependencies(t *testing.T) {
	ours := requirements(t, "../../go.mod")
	for module, theirs := range requirements(t, "tools/go.mod") {
		if ours[module] != nil && theirs.LessThan(ours[module]) {
			t.Errorf("run: go -C %s get %s@v%s", toolsModule, module, ours[module])
		}
	}
}

func requirements(t *testing.T, file string) map[string]*version.Version {
	var mod struct {
		Require []struct{ Path, Version string }
	}
	must(t, json.Unmarshal([]byte(harness.Output(t,
		exec.CommandContext(t.Context(), "go", "mod", "edit", "-json", file))), &mod))
	versions := map[string]*version.Version{}
	for _, r := range mod.Require {
		versions[r.Path] = version.MustParseSemantic(r.Version)
	}
	return versions
}
