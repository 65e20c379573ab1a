package cli

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

func TestRolloutSteersSeveralSets(t *testing.T) {
	onStage(t, func(s *stage) {
		s.run("rollout pause --all")
		s.set("a", 2)
		s.set("b", 2)
		s.set("bare", 2, func(set *machinev1.MachineSet) { set.Labels = map[string]string{"tier": "bare"} })
		a, b := s.policy("a", rolling()), s.policy("b", rolling())
		show := func() {
			for _, p := range []*v1alpha1.MachineSetPolicy{a, b} {
				s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(p), p))
				s.print("# %s: paused is %v, and restart %q\n", p.Name, p.Spec.Rollout.Paused, p.Spec.Rollout.Restart)
			}
		}
		s.run("rollout pause a bare", "rollout pause a missing", "rollout pause b", "rollout restart --all")
		show()
		s.run("rollout pause --all", "rollout resume -l set=web", "rollout restart sets a set/b a")
		show()
		s.run("rollout pause -l tier=bare", "rollout pause -l tier=none", "rollout pause a --all",
			"rollout pause -l a=b --all", "rollout pause -l a==(", "rollout pause -l ''", "rollout pause machine/a",
			"rollout resume a --until canary", "rollout status a --until noon")
	})
}

func TestRolloutStatusOfSeveralSets(t *testing.T) {
	onStage(t, func(s *stage) {
		for _, name := range []string{"a", "b", "bare", "masters"} {
			s.set(name, 2)
		}
		a, b := s.policy("a", rolling()), s.policy("b", rolling())
		s.rolled(s.policy("masters", rolling()), 0, v1alpha1.ReasonControlPlane, "it is of the control plane")
		s.rolled(a, 0, v1alpha1.ReasonRolloutHeld, "0 of 2 Machines are updated and available; no window is open")
		s.changePolicy(a, func() { a.Status.HeldBy = "OutsideWindow" })
		s.run("rollout status --all --watch=false -o json", "rollout resume a")
		s.rolled(b, 1, v1alpha1.ReasonRollingOut, "waiting for c")
		s.run("rollout status a b --timeout 1h")

		_, done := s.start("rollout status --all")
		s.then("another rule holds a", time.Second, func() {
			s.rolled(a, 0, v1alpha1.ReasonRolloutHeld, "deletions are frozen")
		})
		s.then("b ends", time.Second, func() { s.rolled(b, 2, v1alpha1.ReasonComplete, "") })
		s.then("a ends", time.Second, func() { s.rolled(a, 2, v1alpha1.ReasonComplete, "") })
		<-done

		s.rolled(a, 1, v1alpha1.ReasonRolloutStalled, "c: no such instance type")
		s.run("rollout status a b -o json")
	})
}

func TestRolloutWithACanary(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 2)
		p := s.policy("web", v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{PauseAfter: 1}})
		show := func() {
			s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(p), p))
			s.print("# promoted is %q\n", p.Annotations[machinesetrules.PromotedAnnotation])
		}
		s.changePolicy(p, func() { p.Status.Canary = "first" })
		s.rolled(p, 0, v1alpha1.ReasonRollingOut, "waiting for c")
		_, done := s.start("rollout status web --until canary")
		s.then("the canary joins", time.Second, func() {
			s.rolled(p, 1, v1alpha1.ReasonRolloutPaused, "spec.rollout.pauseAfter holds the rest")
		})
		<-done
		s.run("rollout status web --watch=false -o json", "rollout status web --timeout 1m", "rollout pause web",
			"rollout status web --until canary --timeout 1m", "rollout resume web")
		show()

		s.then("the template changes again", 0, func() { s.changeSet(set, func() { set.Generation++ }) })
		s.run("rollout resume web")
		show()
		s.then("its canary joins", 0, func() {
			s.changePolicy(p, func() { p.Status.Canary = "second" })
			s.rolled(p, 1, v1alpha1.ReasonRolloutPaused, "spec.rollout.pauseAfter holds the rest")
		})
		s.run("rollout resume web", "rollout resume web", "rollout status web --until canary --timeout 1s")
		show()

		s.changePolicy(p, func() { p.Status.Canary = "third" })
		s.rolled(p, 0, v1alpha1.ReasonRollingOut, "waiting for d")
		s.run("rollout resume web")
		show()
	})
}

func TestRolloutStatusFollowsMarks(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", v1alpha1.MachineSetPolicySpec{})
		settle := func(outdated int32) {
			s.rolled(p, 2-outdated, v1alpha1.ReasonComplete, "")
			s.changePolicy(p, func() {
				p.Status.Available = 2
				meta.RemoveStatusCondition(&p.Status.Conditions, v1alpha1.UpToDate)
			})
		}
		settle(0)
		s.run("rollout status web")
		s.then("the template changes", 0, func() { settle(2) })
		s.run("rollout status web")

		m := s.machine("a", "running", readyCondition, annotated(mapi.ReplaceAnnotation, ""))
		_, done := s.start("rollout status web")
		s.then("the controller sees the mark", time.Second, func() {
			s.rolled(p, 0, v1alpha1.ReasonRollingOut, "creating the next")
		})
		s.run("rollout pause web")
		s.then("the Machine is replaced", time.Second, func() {
			s.must(s.Delete(s.t.Context(), m))
			settle(1)
		})
		<-done
	})
}

func annotated(key, value string) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, value) }
}
