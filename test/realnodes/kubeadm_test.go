//go:build linux

package realnodes

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// kubernetesVersion returns the version of a host's Kubernetes programs, which kubeadm would otherwise look up.
func kubernetesVersion(t *testing.T, h *host) string {
	t.Helper()
	return strings.TrimSpace(h.mustRun(t, "kubeadm version -o short"))
}

// etcdVersion returns the version of a host's etcd, by which kubeadm chooses etcd's flags.
func etcdVersion(t *testing.T, h *host) string {
	t.Helper()
	var version string
	_, err := fmt.Sscanf(h.mustRun(t, "etcd --version"), "etcd Version: %s", &version)
	must(t, err)
	return version
}

// kubeadmConfig returns the guide's configuration with what the test's hosts need besides.
func kubeadmConfig(t *testing.T, h *host, guide string) string {
	t.Helper()
	ours := strings.NewReplacer("KUBERNETES_VERSION", kubernetesVersion(t, h), "ETCD_VERSION", etcdVersion(t, h)).
		Replace(readFile(t, "testdata/kubeadm.yaml"))
	byKind := map[string]map[string]json.RawMessage{}
	for document := range strings.SplitSeq(guide+"---\n"+ours, "---\n") {
		var fields map[string]json.RawMessage
		must(t, yaml.Unmarshal([]byte(document), &fields))
		kind := string(fields["kind"])
		for name, value := range byKind[kind] {
			if other, set := fields[name]; set && !slices.Equal(other, value) {
				t.Fatalf("the guide and the test both set %s in %s", name, kind)
			}
			fields[name] = value
		}
		byKind[kind] = fields
	}
	var documents []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		document, err := yaml.Marshal(byKind[kind])
		must(t, err)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}
