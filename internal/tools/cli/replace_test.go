package cli

import (
	"fmt"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/election"
)

func withLabel(key, value string) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) { m.Labels[key] = value }
}

func TestReplaceMarksAndCancels(t *testing.T) {
	onStage(t, func(s *stage) {
		s.heldLease(election.OwnLease, "muster")
		s.set("web", 6)
		fallback := annotated(machinesetrules.VariantAnnotation,
			`{"instanceType":"m5.large","insteadOf":{"instanceType":"m6i.large"}}`)
		s.machine("a", "running", readyCondition, fallback)
		s.machine("b", "running", readyCondition, fallback, withLabel(mapi.ZoneLabel, "us-east-1b"))
		for n := range 4 {
			s.machine(fmt.Sprint("c", n), "running", readyCondition)
		}
		s.leavingMachine(annotated(mapi.ReplaceAnnotation, "earlier"))
		s.run("replace a --dry-run", "replace -l set=web")
		s.showAnnotation(mapi.ReplaceAnnotation)
		s.run("replace a --reason disk", "replace --fallback", "replace --cancel -l set=web --dry-run")
		s.showAnnotation(mapi.ReplaceAnnotation)
		s.run("replace --cancel a leaving", "replace --cancel a", "replace --fallback --zone us-east-1a -l set=web")
		s.showAnnotation(mapi.ReplaceAnnotation)
		s.run("replace -l set=web --yes")
	})
}

func TestReplaceRefusals(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 3)
		s.machine("a", "running", readyCondition)
		s.machine("alone", "running", readyCondition, withLabel("set", "none"))
		s.machine("master", "running", readyCondition, withLabel(mapi.RoleLabel, "master"))
		s.machine("handed-over", "running", readyCondition, ofClusterAPI)
		s.leavingMachine()
		s.run("replace", "replace a --fallback", "replace --fallback --zone ''", "replace a --cancel --reason x",
			"replace a missing", "replace a leaving", "replace --zone nowhere", "replace --fallback",
			"replace --zone us-east-1a")
		s.then("the cluster has no CRD", 0, func() { s.breakWith(refusePolicies(&meta.NoKindMatchError{})) })
		s.run("replace a")
		s.then("the original leads", 0, func() {
			s.breakWith(nil)
			s.heldLease("cluster-api-provider-machineset-leader", "original")
		})
		s.run("replace a")
		s.showAnnotation(mapi.ReplaceAnnotation)
	})
}

func TestReplaceSaysWhatHoldsIt(t *testing.T) {
	onStage(t, func(s *stage) {
		s.heldLease(election.OwnLease, "muster")
		set := s.set("web", 3)
		p := s.policy("web", v1alpha1.MachineSetPolicySpec{
			Rollout: &v1alpha1.Rollout{Paused: true, MaxSurge: new(intstr.FromInt32(0))},
		})
		for _, name := range []string{"a", "b", "c"} {
			s.machine(name, "running", readyCondition)
		}
		s.protectedPod("node-a")
		budget := &v1alpha1.MachineDisruptionBudget{ObjectMeta: s.meta("nights")}
		budget.Spec.Windows = []v1alpha1.Window{{Schedule: "0 22 * * *", Duration: "1h", TimeZone: "UTC"}}
		s.must(s.Create(s.t.Context(), budget))
		s.run("replace a b c --dry-run")

		s.then("the budget is spent, and the template has changed", 0, func() {
			s.changePolicy(p, func() { p.Spec.Rollout = nil })
			budget.Spec.Windows, budget.Spec.MaxDisrupted = nil, new(intstr.FromInt32(1))
			s.must(s.Update(s.t.Context(), budget))
			s.leavingMachine(func(m *machinev1.Machine) {
				m.OwnerReferences = []metav1.OwnerReference{mapi.ControllerRef(set)}
			})
			s.changeSet(set, func() { set.Spec.Template.Spec.Labels = map[string]string{"team": "ml"} })
		})
		s.run("replace b --dry-run", "freeze --reason incident --for 2h", "replace b --dry-run")

		s.then("the user may read only Machines, sets and policies", 0, func() {
			s.forbidAllBut(func(o runtime.Object) bool {
				switch o.(type) {
				case *machinev1.Machine, *machinev1.MachineList, *machinev1.MachineSetList, *v1alpha1.MachineSetPolicy:
					return true
				}
				return false
			})
		})
		s.run("replace b")
	})
}

func TestReplaceSaysEachNoteOnceForSeveralSets(t *testing.T) {
	onStage(t, func(s *stage) {
		s.heldLease(election.OwnLease, "muster")
		for _, name := range []string{"batch", "web"} {
			s.set(name, 1, func(set *machinev1.MachineSet) { set.Labels["set"] = name })
			s.machine(name+"-0", "running", readyCondition, withLabel("set", name),
				annotated(mapi.DoNotDisruptAnnotation, "job"))
		}
		s.run("replace --zone us-east-1a --dry-run")
	})
}
