package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	configv1 "github.com/openshift/api/config/v1"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
)

const (
	inMachine = "spec.providerSpec.value."
	inSet     = "spec.template.spec.providerSpec.value."
)

var offline = rules.Rules{Providers: providers.All(func(string) string { return "" })}

// plain is Kubernetes with every Secret whose name lacks "missing".
func plain() rules.Rules {
	r := offline
	r.Cluster = &rules.Cluster{HasSecret: func(ref cloud.SecretRef) (bool, error) {
		return !strings.Contains(ref.Name, "missing"), nil
	}}
	return r
}

func withoutSecrets(r rules.Rules) rules.Rules {
	r.Cluster.HasSecret = func(cloud.SecretRef) (bool, error) { return false, nil }
	return r
}

func openShift(platform configv1.PlatformType) rules.Rules {
	r := plain()
	r.Cluster.Platform = cloud.Platform{
		InfrastructureName: "prod-x1",
		Status: configv1.PlatformStatus{Type: platform,
			AWS: &configv1.AWSPlatformStatus{Region: "eu-west-1"}},
	}
	return r
}

// merged returns JSON for a YAML document under merge patches.
func merged(t *testing.T, base string, patches ...string) []byte {
	t.Helper()
	out, err := yaml.YAMLToJSON([]byte(base))
	for _, patch := range patches {
		var changes []byte
		if changes, err = yaml.YAMLToJSON([]byte(patch)); err == nil {
			out, err = jsonpatch.MergePatch(out, changes)
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		t.Fatalf("%s %s: %v", base, patches, err)
	}
	return out
}

// example is a cloud's example MachineSet under merge patches.
func example(t *testing.T, name string, patches ...string) []byte {
	t.Helper()
	text, err := examples.Files.ReadFile(name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return merged(t, string(text), patches...)
}

// template is a patch to a set's providerSpec.
func template(fields string) string {
	return `spec: {template: {spec: {providerSpec: {value: {` + fields + `}}}}}`
}

func machine(t *testing.T, fields string, patches ...string) []byte {
	t.Helper()
	return merged(t, `{metadata: {name: a, namespace: ns}, spec: {providerSpec: {value: {`+fields+`}}}}`, patches...)
}

// wantPaths requires exactly these findings, each as "severity path".
func wantPaths(t *testing.T, found cloud.Findings, want ...string) {
	t.Helper()
	var got []string
	for _, f := range found {
		got = append(got, string(f.Severity)+" "+f.Path)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", found, want)
	}
}

func wantJSON(t *testing.T, got, want []byte) {
	t.Helper()
	if diff := cmp.Diff(string(merged(t, string(want))), string(merged(t, string(got)))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
