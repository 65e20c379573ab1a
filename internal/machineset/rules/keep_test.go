package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func keepOne() *v1alpha1.KeepFailed { return &v1alpha1.KeepFailed{Max: 1, For: "1h"} }

// launchWithoutNode gives the Machines an instance, and lets the progress deadline pass.
func (f *fixture) launchWithoutNode(names ...string) {
	for _, name := range names {
		f.machine(name).Spec.ProviderID = new("id:" + name)
		f.setCondition(name, conditions.NotYet(conditions.Ready, conditions.WaitingForNode, "it has no Node"))
	}
	f.rest()
	f.wait(healthrules.DefaultStartupTimeout)
}

// withKeptMachine returns a set of two in which m0 works, a health check has just kept m1, and m2 is starting.
func withKeptMachine(t *testing.T) *fixture {
	f := newFixture(t, 1, policySpec{KeepFailed: keepOne()})
	f.readPods()
	f.scale(2)
	f.rest()
	f.launchWithoutNode("m1")
	f.wantAnnotated(mapi.KeepForAnnotation, "m1")
	mapi.Keep(f.machine("m1"), f.Now.Add(time.Hour))
	f.rest()
	f.wantCreated(3)
	return f
}

func TestAKeptMachineIsReplacedAndGoesAtItsEnd(t *testing.T) {
	f := withKeptMachine(t)
	f.join("m2")
	plan, until := f.pass(), f.Now.Add(time.Hour)
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
	f.wantCondition(
		v1alpha1.Healthy,
		v1alpha1.ReasonKeeping,
		"m1: it is kept for inspection until "+conditions.Time(until),
	)
	if s := plan.Status; s.Replicas != 2 || s.Stuck != 0 || len(s.Kept) != 1 || !s.Kept[0].Until.Time.Equal(until) {
		t.Errorf("the policy's status is %+v", s)
	}
	status, _ := Status(f.Set, StatusInput{Members: f.Members}, f.Now)
	if ready := conditions.Get(status.Conditions, conditions.Ready); status.Replicas != 2 ||
		ready.Status != corev1.ConditionTrue {
		t.Errorf("the set's status is %+v", status)
	}
	f.wait(plan.Requeue)
	f.rest()
	f.wantDeleted("m1")
	f.wantCreated(3)
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonNoFailures, "")
}

func TestPlacesGoToTheOldestMachinesThatHaveNotJoined(t *testing.T) {
	f := newFixture(t, 0, policySpec{KeepFailed: &v1alpha1.KeepFailed{Max: 2, For: "2d"}})
	f.scale(4)
	f.rest()
	f.wantAnnotated(mapi.KeepForAnnotation)
	f.launchWithoutNode("m0", "m1", "m2", "m3")
	f.wantAnnotated(mapi.KeepForAnnotation, "m0", "m1")

	f.join("m0")
	f.pass()
	f.wantAnnotated(mapi.KeepForAnnotation, "m1")
	mapi.Keep(f.machine("m1"), f.Now.Add(time.Hour))
	f.rest()
	f.wantAnnotated(mapi.KeepForAnnotation, "m2")

	f.Policy.Spec.KeepFailed.Max = 1
	f.rest()
	f.wantAnnotated(mapi.KeepForAnnotation)
	f.wantDeleted()
}

func TestWhatEndsAnInspectionEarly(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"the field is removed":   func(f *fixture) { f.Policy.Spec.KeepFailed = nil },
		"the instance is lost":   func(f *fixture) { f.fail("m1") },
		"the set is scaled to 0": func(f *fixture) { f.scale(0) },
		"the autoscaler comes": func(f *fixture) {
			f.Set.Annotations = map[string]string{mapi.AutoscalerMaxAnnotation: "5"}
		},
	} {
		f := withKeptMachine(t)
		change(f)
		if f.rest(); !slices.Contains(f.deleted, "m1") || f.created != 3 {
			t.Errorf("%s: %v are deleted, of %d", name, f.deleted, f.created)
		}
	}
}

func TestWithoutItsPolicyAKeptMachineIsASurplus(t *testing.T) {
	f := withKeptMachine(t)
	f.join("m2")
	if step := f.stepWithoutPolicy(); len(step.Delete) != 1 || step.Delete[0].Name != "m1" {
		t.Errorf("the step is %+v", step)
	}
	f.scale(3)
	if patch := f.stepWithoutPolicy().Patch; len(patch) != 1 || mapi.IsKept(patch[0].To) {
		t.Errorf("the patches are %+v", patch)
	}
}

func TestTheGateHoldsTheEndOfAnInspection(t *testing.T) {
	f := withKeptMachine(t)
	f.join("m2")
	f.wait(time.Hour)
	f.Ledger = disruptionrules.Decode("ns", f.Ledger.WithFreeze(&disruptionrules.Freeze{Reason: "storm"}))
	f.rest()
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonHeld, "storm")
	f.Ledger = disruptionrules.Decode("ns", f.Ledger.WithFreeze(nil))
	f.annotate("m1", mapi.DoNotDisruptAnnotation, "still looking")
	f.rest()
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonHeld, "still looking")
	f.wantDeleted()
}

func TestAnEndThatIsNoTimeStartsTheInspectionAgain(t *testing.T) {
	f := withKeptMachine(t)
	f.wait(time.Minute)
	f.annotate("m1", mapi.KeptUntilAnnotation, "tomorrow")
	f.rest()
	if until := mapi.KeptUntil(f.machine("m1")); !until.Equal(f.Now.Add(time.Hour)) {
		t.Errorf("it is kept until %s", until)
	}
}

func TestAKeptMachineThatJoinsLateTakesThePlaceOfOneThatHasNot(t *testing.T) {
	f := withKeptMachine(t)
	f.join("m1")
	f.rest()
	f.wantDeleted("m2")
	f.wantAnnotated(mapi.KeptUntilAnnotation)
	f.wantCreated(3)
}

func TestAKeptMachineThatJoinsAfterItsReplacementGoesAsPlannedWork(t *testing.T) {
	f := withKeptMachine(t)
	f.join("m2")
	f.join("m1")
	f.rest()
	f.wantDeleted()
	f.wait(time.Hour)
	f.setNode("m2", corev1.NodeReady, corev1.ConditionUnknown)
	f.rest()
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonKeeping, "short of other Machines")
	f.setNode("m2", corev1.NodeReady, corev1.ConditionTrue)
	if unread := Decide(f.Input).UnreadNodes; !slices.Contains(unread, "m1") {
		t.Errorf("the plan asks for the pods of %v", unread)
	}
	f.member("m1").Pods = disruptionrules.Pods{Read: true, Protection: &mapi.Protection{On: "pod ns/job"}}
	f.rest()
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonHeld, "pod ns/job")
	f.member("m1").Pods.Protection = nil
	f.rest()
	f.wantDeleted("m1")
}

func TestACorrectedRolloutKeepsTheFailedMachineAndGoesOn(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0"), KeepFailed: keepOne()})
	newImage(f)
	f.rest()
	f.launchWithoutNode("m2")
	f.rest()
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "m2")

	newImage(f)
	if step := f.pass().Step; len(step.Create)+len(step.Replace)+len(step.Delete) > 0 {
		t.Errorf("the step does not wait for its patch: %+v", step)
	}
	f.rest()
	f.wantAnnotated(mapi.KeptUntilAnnotation, "m2")
	for _, name := range []string{"m3", "m4"} {
		f.join(name)
		f.rest()
		f.Leaving = nil
		f.rest()
	}
	f.wantDeleted("m0", "m1")
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonComplete, "")
}

func TestKeepingIsARoundOfReplaceFailed(t *testing.T) {
	f := newFixture(t, 0, policySpec{ReplaceFailed: true, KeepFailed: keepOne()})
	failWithInstance := func(name string) {
		f.fail(name)
		f.machine(name).Spec.ProviderID = new("id:" + name)
		f.setCondition(name, conditions.False(conditions.Ready, conditions.InstanceReappeared, "it is back"))
		f.rest()
	}
	f.scale(1)
	f.rest()
	failWithInstance("m0")
	f.wantAnnotated(mapi.KeptUntilAnnotation, "m0")
	failWithInstance("m1")
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonBackingOff, "m1")
	f.wait(time.Minute)
	f.rest()
	f.wantDeleted("m1")
}

func TestTheReplacementOfAKeptMachineAvoidsItsZone(t *testing.T) {
	f := newFixture(t, 0, policySpec{Zones: awsZones[:2], KeepFailed: keepOne()})
	f.scale(1)
	f.rest()
	f.launchWithoutNode("m0")
	mapi.Keep(f.machine("m0"), f.Now.Add(time.Hour))
	if f.rest(); f.offeringOf("m1").zone == f.offeringOf("m0").zone {
		t.Errorf("both are in %s", f.offeringOf("m0").zone)
	}
}

func TestAKeepFailedThatCannotActSaysSo(t *testing.T) {
	f := newFixture(t, 1, policySpec{KeepFailed: keepOne()})
	check := &machinev1.MachineHealthCheck{}
	accepted := func(reason, mention string) {
		t.Helper()
		f.pass()
		f.wantCondition(v1alpha1.Accepted, reason, mention)
	}
	accepted(v1alpha1.ReasonInForce, "nothing comes of keepFailed")
	f.Checks, check.Spec.NodeStartupTimeout = []healthrules.Check{{MachineHealthCheck: check}}, &metav1.Duration{}
	f.Policy.Spec.Rollout = rollout("1", "0")
	accepted(v1alpha1.ReasonInForce, "keeps only the Machines that the policy itself would replace")
	check.Spec.NodeStartupTimeout = nil
	if c := f.pass().Status.Conditions[1]; c.Type != v1alpha1.Accepted || c.Message != "" {
		t.Errorf("with a check it says %+v", c)
	}
	f.Set.Annotations = map[string]string{mapi.AutoscalerMaxAnnotation: "5"}
	accepted(v1alpha1.ReasonUnsupported, "the cluster autoscaler manages the set")
	f.Policy.Spec.KeepFailed.For = "0s"
	accepted(v1alpha1.ReasonUnsupported, "must be longer than zero")
}
