package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// breakages are the ways in which a template's Machines come to nothing.
var breakages = map[string]func(*fixture, string){
	"it fails":       (*fixture).fail,
	"it never joins": func(*fixture, string) {},
	"a quota":        func(f *fixture, name string) { f.refuse(name, cloud.Quota) },
	"no credentials": func(f *fixture, name string) {
		f.setCondition(name, conditions.Unknown(conditions.Ready, conditions.CloudUnreadable, "no such Secret"))
	},
	"no load balancer": func(f *fixture, name string) {
		f.join(name)
		f.setCondition(name, conditions.False(conditions.Ready, conditions.InstanceSyncFailed, "no such balancer"))
	},
	"a label that the Node refuses": func(f *fixture, name string) {
		f.join(name)
		f.setCondition(name, conditions.NotYet(conditions.Ready, conditions.NodeSyncing, "giving it its labels"))
	},
	"a ready Node, and no word from the cloud": func(f *fixture, name string) {
		f.join(name)
		f.setCondition(name, conditions.Unknown(conditions.Ready, conditions.CloudUnreadable, "no such Secret"))
	},
}

// stalledFixture has five Machines that work, and has tried a broken template for a quarter of an hour.
func stalledFixture(t *testing.T, r *v1alpha1.Rollout, breakage func(*fixture, string)) *fixture {
	f := newFixture(t, 5, policySpec{Rollout: r})
	newImage(f)
	f.rest()
	f.Leaving = nil
	f.rest()
	for _, name := range f.starting() {
		breakage(f, name)
	}
	f.rest()
	f.wait(15 * time.Minute)
	f.rest()
	return f
}

func TestEveryLastingCauseStallsARollout(t *testing.T) {
	for name, breakage := range breakages {
		t.Run(name, func(t *testing.T) {
			f := stalledFixture(t, rollout("1", "2"), breakage)
			f.wantDeleted()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "Machine m5")
			if f.Policy.Status.Stuck != 1 {
				t.Errorf("the status is %+v", f.Policy.Status)
			}
			newImage(f)
			f.rest()
			f.wantDeleted("m5")
		})
	}
}

func TestTheAutoscalerGivingUpOnTheSurgeCostsNoHealthyMachine(t *testing.T) {
	for name, breakage := range breakages {
		for surge, want := range map[string]int32{"0": 4, "1": 5, "50%": 5} {
			t.Run(name+"/"+surge, func(t *testing.T) {
				f := stalledFixture(t, rollout(surge, "1"), breakage)
				created := f.created
				for _, m := range append([]Member(nil), f.Members[want:]...) {
					f.annotate(m.Machine.Name, mapi.DeleteAnnotation, "now")
					f.rest()
					f.scale(*f.Set.Spec.Replicas - 1)
					f.rest()
					f.Leaving = nil
					f.rest()
				}
				if f.wantCreated(created); f.Policy.Status.Available != want {
					t.Fatalf("deleted %v", f.deleted)
				}
				f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "muster rollout restart")
				f.Policy.Spec.Rollout.Restart = "now"
				f.run(f.join)
				f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
			})
		}
	}
}

func TestDeletingThePolicyOfAStalledRolloutKeepsWhatWorks(t *testing.T) {
	f := stalledFixture(t, rollout("1", "0"), breakages["a quota"])
	var members []*machinev1.Machine
	for _, m := range f.Members {
		members = append(members, m.Machine)
	}
	if gone := f.stepWithoutPolicy().Delete; len(gone) != 1 ||
		gone[0].Name != "m5" {
		t.Errorf("it deletes %v", gone)
	}
	if HasPolicyAnnotations(members[:5]) || !HasPolicyAnnotations(members) {
		t.Error("only the surge bears the policy's marks")
	}
}

func TestWhatDoesNotStallASoundRollout(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"a slow start that is allowed for": func(f *fixture) {
			f.Policy.Spec.Rollout.ProgressDeadlineSeconds = 1800
			f.wait(20 * time.Minute)
		},
		"a Node that blinks": func(f *fixture) {
			f.Set.Spec.MinReadySeconds = 3600
			f.join("m2")
			f.wait(20 * time.Minute)
			f.setNode("m2", corev1.NodeReady, corev1.ConditionFalse)
		},
		"the failure of an earlier template": func(f *fixture) {
			conditions.Set(&f.Set.Status.Conditions,
				conditions.False(conditions.Ready, conditions.ScalingFailed, "denied"), f.Now)
			f.Set.Generation++
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
			newImage(f)
			f.rest()
			change(f)
			f.rest()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRollingOut, "")
		})
	}
}

func TestAFieldThatIsLeftOutHidesNoStall(t *testing.T) {
	f := stalledFixture(t, rollout("1", "0"), (*fixture).fail)
	f.Policy.Spec.Zones = []v1alpha1.Zone{{Name: "us-east-1b"}}
	f.rest()
	f.wantCondition(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "")
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonRolloutStalled, "")
}

func (f *fixture) warnAll() {
	for _, m := range f.Members {
		f.setNode(m.Machine.Name, conditions.RebalanceRecommended, corev1.ConditionTrue)
	}
}

func TestAWarningToAWholePoolDrainsNothingEarlyAndDoesNotLoop(t *testing.T) {
	f := newFixture(t, 4, policySpec{ReplaceOnRebalance: true}, spot)
	f.warnAll()
	f.rest()
	f.wait(time.Hour)
	f.rest()
	f.wantDeleted()
	for range 5 {
		f.run(func(name string) {
			f.join(name)
			f.setNode(name, conditions.RebalanceRecommended, corev1.ConditionTrue)
		})
		f.wait(time.Hour)
	}
	f.wantDeleted("m0", "m1", "m2", "m3")
	f.wantCreated(8)

	// A warning that comes later is news.
	f.warnAll()
	f.run(f.join)
	f.wantCreated(12)
}

func TestAWarnedMachinesReplacementTriesAnotherSpotPool(t *testing.T) {
	for want, types := range map[string][]string{"spot b.large in us-east-1a": {"b.large"},
		"spot a.large in us-east-1a": nil} {
		f := newFixture(t, 2, policySpec{ReplaceOnRebalance: true,
			Fallback: &v1alpha1.Fallback{InstanceTypes: types, OnDemand: true}}, spot)
		f.warnAll()
		f.run(f.join)
		f.wantOfferings(map[string]int{want: 2})
	}
}
