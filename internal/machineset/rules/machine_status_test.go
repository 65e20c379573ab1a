package rules

import (
	"errors"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// writeConditions makes a pass, stores its Machines' conditions, and returns how many it wrote.
func (f *fixture) writeConditions() int {
	f.Helper()
	edits := f.pass().MachineStatus
	for _, e := range edits {
		e.From.Status = e.To.Status
	}
	return len(edits)
}

func (f *fixture) wantWrites(want int) {
	f.Helper()
	if got := f.writeConditions(); got != want {
		f.Fatalf("the pass wrote %d conditions, want %d", got, want)
	}
}

func (f *fixture) wantUpToDate(name, reason, message string) {
	f.Helper()
	if c := upToDateOf(f.machine(name)); c.Reason != reason || c.Message != message {
		f.Fatalf("%s has %s: %q, want %s: %q", name, c.Reason, c.Message, reason, message)
	}
}

func pausedRollout() policySpec { return policySpec{Rollout: &v1alpha1.Rollout{Paused: true}} }

const newImageMessage = "it differs from the template in providerSpec.ami.id"

func TestAMachinesConditionNamesItsFieldsAndWhatHoldsIt(t *testing.T) {
	f := newFixture(t, 4, pausedRollout())
	f.wantWrites(4)
	f.wantUpToDate("m0", conditions.MatchesTemplate, "")
	f.wantWrites(0)

	newImage(f)
	f.annotate("m1", mapi.DoNotDisruptAnnotation, mapi.ProtectionValue("training", f.Now.Add(time.Hour)))
	f.member("m2").Node.Annotations = map[string]string{mapi.KarpenterDoNotDisruptAnnotation: "true"}
	f.annotate("m3", mapi.ReplaceAnnotation, "slow disk")
	f.wantWrites(4)
	f.wantUpToDate("m0", "Rollout", newImageMessage)
	f.wantUpToDate("m1", "Rollout", newImageMessage+
		"; it stays because it has muster.dev/do-not-disrupt until 2030-01-02T01:00:04Z (training)")
	f.wantUpToDate("m2", "Rollout", newImageMessage+"; it stays because its Node has karpenter.sh/do-not-disrupt")
	f.wantUpToDate("m3", "Replace", "it is marked for replacement (slow disk), and "+newImageMessage)

	f.wait(time.Hour)
	f.wantWrites(1)
	f.wantUpToDate("m1", "Rollout", newImageMessage)

	f.Ledger.Freeze = &disruptionrules.Freeze{Reason: "incident"}
	f.wantWrites(4)
	f.wantUpToDate("m0", "Rollout", newImageMessage+
		"; it stays because deletions are frozen until muster unfreeze: incident")

	leaving := f.machine("m0")
	f.remove("m0")
	f.wantWrites(1)
	if c := upToDateOf(leaving); c.Message != newImageMessage {
		t.Errorf("a Machine that is being deleted says %q", c.Message)
	}
}

func TestMachinesConditionsIgnoreWhatChangesOftenOrIsReadRarely(t *testing.T) {
	f := newFixture(t, 4, pausedRollout())
	newImage(f)
	budget := &v1alpha1.MachineDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	budget.Spec.MaxDisrupted = new(intstr.FromInt32(1))
	f.Budgets.Items = []*v1alpha1.MachineDisruptionBudget{budget}
	f.wantWrites(4)

	f.setNode("m0", corev1.NodeReady, corev1.ConditionFalse)
	f.wantWrites(0)
	f.member("m1").Pods = disruptionrules.Pods{Read: true, Protection: &mapi.Protection{On: "pod ml/train"}}
	f.wantWrites(0)

	budget.Spec.Windows = []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}}
	f.writeConditions()
	if c := upToDateOf(f.machine("m2")); !strings.HasSuffix(c.Message, "no window open until 2030-01-02T02:00:00Z") {
		t.Errorf("outside the window, m2 says %q", c.Message)
	}
	f.Budgets = disruptionrules.Budgets{Err: errors.New("timeout")}
	f.wantWrites(0)
}

func TestANewMachineCostsOneWriteOnceItHasStarted(t *testing.T) {
	f := newFixture(t, 0, pausedRollout())
	f.scale(2)
	f.wantWrites(0)
	f.setCondition("m0", conditions.NotYet(conditions.Ready, conditions.Launching, "launching"))
	f.wantWrites(0)
	f.join("m0")
	f.setCondition("m0", conditions.NotYet(conditions.Ready, conditions.NodeSyncing, "labelling"))
	f.wantWrites(0)
	f.join("m0")
	f.wantWrites(1)
	f.wait(time.Hour)
	f.wantWrites(1)
	f.wantUpToDate("m1", conditions.MatchesTemplate, "")
	f.wantWrites(0)
}

func TestOnlyMustersMachinesInASetThatRollsHaveTheCondition(t *testing.T) {
	for name, end := range map[string]func(*fixture){
		"the rollout goes": func(f *fixture) { f.Policy.Spec.Rollout = nil },
		"the policy goes":  func(f *fixture) { f.Policy = nil },
	} {
		f := newFixture(t, 3, pausedRollout())
		f.machine("m0").Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		f.wantWrites(2)
		end(f)
		plan := Decide(f.Input)
		if len(plan.MachineStatus) != 2 || upToDateOf(plan.MachineStatus[0].To).Type != "" || !plan.Step.Idle() {
			t.Errorf("when %s, the plan is %+v", name, plan)
		}
	}

	f := newFixture(t, 2, policySpec{})
	newImage(f)
	f.wantWrites(0)
	f.annotate("m0", mapi.ReplaceAnnotation, "")
	f.writeConditions()
	f.wantUpToDate("m1", conditions.NoRollout, newImageMessage+"; it stays because the policy has no rollout")
}

func TestConditionsComeInBurstsAndLeaveThePlanIdle(t *testing.T) {
	f := newFixture(t, maxStatusBurst+1, pausedRollout())
	f.rest()
	if plan := Decide(f.Input); !plan.Idle() {
		t.Fatal("the conditions alone would cost a read of the API server")
	}
	f.wantWrites(maxStatusBurst)
	f.wantWrites(1)
}

func TestStandingsHaveAFieldForEveryDifference(t *testing.T) {
	f := newFixture(t, 2, pausedRollout())
	f.Policy.Spec.Rollout.Restart = "now"
	f.annotate("m1", mapi.DoNotDisruptAnnotation, "")
	s := Standings(f.Input)["m1"]
	if len(s.Fields) != 1 || s.Fields[0].New != "now" || s.Due.Cause != disruptionrules.Rollout ||
		s.LastingWait == nil || s.LastingWait.Reason != conditions.Protected {
		t.Errorf("after a restart, the standing is %+v", s)
	}
}

func TestAKeptMachineLosesTheCondition(t *testing.T) {
	f := withKeptMachine(t)
	f.setCondition("m1", conditions.True(conditions.UpToDate, conditions.MatchesTemplate, ""))
	f.wantWrites(1)
	f.wantUpToDate("m1", "", "")
}
