package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/yamlfile"
)

var (
	// now is a Tuesday.
	now    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	clouds = providers.All(func(string) string { return "" })
)

func setYAML(name string, replicas int, image string) string {
	return fmt.Sprintf(`---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {set: %[1]s}}
  template:
    metadata: {labels: {set: %[1]s, machine.openshift.io/cluster-api-cluster: c}}
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: AWSMachineProviderConfig
          ami: {id: %[3]s}
          instanceType: m6i.xlarge
          placement: {region: us-east-1, availabilityZone: us-east-1a}
          subnet: {id: subnet-1}
          securityGroups: [{id: sg-1}]
          iamInstanceProfile: {id: worker}
          credentialsSecret: {name: aws}
          userDataSecret: {name: worker}
`, name, replicas, image)
}

func musterYAML(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}\n",
		kind, name, spec)
}

// A fleet is a snapshot with one namespace.
type fleet struct {
	testing.TB
	*Snapshot
	*Namespace
}

func newFleet(t testing.TB) fleet {
	ns := &Namespace{Ledger: disruptionrules.Decode("ns", nil)}
	return fleet{t, &Snapshot{
		Now: now, Namespaces: map[string]*Namespace{"ns": ns},
		HasSecret: func(cloud.SecretRef) (bool, error) { return true, nil },
	}, ns}
}

func stored[T any](t testing.TB, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	meta := any(object).(metav1.Object)
	meta.SetNamespace("ns")
	meta.SetUID(types.UID(meta.GetName()))
	return object
}

// addSet adds a set whose Machines are ten days old, and took four minutes to join. policy may be empty.
func (f fleet) addSet(name string, replicas int, policy string) {
	set := stored[machinev1.MachineSet](f, setYAML(name, replicas, "ami-1"))
	f.Sets = append(f.Sets, set)
	if policy != "" {
		f.Policies = append(f.Policies, stored[v1alpha1.MachineSetPolicy](f, musterYAML(policyKind, name, policy)))
	}
	for n := range replicas {
		m, born := mapi.NewMachine(set), now.Add(-240*time.Hour+time.Duration(n)*time.Second)
		m.Name, m.CreationTimestamp = fmt.Sprintf("%s-%d", name, n), metav1.NewTime(born)
		m.UID, m.Spec.ProviderID = types.UID(m.Name), new(m.Name)
		m.Status.Phase, m.Status.NodeRef = new(machinev1.PhaseRunning), &corev1.ObjectReference{Name: m.Name}
		f.Machines = append(f.Machines, m)
		f.Nodes = append(f.Nodes, newNode(m.Name, corev1.ConditionTrue, born.Add(4*time.Minute)))
	}
}

func (f fleet) tryPlan(paths []string, stdin string) (Report, error) {
	manifests, err := ReadManifests(yamlfile.ReadEveryKind(paths, strings.NewReader(stdin)), Scope{"ns", true}, clouds)
	if err != nil {
		return Report{}, err
	}
	return Run(f.Snapshot, manifests, Options{Providers: clouds, Horizon: DefaultHorizon})
}

func (f fleet) plan(manifests string) Report {
	f.Helper()
	before, _ := json.Marshal(f.Namespace)
	report, err := f.tryPlan([]string{"-"}, manifests)
	if after, _ := json.Marshal(f.Namespace); err != nil || !slices.Equal(before, after) {
		f.Fatalf("the plan has changed its snapshot, or failed: %v", err)
	}
	return report
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestTheManualsExample(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 4, "{rollout: {pauseAfter: 1}}")
	f.addSet("batch", 2, "")
	f.Budgets = append(f.Budgets, stored[v1alpha1.MachineDisruptionBudget](t, musterYAML(budgetKind, "nights",
		`{maxDisrupted: 1, windows: [{schedule: "0 22 * * *", duration: 4h}]}`)))
	f.Pods = []*corev1.Pod{{Spec: corev1.PodSpec{NodeName: "web-2"}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "ml", Name: "train-0", Annotations: map[string]string{mapi.DoNotDisruptAnnotation: "true"},
	}}}
	text := f.plan(setYAML("web", 4, "ami-2") + setYAML("batch", 3, "ami-2")).Text()
	manual, err := os.ReadFile("../../../docs/reference/plan.md")
	if err != nil || !strings.Contains(string(manual), text) {
		t.Errorf("the manual should show (%v):\n%s", err, text)
	}
}

func TestTimesFollowTheFleetsPaceAndTheWindows(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 3, "{rollout: {}}")
	if s := f.plan(setYAML("web", 3, "ami-2")).Sets[0]; s.End.Sub(now) != 3*(4*time.Minute+usualDrain) {
		t.Errorf("three joins and three drains end at %s", s.End)
	}
	// The window is beyond the horizon, and has room for two deletions.
	monthly := musterYAML(budgetKind, "b", `{windows: [{schedule: "0 0 20 * *", duration: 12m}]}`)
	s := f.plan(setYAML("web", 3, "ami-2") + monthly).Sets[0]
	if opens := time.Date(2030, 1, 20, 0, 0, 0, 0, time.UTC); !s.Start.Equal(opens) || s.End.Month() != time.February ||
		!s.Waits[0].Until.Equal(opens) {
		t.Errorf("the rollout lasts from %s to %s, with the waits %+v", s.Start, s.End, s.Waits)
	}
}

func TestMaxAgeEndsAtTheHorizon(t *testing.T) {
	for age, want := range map[string]Counts{"90d": {}, "15d": {Replace: 3}, "1h": {Replace: 3}} {
		f := newFleet(t)
		f.addSet("web", 3, "{rollout: {}}")
		r := f.plan(musterYAML(policyKind, "web", "{rollout: {maxAge: "+age+"}}"))
		if r.Caused != want || strings.Contains(r.Text(), "extrapolated") {
			t.Errorf("with a maxAge of %s, want %+v:\n%s", age, want, r.Text())
		}
	}
}

func TestARollbackKeepsWhatWouldGo(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 2, "{rollout: {}}")
	f.Sets[0] = stored[machinev1.MachineSet](t, setYAML("web", 2, "ami-2"))
	if r := f.plan(
		setYAML("web", 2, "ami-2"),
	); r.Changed || r.Anyway != (Counts{Replace: 2}) ||
		r.Caused != (Counts{}) {
		t.Errorf("the rollout is under way anyway:\n%s", r.Text())
	}
	if r := f.plan(setYAML("web", 2, "ami-1")); r.Caused != (Counts{Keep: 2}) {
		t.Errorf("the manifest stops the rollout:\n%s", r.Text())
	}
}

func TestAScaleDownNamesNoMachineWithoutThePods(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 3, "")
	wantText(t, f.plan(setYAML("web", 2, "ami-1")).Text(), "remove 1: web-2")
	f.Unread = []Unread{unreadPods}
	wantText(t, f.plan(setYAML("web", 2, "ami-1")).Text(), "remove 1\n", "not known, among web-0, web-1, web-2",
		"You may not read pods")
	wantText(t, f.plan(setYAML("web", 0, "ami-1")).Text(), "remove 3: web-0, web-1, web-2")
}

func TestManifestsThatWouldNotBeAppliedGetNoPlan(t *testing.T) {
	web := setYAML("web", 1, "ami-1")
	for manifests, want := range map[string]string{
		strings.ReplaceAll(web, "set: web", "set: other"):              "<stdin>:7: error: MachineSet web: spec.selector: cannot",
		strings.Replace(web, "replicas: 1", "replicas: one", 1):        "spec.replicas",
		strings.Replace(web, "MachineSet", "MachineSt", 1):             "did you mean MachineSet",
		strings.Replace(web, "name: web", "generateName: web-", 1):     "generateName",
		strings.Replace(web, "name: web", "name: a, namespace: b", 1):  "--namespace says ns",
		strings.Replace(web, "name: web", "name: web, uid: other", 1):  "metadata.uid",
		musterYAML(budgetKind, "b", "{maxDisrupted: 1}"):               "install its CRD",
		musterYAML(policyKind, "web", "{rollout: {maxSurge: '200%'}}"): "maxSurge",
		musterYAML(policyKind, "web", "{rollout: {maxSurg: 2}}"):       "kubectl apply refuses; did you mean maxSurge?",
		web + web: "also at <stdin>:2",
		"a: [":    "<stdin>:1",
	} {
		f := newFleet(t)
		f.addSet("web", 1, "")
		f.unserved = []string{budgetKind}
		_, err := f.tryPlan([]string{"-"}, manifests)
		if _, invalid := errors.AsType[*InvalidError](err); !invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestOtherKindsInAFolderAreNamed(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"set.yaml": setYAML("web", 1, "ami-1"), "values.yaml": "{{ not YAML",
		"other.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	report, err := newFleet(t).tryPlan([]string{dir}, "")
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, report.Text(), "other kinds: ConfigMap settings", "Plan: 1 to create.")
}

func TestASecretIsNotShown(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 1, "{rollout: {}}")
	text := f.plan(setYAML("web", 1, "ami-1") + "          tags: [{name: api-token, value: hunter2}]\n").Text()
	if wantText(t, text, "1 to replace"); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, c := range []struct {
		sets  int
		surge string
	}{{1, "10%"}, {1, "1"}, {10, "10%"}, {50, "1"}} {
		b.Run(fmt.Sprintf("1000 Machines in %d sets with maxSurge %s", c.sets, c.surge), func(b *testing.B) {
			f := newFleet(b)
			manifests := musterYAML(budgetKind, "all", "{maxDisrupted: 10%}")
			for n := range c.sets {
				name := fmt.Sprint("set", n)
				f.addSet(name, 1000/c.sets, "{rollout: {maxSurge: "+c.surge+"}}")
				manifests += setYAML(name, 1000/c.sets, "ami-2")
			}
			for b.Loop() {
				report, err := f.tryPlan([]string{"-"}, manifests)
				if err != nil || report.Caused != (Counts{Replace: 1000}) {
					b.Fatalf("%v: %+v", err, report.Caused)
				}
				b.Logf("ends after %s, extrapolated: %t", report.Sets[0].End.Sub(now), report.Sets[0].Extrapolated)
			}
		})
	}
}

func TestAnEditWithoutEffectSaysWhy(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 1, "")
	f.Sets[0].Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
	wantText(t, f.plan(setYAML("web", 5, "ami-1")).Text(), "Muster does not act on it", "but no Machine")
	if r := f.plan(setYAML("web", 1, "ami-1")); len(r.Sets) > 0 {
		t.Errorf("the set is not edited:\n%s", r.Text())
	}
}
