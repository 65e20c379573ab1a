package newset_test

import (
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud/providers"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/newset"
)

// In these tests' YAML, SET and ROLE stand for the long keys of those labels.
const plainSet = `{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {name: old},
  spec: {replicas: 3, selector: {matchLabels: {SET: old}}, template: {metadata: {labels: {SET: old}},
    spec: {providerSpec: {value: {kind: AWSMachineProviderConfig, future: {big: 9007199254740993, none: null}}}}}}}`

const renamed = `{metadata: {name: new},
  spec: {selector: {matchLabels: {SET: new}}, template: {metadata: {labels: {SET: new}}}}}`

func request(name string) newset.Request {
	return newset.Request{Name: name, Providers: providers.All(func(string) string { return "" })}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patched returns plainSet after some merge patches.
func patched(patches ...string) *unstructured.Unstructured {
	toJSON := func(text string) []byte {
		return must(
			yaml.YAMLToJSON([]byte(strings.NewReplacer("SET", mapi.SetLabel, "ROLE", mapi.RoleLabel).Replace(text))),
		)
	}
	document := toJSON(plainSet)
	for _, patch := range patches {
		document = must(jsonpatch.MergePatch(document, toJSON(patch)))
	}
	return must(runtime.Decode(unstructured.UnstructuredJSONScheme, document)).(*unstructured.Unstructured)
}

func typed(u *unstructured.Unstructured) *machinev1.MachineSet {
	set := &machinev1.MachineSet{}
	return must(set, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, set))
}

func TestCopy(t *testing.T) {
	for name, c := range map[string]struct{ source, want, note string }{
		"unknown fields stay": {`{spec: {future: 1}}`, `{spec: {future: 1}}`, "replicas: 3, as old has"},
		"the server's and the controllers' state goes": {`{status: {replicas: 3},
			metadata: {uid: u, resourceVersion: "7", generation: 2, creationTimestamp: "2026-01-01T00:00:00Z",
			  deletionTimestamp: "2026-01-02T00:00:00Z", finalizers: [f], managedFields: [{manager: m}],
			  ownerReferences: [{kind: K, name: owner}],
			  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", muster.dev/mirror: m,
			    cluster.x-k8s.io/paused: "", team: a}},
			spec: {template: {metadata: {annotations: {muster.dev/origins: o, muster.dev/drain-timeout: 5m}},
			  spec: {providerID: "aws:///z/i-1"}}}}`,
			`{metadata: {annotations: {team: a}},
			spec: {template: {metadata: {annotations: {muster.dev/drain-timeout: 5m}}}}}`, ""},
		"labels that name the source follow": {`{metadata: {labels: {SET: old, pool: old}},
			spec: {template: {metadata: {labels: {pool: old}}, spec: {metadata: {labels: {pool: old, disk: older}}}}}}`,
			`{metadata: {labels: {SET: new, pool: new}},
			spec: {template: {metadata: {labels: {pool: new}}, spec: {metadata: {labels: {pool: new, disk: older}}}}}}`,
			`The Node label "pool" is now "new"`},
		"a role or a cluster of the source's name stays": {
			`{spec: {template: {metadata: {labels: {ROLE: old, machine.openshift.io/cluster-api-cluster: old}}}}}`,
			`{spec: {template: {metadata: {labels: {ROLE: old, machine.openshift.io/cluster-api-cluster: old}}}}}`, ""},
		"a taint that names the source is pointed out": {
			`{spec: {template: {spec: {taints: [{key: pool, value: old, effect: NoSchedule}]}}}}`,
			`{spec: {template: {spec: {taints: [{key: pool, value: old, effect: NoSchedule}]}}}}`,
			`spec.template.spec.taints[0].value is still "old"`},
		"expressions": {`{spec: {selector: {matchLabels: null, matchExpressions: [
			  {key: SET, operator: In, values: [old, older]}, {key: retired, operator: DoesNotExist}]}}}`,
			`{spec: {selector: {matchExpressions: [{key: retired, operator: DoesNotExist}]}}}`, ""},
		"a selector on a label of the user's": {`{spec: {selector: {matchLabels: {SET: null, ROLE: worker, pool: blue}},
			  template: {metadata: {labels: {SET: null, ROLE: worker, pool: blue}}}}}`,
			`{spec: {selector: {matchLabels: {ROLE: worker, pool: new}},
			  template: {metadata: {labels: {ROLE: worker, pool: new}}}}}`, "because old selects on it"},
		"a selector on a label's presence": {`{spec: {template: {metadata: {labels: {blue: ""}}},
			  selector: {matchLabels: null, matchExpressions: [{key: blue, operator: Exists}]}}}`,
			`{}`, `"blue" is left out`},
		"the size goes, and what a user told the autoscaler stays": {`{metadata: {annotations: {
			  machine.openshift.io/vCPU: "4", machine.openshift.io/memoryMb: "16384", machine.openshift.io/GPU: "1",
			  muster.dev/instance-size: '{"cpu": "4", "memory": "16384Mi", "gpu-count": "1", "gpu-type": "a/gpu"}',
			  capacity.cluster-autoscaler.kubernetes.io/cpu: "4", capacity.cluster-autoscaler.kubernetes.io/memory: 16Gi,
			  capacity.cluster-autoscaler.kubernetes.io/gpu-type: a/gpu,
			  capacity.cluster-autoscaler.kubernetes.io/gpu-count: "8",
			  capacity.cluster-autoscaler.kubernetes.io/labels: "a=b,kubernetes.io/arch=amd64,pool=old",
			  machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "9"}}}`,
			`{metadata: {annotations: {capacity.cluster-autoscaler.kubernetes.io/gpu-count: "8",
			  capacity.cluster-autoscaler.kubernetes.io/labels: "a=b,pool=new",
			  machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "9"}}}`, "can grow to 9"},
		"what the autoscaler's operator wrote goes": {`{metadata: {annotations: {
			  autoscaling.openshift.io/machineautoscaler: ns/old,
			  machine.openshift.io/vCPU: "4", capacity.cluster-autoscaler.kubernetes.io/cpu: "4",
			  machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "1",
			  machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "9"}}}`, `{}`, "MachineAutoscaler"},
		"authority": {`{spec: {authoritativeAPI: ClusterAPI, template: {spec: {authoritativeAPI: ClusterAPI}}}}`,
			`{}`, "starts in the Machine API"},
		"a tool's claim": {`{metadata: {labels: {app.kubernetes.io/instance: nodes},
			  annotations: {argocd.argoproj.io/tracking-id: x, argocd.argoproj.io/sync-wave: "1"}}}`,
			`{metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}`, "tracking-id is left out"},
	} {
		t.Run(name, func(t *testing.T) {
			source := patched(c.source)
			copied, err := request("new").Copy(source, nil)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(patched(renamed, c.want), copied.Manifest); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			if notes := strings.Join(copied.Notes, "\n"); !strings.Contains(notes, c.note) {
				t.Errorf("the notes lack %q:\n%s", c.note, notes)
			}
			if !cmp.Equal(source, patched(c.source)) {
				t.Error("the source was changed")
			}
		})
	}
}

func TestACopyThatCannotWorkIsRefused(t *testing.T) {
	others := []*machinev1.MachineSet{typed(patched(`{metadata: {name: taken}}`))}
	for _, c := range []struct{ name, source, want string }{
		{"old", `{}`, "MachineSet old already"},
		{"taken", `{}`, "MachineSet taken already"},
		{"old", `{metadata: {name: other}}`, "have the label"},
		{"New_1", `{}`, "cannot name a set"},
		{strings.Repeat("a", 64), `{}`, "up to 63"},
		{"new", `{spec: {template: {spec: null}}}`, "no spec.template.spec.providerSpec.value"},
		{"new", `{spec: {selector: {matchExpressions: [{key: a, operator: Near}]}}}`, "selector of old is not valid"},
		{"new", `{spec: {selector: {matchLabels: {SET: null, ROLE: worker}}}}`, "would select the Machines of any copy"},
		{"1st", `{spec: {template: {spec: {providerSpec: {value: {kind: GCPMachineProviderSpec}}}}}}`, "in this cloud"},
	} {
		if _, err := request(c.name).Copy(patched(c.source), others); err == nil ||
			!strings.Contains(err.Error(), c.want) {
			t.Errorf("%s from %s: got %v, want %q", c.name, c.source, err, c.want)
		}
	}
}

func TestAThirdSetThatOverlapsIsNamed(t *testing.T) {
	copied := must(request("new").Copy(patched(), []*machinev1.MachineSet{
		typed(patched()),
		typed(patched(renamed, `{metadata: {name: third}}`)),
		typed(patched(renamed, `{metadata: {name: distant, namespace: other}}`)),
	}))
	want := []string{"Warning: MachineSet third also selects the copy's Machines.",
		"Warning: the copy also selects the Machines of MachineSet third."}
	if diff := cmp.Diff(want, copied.Notes[1:]); diff != "" {
		t.Error(diff)
	}
}

func TestNeitherSetSelectsTheOthersMachines(t *testing.T) {
	keys := rapid.SampledFrom([]string{mapi.SetLabel, mapi.RoleLabel, "pool", "team"})
	values := rapid.SampledFrom([]string{"old", "new", "blue", ""})
	expressions := rapid.Custom(func(t *rapid.T) metav1.LabelSelectorRequirement {
		e := metav1.LabelSelectorRequirement{Key: keys.Draw(t, "key"), Operator: rapid.SampledFrom(
			[]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")}
		if strings.HasSuffix(string(e.Operator), "In") {
			e.Values = rapid.SliceOfN(values, 1, 3).Draw(t, "values")
		}
		return e
	})
	rapid.Check(t, func(t *rapid.T) {
		source := typed(patched())
		source.Spec.Template.Labels = rapid.MapOf(keys, values).Draw(t, "labels")
		source.Spec.Selector.MatchLabels = rapid.MapOfN(keys, values, 0, 2).Draw(t, "matchLabels")
		source.Spec.Selector.MatchExpressions = rapid.SliceOfN(expressions, 0, 2).Draw(t, "matchExpressions")
		object := must(runtime.DefaultUnstructuredConverter.ToUnstructured(source))
		copied, err := request("new").Copy(&unstructured.Unstructured{Object: object}, nil)
		if err != nil {
			t.Skip(err)
		}
		set := typed(copied.Manifest)
		selector, err := machinesetrules.Selector(set)
		if err != nil {
			t.Fatalf("the copy is not valid: %v", err)
		}
		if selector.Matches(labels.Set(source.Spec.Template.Labels)) {
			t.Errorf("the copy's selector {%s} matches the source's Machines", selector)
		}
		if taken := machinesetrules.Members(source, []*machinev1.Machine{
			{ObjectMeta: metav1.ObjectMeta{Labels: set.Spec.Template.Labels}},
		}); len(taken) > 0 {
			t.Errorf("the source adopts a Machine with the copy's labels %v", set.Spec.Template.Labels)
		}
	})
}
