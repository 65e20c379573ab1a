package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/tools/plan"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// manifestFile writes objects, which must have their kinds, to a new file.
func (w world) manifestFile(objects ...client.Object) string {
	w.t.Helper()
	var documents []string
	for _, o := range objects {
		text, err := yaml.Marshal(o)
		w.must(err)
		documents = append(documents, string(text))
	}
	file := filepath.Join(w.t.TempDir(), "manifests.yaml")
	w.must(os.WriteFile(file, []byte(strings.Join(documents, "---\n")), 0o600))
	return file
}

func (w world) setManifest(short string, replicas int32) *machinev1.MachineSet {
	set := w.MachineSet(cloudsim.AWS, short, replicas)
	set.TypeMeta = metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: "MachineSet"}
	return set
}

// planReader returns the kubeconfig of a user who may only get and list, in the tenant's namespace, what a plan cannot
// do without.
func (w world) planReader() string {
	w.t.Helper()
	user := w.Name("reader")
	named := metav1.ObjectMeta{Namespace: w.Namespace, Name: user}
	w.Create(&rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{machinev1.GroupName, v1alpha1.GroupVersion.Group}, Verbs: []string{"get", "list"},
		Resources: []string{"machines", "machinesets", "machinesetpolicies"},
	}}}, &rbacv1.RoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: user},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})
	config, err := clientcmd.LoadFromFile(w.Dir.Kubeconfig())
	w.must(err)
	for _, auth := range config.AuthInfos {
		auth.Impersonate = user
	}
	file := filepath.Join(w.t.TempDir(), "kubeconfig")
	w.must(clientcmd.WriteToFile(*config, file))
	return file
}

// plan runs the command, and returns its report and its exit status.
func (w world) plan(file string, flags ...string) (report plan.Report, status int, stderr string) {
	w.t.Helper()
	out, err := w.cliCommand(append([]string{"plan", "-f", file, "-o", "json", "--detailed-exitcode"}, flags...)...).
		Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, stderr = exit.ExitCode(), string(exit.Stderr)
	} else {
		w.must(err)
	}
	if status != 1 {
		w.must(json.Unmarshal(out, &report))
	}
	return report, status, stderr
}

func TestPlanNeedsOnlyToReadAndComesTrue(t *testing.T) {
	w := newWorld(t)
	set := w.setManifest("web", 3)
	policy := &v1alpha1.MachineSetPolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "MachineSetPolicy"},
		ObjectMeta: metav1.ObjectMeta{
			Name: set.Name,
		},
		Spec: v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{}},
	}
	file := w.manifestFile(policy, set)
	if report, status, _ := w.plan(file); status != 2 || report.Caused != (plan.Counts{Create: 3}) {
		t.Fatalf("for a new set the status is %d, and the plan:\n%s", status, report.Text())
	}
	w.Kubectl("apply", "-f", file)
	w.StartMuster()
	before := w.AwaitRunning(3)
	if report, status, _ := w.plan(file); status != 0 {
		t.Fatalf("for what was just applied the status is %d, and the plan:\n%s", status, report.Text())
	}

	// The other two Nodes have a pod, so the scale-down takes the third.
	var pods []*corev1.Pod
	for _, m := range before[:2] {
		pod := w.Pod(m.Name, m.Status.NodeRef.Name)
		pod.Labels = map[string]string{"app": m.Name}
		w.Create(pod)
		w.Await(pod, "to run", func() bool { return pod.Status.Phase == corev1.PodRunning })
		pods = append(pods, pod)
	}
	podBudget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: "strict"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: pods[0].Labels},
		},
	}
	w.Create(podBudget)
	set.Spec.Replicas = new(int32(1))
	w.setKey(&set.Spec.Template.Spec, "instanceType", `"m5.xlarge"`)
	file = w.manifestFile(policy, set)
	w.cliSaid(harness.Output(t, w.cliCommand("plan", "-f", file)), "providerSpec.instanceType: m6i.xlarge -> m5.xlarge",
		"PodDisruptionBudget strict", "Plan: 2 to replace, 1 to remove.")

	reader := w.planReader()
	var limited plan.Report
	w.Eventually("the Role to take effect", func() error {
		var stderr string
		if limited, _, stderr = w.plan(file, "--kubeconfig", reader); stderr != "" {
			return errors.New(stderr)
		}
		return nil
	})
	w.cliSaid(limited.Text(), "You may not read Nodes", "You may not read pods", "ConfigMap muster-disruptions",
		"which is which is not known", "Plan: 2 to replace, 1 to remove.")

	report, _, _ := w.plan(file)
	w.requireKept(before)
	w.Kubectl("apply", "-f", file)
	for _, m := range report.Sets[0].Machines {
		machine := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: m.Name}}
		if len(m.Waits) == 0 {
			w.AwaitGone(machine)
		} else {
			w.awaitReason(machine, m.Waits[0].Rule)
		}
	}
}

func TestPlanStoresWhatKubectlApplyDoes(t *testing.T) {
	w := newWorld(t)
	type edit = func(*machinev1.MachineSet)
	none := func(*machinev1.MachineSet) {}
	labelled := func(s *machinev1.MachineSet) {
		s.Annotations = map[string]string{"team": "ml"}
		s.Spec.Template.Spec.Labels["a"] = "1"
		s.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}
	}
	noReplicas := func(s *machinev1.MachineSet) { s.Spec.Replicas = nil }
	exported := func(s *machinev1.MachineSet) { w.Get(s) }
	for _, c := range []struct {
		name, first string
		// before is the edit of the first manifest, and after that of the planned one.
		before, after edit
		// reapplied applies the planned manifest once, and then plans the manifest without its edit.
		reapplied, stale bool
		paths            []string
		refusal          string
	}{
		{name: "removed", first: "apply", before: labelled, after: none, paths: []string{
			"metadata.annotations.team", "spec.template.spec.metadata.labels.a", "spec.template.spec.taints",
		}},
		{name: "kept", first: "create", before: labelled, after: none},
		{name: "reset", first: "apply", before: none, after: noReplicas, paths: []string{"spec.replicas"}},
		{name: "autoscaled", first: "apply", before: noReplicas, after: noReplicas, stale: true},
		{name: "exported", first: "apply", before: none, after: exported},
		{name: "stale", first: "apply", before: none, after: exported, stale: true, refusal: "is out of date"},
		{name: "cleaned", first: "apply", before: none, after: exported, reapplied: true, refusal: "last applied"},
	} {
		manifest := func(edit edit) string {
			set := w.setManifest(c.name, 3)
			kind := set.TypeMeta
			edit(set)
			set.TypeMeta, set.ManagedFields = kind, nil
			return w.manifestFile(set)
		}
		w.Kubectl(c.first, "-f", manifest(c.before))
		file, stored := manifest(c.after), w.setManifest(c.name, 3)
		if c.reapplied {
			w.Kubectl("apply", "-f", file)
			file = manifest(none)
		}
		if c.stale {
			w.scale(stored, 7)
		}
		report, status, stderr := w.plan(file)
		if c.refusal != "" {
			harness.Refusal(t, w.Command(t, testenv.Program(t, "kubectl"), "apply", "-f", file))
			if status != 1 || !strings.Contains(stderr, c.refusal) {
				t.Errorf("%s: kubectl is refused, and the plan has status %d: %s", c.name, status, stderr)
			}
			continue
		}
		if status == 1 {
			t.Fatalf("%s: %s", c.name, stderr)
		}
		var paths []string
		for _, f := range report.Objects[0].Fields {
			paths = append(paths, f.Path)
		}
		w.Get(stored)
		generation := stored.Generation
		w.Kubectl("apply", "-f", file)
		w.Get(stored)
		if !slices.Equal(paths, c.paths) || (stored.Generation > generation) != report.Changed {
			t.Errorf("%s: want changes in %q, and the generation went from %d to %d. The plan:\n%s",
				c.name, c.paths, generation, stored.Generation, report.Text())
		}
	}
}
