package cli

import (
	"strings"
	"testing"
)

func TestAuditAndLintExitStatuses(t *testing.T) {
	const (
		machine = "apiVersion: machine.openshift.io/v1beta1\nkind: Machine\nmetadata: {name: a}\n"
		failed  = machine + "status: {phase: Failed, errorMessage: \"\\e\\u009b\"}\n"
		check   = "apiVersion: machine.openshift.io/v1beta1\nkind: MachineHealthCheck\nmetadata: {name: a}\nspec:\n"
	)
	for _, c := range []struct {
		args, stdin string
		status      int
		says        string
	}{
		{"audit -f -", machine, 0, "No findings in 1 Machine"},
		{"audit -f - -o json", "kind: List\nitems: []", 0, `"findings": []`},
		{"audit -f -", failed, 1, "MachineFailed"},
		{"audit -f - -o json", failed, 1, `\u001b\u009b`},
		{"audit -f - -n other", failed, 0, "none in namespace other"},
		{"audit -f -", "", 2, "empty"},
		{"audit -f -", "apiVersion: v1\nkind: Pod", 2, "no Machine API objects"},
		{"audit -f absent.yaml", "", 2, "no such file"},
		{"audit -f - --cloud", machine, 2, "--cloud cannot be used with -f"},
		{"audit --kubeconfig absent", "", 2, "kubeconfig"},
		{"audit dump.yaml", "", 2, "name a file with -f"},
		{"audit --nonsense", "", 2, "unknown flag"},
		{"audit -o xml", "", 2, "json"},
		{"audit --stuck-after 0s", "", 2, "positive"},
		{"lint -", check + "  maxUnhealty: 1", 0, "<stdin>:5: warning: MachineHealthCheck a: spec.maxUnhealty"},
		{"lint --strict -", check + "  maxUnhealty: 1", 1, "Errors: 0, warnings: 1."},
		{"lint --strict -o json -", check + "  maxUnhealty: 1", 1, `"severity": "warning"`},
		{"lint --strict -", check + "  maxUnhealthy: 1", 0, "Errors: 0, warnings: 0."},
		{"lint --strict -", check + "  maxUnhealthy: many", 1, "Errors: 1, warnings: 0."},
		{"lint --strict absent.yaml -", check + "  maxUnhealty: 1", 2, "no such file"},
		{"lint -f - -o json", check + "  maxUnhealthy: many", 1, `"path": "spec.maxUnhealthy"`},
		{"lint -", check + "\ta: b", 1, "<stdin>:5: error: invalid YAML"},
		{"lint absent.yaml -", check, 2, "Objects checked: 1"},
		{"lint", "", 2, "name a file"},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(strings.Fields(c.args))
		root.SetIn(strings.NewReader(c.stdin))
		root.SetOut(&out)
		root.SetErr(&out)
		if status := reportExit(&out, root.ExecuteContext(t.Context())); status != c.status ||
			!strings.Contains(out.String(), c.says) {
			t.Errorf("muster %s: want status %d and %q, got %d:\n%s", c.args, c.status, c.says, status, &out)
		}
	}
}
