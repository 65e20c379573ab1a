package rules

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (f *fixture) freeze(freeze *disruptionrules.Freeze) {
	f.Ledger = disruptionrules.Decode("ns", f.Ledger.WithFreeze(freeze))
}

var incident = &disruptionrules.Freeze{Reason: "incident"}

func TestNoSurgeStandsIdleUntilAWindow(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	f.Budgets.Items = []*v1alpha1.MachineDisruptionBudget{{Spec: v1alpha1.MachineDisruptionBudgetSpec{
		Windows: []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}},
	}}}
	newImage(f)
	f.run(f.join)
	f.wantCreated(3)
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "until 2030-01-02T02:00:00Z")

	// A scale-down is not taken for the surge.
	f.scale(2)
	f.run(f.join)
	f.wantDeleted("m0")

	f.wait(2 * time.Hour)
	f.run(f.join)
	f.wantDeleted("m0", "m1", "m2")
}

func TestRolloutGoesOnPastAProtectedMachine(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	f.member("m0").Pods = disruptionrules.Pods{Read: true, Protection: &mapi.Protection{On: "pod ml/train"}}
	newImage(f)
	f.run(f.join)
	f.wantDeleted("m1", "m2")
	f.wantCreated(5)
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "m0 is due for replacement, and stays because pod")

	f.member("m0").Pods.Protection = nil
	f.run(f.join)
	f.wantDeleted("m1", "m2", "m0")
}

func TestPlanAsksForThePodsThatItReliesOn(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	wantUnread := func(want ...string) {
		t.Helper()
		if got := Decide(f.Input).UnreadNodes; !slices.Equal(got, want) {
			t.Fatalf("it asks for the pods of %v, want %v", got, want)
		}
	}
	wantUnread()
	newImage(f)
	wantUnread("m0")
	f.rest()
	f.join("m3")
	wantUnread("m0")
	f.member("m0").Pods = disruptionrules.Pods{Read: true, Workload: true}
	wantUnread()
	f.member("m0").Pods.Protection = &mapi.Protection{}
	wantUnread("m1", "m2", "m3")
}

func TestRolloutPrefersMachinesThatCanDrainAndStallsOnOneThatCannot(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
	f.member("m0").Pods = disruptionrules.Pods{Read: true, Unevictable: "pod db/0"}
	newImage(f)
	f.rest()
	f.join("m2")
	f.rest()
	f.wantDeleted("m1")

	blocked := conditions.False(conditions.Ready, conditions.DrainBlocked, "budget db allows no eviction")
	conditions.Set(&f.Leaving[0].Status.Conditions, blocked, f.Now)
	if plan := f.pass(); plan.Requeue != 10*time.Minute {
		t.Errorf("the next pass is in %s", plan.Requeue)
	}
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRollingOut, "budget db")
	f.wait(10 * time.Minute)
	f.rest()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "budget db")
}

func TestScaleDownTakesAProtectedMachineLast(t *testing.T) {
	inEveryWay(t, 3, func(_ *testing.T, r removal) {
		r.member("m1").Node.Annotations = map[string]string{mapi.DoNotDisruptAnnotation: "job"}
		r.scale(1)
		r.step()
		r.wantLeft("m1")
	})
}

func TestFreezeKeepsASurgeFromGoingAsSurplus(t *testing.T) {
	for name, unsettle := range map[string]func(*fixture){
		"the mark is lifted": func(f *fixture) { delete(f.machine("m0").Annotations, mapi.ReplaceAnnotation) },
		"the deletion fails": func(f *fixture) { f.Policy.Status = Decide(f.Input).Status },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2, policySpec{})
			f.annotate("m0", mapi.ReplaceAnnotation, "noisy")
			f.rest()
			f.join("m2")
			unsettle(f)
			f.freeze(incident)
			f.rest()
			f.wantDeleted()
			if holds := f.pass().Holds; len(holds) != 1 || holds[0].Reason != conditions.Frozen {
				t.Fatalf("the holds are %v", holds)
			}
			f.freeze(nil)
			f.run(f.join)
			f.wantDeleted("m0")
		})
	}
}

func TestLaunchesGoOnInAFreeze(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "1"), ReplaceFailed: true})
	f.freeze(incident)
	f.fail("m0")
	newImage(f)
	f.scale(3)
	f.run(f.join)
	f.wantCreated(3)
	f.wantDeleted()
}

func TestMarkedMachineGoesSurgeFirstAndTakesNoOtherWithIt(t *testing.T) {
	for name, spec := range map[string]policySpec{"without a rollout": {}, "with one": {Rollout: rollout("1", "2")}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3, spec)
			if spec.Rollout == nil {
				newImage(f)
			}
			// The template's copy of the mark must not make each replacement due in turn.
			f.template().Annotations = map[string]string{mapi.ReplaceAnnotation: "copied"}
			f.annotate("m1", mapi.ReplaceAnnotation, "bad disk")
			f.rest()
			f.wantDeleted()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRollingOut, "")
			f.run(f.join)
			f.wantDeleted("m1")
			f.wantCreated(4)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
		})
	}
}

func TestMachinesBornTogetherExpireApartAndInTime(t *testing.T) {
	f := newFixture(t, 30, policySpec{Rollout: &v1alpha1.Rollout{MaxAge: "30d"}})
	born := f.machine("m29").CreationTimestamp.Time
	byDay := map[int]int{}
	for len(f.deleted) < 30 {
		f.wait(f.pass().Requeue)
		before := len(f.deleted)
		f.run(f.join)
		byDay[int(f.Now.Sub(born)/(24*time.Hour))] += len(f.deleted) - before
	}
	for day, n := range byDay {
		if day < 23 || day > 29 || n > 10 {
			t.Errorf("%d Machines went on day %d", n, day)
		}
	}
	f.wantCreated(60)
}

func TestMaxAgeThatWouldNeverEndIsRefused(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: &v1alpha1.Rollout{MaxAge: "5m"}})
	f.rest()
	f.wantCreated(2)
	f.wantCondition(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "maxAge: must be at least 20m")
}

func TestCanaryPausesEachRevision(t *testing.T) {
	for _, bounds := range [][2]string{{"1", "0"}, {"50%", "0"}, {"0", "3"}, {"3", "3"}} {
		t.Run(bounds[0]+" "+bounds[1], func(t *testing.T) {
			f := newFixture(t, 6, policySpec{Rollout: rollout(bounds[0], bounds[1])})
			f.Policy.Spec.Rollout.PauseAfter = 2
			for round := range 2 {
				newImage(f)
				f.run(f.join)
				f.wantCreated(6*round + 8)
				f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutPaused, "muster rollout resume")
				if len(f.Members) != 6 {
					t.Fatalf("it pauses with %d Machines", len(f.Members))
				}
				f.Policy.Annotations = map[string]string{PromotedAnnotation: f.Policy.Status.Canary}
				f.run(f.join)
				f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonComplete, "")
			}
		})
	}
}

func TestPuttingTheTemplateBackUndoesACanary(t *testing.T) {
	f := newFixture(t, 4, policySpec{Rollout: &v1alpha1.Rollout{PauseAfter: 2}})
	before := f.template().DeepCopy()
	newImage(f)
	f.run(f.join)
	*f.template() = *before
	f.run(f.join)
	f.wantDeleted("m0", "m1", "m4", "m5")
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonComplete, "")
}

func TestRebalanceGoesOnPastAProtectedMachine(t *testing.T) {
	f := newFixture(t, 2, policySpec{ReplaceOnRebalance: true}, spot)
	f.annotate("m0", mapi.DoNotDisruptAnnotation, "job")
	f.setNode("m0", conditions.RebalanceRecommended, corev1.ConditionTrue)
	f.setNode("m1", conditions.RebalanceRecommended, corev1.ConditionTrue)
	f.run(f.join)
	f.wantDeleted("m1")
}

func TestFinishedCanaryIsReportedWhateverElseWouldHoldTheRest(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: &v1alpha1.Rollout{PauseAfter: 1}})
	newImage(f)
	f.run(f.join)
	f.freeze(incident)
	f.rest()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutPaused, "pauseAfter")
}

func TestStatusNamesTheRuleThatHoldsARollout(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
	newImage(f)
	for _, step := range []struct {
		freeze *disruptionrules.Freeze
		want   string
	}{{incident, conditions.Frozen}, {nil, ""}} {
		f.freeze(step.freeze)
		f.run(f.join)
		if got := f.Policy.Status.HeldBy; got != step.want {
			t.Errorf("the rollout is held by %q, want %q", got, step.want)
		}
	}
}

func TestRolloutsOrderDoesNotDependOnWhosePodsWereRead(t *testing.T) {
	for _, read := range []string{"m0", "m1", "m2"} {
		f := newFixture(t, 3, policySpec{Rollout: rollout("0", "1")}, func(f *fixture) { f.Set.Spec.DeletePolicy = "" })
		f.member(read).Pods.Read = true
		newImage(f)
		f.rest()
		f.wantDeleted("m2")
	}
}

func TestProtectedMachineHidesNoOtherHold(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	f.annotate("m0", mapi.DoNotDisruptAnnotation, "job")
	f.Budgets.Items = []*v1alpha1.MachineDisruptionBudget{{Spec: v1alpha1.MachineDisruptionBudgetSpec{
		Windows: []v1alpha1.Window{{Schedule: "soon", Duration: "1h"}},
	}}}
	newImage(f)
	f.rest()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "is invalid")
}
