package rules_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/test/testenv"
)

func TestSetRules(t *testing.T) {
	const mismatch = `spec: {template: {metadata: {labels: {machine.openshift.io/cluster-api-machineset: other}}}}`
	for change, path := range map[string]string{
		mismatch:                                "spec.template.metadata.labels",
		`spec: {selector: {matchLabels: null}}`: "spec.selector",
		`spec: {selector: {matchExpressions: [{key: a, operator: Near}]}}`: "spec.selector",
		`spec: {replicas: -1}`:                           "spec.replicas",
		`spec: {replicas: many}`:                         "spec.replicas",
		`spec: {template: {spec: {providerSpec: null}}}`: "spec.template.spec.providerSpec.value",
	} {
		wantPaths(t, plain().Validate(rules.MachineSet, example(t, "aws", change), nil), "error "+path)
	}

	old := example(t, "aws")
	narrowed := example(t, "aws",
		`spec: {selector: {matchLabels: {machine.openshift.io/cluster-api-machine-role: worker}}}`)
	wantPaths(t, plain().Validate(rules.MachineSet, narrowed, old), "error spec.selector")
	wantPaths(t, plain().Validate(rules.MachineSet, example(t, "aws", mismatch), old),
		"error spec.template.metadata.labels")
	wantPaths(t, plain().Validate(rules.MachineSet, example(t, "aws", mismatch, `spec: {replicas: 0}`),
		example(t, "aws", mismatch)),
		"warning spec.template.metadata.labels")
}

func TestAnUpdateIsNotRefusedForWhatWasThere(t *testing.T) {
	r := openShift("AWS")
	r.Cluster.HasSecret = nil // Nor does it read a Secret.
	broken := template(`ami: null, colour: blue`)
	old := example(t, "aws", broken)
	var reformatted bytes.Buffer
	if err := json.Indent(&reformatted, example(t, "aws", broken, `spec: {replicas: 0}`), "", " "); err != nil {
		t.Fatal(err)
	}
	wantPaths(t, r.Validate(rules.MachineSet, reformatted.Bytes(), old))

	const deleted = `metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}`
	for _, spec := range []string{`instanceType: 5`, ``} {
		held := machine(t, spec, deleted, `metadata: {finalizers: [a, b]}`)
		wantPaths(t, r.Validate(rules.Machine,
			machine(t, spec, deleted, `{metadata: {finalizers: [b]}, spec: {providerID: x}}`), held))
	}

	edited := example(t, "aws", broken, template(`instanceType: m5.large, credentialsSecret: null`))
	wantPaths(t, openShift("AWS").Validate(rules.MachineSet, edited, old), "error "+inSet+"ami",
		"error "+inSet+"credentialsSecret.name", "warning "+inSet+"colour")
}

func TestOpenShiftNeedsItsSecretsNamed(t *testing.T) {
	edited := example(t, "aws", template(`credentialsSecret: null, userDataSecret: {name: ""}`))
	wantPaths(t, openShift("AWS").Validate(rules.MachineSet, edited, example(t, "aws")),
		"error "+inSet+"credentialsSecret.name", "error "+inSet+"userDataSecret.name")
}

func TestASecretThatCannotBeReadIsNotCalledMissing(t *testing.T) {
	r := plain()
	r.Cluster.HasSecret = func(cloud.SecretRef) (bool, error) { return false, errors.New("forbidden") }
	found := r.Lint(rules.MachineSet, example(t, "aws"))
	if found.Err() != nil || len(found) == 0 || !strings.HasSuffix(found[0].Message, "cannot be read: forbidden") {
		t.Errorf("got %q", found)
	}
}

func TestHooksOfADeletedMachineCanOnlyGo(t *testing.T) {
	const deleted = `metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}`
	with := func(hooks string, patches ...string) []byte {
		return machine(t, ``, append(patches, `spec: {lifecycleHooks: {`+hooks+`}}`)...)
	}
	const before, after = `preDrain: [{name: a, owner: x}, {name: b, owner: x}]`, `preDrain: [{name: b, owner: z}], preTerminate: [{name: a, owner: x}]`
	wantPaths(t,
		plain().Validate(rules.Machine, with(`preDrain: [{name: b, owner: x}]`, deleted), with(before, deleted)))
	wantPaths(t, plain().Validate(rules.Machine, with(after), with(before)))
	wantPaths(t, plain().Validate(rules.Machine, with(after, deleted), with(before, deleted)),
		"error spec.lifecycleHooks.preDrain[0]", "error spec.lifecycleHooks.preTerminate[0]")
}

func TestAnUnknownPlatformPasses(t *testing.T) {
	for _, given := range [][]byte{machine(t, `kind: VSphereMachineProviderSpec, numCPUs: -1`), machine(t, `a: b`),
		merged(t, `spec: {}`)} {
		wantPaths(t, openShift("VSphere").Lint(rules.Machine, given), "warning "+inMachine+"kind")
	}
}

func TestWhatOnlyAClusterSuppliesIsNotMissedOffline(t *testing.T) {
	for spec, missed := range map[string]string{
		`kind: AWSMachineProviderConfig, ami: {id: ami-1}, placement: {availabilityZone: us-east-1a}`: "placement.region",
		`kind: AzureMachineProviderSpec, osDisk: {diskSizeGB: 128}`:                                   "vnet",
		`kind: GCPMachineProviderSpec, region: us-east1, zone: us-east1-b`:                            "networkInterfaces",
	} {
		if err := offline.Lint(rules.Machine, machine(t, spec)).Err(); err != nil {
			t.Errorf("offline: %v", err)
		}
		found := plain().Lint(rules.Machine, machine(t, spec))
		if found[0].Severity != cloud.SeverityError || found[0].Path != inMachine+missed ||
			found[len(found)-1].Path != "metadata.labels" {
			t.Errorf("on plain Kubernetes, got %q; want an error about %s, and the missing label", found, missed)
		}
	}
}

func TestLintReadsTheWholeObject(t *testing.T) {
	given := example(t, "aws",
		`{spec: {template: {spec: {labels: {a: b}, metadata: {creationTimestamp: now}}}}, status: {ancient: true}}`)
	wantPaths(t, offline.Lint(rules.MachineSet, given), "warning spec.template.spec.labels")
	wantPaths(t, offline.Lint(rules.Machine, []byte(`[]`)), "error ")
}

func TestEveryCorpusManifestPassesOffline(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "corpus"), "*.[jy]*"))
	checked := map[rules.Kind]int{}
	var lint func(file string, raw json.RawMessage, implied string)
	lint = func(file string, raw json.RawMessage, implied string) {
		var head struct {
			Kind  string
			Items []json.RawMessage
		}
		if err := json.Unmarshal(raw, &head); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		for _, item := range head.Items {
			lint(file, item, strings.TrimSuffix(head.Kind, "List"))
		}
		if kind := rules.Kind(cmp.Or(head.Kind, implied)); kind == rules.Machine || kind == rules.MachineSet {
			checked[kind]++
			found := offline.Lint(kind, raw)
			if t.Logf("%s: %q", filepath.Base(file), found); found.Err() != nil {
				t.Errorf("%s is refused", file)
			}
		}
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); err == nil; {
			var raw json.RawMessage
			if err = decoder.Decode(&raw); len(raw) > 0 {
				lint(file, raw, "")
			}
		}
		if !errors.Is(err, io.EOF) {
			t.Fatalf("%s: %v", file, err)
		}
	}
	if len(checked) != 2 {
		t.Errorf("checked %v, want both kinds", checked)
	}
}
