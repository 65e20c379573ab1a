package rules

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func runningPod(annotations map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "train", Annotations: annotations},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func podsOf(now time.Time, pod *corev1.Pod, budgets ...policyv1.PodDisruptionBudget) Pods {
	survey := NewPodSurvey(budgets, now)
	survey.Add(pod)
	return survey.On("")
}

func TestWhatEachProtectionHolds(t *testing.T) {
	const own, karpenter = mapi.DoNotDisruptAnnotation, mapi.KarpenterDoNotDisruptAnnotation
	for _, c := range []struct {
		on, key, value   string
		planned, repairs bool
	}{
		{"Machine", own, "", true, true},
		{"Machine", own, "until further notice", true, true},
		{"Machine", own, "until 2030-01-02T00:00:01Z: soon over", true, true},
		{"Machine", own, "until 2030-01-02T00:00:00Z: over", false, false},
		{"Machine", karpenter, "true", true, true},
		{"Machine", pausedAnnotation, "", true, true},
		{"Machine", skipRemediationAnnotation, "", false, true},
		{"Node", own, "why", true, false},
		{"Node", karpenter, "true", true, false},
		{"pod", own, "why", true, false},
		{"pod", karpenter, "true", true, false},
		{"pod", karpenter, "false", false, false},
	} {
		t.Run(c.on+" "+c.key+" "+c.value, func(t *testing.T) {
			r := newFixture(t, 10)
			m, annotations := r.machine("m0"), map[string]string{c.key: c.value}
			switch c.on {
			case "Machine":
				m.Annotations = annotations
			case "Node":
				m.Node.Annotations = annotations
			default:
				m.Pods = podsOf(r.Now, runningPod(annotations))
			}
			reason := map[bool]string{true: conditions.Protected}
			r.want(Rollout, "m0", reason[c.planned])
			r.want(HealthCheck, "m0", reason[c.repairs])
		})
	}
}

func TestFinishedPodProtectsNothing(t *testing.T) {
	pod := runningPod(map[string]string{mapi.DoNotDisruptAnnotation: "training"})
	pod.Status.Phase = corev1.PodSucceeded
	if got := podsOf(time.Time{}, pod); got != (Pods{Read: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestPodIsUnevictableOnlyUnderItsOwnSpentBudget(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*policyv1.PodDisruptionBudget)
		want string
	}{
		"spent":           {func(*policyv1.PodDisruptionBudget) {}, "pod ml/train under PodDisruptionBudget b"},
		"with room":       {func(b *policyv1.PodDisruptionBudget) { b.Status.DisruptionsAllowed = 1 }, ""},
		"elsewhere":       {func(b *policyv1.PodDisruptionBudget) { b.Namespace = "web" }, ""},
		"selects nothing": {func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector = nil }, ""},
	} {
		budget := policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "b"}}
		budget.Spec.Selector = &metav1.LabelSelector{}
		c.edit(&budget)
		if got := podsOf(time.Time{}, runningPod(nil), budget).Unevictable; got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestFreezeHoldsEveryCauseUntilItsEnd(t *testing.T) {
	r := newFixture(t, 10)
	r.want(HealthCheck, "m9", "")
	r.Stored = Decode("ns", r.Stored.WithFreeze(&Freeze{Reason: "incident", Until: r.Now.Add(time.Hour)}))
	if len(r.Stored.Ledger.Claims) != 1 {
		t.Fatalf("the freeze changed the ledger to %+v", r.Stored.Ledger)
	}
	r.machine("m0").Lost = true
	for _, cause := range []Cause{Rollout, HealthCheck, Failure, Rebalance, Fallback, Zones, GivenUp} {
		r.want(cause, "m0", conditions.Frozen, "incident", "until 2030-01-02T01:00:00Z")
	}
	r.wait(time.Hour)
	r.want(Rollout, "m0", "")
}

func TestFreezeWrittenByHandHoldsAndOutlastsAWriteOfTheLedger(t *testing.T) {
	r := newFixture(t, 10)
	object := r.Stored.WithFreeze(nil)
	object.Annotations = map[string]string{FreezeAnnotation: "ask the network team"}
	r.Stored = Decode("ns", Decode("ns", object).ConfigMap(Ledger{}))
	r.want(Rollout, "m0", conditions.Frozen, "ask the network team")
	r.Stored = Decode("ns", r.Stored.WithFreeze(nil))
	r.want(Rollout, "m0", "")
}
