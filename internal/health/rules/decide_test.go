package rules

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/internal/mapi/conditions"
)

func TestWhichMachinesAreRemediated(t *testing.T) {
	const tooMany = machinev1.TooManyUnhealthyReason
	limit := func(f *fixture, to string) { f.check.Spec.MaxUnhealthy = new(intstr.Parse(to)) }
	for _, c := range []struct {
		name    string
		arrange func(*fixture)
		// deleted, wait and healthy are those of the first pass over ten Machines.
		deleted, wait string
		healthy       int
	}{
		{"all is well", func(*fixture) {}, "", "", 10},
		{"a condition within its timeout", func(f *fixture) { f.setReady(0, corev1.ConditionUnknown, 299*time.Second) }, "", "", 9},
		{"a condition at its timeout", func(f *fixture) { f.setReady(0, corev1.ConditionUnknown, 300*time.Second) }, "m0", "", 9},
		{"a status that is not listed", func(f *fixture) { f.setReady(0, corev1.ConditionFalse, time.Hour) }, "", "", 10},
		{"a failed Machine", func(f *fixture) { f.fail(3) }, "m3", "", 9},
		{"a missing Node", func(f *fixture) { f.Nodes = f.Nodes[1:] }, "m0", "", 9},
		{"a Node that registered again", func(f *fixture) { f.Nodes[0].UID = "new" }, "", "", 10},
		{"another instance's Node of the same name", func(f *fixture) { f.Nodes[0].UID, f.Nodes[0].Spec.ProviderID = "new", "other" }, "m0", "", 9},
		{"a Node that is not linked yet", func(f *fixture) { f.Machines[0].Status.NodeRef = nil }, "", "", 10},
		{"a deleted Machine", func(f *fixture) { f.silenceNodes(1); f.Machines[0].DeletionTimestamp = &metav1.Time{} }, "", "", 9},
		{"an unselected Machine", func(f *fixture) {
			f.silenceNodes(1)
			f.Machines[1].Labels["a"], f.check.Spec.Selector.MatchLabels = "b", map[string]string{"a": "b"}
		}, "", "", 1},

		{"a Machine that is starting", func(f *fixture) { f.unjoined(9 * time.Minute) }, "", "", 10},
		{"a late Machine whose status has just changed", func(f *fixture) {
			m := f.unjoined(10 * time.Minute)
			f.setReadyReason(m, conditions.WaitingForNode)
			m.Status.LastUpdated = new(metav1.NewTime(f.Now))
		}, "m10", "", 10},
		{"no startup timeout", func(f *fixture) { f.unjoined(time.Hour); f.check.Spec.NodeStartupTimeout = &metav1.Duration{} }, "", "", 10},
		{"a late Machine that was just handed to Muster", func(f *fixture) {
			conditions.Set(&f.unjoined(time.Hour).Status.Conditions, conditions.NotYet(conditions.Paused, "", ""), f.Now)
		}, "", "", 10},
		{"a late Machine after a restart", func(f *fixture) { f.unjoined(time.Hour); f.Started = f.Now }, "", conditions.ControllerStarting, 10},
		{"a late Machine in an unreadable cloud", func(f *fixture) { f.setReadyReason(f.unjoined(time.Hour), conditions.CloudUnreadable) }, "", conditions.CloudUnreadable, 10},

		{"no owner", func(f *fixture) { f.fail(0); f.Machines[0].OwnerReferences = nil }, "", conditions.NoController, 9},
		{"Cluster API's", func(f *fixture) { f.fail(0); f.Machines[0].Spec.AuthoritativeAPI = "ClusterAPI" }, "", conditions.NotAuthoritative, 9},
		{"migrating", func(f *fixture) { f.silenceNodes(1); f.Machines[0].Status.AuthoritativeAPI = "Migrating" }, "", conditions.NotAuthoritative, 9},

		{"at a count", func(f *fixture) { f.silenceNodes(2); limit(f, "2") }, "m0 m1", "", 8},
		{"over a count", func(f *fixture) { f.silenceNodes(2); limit(f, "1") }, "", tooMany, 8},
		{"at a quoted count", func(f *fixture) { f.silenceNodes(1); f.check.Spec.MaxUnhealthy = new(intstr.FromString("1")) }, "m0", "", 9},
		{"a count of zero", func(f *fixture) { f.fail(0); limit(f, "0") }, "", tooMany, 9},
		{"at a percentage", func(f *fixture) { f.silenceNodes(2); limit(f, "20%") }, "m0 m1", "", 8},
		{"a percentage rounds down", func(f *fixture) { f.silenceNodes(2); limit(f, "19%") }, "", tooMany, 8},
		{"a starting Machine counts", func(f *fixture) { f.silenceNodes(1); f.unjoined(0); limit(f, "1") }, "", tooMany, 9},

		{"two checks give one remedy", func(f *fixture) { f.silenceNodes(1); f.addCheck("also", 0) }, "m0", "", 9},
		{"two checks share one burst", func(f *fixture) { f.silenceNodes(4); f.addCheck("also", 0) }, "m0 m1", conditions.BrakeEngaged, 6},
		{"a lax check is no way round a strict one", func(f *fixture) { f.silenceNodes(2); limit(f, "1"); f.addCheck("also", 0) }, "", tooMany, 8},
		{"a strict check does not keep a lost Machine", func(f *fixture) { f.silenceNodes(2); limit(f, "1"); f.addSpotCheck(); f.giveNotice(5) }, "m5", tooMany, 8},

		{"a stopped spot instance without a notice", func(f *fixture) { f.addSpotCheck(); f.reclaim(4) }, "m4", "", 10},
		{"a stopped spot instance and no check for notices", func(f *fixture) { f.reclaim(4) }, "", "", 10},
		{"a stopped ordinary instance", func(f *fixture) { f.addSpotCheck(); f.setReadyReason(f.Machines[4], conditions.InstanceStopped) }, "", "", 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, 10)
			c.arrange(f)
			f.pass()
			got, healthy := strings.Join(f.deleted, " "), *f.check.Status.CurrentHealthy
			if got != c.deleted || healthy != c.healthy {
				t.Errorf("remediated %q with %d healthy, want %q with %d", got, healthy, c.deleted, c.healthy)
			}
			f.wantCondition(f.check.Status.Conditions, conditions.RemediationHeld, c.wait, "")
		})
	}
}

func TestShortCircuitIsReportedOnceAndNeedsNoTimer(t *testing.T) {
	f := newFixture(t, 10)
	f.check.Spec.MaxUnhealthy = new(intstr.FromInt32(3))
	f.setReady(0, corev1.ConditionUnknown, 0)
	if plan, _ := f.pass(); f.check.Status.RemediationsAllowed != 2 || *f.check.Status.ExpectedMachines != 10 ||
		plan.Requeue != 5*time.Minute {
		t.Errorf("got %+v and a requeue in %s", f.check.Status, plan.Requeue)
	}
	f.silenceNodes(4)
	f.pass()
	f.wantAllowed(machinev1.TooManyUnhealthyReason, "4 of the 10")
	f.Now = f.Now.Add(time.Minute)
	if plan, wrote := f.pass(); wrote || plan.Requeue != 0 || !plan.Reports[0].ShortCircuit ||
		f.check.Status.RemediationsAllowed != 0 {
		t.Errorf("a second pass gave %+v", plan)
	}
}

func TestPausedCheckNeitherActsNorReports(t *testing.T) {
	f := newFixture(t, 3)
	f.run(0)
	f.check.Annotations[PausedAnnotation] = ""
	f.silenceNodes(1)
	f.wantAtRest()
	delete(f.check.Annotations, PausedAnnotation)
	f.run(0)
	f.wantDeleted(1)
}

func TestUpdatingNodeGetsABoundedGrace(t *testing.T) {
	const prefix = "machineconfiguration.openshift.io/"
	for name, c := range map[string]struct {
		annotations map[string]string
		updating    bool
	}{
		"at work":      {map[string]string{prefix + "state": "Working"}, true},
		"a new config": {map[string]string{prefix + "currentConfig": "a", prefix + "desiredConfig": "b"}, true},
		"a new image":  {map[string]string{prefix + "desiredImage": "b"}, true},
		"done":         {map[string]string{prefix + "state": "Done", prefix + "currentConfig": "b", prefix + "desiredConfig": "b"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3)
			f.Nodes[0].Annotations = c.annotations
			f.setReady(0, corev1.ConditionUnknown, 0)
			if f.run(8 * time.Minute); c.updating {
				f.wantDeleted(0)
				f.wantCondition(
					f.check.Status.Conditions,
					conditions.RemediationHeld,
					conditions.NodeUpdating,
					"until 2030-01-02T00:25:00Z",
				)
				f.run(17 * time.Minute)
			}
			f.wantDeleted(1)
		})
	}
}

func TestBadCheckSaysWhyAndHindersNoOther(t *testing.T) {
	template := func(ref corev1.ObjectReference) func(*Check) {
		return func(c *Check) { c.Spec.RemediationTemplate = &ref }
	}
	for _, c := range []struct {
		mention string
		spoil   func(*Check)
	}{
		{"spec.selector", func(c *Check) {
			c.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}
		}},
		{"spec.maxUnhealthy", func(c *Check) { c.Spec.MaxUnhealthy = new(intstr.FromInt32(-1)) }},
		{"spec.maxUnhealthy", func(c *Check) { c.Spec.MaxUnhealthy = new(intstr.FromString("many")) }},
		{"spec.nodeStartupTimeout", func(c *Check) { c.Spec.NodeStartupTimeout = &metav1.Duration{Duration: -1} }},
		{"spec.remediationTemplate.kind", template(corev1.ObjectReference{APIVersion: "a/v1", Kind: "Reboot", Name: "a"})},
		{"needs an apiVersion", template(corev1.ObjectReference{Kind: "RebootTemplate", Name: "a"})},
		{"unknown unit", func(c *Check) { c.Malformed = errors.New("unknown unit") }},
	} {
		t.Run(c.mention, func(t *testing.T) {
			f := newFixture(t, 3)
			c.spoil(&f.Checks[0])
			f.silenceNodes(1)
			f.run(0)
			f.wantDeleted(0)
			f.wantAllowed(conditions.InvalidSpec, c.mention)
			f.addCheck("good", 0)
			f.run(0)
			f.wantDeleted(1)
		})
	}
}

func TestFieldsWithoutEffectAreReported(t *testing.T) {
	f := newFixture(t, 1)
	f.check.Annotations[StrategyAnnotation], f.check.Spec.UnhealthyConditions[0].Status = "reboot", "unknown"
	f.pass()
	f.wantCondition(f.check.Status.Conditions, conditions.SpecHonoured, "FieldsIgnored", `"reboot"`)
	f.wantCondition(
		f.check.Status.Conditions,
		conditions.SpecHonoured,
		"FieldsIgnored",
		"unhealthyConditions[0].status",
	)
}

func TestReplacementsThatNeverJoinBackOffUntilTheTemplateIsFixed(t *testing.T) {
	f := newFixture(t, 0)
	f.set.Spec.Replicas = new(int32(3))
	for range 3 {
		f.setReadyReason(f.unjoined(0), conditions.WaitingForNode)
	}
	f.run(10 * time.Minute)
	f.wantDeleted(3)
	f.wantCondition(
		f.set.Status.Conditions,
		conditions.ReplacementsHealthy,
		conditions.BackingOff,
		"no Node joined within 10m0s: because of WaitingForNode",
	)

	f.run(5 * time.Hour)
	var delays []int
	for n := 3; n < len(f.deletedAt); n += 3 {
		delays = append(delays, int(f.deletedAt[n].Sub(f.deletedAt[n-3]).Minutes())-10)
	}
	if want := []int{1, 2, 4, 8, 16, 32, 60, 60}; !slices.Equal(delays, want) {
		t.Errorf("the delays were %v minutes, want %v", delays, want)
	}
	f.wantCondition(f.check.Status.Conditions, conditions.RemediationHeld, conditions.BackingOff, "and 2 more")

	f.deleted, f.neverJoin, f.set.Spec.Template.Annotations = nil, false, map[string]string{"fixed": ""}
	f.run(0)
	f.wantDeleted(3)
	f.wantCondition(f.set.Status.Conditions, conditions.ReplacementsHealthy, "", "")
	f.wantAtRest()
}

func TestWhatCountsTowardsABackoff(t *testing.T) {
	for name, c := range map[string]struct {
		// afflict makes the only Machine, whose Node is the nth, fail.
		afflict  func(f *fixture, n int)
		backsOff bool
	}{
		"a refused launch":        {func(f *fixture, _ int) { f.fail(0); f.Machines[0].Status.NodeRef, f.Nodes = nil, nil }, true},
		"a Node that never works": {func(f *fixture, n int) { f.setReady(n, corev1.ConditionUnknown, 0) }, true},
		"a Node that worked first": {func(f *fixture, n int) {
			f.run(time.Second)
			f.setReady(n, corev1.ConditionUnknown, 0)
		}, false},
		"a reclaimed instance": {func(f *fixture, n int) { f.giveNotice(n) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.Config.Brake.Enabled, f.check.Spec.UnhealthyConditions[0].Timeout.Duration = false, 0
			f.addSpotCheck()
			for n := range 3 {
				c.afflict(f, n)
				f.pass()
			}
			if backsOff := len(f.deleted) < 3; backsOff != c.backsOff {
				t.Errorf("%v were remediated", f.deleted)
			}
		})
	}
}
