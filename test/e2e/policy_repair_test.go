package e2e

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/metasim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func TestFailedLaunchIsReplacedOnlyWhenThePolicyAsks(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	broken := w.member(set, "broken")
	w.setKey(&broken.Spec, "instanceType", `"missing.large"`)
	w.Create(broken, set)
	w.StartMuster()
	w.AwaitPhase(broken, machinev1.PhaseFailed)
	w.Await(set, "to report the shortfall and its cause", func() bool {
		return set.Status.ReadyReplicas == 2 && containsAll(conditions.Get(set.Status.Conditions,
			conditions.Ready).Message, []string{broken.Name, "missing.large"})
	})
	w.requireLaunches(2)

	w.govern(cloudsim.AWS, set, v1alpha1.MachineSetPolicySpec{ReplaceFailed: true}).settle()
	w.AwaitGone(broken)
	w.requireLaunches(3)
}

func TestReplacementsThatFailTooBackOffAndKeepTheCauseVisible(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	w.setKey(&set.Spec.Template.Spec, "instanceType", `"missing.large"`)
	g := w.startGoverned(cloudsim.AWS, set, v1alpha1.MachineSetPolicySpec{ReplaceFailed: true})
	g.await(v1alpha1.Healthy, v1alpha1.ReasonBackingOff, "missing.large")
	if s := g.policy.Status; s.NextRetry == nil || s.LastFailure.Attempts != 1 {
		t.Errorf("the status is %+v", s)
	}
	w.cliSaid(harness.Output(t, w.cliCommand("explain", "machineset", set.Name)), "Last failure", "missing.large",
		"Next retry")

	w.setType(cloudsim.AWS, set, "m5.xlarge")
	if g.settle(); g.policy.Status.LastFailure != nil {
		t.Errorf("the failure outlives its cause: %+v", g.policy.Status.LastFailure)
	}
}

func TestRaisingTheQuotaRestoresTheSetAndClearsTheError(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota, Skip: 1})
		g := w.startGoverned(cloud, w.MachineSet(cloud, "set", 2), v1alpha1.MachineSetPolicySpec{ReplaceFailed: true})
		g.await(v1alpha1.Ready, v1alpha1.ReasonMachinesNotReady, "1 of 2", map[cloudsim.Cloud]string{
			cloudsim.AWS: "VcpuLimitExceeded", cloudsim.Azure: "quota", cloudsim.GCP: "Quota",
		}[cloud])
		w.ClearFaults()
		for _, m := range g.settle() {
			if w.awaitReason(&m, conditions.NodeReady); m.Status.ErrorMessage != nil {
				w.t.Errorf("%s still says %s", m.Name, *m.Status.ErrorMessage)
			}
		}
		if live := w.LiveInstances(); len(live) != 2 || g.policy.Status.LastFailure != nil {
			w.t.Errorf("%d instances live, and the status is %+v", len(live), g.policy.Status)
		}
	})
}

func TestRebalanceRecommendationStartsTheReplacementBeforeTheDrain(t *testing.T) {
	w := newWorld(t)
	checks, err := examples.Files.ReadFile("healthcheck.yaml")
	w.must(err)
	w.createInTenant(checks)
	bystander := w.spotSet(cloudsim.AWS, "plain", 1)
	w.Create(bystander)
	g := w.startGoverned(cloudsim.AWS, w.spotSet(cloudsim.AWS, "set", 1),
		v1alpha1.MachineSetPolicySpec{ReplaceOnRebalance: true})
	warned := g.settle()[0]
	w.awaitReplicas(bystander, 1, 1)
	plain, bounds := w.membersOf(bystander), g.watchBounds()
	pod := w.Pod("app", warned.Status.NodeRef.Name)
	w.Create(pod)

	// One warning comes through the sandbox's kubelet, and the other through the real handler.
	w.Act(control.Rebalance, w.Instance(plain[0].Name))
	node := harness.Node(plain[0].Status.NodeRef.Name)
	w.Await(node, "to be warned", func() bool {
		return conditions.Node(node, conditions.RebalanceRecommended).Status == corev1.ConditionTrue
	})
	model := cloudsim.New(cloudsim.Config{}, "key")
	twin, err := model.Launch(w.Instance(warned.Name))
	w.must(err)
	w.must(model.Rebalance(twin.ID))
	handler := w.terminationHandler(metasim.New(model, twin), "--cloud=aws", "--node-name", warned.Status.NodeRef.Name)
	handler.Stderr = t.Output()
	w.must(handler.Start())
	defer func() {
		w.must(handler.Process.Signal(syscall.SIGTERM))
		w.must(handler.Wait())
	}()

	w.AwaitGone(pod, &warned)
	w.awaitEvent(&warned, "DrainSucceeded")
	g.settle()
	w.requireKept(plain)
	w.requireLaunches(3)
	if _, fewest := bounds(); fewest != 1 {
		t.Error("the Machine went before its replacement had joined")
	}
}

func TestAPIServerRefusesAPolicyThatCannotWork(t *testing.T) {
	w := newWorld(t)
	for spec, want := range map[string]string{
		`{"rollout": {"maxSurge": 0}}`:                       "must not both be zero",
		`{"rollout": {"maxUnavailable": "110%"}}`:            "a percentage from 0% to 100%",
		`{"rollout": {"maxSurge": -1}}`:                      "a count from 0",
		`{"fallback": {}}`:                                   "instanceTypes or onDemand",
		`{"fallback": {"instanceTypes": ["a", "a"]}}`:        "a type twice",
		`{"zones": [{"name": "a"}, {"name": "a"}]}`:          "Duplicate value",
		`{"zones": [{"subnet": "subnet-0123456789abcdef"}]}`: "Required value",
	} {
		var policy unstructured.Unstructured
		w.must(policy.UnmarshalJSON([]byte(`{"apiVersion": "muster.dev/v1alpha1", "kind": "MachineSetPolicy",
			"metadata": {"name": "a", "namespace": "` + w.Namespace + `"}, "spec": ` + spec + `}`)))
		if err := w.Client.Create(t.Context(), &policy); err == nil || !containsAll(err.Error(), []string{want}) {
			t.Errorf("%s gave %v, want %q", spec, err, want)
		}
	}
}

// removePolicyCRD needs a sandbox of the test's own.
func (w world) removePolicyCRD() {
	w.t.Helper()
	crd := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "machinesetpolicies.muster.dev"}}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	w.Delete(crd)
	w.AwaitGone(crd)
}

// policyCRDMayComeLater gives a running Muster the CRD, as the manual says to on OpenShift.
func (w world) policyCRDMayComeLater(set *machinev1.MachineSet) {
	w.t.Helper()
	w.cliSaid(harness.Refusal(w.t, w.cliCommand("rollout", "status", set.Name)), "muster crds --muster-only")
	w.cliSaid(harness.Output(w.t, w.cliCommand("get", "sets")), set.Name)

	apply := w.Command(w.t, testenv.Program(w.t, "kubectl"), "apply", "-f", "-")
	apply.Stdin = bytes.NewBufferString(harness.Output(w.t,
		w.Command(w.t, harness.Binary(w.t, "muster"), "crds", "--muster-only")))
	got := harness.Output(w.t, apply)
	if !strings.Contains(got, "/machinesetpolicies.muster.dev created\n") || strings.Contains(got, "openshift") {
		w.t.Fatalf("it applied:\n%s", got)
	}
	w.Eventually("the CRD to be served", func() error {
		return w.Client.List(w.t.Context(), &v1alpha1.MachineSetPolicyList{})
	})
	g := w.govern(cloudsim.AWS, set, rolling())
	w.scale(set, 1)
	g.settle()
	w.cliSaid(harness.Output(w.t, w.cliCommand("rollout", "restart", set.Name, "--wait")), "1 out of date",
		"is up to date")
}
