package cli

import (
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const explainedSpec = `{"kind":"AWSMachineProviderConfig","instanceType":"m6i.large","ami":{"id":"ami-1"},` +
	`"tags":[{"name":"db-password","value":"old"}]}`

// launchedAs gives a Machine explainedSpec, with pairs of texts replaced.
func launchedAs(replacements ...string) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) {
		m.Spec.ProviderSpec.Value = &runtime.RawExtension{
			Raw: []byte(strings.NewReplacer(replacements...).Replace(explainedSpec)),
		}
	}
}

func annotatedWith(key, value string) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, value) }
}

func controlledBy(set *machinev1.MachineSet) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) { m.OwnerReferences = []metav1.OwnerReference{mapi.ControllerRef(set)} }
}

// storeFreeze replaces a namespace's freeze. nil lifts it.
func (s *stage) storeFreeze(namespace string, freeze *disruptionrules.Freeze) {
	stored, err := fetchLedger(s.t.Context(), s, namespace)
	s.must(err)
	if object := stored.WithFreeze(freeze); object.ResourceVersion == "" {
		s.must(s.Create(s.t.Context(), object))
	} else {
		s.must(s.Update(s.t.Context(), object))
	}
}

// reportedBudget creates a budget. Without a reason it has no status.
func (s *stage) reportedBudget(name, reason, message string, windows ...v1alpha1.Window) {
	b := &v1alpha1.MachineDisruptionBudget{ObjectMeta: s.meta(name)}
	b.Spec.MaxDisrupted, b.Spec.Windows = new(intstr.FromString("10%")), windows
	if reason != "" {
		c := metav1.Condition{Type: v1alpha1.DisruptionAllowed, Status: "False", Reason: reason, Message: message}
		if reason == v1alpha1.ReasonAllowed {
			c.Status = metav1.ConditionTrue
		}
		b.Status = v1alpha1.MachineDisruptionBudgetStatus{
			Selected: 20, Limit: new(int32(2)), Disrupted: 1, Waiting: []string{"web", "db"},
		}
		meta.SetStatusCondition(&b.Status.Conditions, c)
	}
	s.must(s.Create(s.t.Context(), b))
}

var nightlyWindow = v1alpha1.Window{Schedule: "0 2 * * *", Duration: "2h"}

func TestGetPoliciesBudgetsAndHealthChecks(t *testing.T) {
	onStage(t, func(s *stage) {
		s.run("get policies", "get mdb -A", "get mhc -l a=b")
		s.set("web", 2)
		s.rolled(s.policy("web", rolling()), 1, v1alpha1.ReasonRollingOut, "waiting for c")
		s.policy("new", v1alpha1.MachineSetPolicySpec{ReplaceFailed: true})
		s.reportedBudget("open", v1alpha1.ReasonAllowed, "the budget has room for 1 more")
		s.reportedBudget("nightly", conditions.OutsideWindow, "it has no window open", nightlyWindow)
		s.reportedBudget("typo", conditions.BudgetInvalid, "it is invalid", v1alpha1.Window{Schedule: "x"})
		s.reportedBudget("uncounted", "", "", v1alpha1.Window{Schedule: "0 0 * * *", Duration: "1h"})
		check := &machinev1.MachineHealthCheck{ObjectMeta: s.meta("workers")}
		check.Spec.Selector.MatchLabels = check.Labels
		check.Status.ExpectedMachines, check.Status.CurrentHealthy = new(3), new(2)
		s.must(s.Create(s.t.Context(), check))
		s.run("get policies", "get msp web -o wide", "get machinesetpolicy.muster.dev/web -o name",
			"get budgets", "get budget nightly -o wide", "get mdb uncounted -o yaml", "get budget nighty",
			"get healthchecks -A -o wide")

		interrupt, _ := s.start("get mhc -w")
		s.then("the Machine recovers", time.Second, func() {
			check.Status.CurrentHealthy = new(3)
			s.must(s.Update(s.t.Context(), check))
		})
		interrupt()

		s.breakWith(func(string, runtime.Object) error { return &meta.NoKindMatchError{} })
		s.run("get budgets", "get policy web", "get mhc")
		s.breakWith(forbidding([]string{"list"}, func(runtime.Object) bool { return true }))
		s.run("get budgets")
	})
}

func TestGetShowsMarketsAndProtection(t *testing.T) {
	onStage(t, func(s *stage) {
		s.machine("spot", "", noCapacityCondition, launchedAs(`"ami"`, `"spotMarketOptions":{},"ami"`))
		s.machine("fallback", "running", readyCondition, launchedAs(),
			annotatedWith(machinesetrules.VariantAnnotation, `{"onDemand":true}`))
		s.machine("own", "running", readyCondition, launchedAs(),
			annotatedWith(mapi.DoNotDisruptAnnotation, mapi.ProtectionValue("", time.Now().Add(time.Hour))))
		s.machine("by-node", "running", readyCondition, launchedAs())
		node := &corev1.Node{}
		s.must(s.Get(s.t.Context(), client.ObjectKey{Name: "node-by-node"}, node))
		node.Annotations = map[string]string{mapi.KarpenterDoNotDisruptAnnotation: "true"}
		s.must(s.Update(s.t.Context(), node))
		s.protectedPod("node-fallback")
		s.run("get machines", "get machine fallback -o wide")
		s.breakWith(forbidding([]string{"list"}, func(o runtime.Object) bool {
			_, isMachines := o.(*machinev1.MachineList)
			return !isMachines
		}))
		s.run("get machines -o wide")
	})
}

func TestGetAndExplainReportAFreeze(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 1)
		s.storeFreeze("team", &disruptionrules.Freeze{Reason: "audit"})
		s.storeFreeze(defaultNamespace, &disruptionrules.Freeze{
			Reason: "incident", By: "ana", Until: time.Now().Add(time.Minute),
		})
		s.run("get sets", "get set web -o name", "get budgets -A", "explain set web", "explain set web -o json")
		interrupt, _ := s.start("get sets -w")
		s.then("the freeze ends", 2*time.Minute, func() {})
		s.then("another begins", time.Minute, func() {
			s.storeFreeze(defaultNamespace, &disruptionrules.Freeze{Reason: "again"})
		})
		interrupt()
		s.breakWith(forbidding([]string{"get", "list"}, func(o runtime.Object) bool {
			switch o.(type) {
			case *corev1.ConfigMap, *corev1.ConfigMapList:
				return true
			}
			return false
		}))
		s.run("get sets -A", "get sets -o name", "explain set web")
	})
}

func TestExplainAReplacement(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 2, func(set *machinev1.MachineSet) {
			set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(explainedSpec)}
		})
		marked := annotatedWith(mapi.ReplaceAnnotation, "slow disk")
		s.machine("alone", "running", readyCondition, marked)
		s.machine("marked", "running", readyCondition, controlledBy(set), launchedAs(), marked)
		s.machine("old", "running", readyCondition, controlledBy(set), launchedAs("ami-1", "ami-0", "old", "older"))
		s.run("explain alone", "explain marked")

		p := s.policy("web", v1alpha1.MachineSetPolicySpec{})
		s.then("the set gets a policy without a rollout", 0, func() {})
		s.machine("kept", "running", joiningCondition, controlledBy(set), marked,
			annotatedWith(mapi.KeptUntilAnnotation, "2000-01-01T04:00:00Z"))
		s.run("explain old", "explain kept")
		s.then("the policy gets a rollout", 0, func() {
			s.changePolicy(p, func() { p.Spec = rolling() })
			s.rolled(p, 0, v1alpha1.ReasonRollingOut, "0 of 2 Machines are updated and available")
		})
		s.run("explain marked")
		s.then("a budget's window is closed, and a pod protects one Machine", 0, func() {
			s.reportedBudget("nightly", "", "", nightlyWindow)
			s.protectedPod("node-old")
		})
		s.run("explain marked", "explain old -o yaml")
		s.breakWith(forbidding([]string{"get", "list"}, func(o runtime.Object) bool {
			switch o.(type) {
			case *corev1.PodList, *v1alpha1.MachineDisruptionBudgetList:
				return true
			}
			return false
		}))
		s.run("explain old")
		s.breakWith(forbidding([]string{"get"}, func(o runtime.Object) bool {
			_, isPolicy := o.(*v1alpha1.MachineSetPolicy)
			return isPolicy
		}))
		s.run("explain marked")
	})
}

func TestExplainASetThatWaits(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 2)
		p := s.policy("web", v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{PauseAfter: 1, MaxAge: "30d"}})
		const differs = "it differs from the template in providerSpec.ami.id"
		for name, message := range map[string]string{
			"a": differs, "b": differs, "c": differs + "; it stays because it has muster.dev/do-not-disrupt",
		} {
			s.machine(name, "running", readyCondition, controlledBy(set), func(m *machinev1.Machine) {
				conditions.Set(
					&m.Status.Conditions,
					conditions.NotYet(conditions.UpToDate, "Rollout", message),
					time.Now(),
				)
			})
		}
		s.changePolicy(p, func() { p.Status.Canary = "revision" })
		s.rolled(p, 1, v1alpha1.ReasonRolloutPaused, "spec.rollout.pauseAfter holds the rest")
		s.run("explain machineset web")
		s.rolled(p, 1, v1alpha1.ReasonRolloutHeld, "Machine a is due for replacement, and stays")
		s.run("explain machineset web")
		s.storeFreeze(defaultNamespace, &disruptionrules.Freeze{Reason: "incident"})
		s.run("explain machineset web")
	})
}
