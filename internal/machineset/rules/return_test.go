package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// fallenBack returns a spot set whose Machines went to on-demand an hour ago, and are due to return.
func fallenBack(t *testing.T, size int32, spec policySpec, prepare ...func(*fixture)) *fixture {
	spec.Fallback = &v1alpha1.Fallback{OnDemand: true, ReturnAfter: "1h"}
	f := newFixture(t, 0, spec, append(prepare, spot)...)
	f.scale(size)
	f.runWithoutSpot()
	f.wait(time.Hour)
	return f
}

func (f *fixture) freezeDeletions(freeze *disruptionrules.Freeze) {
	f.Ledger = disruptionrules.Decode("ns", f.Ledger.WithFreeze(freeze))
}

func TestReturnGoesSurgeFirstWhateverTheBounds(t *testing.T) {
	for name, r := range map[string]*v1alpha1.Rollout{
		"no rollout": nil, "no surge": rollout("0", "2"), "wide bounds": rollout("2", "2"),
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t, 2, policySpec{Rollout: r})
			f.rest()
			f.wantCreated(3)
			f.wantDeleted()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRollingOut, "trial Machine m2, until 2030-")
			f.join("m2")
			f.rest()
			f.wantDeleted("m0")
			f.run(f.join)
			f.wantCreated(4)
			f.wantOfferings(map[string]int{spotInZoneA: 2})
			f.wantAnnotated(TrialAnnotation)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
			if cause := f.Ledger.Ledger.Claims[0].Cause; cause != disruptionrules.Return ||
				f.Policy.Status.Return != nil {
				t.Errorf("the cause is %s, and the status is %+v", cause, f.Policy.Status)
			}
		})
	}
}

func TestReturnWaitsForItsTimeAndSaysWhen(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.wait(-30 * time.Minute)
	f.rest()
	f.wantCreated(1)
	f.wait(f.pass().Requeue)
	f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoShortage, "tried again at "+conditions.Time(f.Now))
	f.rest()
	f.wantCreated(2)
}

func TestFailedTrialCostsOnlyItselfAndCoversTheSet(t *testing.T) {
	for name, outcome := range map[string]func(*fixture){
		"no capacity": func(f *fixture) { f.refuse("m3", cloud.NoCapacity) },
		"no quota":    func(f *fixture) { f.refuse("m3", cloud.Quota) },
		"it fails":    func(f *fixture) { f.fail("m3") },
		"it never joins": func(f *fixture) {
			f.machine("m3").Spec.ProviderID = new("id")
			f.wait(f.pass().Requeue)
		},
		"it is marked": func(f *fixture) { f.annotate("m3", mapi.DeleteAnnotation, "true") },
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t, 3, policySpec{Rollout: rollout("2", "1"), ReplaceFailed: true}, autoscaled("0", "9"))
			f.rest()
			outcome(f)
			for range 3 {
				f.pass()
				conditionFalse := func(kind string) bool { return meta.IsStatusConditionFalse(f.Policy.Status.Conditions, kind) }
				if s := f.Policy.Status; s.Stuck > 0 ||
					slices.ContainsFunc(
						[]string{v1alpha1.UpToDate, v1alpha1.Healthy, v1alpha1.CapacityAvailable},
						conditionFalse,
					) {
					t.Fatalf("the status is %+v", s)
				}
			}
			f.wantDeleted("m3")
			f.wantAnnotated(mapi.NoScaleDownAnnotation)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
			if claim := f.Ledger.Ledger.Claims[0]; claim.Refusal != "" {
				t.Errorf("the claim %+v would hold repairs", claim)
			}

			f.Leaving = nil
			f.wait(time.Hour - time.Second)
			f.rest()
			f.wantCreated(4)
			f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoShortage, "at the last try Machine m3")
			f.wait(f.pass().Requeue)
			f.run(f.join)
			f.wantOfferings(map[string]int{spotInZoneA: 3})
		})
	}
}

func TestTrialThatVanishesUnseenIsNotRepeatedAtOnce(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	if !f.pass().StateChanged {
		t.Error("the try is not stored before its Machine is created")
	}
	f.Members = f.Members[:1]
	f.rest()
	f.wantCreated(2)
	f.wait(f.pass().Requeue)
	f.rest()
	f.wantCreated(3)
}

func TestTrialThatIsKeptForInspectionIsNotRepeatedAtOnce(t *testing.T) {
	f := fallenBack(t, 1, policySpec{KeepFailed: &v1alpha1.KeepFailed{Max: 1, For: "1h"}})
	f.rest()
	f.annotate("m1", mapi.KeptUntilAnnotation, conditions.Time(f.Now.Add(time.Hour)))
	f.rest()
	f.wantCreated(2)
	f.wantDeleted()
}

func TestKnownShortageCountsAsAFailedTry(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.scale(2)
	f.runWithoutSpot()
	f.wantCreated(2)
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
	f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonFallingBack, "for a recent shortage")
}

func TestOneTrialReplacesOneMachineAcrossLostWrites(t *testing.T) {
	f := fallenBack(t, 3, policySpec{})
	f.rest()
	f.join("m3")
	// The status and the claim are stored, and no write to a Machine is.
	plan := Decide(f.Input)
	f.Policy.Status, f.Ledger = plan.Status, storedAfter(f.Ledger, plan.Ledger)
	for range 3 {
		f.pass()
		f.annotate("m3", TrialAnnotation, "true")
	}
	f.wantDeleted("m0")
	f.wantCreated(4)
}

func TestTrialTriesOnlyZonesThatWouldBeBetter(t *testing.T) {
	t.Run("from on-demand", func(t *testing.T) {
		f := fallenBack(t, 1, policySpec{Zones: awsZones})
		home, tried := f.offeringOf("m0").zone, []string{}
		f.run(f.cloudWith(func(o offering) bool {
			tried = append(tried, o.zone)
			return len(tried) == 3
		}, new(0)))
		if got := f.offeringOf("m1"); len(tried) != 3 || tried[0] != home || got.market != v1alpha1.Spot {
			t.Errorf("tried %v from %s, and got %s", tried, home, got)
		}
		f.wantDeleted("m0")
	})
	t.Run("from another type", func(t *testing.T) {
		f := newFixture(t, 0, policySpec{Zones: awsZones, Fallback: orTypes("b.large")})
		f.Policy.Spec.Fallback.ReturnAfter = "1h"
		f.scale(3)
		launch := f.cloudWith(func(o offering) bool { return o.String() != inZoneB }, new(0))
		f.run(launch)
		f.wait(time.Hour)
		f.run(launch)
		f.wantDeleted("m3")
		f.wantOfferings(map[string]int{inZoneA: 1, "b.large in us-east-1b": 1, inZoneC: 1})
	})
}

func TestReturnWaitsForTheGateAndAPause(t *testing.T) {
	for name, c := range map[string]struct {
		hold            func(f *fixture, on bool)
		reason, mention string
	}{
		"a freeze": {func(f *fixture, on bool) {
			f.freezeDeletions(map[bool]*disruptionrules.Freeze{true: {Reason: "an incident"}}[on])
		}, v1alpha1.ReasonRolloutHeld, "an incident"},
		"a protected pod": {func(f *fixture, on bool) {
			f.readPods()
			f.member("m0").Pods.Protection = map[bool]*mapi.Protection{true: {On: "pod job"}}[on]
		}, v1alpha1.ReasonRolloutHeld, "pod job"},
		"a pause": {
			func(f *fixture, on bool) { f.Policy.Spec.Rollout.Paused = on }, v1alpha1.ReasonRolloutPaused, "paused",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t, 1, policySpec{Rollout: rollout("1", "0")})
			holds := func(created int) {
				t.Helper()
				c.hold(f, true)
				f.run(f.join)
				f.wantCreated(created)
				f.wantDeleted()
				f.wantCondition(v1alpha1.UpToDate, c.reason, c.mention)
				c.hold(f, false)
				f.rest()
			}
			holds(1)
			holds(2)
			f.wantDeleted("m0")
		})
	}
}

func TestTrialIsNotCreatedBeforeTheOldMachinesPodsAreRead(t *testing.T) {
	if nodes := Decide(fallenBack(t, 2, policySpec{}).Input).UnreadNodes; len(nodes) == 0 {
		t.Error("the plan asks for no pods")
	}
}

func TestFreezeKeepsAFailedTrialWithoutAFallback(t *testing.T) {
	f := fallenBack(t, 1, policySpec{}, autoscaled("0", "9"))
	f.rest()
	f.freezeDeletions(&disruptionrules.Freeze{})
	f.refuse("m1", cloud.NoCapacity)
	f.rest()
	failed := *f.Policy.Status.Return
	f.wait(time.Minute)
	f.rest()
	if *f.Policy.Status.Return != failed {
		t.Errorf("the failure is recorded again: %+v", f.Policy.Status.Return)
	}
	f.wantOfferings(map[string]int{inZoneA: 1, spotInZoneA: 1})
	f.wantAnnotated(mapi.GiveUpAnnotation)
	f.freezeDeletions(nil)
	f.rest()
	f.wantDeleted("m1")
}

func TestTrialUnderWayWhenTheSetChanges(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*fixture)
		deleted []string
		want    map[string]int
	}{
		"a scale-up":      {func(f *fixture) { f.scale(2) }, nil, map[string]int{inZoneA: 2}},
		"a scale to zero": {func(f *fixture) { f.scale(0) }, []string{"m0", "m1"}, nil},
		"no returnAfter": {
			func(f *fixture) { f.Policy.Spec.Fallback.ReturnAfter = "" }, []string{"m1"}, map[string]int{inZoneA: 1},
		},
		"a new template": {newImage, []string{"m1", "m0"}, map[string]int{inZoneA: 1}},
		"a mark": {
			func(f *fixture) { f.annotate("m0", mapi.ReplaceAnnotation, "") }, []string{"m0"}, map[string]int{inZoneA: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t, 1, policySpec{Rollout: rollout("1", "0")})
			f.rest()
			c.change(f)
			f.runWithoutSpot()
			f.wantDeleted(c.deleted...)
			f.wantOfferings(c.want)
			f.wantAnnotated(TrialAnnotation)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
		})
	}
}

func TestRolloutComesBeforeAReturn(t *testing.T) {
	f := fallenBack(t, 2, policySpec{})
	f.annotate("m1", mapi.ReplaceAnnotation, "")
	f.rest()
	f.wantAnnotated(TrialAnnotation)
	f.run(f.join)
	f.wantDeleted("m1", "m0")
}

func TestAutoscalerMayNotScaleDownDuringAReturn(t *testing.T) {
	f := fallenBack(t, 1, policySpec{Rollout: rollout("0", "1")}, autoscaled("0", "9"))
	f.rest()
	f.machine("m1").Spec.ProviderID = new("id")
	f.rest()
	f.wantAnnotated(mapi.NoScaleDownAnnotation, "m0", "m1")
	f.join("m1")
	f.rest()
	f.wantAnnotated(mapi.NoScaleDownAnnotation, "m1")
	f.run(f.join)
	f.wantAnnotated(mapi.NoScaleDownAnnotation)
}

func TestShortReturnAfterIsRaised(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.Policy.Spec.Fallback.ReturnAfter = "0s"
	f.runWithoutSpot()
	f.wait(4 * time.Minute)
	f.runWithoutSpot()
	f.wantCreated(2)
	f.wantCondition(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "returnAfter: must be at least 5m")
}

func TestMachineThatTheTemplateNowAsksForDoesNotReturn(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.edit(`"spotMarketOptions":{},`, "")
	f.rest()
	f.wantCreated(1)
}

func TestTrialThatIsHandedToClusterAPIMakesNoSurplus(t *testing.T) {
	handOver := func(f *fixture) {
		m := f.machine("m2")
		m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		m.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
	}
	t.Run("it works", func(t *testing.T) {
		f := fallenBack(t, 2, policySpec{})
		f.rest()
		f.join("m2")
		handOver(f)
		f.freeze(incident)
		f.rest()
		f.wantDeleted()
		f.freeze(nil)
		f.run(f.join)
		f.wantDeleted("m0", "m1")
		f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")

		// Muster cannot take the annotation off, which must not keep the set from shrinking.
		f.scale(1)
		f.run(f.join)
		f.wantOfferings(map[string]int{spotInZoneA: 1})
	})
	t.Run("it is refused", func(t *testing.T) {
		f := fallenBack(t, 2, policySpec{Zones: awsZones})
		f.rest()
		f.refuse("m2", cloud.NoCapacity)
		handOver(f)
		if step := f.pass().Step; !step.Idle() {
			t.Errorf("the step is %+v", step)
		}
	})
}

func TestTrialThatJoinsAndIsNeverReadyFailsAtItsDeadline(t *testing.T) {
	f := fallenBack(t, 1, policySpec{})
	f.rest()
	f.join("m1")
	unknown := conditions.NotYet(conditions.Ready, conditions.CloudUnreadable, "no answer")
	unknown.Status = corev1.ConditionUnknown
	f.setCondition("m1", unknown)
	f.rest()
	f.wantDeleted()
	f.wait(10 * time.Minute)
	f.rest()
	f.wantDeleted("m1")
}
