package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/test/testenv"
)

// RequireChartWebhooks requires the sandbox to have the webhooks that the chart installs, by name, and no others.
func (tn *Tenant) RequireChartWebhooks() {
	tn.t.Helper()
	manifests, err := os.ReadFile(filepath.Join(testenv.Root(tn.t), "deploy/manifests/kubernetes.yaml"))
	must(tn.t, err)
	var want, got []string
	for document := range strings.SplitSeq(string(manifests), "\n---\n") {
		var object struct {
			Kind     string
			Webhooks []struct{ Name string }
		}
		must(tn.t, yaml.Unmarshal([]byte(document), &object))
		for _, hook := range object.Webhooks {
			want = append(want, object.Kind+" "+hook.Name)
		}
	}

	var mutating registrationv1.MutatingWebhookConfigurationList
	must(tn.t, tn.Client.List(tn.t.Context(), &mutating))
	for _, configuration := range mutating.Items {
		for _, hook := range configuration.Webhooks {
			got = append(got, "MutatingWebhookConfiguration "+hook.Name)
		}
	}
	var validating registrationv1.ValidatingWebhookConfigurationList
	must(tn.t, tn.Client.List(tn.t.Context(), &validating))
	for _, configuration := range validating.Items {
		for _, hook := range configuration.Webhooks {
			got = append(got, "ValidatingWebhookConfiguration "+hook.Name)
		}
	}
	if len(want) == 0 || !slices.Equal(got, want) {
		tn.t.Errorf("the sandbox has the webhooks %q, and the chart %q", got, want)
	}
}
