package cli

import (
	"io"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
)

func (s *stage) policy(name string, spec v1alpha1.MachineSetPolicySpec) *v1alpha1.MachineSetPolicy {
	p := &v1alpha1.MachineSetPolicy{ObjectMeta: s.meta(name), Spec: spec}
	s.must(s.Create(s.t.Context(), p))
	return p
}

func rolling() v1alpha1.MachineSetPolicySpec {
	return v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{}}
}

func (s *stage) changePolicy(p *v1alpha1.MachineSetPolicy, edit func()) {
	s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(p), p))
	edit()
	s.must(s.Update(s.t.Context(), p))
}

// rolled plays the controller of a set of two.
func (s *stage) rolled(p *v1alpha1.MachineSetPolicy, updated int32, reason, message string) {
	set := &machinev1.MachineSet{}
	s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(p), set))
	s.changePolicy(p, func() {
		p.Status.ObservedGeneration, p.Status.ObservedSetGeneration = p.Generation, set.Generation
		p.Status.Desired, p.Status.Updated, p.Status.UpdatedAvailable, p.Status.Outdated = 2, updated, updated, 2-updated
		p.Status.HeldBy = ""
		c := metav1.Condition{Type: v1alpha1.UpToDate, Status: metav1.ConditionFalse, Reason: reason, Message: message}
		if reason == v1alpha1.ReasonComplete {
			c.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&p.Status.Conditions, c)
		if c.Type = v1alpha1.Ready; reason == v1alpha1.ReasonComplete {
			c.Reason = v1alpha1.ReasonSettled
		}
		meta.SetStatusCondition(&p.Status.Conditions, c)
	})
}

func TestRolloutStatus(t *testing.T) {
	onStage(t, func(s *stage) {
		set, p := s.set("web", 2), s.policy("web", rolling())
		s.rolled(p, 2, v1alpha1.ReasonComplete, "")
		s.run("rollout status web")

		s.then("the template changes", 0, func() { s.changeSet(set, func() { set.Generation++ }) })
		s.run("rollout status web --watch=false", "rollout status web --timeout 1s")
		_, done := s.start("rollout status machineset/web")
		s.then("no controller runs", time.Minute, func() {})
		var c *machinev1.Machine
		s.then("the rollout begins", time.Minute, func() {
			c = s.machine("c", "running", joiningCondition)
			s.rolled(p, 0, v1alpha1.ReasonRollingOut, "waiting for c")
		})
		s.then("it is paused", time.Minute, func() {
			s.rolled(p, 0, v1alpha1.ReasonRolloutPaused, "2 are out of date")
		})
		s.then("it ends, with a fallback", time.Second, func() {
			s.change(c, "running", readyCondition)
			s.changePolicy(p, func() { p.Status.Fallback = 1 })
			s.rolled(p, 2, v1alpha1.ReasonComplete, "")
		})
		<-done
	})
}

func TestRolloutOnOpenShift(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", rolling())
		s.changePolicy(p, func() { p.Status.OlderImage = 2 })
		s.rolled(p, 2, v1alpha1.ReasonComplete, "")
		s.run("rollout status web", "explain machineset web")

		s.changePolicy(p, func() { p.Status.OlderImage = 0 })
		s.rolled(p, 1, v1alpha1.ReasonWaitingForNodes, "Machine c: its Node is cordoned")
		s.run("rollout status web --timeout 1m")
	})
}

func TestRolloutThatDoesNotFinish(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", rolling())
		s.rolled(p, 1, v1alpha1.ReasonRollingOut, "waiting for c")
		s.run("get sets", "rollout status web --watch=false", "rollout status web --timeout 5m")
		interrupt, _ := s.start("rollout status web")
		interrupt()

		_, done := s.start("rollout status web")
		s.then("it stalls", time.Second, func() {
			s.rolled(p, 1, v1alpha1.ReasonRolloutStalled, "c: no such instance type")
		})
		<-done
		s.run("rollout status web --watch=false", "get sets -o wide")

		s.rolled(p, 1, v1alpha1.ReasonRollingOut, "waiting for c")
		_, done = s.start("rollout status web")
		s.then("somebody deletes the policy", time.Second, func() { s.must(s.Delete(s.t.Context(), p)) })
		<-done
	})
}

func TestRolloutStatusJudgesByWhatLasts(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", rolling())
		ready := func(reason, message string) {
			s.changePolicy(p, func() {
				meta.SetStatusCondition(&p.Status.Conditions, metav1.Condition{Type: v1alpha1.Ready,
					Status: metav1.ConditionFalse, Reason: reason, Message: message})
			})
		}
		s.rolled(p, 1, v1alpha1.ReasonRolloutStalled, "create a Machine: the webhook is away")
		_, done := s.start("rollout status web")
		s.then("the stall passes", time.Second, func() { s.rolled(p, 2, v1alpha1.ReasonComplete, "") })
		<-done

		s.changePolicy(p, func() { p.Status.UpdatedAvailable = 0 })
		ready(v1alpha1.ReasonMachinesNotReady, "0 of 2 Machines are available")
		_, done = s.start("rollout status web")
		s.then("the Machines of a new set fail", time.Second, func() {
			ready(v1alpha1.ReasonMachinesNotReady,
				"0 of 2 Machines are available; Machine a and 1 more: no such instance type")
			s.changePolicy(p, func() { p.Status.Stuck = 2 })
		})
		<-done
		s.run("rollout status web --watch=false")

		ready(v1alpha1.ReasonControlPlane, "the set makes control-plane Machines, which a policy never replaces")
		s.run("rollout restart web")
	})
}

func TestRolloutPauseResumeAndRestart(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", rolling())
		for _, verb := range []string{"pause", "pause", "restart", "resume", "resume", "restart"} {
			s.run("rollout " + verb + " web")
			s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(p), p))
			s.print("# paused is %v, and restart %q\n", p.Spec.Rollout.Paused, p.Spec.Rollout.Restart)
		}
	})
}

func refusePolicies(err error) func(string, runtime.Object) error {
	return func(_ string, o runtime.Object) error {
		switch o.(type) {
		case *v1alpha1.MachineSetPolicy, *v1alpha1.MachineSetPolicyList:
			return err
		}
		return nil
	}
}

func TestRolloutRefusals(t *testing.T) {
	onStage(t, func(s *stage) {
		for _, name := range []string{"bare", "zoned", "masters"} {
			s.set(name, 2)
		}
		s.set("handed-over", 1, func(set *machinev1.MachineSet) {
			set.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		})
		s.policy("handed-over", rolling())
		s.policy("zoned", v1alpha1.MachineSetPolicySpec{Zones: []v1alpha1.Zone{{Name: "1"}}})
		s.rolled(s.policy("masters", rolling()), 0, v1alpha1.ReasonControlPlane,
			"its Machines are of the control plane")
		s.run("rollout", "rollout undo bare", "rollout status", "rollout status bear", "rollout status bare",
			"rollout pause zoned",
			"rollout status masters", "rollout restart masters", "rollout restart handed-over",
			"rollout status bare --timeout -1s", "rollout restart bare --timeout 1s")

		s.then("the cluster has no CRD", 0, func() { s.breakWith(refusePolicies(&meta.NoKindMatchError{})) })
		s.run("rollout status bare", "get sets bare", "explain set/bare")
		s.then("the user may not read policies", 0, func() {
			s.breakWith(refusePolicies(apierrors.NewForbidden(schema.GroupResource{Resource: "machinesetpolicies"}, "",
				io.EOF)))
		})
		s.run("rollout status bare", "get sets bare", "explain set/bare")
	})
}

func TestExplainASetWithAPolicy(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("web", 2)
		p := s.policy("web", v1alpha1.MachineSetPolicySpec{
			Rollout:  &v1alpha1.Rollout{},
			Fallback: &v1alpha1.Fallback{InstanceTypes: []string{"m5.large"}, OnDemand: true},
			Zones:    []v1alpha1.Zone{{Name: "a"}, {Name: "b"}}, ReplaceFailed: true, SyncNodeMetadata: true,
		})
		s.run("get sets")
		s.rolled(p, 1, v1alpha1.ReasonRollingOut, "waiting for c")
		s.changePolicy(p, func() {
			soon := metav1.NewTime(time.Now().Add(time.Minute))
			p.Status.Fallback, p.Status.NextRetry = 1, &soon
			p.Status.Zones = []v1alpha1.ZoneStatus{{Name: "a", Replicas: 2, Available: 1}, {Name: "b"}}
			p.Status.Shortages = []v1alpha1.Shortage{
				{InstanceType: "m6i.large", Zone: "b", Market: v1alpha1.Spot, Message: "InsufficientInstanceCapacity",
					Until: soon},
				{InstanceType: "forgotten"},
			}
			p.Status.LastFailure = &v1alpha1.Failure{Machine: "web-a", Message: "its instance is gone",
				Time: metav1.Now()}
		})
		s.run("explain machineset web", "explain set/web -o yaml", "explain set wbe")
	})
}
