package cli

import (
	"errors"
	"os"
	"os/signal"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/tools/newset"
)

func TestLintNamesEveryPlaceholderOfAStarter(t *testing.T) {
	t.Setenv("KUBECONFIG", "absent")
	run := func(stdin string, args ...string) (string, int) {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(args)
		root.SetIn(strings.NewReader(stdin))
		root.SetOut(&out)
		status := reportExit(&out, root.ExecuteContext(t.Context()))
		return out.String(), status
	}
	for _, p := range providers.All(os.Getenv) {
		starter, status := run("", "new", "machineset", "--cloud", p.Traits().Name)
		placeholders := newset.Placeholder.FindAllString(starter, -1)
		if status != 0 || len(placeholders) == 0 || !strings.Contains(starter, "kind: "+p.Traits().SpecKind) {
			t.Fatalf("status %d:\n%s", status, starter)
		}
		found, status := run(starter, "lint", "-")
		if status != 1 || strings.Count(found, "replace the placeholder") != len(placeholders) ||
			strings.Count(found, "\n") != len(placeholders)+1 {
			t.Errorf("want status 1 and only the %d placeholders, got %d:\n%s", len(placeholders), status, found)
		}
	}
}

func TestNew(t *testing.T) {
	const saved = `apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {name: a, namespace: team}
spec:
  selector: {matchLabels: {set: a}}
  template:
    metadata: null
    spec: {providerSpec: {value: {kind: AWSMachineProviderConfig, future: true}}}
`
	files := map[string]string{
		"one.yaml": saved, "two.yaml": saved + "---\n" + strings.ReplaceAll(saved, ": a", ": b"),
		"mistyped.yaml": saved + "  replicas: many\n", "secret.yaml": "apiVersion: v1\nkind: Secret\n",
	}
	// Package signal must first be used outside the fake clock's bubble.
	signal.Reset(os.Interrupt)
	onStage(t, func(s *stage) {
		s.t.Chdir(s.t.TempDir())
		for name, text := range files {
			s.must(os.WriteFile(name, []byte(text), 0o600))
		}
		s.set("web", 3, func(set *machinev1.MachineSet) {
			set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{
				Raw: []byte(`{"instanceType":"m5.large"}`),
			}
		})
		s.set("db", 1, func(set *machinev1.MachineSet) { set.Labels["set"] = "db" })
		s.must(s.Create(s.t.Context(), &v1alpha1.MachineSetPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: defaultNamespace, Name: "web"},
		}))
		s.run(
			"new machineset on --cloud AWS -n team --replicas 2",
			"new machineset web-b --from web",
			"new machineset c -f one.yaml --replicas 0",
			"new set c -f two.yaml --from machineset/b",
			"new",
			"new machine --cloud aws",
			"new machineset",
			"new machineset --cloud ibm",
			"new machineset Web --cloud aws",
			"new machineset 1st --cloud gcp",
			"new machineset --cloud aws -n a/b",
			"new machineset --cloud aws --replicas -1",
			"new machineset c --cloud aws --from web",
			"new machineset --from web",
			"new machineset db --from web",
			"new machineset c --from wab",
			"new machineset c --from one.yaml",
			"new machineset c --from pools/one.yaml",
			"new machineset c -f two.yaml",
			"new machineset c -f two.yaml --from z",
			"new machineset b -f two.yaml --from a",
			"new machineset c -f one.yaml -f two.yaml --from a",
			"new machineset c -f one.yaml -n other",
			"new machineset c -f mistyped.yaml",
			"new machineset c -f secret.yaml",
			"new machineset c -f absent.yaml",
		)
		s.breakWith(func(verb string, _ runtime.Object) error {
			if verb == "list" {
				return errors.New("listing is refused")
			}
			return nil
		})
		s.run("new machineset web-b --from web --replicas 1")
	})
}
