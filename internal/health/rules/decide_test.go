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
	limit := func(w *ward, to string) { w.check.Spec.MaxUnhealthy = new(intstr.Parse(to)) }
	for _, c := range []struct {
		name    string
		arrange func(*ward)
		// deleted, held and healthy are those of the first pass over ten Machines.
		deleted, held string
		healthy       int
	}{
		{"all is well", func(*ward) {}, "", "", 10},
		{"a condition within its timeout", func(w *ward) { w.setReady(0, corev1.ConditionUnknown, 299*time.Second) }, "", "", 9},
		{"a condition at its timeout", func(w *ward) { w.setReady(0, corev1.ConditionUnknown, 300*time.Second) }, "m0", "", 9},
		{"a status that is not listed", func(w *ward) { w.setReady(0, corev1.ConditionFalse, time.Hour) }, "", "", 10},
		{"a failed Machine", func(w *ward) { w.fail(3) }, "m3", "", 9},
		{"a missing Node", func(w *ward) { w.Nodes = w.Nodes[1:] }, "m0", "", 9},
		{"a Node that registered again", func(w *ward) { w.Nodes[0].UID = "new" }, "", "", 10},
		{"another instance's namesake Node", func(w *ward) { w.Nodes[0].UID, w.Nodes[0].Spec.ProviderID = "new", "other" }, "m0", "", 9},
		{"a Node that is not linked yet", func(w *ward) { w.Machines[0].Status.NodeRef = nil }, "", "", 10},
		{"a deleted Machine", func(w *ward) { w.darken(1); w.Machines[0].DeletionTimestamp = &metav1.Time{} }, "", "", 9},
		{"an unselected Machine", func(w *ward) {
			w.darken(1)
			w.Machines[1].Labels["a"], w.check.Spec.Selector.MatchLabels = "b", map[string]string{"a": "b"}
		}, "", "", 1},

		{"a Machine that is starting", func(w *ward) { w.unjoined(9 * time.Minute) }, "", "", 10},
		{"a late Machine whose status has just changed", func(w *ward) {
			m := w.unjoined(10 * time.Minute)
			w.say(m, conditions.WaitingForNode)
			m.Status.LastUpdated = new(metav1.NewTime(w.Now))
		}, "m10", "", 10},
		{"no startup timeout", func(w *ward) { w.unjoined(time.Hour); w.check.Spec.NodeStartupTimeout = &metav1.Duration{} }, "", "", 10},
		{"a late Machine that was just handed to Muster", func(w *ward) {
			conditions.Set(&w.unjoined(time.Hour).Status.Conditions, conditions.NotYet(conditions.Paused, "", ""), w.Now)
		}, "", "", 10},
		{"a late Machine after a restart", func(w *ward) { w.unjoined(time.Hour); w.Started = w.Now }, "", conditions.ControllerStarting, 10},
		{"a late Machine in an unreadable cloud", func(w *ward) { w.say(w.unjoined(time.Hour), conditions.CloudUnreadable) }, "", conditions.CloudUnreadable, 10},

		{"no owner", func(w *ward) { w.fail(0); w.Machines[0].OwnerReferences = nil }, "", conditions.NoController, 9},
		{"Cluster API's", func(w *ward) { w.fail(0); w.Machines[0].Spec.AuthoritativeAPI = "ClusterAPI" }, "", conditions.NotAuthoritative, 9},
		{"migrating", func(w *ward) { w.darken(1); w.Machines[0].Status.AuthoritativeAPI = "Migrating" }, "", conditions.NotAuthoritative, 9},

		{"at a count", func(w *ward) { w.darken(2); limit(w, "2") }, "m0 m1", "", 8},
		{"over a count", func(w *ward) { w.darken(2); limit(w, "1") }, "", tooMany, 8},
		{"at a quoted count", func(w *ward) { w.darken(1); w.check.Spec.MaxUnhealthy = new(intstr.FromString("1")) }, "m0", "", 9},
		{"a count of zero", func(w *ward) { w.fail(0); limit(w, "0") }, "", tooMany, 9},
		{"at a percentage", func(w *ward) { w.darken(2); limit(w, "20%") }, "m0 m1", "", 8},
		{"a percentage rounds down", func(w *ward) { w.darken(2); limit(w, "19%") }, "", tooMany, 8},
		{"a starting Machine counts", func(w *ward) { w.darken(1); w.unjoined(0); limit(w, "1") }, "", tooMany, 9},

		{"two checks give one remedy", func(w *ward) { w.darken(1); w.addCheck("also", 0) }, "m0", "", 9},
		{"two checks share one burst", func(w *ward) { w.darken(4); w.addCheck("also", 0) }, "m0 m1", conditions.BrakeEngaged, 6},
		{"a lax check is no way round a strict one", func(w *ward) { w.darken(2); limit(w, "1"); w.addCheck("also", 0) }, "", tooMany, 8},
		{"a strict check does not keep a doomed Machine", func(w *ward) { w.darken(2); limit(w, "1"); w.addSpotCheck(); w.giveNotice(5) }, "m5", tooMany, 8},

		{"a stopped spot instance without a notice", func(w *ward) { w.addSpotCheck(); w.reclaim(4) }, "m4", "", 10},
		{"a stopped spot instance and no check for notices", func(w *ward) { w.reclaim(4) }, "", "", 10},
		{"a stopped ordinary instance", func(w *ward) { w.addSpotCheck(); w.say(w.Machines[4], conditions.InstanceStopped) }, "", "", 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWard(t, 10)
			c.arrange(w)
			w.pass()
			if got, healthy := strings.Join(
				w.deleted,
				" ",
			), *w.check.Status.CurrentHealthy; got != c.deleted ||
				healthy != c.healthy {
				t.Errorf("remediated %q with %d healthy, want %q with %d", got, healthy, c.deleted, c.healthy)
			}
			w.wantCondition(w.check.Status.Conditions, conditions.RemediationHeld, c.held, "")
		})
	}
}

func TestShortCircuitIsReportedOnceAndNeedsNoTimer(t *testing.T) {
	w := newWard(t, 10)
	w.check.Spec.MaxUnhealthy = new(intstr.FromInt32(3))
	w.setReady(0, corev1.ConditionUnknown, 0)
	if plan, _ := w.pass(); w.check.Status.RemediationsAllowed != 2 || *w.check.Status.ExpectedMachines != 10 ||
		plan.Recheck != 5*time.Minute {
		t.Errorf("got %+v and a recheck in %s", w.check.Status, plan.Recheck)
	}
	w.darken(4)
	w.pass()
	w.wantAllowed(machinev1.TooManyUnhealthyReason, "4 of the 10")
	w.Now = w.Now.Add(time.Minute)
	if plan, wrote := w.pass(); wrote || plan.Recheck != 0 || !plan.Reports[0].ShortCircuit ||
		w.check.Status.RemediationsAllowed != 0 {
		t.Errorf("a second pass gave %+v", plan)
	}
}

func TestPausedCheckNeitherActsNorReports(t *testing.T) {
	w := newWard(t, 3)
	w.run(0)
	w.check.Annotations[PausedAnnotation] = ""
	w.darken(1)
	w.wantAtRest()
	delete(w.check.Annotations, PausedAnnotation)
	w.run(0)
	w.wantDeleted(1)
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
			w := newWard(t, 3)
			w.Nodes[0].Annotations = c.annotations
			w.setReady(0, corev1.ConditionUnknown, 0)
			if w.run(8 * time.Minute); c.updating {
				w.wantDeleted(0)
				w.wantCondition(
					w.check.Status.Conditions,
					conditions.RemediationHeld,
					conditions.NodeUpdating,
					"until 2030-01-02T00:25:00Z",
				)
				w.run(17 * time.Minute)
			}
			w.wantDeleted(1)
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
			w := newWard(t, 3)
			c.spoil(&w.Checks[0])
			w.darken(1)
			w.run(0)
			w.wantDeleted(0)
			w.wantAllowed(conditions.InvalidSpec, c.mention)
			w.addCheck("good", 0)
			w.run(0)
			w.wantDeleted(1)
		})
	}
}

func TestFieldsWithoutEffectAreReported(t *testing.T) {
	w := newWard(t, 1)
	w.check.Annotations[StrategyAnnotation], w.check.Spec.UnhealthyConditions[0].Status = "reboot", "unknown"
	w.pass()
	w.wantCondition(w.check.Status.Conditions, conditions.SpecHonoured, "FieldsIgnored", `"reboot"`)
	w.wantCondition(
		w.check.Status.Conditions,
		conditions.SpecHonoured,
		"FieldsIgnored",
		"unhealthyConditions[0].status",
	)
}

func TestReplacementsThatNeverJoinBackOffUntilTheTemplateIsFixed(t *testing.T) {
	w := newWard(t, 0)
	w.set.Spec.Replicas = new(int32(3))
	for range 3 {
		w.say(w.unjoined(0), conditions.WaitingForNode)
	}
	w.run(10 * time.Minute)
	w.wantDeleted(3)
	w.wantCondition(
		w.set.Status.Conditions,
		conditions.ReplacementsHealthy,
		conditions.BackingOff,
		"no Node joined within 10m0s: because of WaitingForNode",
	)

	w.run(5 * time.Hour)
	var delays []int
	for n := 3; n < len(w.deletedAt); n += 3 {
		delays = append(delays, int(w.deletedAt[n].Sub(w.deletedAt[n-3]).Minutes())-10)
	}
	if want := []int{1, 2, 4, 8, 16, 32, 60, 60}; !slices.Equal(delays, want) {
		t.Errorf("the delays were %v minutes, want %v", delays, want)
	}
	w.wantCondition(w.check.Status.Conditions, conditions.RemediationHeld, conditions.BackingOff, "and 2 more")

	w.deleted, w.neverJoin, w.set.Spec.Template.Annotations = nil, false, map[string]string{"fixed": ""}
	w.run(0)
	w.wantDeleted(3)
	w.wantCondition(w.set.Status.Conditions, conditions.ReplacementsHealthy, "", "")
	w.wantAtRest()
}

func TestWhatCountsTowardsABackoff(t *testing.T) {
	for name, c := range map[string]struct {
		// afflict makes the only Machine, whose Node is the nth, fail.
		afflict  func(w *ward, n int)
		backsOff bool
	}{
		"a refused launch":        {func(w *ward, _ int) { w.fail(0); w.Machines[0].Status.NodeRef, w.Nodes = nil, nil }, true},
		"a Node that never works": {func(w *ward, n int) { w.setReady(n, corev1.ConditionUnknown, 0) }, true},
		"a Node that worked first": {func(w *ward, n int) {
			w.run(time.Second)
			w.setReady(n, corev1.ConditionUnknown, 0)
		}, false},
		"a reclaimed instance": {func(w *ward, n int) { w.giveNotice(n) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWard(t, 1)
			w.Config.Brake.Enabled, w.check.Spec.UnhealthyConditions[0].Timeout.Duration = false, 0
			w.addSpotCheck()
			for n := range 3 {
				c.afflict(w, n)
				w.pass()
			}
			if backsOff := len(w.deleted) < 3; backsOff != c.backsOff {
				t.Errorf("%v were remediated", w.deleted)
			}
		})
	}
}
