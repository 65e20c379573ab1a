package rules

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const inZoneA, inZoneB, inZoneC = "a.large in us-east-1a", "a.large in us-east-1b", "a.large in us-east-1c"

// spreadOverZones returns a set whose Machines m0, m3 and so on are in the first of three zones.
func spreadOverZones(t *testing.T, size int32, spec policySpec) *fixture {
	spec.Zones = slices.Clone(awsZones)
	f := newFixture(t, 0, spec)
	f.scale(size)
	f.run(f.join)
	f.wait(time.Hour)
	return f
}

func evacuateZoneA(f *fixture) { f.Policy.Spec.Zones[0].Evacuate = true }

func TestEvacuationGoesSurgeFirstAndEndsEven(t *testing.T) {
	canary := rollout("1", "2")
	canary.PauseAfter = 1
	for name, r := range map[string]*v1alpha1.Rollout{"no rollout": nil, "maxUnavailable and a canary": canary} {
		t.Run(name, func(t *testing.T) {
			f := spreadOverZones(t, 6, policySpec{Rollout: r})
			evacuateZoneA(f)
			f.rest()
			f.wantDeleted()
			f.wantCreated(7)
			if s := f.Policy.Status; s.Outdated != 2 || s.Canary != "" || !s.Zones[0].Evacuated ||
				s.Zones[1].Evacuated {
				t.Errorf("the status is %+v", s)
			}
			f.run(f.join)
			f.wantDeleted("m0", "m3")
			f.wantOfferings(map[string]int{inZoneB: 3, inZoneC: 3})
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
			if cause := f.Ledger.Ledger.Claims[0].Cause; cause != disruptionrules.Evacuation {
				t.Errorf("the cause is %s", cause)
			}
		})
	}
}

func TestEvacuatedZoneIsNoLastResort(t *testing.T) {
	f := newFixture(t, 0, policySpec{Zones: slices.Clone(awsZones)}, evacuateZoneA)
	f.scale(1)
	for range 10 {
		f.rest()
		if got := f.offeringOf("m0").String(); got == inZoneA {
			t.Fatalf("the Machine tries %s", got)
		}
		f.refuse("m0", cloud.NoCapacity)
		f.wait(20 * time.Second)
	}
	f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoCapacity, "all that the policy allows")
}

func TestEvacuationMovesWhatHasNoInstanceAndReplacesAnUnansweredLaunch(t *testing.T) {
	f := newFixture(t, 0, policySpec{Zones: slices.Clone(awsZones[:2])}, evacuateZoneA)
	f.scale(2)
	f.add(mapi.NewMachine(f.Set))
	f.record(f.add(mapi.NewMachine(f.Set)), func(r *launchrecord.Record) { r.Stage, r.Number = launchrecord.Open, 1 })
	f.rest()
	f.join("m0")
	f.join("m2")
	f.rest()
	f.wantDeleted("m1")
	f.wantOfferings(map[string]int{inZoneB: 2})
}

func TestEvacuationOfAZoneThatIsDown(t *testing.T) {
	for reason, patience := range map[string]time.Duration{
		conditions.CloudUnreadable: 0, conditions.Terminating: 10 * time.Minute,
	} {
		t.Run(reason, func(t *testing.T) {
			f := spreadOverZones(t, 6, policySpec{})
			for _, name := range []string{"m0", "m3"} {
				f.setNode(name, corev1.NodeReady, corev1.ConditionUnknown)
				f.setCondition(name, conditions.Unknown(conditions.Ready, conditions.CloudUnreadable, ""))
			}
			f.wait(time.Hour)
			evacuateZoneA(f)
			f.rest()
			f.wantDeleted()
			f.join("m6")
			f.pass()
			f.wantDeleted("m0")

			deletionWaits := func(reason string) {
				conditions.Set(&f.Leaving[0].Status.Conditions, conditions.False(conditions.Ready, reason, ""), f.Now)
				f.rest()
			}
			f.wait(patience)
			deletionWaits(conditions.DrainBlocked)
			f.wantCreated(7)
			deletionWaits(reason)
			f.join("m7")
			f.rest()
			f.wantOfferings(map[string]int{inZoneB: 3, inZoneC: 3})
		})
	}
}

func TestEvacuationSkipsAZoneThatTheCloudRefuses(t *testing.T) {
	f := newFixture(t, 1, policySpec{Zones: slices.Clone(awsZones)}, evacuateZoneA)
	f.rest()
	f.fail("m1")
	f.run(f.join)
	f.wantOfferings(map[string]int{inZoneC: 1})
}

func TestEvacuationWithNowhereToGoIsRefused(t *testing.T) {
	evacuated := v1alpha1.Zone{Name: "us-east-1a", Evacuate: true}
	for name, zones := range map[string][]v1alpha1.Zone{
		"every zone":            {evacuated},
		"the other is unusable": {evacuated, {Name: "us-east-1b"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2, policySpec{Zones: zones})
			f.scale(3)
			f.run(f.join)
			f.wantDeleted()
			f.wantOfferings(map[string]int{inZoneA: 3})
			f.wantCondition(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "no zone is evacuated")
		})
	}
}

func TestEvacuatedZoneNeedsNoSubnet(t *testing.T) {
	f := spreadOverZones(t, 3, policySpec{})
	f.Policy.Spec.Zones[1] = v1alpha1.Zone{Name: "us-east-1b", Evacuate: true}
	f.run(f.join)
	f.wantDeleted("m1")
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
}

func TestEvacuationKeepsTheBackOffOfOtherZones(t *testing.T) {
	f := newFixture(t, 0, policySpec{Zones: slices.Clone(awsZones), ReplaceFailed: true})
	f.scale(1)
	for _, name := range []string{"m0", "m1"} {
		f.rest()
		f.fail(name)
	}
	f.rest()
	deleted := slices.Clone(f.deleted)
	f.Policy.Spec.Zones[2].Evacuate = true
	f.rest()
	f.wantDeleted(deleted...)
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonBackingOff, "")
}

func TestScaleDownTakesFromTheEvacuatedZoneFirst(t *testing.T) {
	f := spreadOverZones(t, 5, policySpec{Rollout: &v1alpha1.Rollout{Paused: true}})
	f.Policy.Spec.Zones[2].Evacuate = true
	f.scale(4)
	f.rest()
	f.wantDeleted("m2")
}
