package deploy_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

func TestWhereThePodsMayRun(t *testing.T) {
	const role = "node-role.kubernetes.io/"
	const infra = `node-role\.kubernetes\.io/infra`
	const term = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]." +
		"matchExpressions[0]."
	anywhere, controlPlane := []string{"control-plane", "master", "infra"}, []string{"control-plane", "master"}
	for values, want := range map[string][]string{
		"openshift=false":                            anywhere,
		"requireControlPlane=true":                   controlPlane,
		"openshift=true":                             controlPlane,
		"openshift=true,affinity=null":               controlPlane,
		"openshift=true,requireControlPlane=false":   anywhere,
		"openshift=true,nodeSelector." + infra + "=": {"infra"},
		"openshift=true," + term + "key=" + role + "infra," + term + "operator=Exists": {"infra"},
	} {
		pod := &corev1.Pod{Spec: deployment(t, mustRender(t, values)).Spec.Template.Spec}
		got := slices.DeleteFunc(slices.Clone(anywhere), func(name string) bool {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{role + name: ""}}}
			fits, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
			return !fits || err != nil
		})
		if !slices.Equal(got, want) {
			t.Errorf("with %s, the pods fit %q, want %q", values, got, want)
		}
	}
}

func TestTheControlPlanesTolerationsJoinTheUsers(t *testing.T) {
	got := map[string]int64{}
	rendered := mustRender(t,
		"openshift=true,tolerations[0].key=node.kubernetes.io/unreachable,tolerations[0].tolerationSeconds=7")
	for _, toleration := range deployment(t, rendered).Spec.Template.Spec.Tolerations {
		got[toleration.Key] = 0
		if seconds := toleration.TolerationSeconds; seconds != nil {
			got[toleration.Key] = *seconds
		}
	}
	want := map[string]int64{
		"node-role.kubernetes.io/master": 0, "node-role.kubernetes.io/control-plane": 0, "CriticalAddonsOnly": 0,
		"node.kubernetes.io/not-ready": 120, "node.kubernetes.io/unreachable": 7,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("seconds by taint (-want +got):\n%s", diff)
	}
}

func TestThePreflightPodIsAReplicaThatNothingSelects(t *testing.T) {
	const values = "openshift=true,serviceAccount.name=theirs,extraArgs={--brake=false},env[0].name=A,env[0].value=b," +
		"volumes[0].name=ca,volumeMounts[0].name=ca,volumeMounts[0].mountPath=/ca,image.pullSecrets[0].name=pull," +
		`podLabels.inject=yes,podLabels.app\.kubernetes\.io/name=muster,podAnnotations.role=arn,`
	for _, mode := range []string{"shadow=true", "clusterAPI.enabled=true,eventQueue.aws=queue"} {
		rendered := mustRender(t, values+mode)
		replicas, pod := deployment(t, rendered).Spec, only[corev1.Pod](t, rendered, "Pod")

		want := replicas.Template.Spec
		want.RestartPolicy, want.TopologySpreadConstraints = corev1.RestartPolicyNever, nil
		c := &want.Containers[0]
		c.Args[0], c.Ports, c.ReadinessProbe, c.LivenessProbe = "preflight", nil, nil, nil
		if diff := cmp.Diff(want, pod.Spec); diff != "" {
			t.Errorf("with %s, the pods differ (-replica +preflight):\n%s", mode, diff)
		}
		if pod.Labels["inject"] != "yes" || pod.Annotations["role"] != "arn" {
			t.Errorf("an identity injector would miss the pod: %v", pod.ObjectMeta)
		}

		selects := func(set map[string]string) bool { return labels.SelectorFromSet(set).Matches(labels.Set(pod.Labels)) }
		if !selects(only[networkingv1.NetworkPolicy](t, rendered, "NetworkPolicy").Spec.PodSelector.MatchLabels) {
			t.Error("the NetworkPolicy does not let the pod out")
		}
		type selecting struct {
			Spec struct{ Selector metav1.LabelSelector }
		}
		selectors := map[string]map[string]string{"Deployment": replicas.Selector.MatchLabels}
		for _, kind := range []string{"PodMonitor", "PodDisruptionBudget"} {
			selectors[kind] = only[selecting](t, rendered, kind).Spec.Selector.MatchLabels
		}
		if mode != "shadow=true" {
			selectors["Service"] = only[corev1.Service](t, rendered, "Service").Spec.Selector
		}
		for kind, selector := range selectors {
			if selects(selector) {
				t.Errorf("the %s selects the pod", kind)
			}
		}
	}
	for _, name := range []string{"kubernetes", "openshift", "openshift-shadow"} {
		if bytes.Contains(read(t, "manifests/"+name+".yaml"), []byte("\nkind: Pod\n")) {
			t.Errorf("%s.yaml has the pod", name)
		}
	}
}

func deployment(t *testing.T, rendered []byte) appsv1.Deployment {
	t.Helper()
	return only[appsv1.Deployment](t, rendered, "Deployment")
}

// only returns the one object of a kind.
func only[T any](t *testing.T, rendered []byte, kind string) T {
	t.Helper()
	found := slices.DeleteFunc(bytes.Split(rendered, []byte("\n---")), func(document []byte) bool {
		return !bytes.Contains(document, []byte("\nkind: "+kind+"\n"))
	})
	if len(found) != 1 {
		t.Fatalf("the chart renders %d objects of the kind %s, want 1", len(found), kind)
	}
	return documents[T](t, found[0])[0]
}
