package rules

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (f *fixture) freeze(until time.Time) {
	f.Ledger = disruptionrules.Decode("ns", f.Ledger.WithFreeze(&disruptionrules.Freeze{Reason: "storm", Until: until}))
}

func (f *fixture) addBudget(spec v1alpha1.MachineDisruptionBudgetSpec) {
	f.Budgets.Items = append(f.Budgets.Items,
		&v1alpha1.MachineDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "budget"}, Spec: spec})
}

// A fault makes m0 due for a remedy.
type fault struct {
	name  string
	cause func(*fixture)
	// lost is true if the instance is gone or going.
	lost bool
}

var faults = []fault{
	{"a silent Node", func(f *fixture) { f.silenceNodes(1) }, false},
	{"by request", func(f *fixture) { f.useTemplate(); f.silenceNodes(1) }, false},
	{"by annotation", func(f *fixture) {
		f.check.Annotations[StrategyAnnotation] = BareMetalStrategy
		f.silenceNodes(1)
	}, false},
	{"a dead instance", func(f *fixture) { f.fail(0) }, true},
	{"a termination notice", func(f *fixture) { f.addSpotCheck(); f.giveNotice(0) }, true},
	{"a reclaimed instance", func(f *fixture) { f.addSpotCheck(); f.reclaim(0) }, true},
}

// wantWait requires that the last check holds m0, and returns the plan.
func (f *fixture) wantWait(reason, mention string) Plan {
	f.Helper()
	plan, _ := f.pass()
	f.wantDeleted(0)
	f.wantCondition(f.Checks[len(f.Checks)-1].Status.Conditions, conditions.RemediationHeld, reason, mention)
	return plan
}

func (f *fixture) wantRemedy() {
	f.Helper()
	f.pass()
	f.wantDeleted(1)
	f.wantCondition(f.Checks[len(f.Checks)-1].Status.Conditions, conditions.RemediationHeld, "", "")
}

func forEachFault(t *testing.T, test func(*fixture, fault)) {
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			f := newFixture(t, 5)
			fault.cause(f)
			test(f, fault)
		})
	}
}

func TestAFreezeHoldsEveryRemedyUntilItsEnd(t *testing.T) {
	forEachFault(t, func(f *fixture, _ fault) {
		f.freeze(time.Time{})
		f.wantWait(conditions.Frozen, "m0: deletions are frozen until muster unfreeze: storm")
		f.freeze(f.Now.Add(time.Hour))
		f.Now = f.Now.Add(f.wantWait(conditions.Frozen, "until 2030-01-02T01:00:00Z: storm").Requeue)
		f.wantRemedy()
	})
}

func TestAMachinesProtectionHoldsEveryRemedy(t *testing.T) {
	forEachFault(t, func(f *fixture, _ fault) {
		for _, key := range []string{
			mapi.DoNotDisruptAnnotation, mapi.KarpenterDoNotDisruptAnnotation,
			"cluster.x-k8s.io/paused", "cluster.x-k8s.io/skip-remediation",
		} {
			f.Machines[0].Annotations = map[string]string{key: ""}
			f.wantWait(conditions.Protected, "m0: it has "+key)
		}
		f.Machines[0].Annotations = map[string]string{
			mapi.DoNotDisruptAnnotation: mapi.ProtectionValue("a dump", f.Now.Add(time.Hour)),
		}
		f.Now = f.Now.Add(f.wantWait(conditions.Protected, "until 2030-01-02T01:00:00Z (a dump)").Requeue)
		f.wantRemedy()
	})
}

func TestANodesOrAPodsProtectionHoldsNoRemedy(t *testing.T) {
	forEachFault(t, func(f *fixture, _ fault) {
		f.Nodes[0].Annotations = map[string]string{mapi.DoNotDisruptAnnotation: ""}
		// Health checks read no pods, so the gate is asked directly.
		m := disruptionrules.Describe(f.Machines[0], f.Nodes[0])
		m.Pods = disruptionrules.Pods{Read: true, Protection: &mapi.Protection{On: "pod ns/job"}}
		request := disruptionrules.Request{Machine: m, Cause: disruptionrules.HealthCheck}
		if wait := disruptionrules.New(disruptionrules.Input{Now: f.Now}).Check(request); wait != nil {
			f.Errorf("the gate says %+v", wait)
		}
		f.wantRemedy()
	})
}

func TestABudgetHoldsOnlyRepairsOfLiveInstancesAndOnlyIfItSaysSo(t *testing.T) {
	for reason, spec := range map[string]v1alpha1.MachineDisruptionBudgetSpec{
		conditions.BudgetSpent:   {MaxDisrupted: new(intstr.FromInt32(0))},
		conditions.OutsideWindow: {Windows: []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}}},
	} {
		forEachFault(t, func(f *fixture, _ fault) {
			f.addBudget(spec)
			f.wantRemedy()
		})
		forEachFault(t, func(f *fixture, fault fault) {
			forRepairs := spec
			forRepairs.Reasons = []v1alpha1.DisruptionReason{v1alpha1.ForRepair}
			if f.addBudget(forRepairs); fault.lost {
				f.wantRemedy()
				return
			}
			plan := f.wantWait(reason, "m0: MachineDisruptionBudget budget")
			if reason == conditions.OutsideWindow {
				f.wantWait(reason, "until 2030-01-02T02:00:00Z")
				f.Now = f.Now.Add(plan.Requeue)
				f.wantRemedy()
			}
		})
	}
}

func TestAnInvalidBudgetHoldsNoRepair(t *testing.T) {
	forEachFault(t, func(f *fixture, _ fault) {
		f.addBudget(v1alpha1.MachineDisruptionBudgetSpec{
			Reasons: []v1alpha1.DisruptionReason{v1alpha1.ForRepair},
			Windows: []v1alpha1.Window{{Schedule: "never", Duration: "1h"}},
		})
		f.wantRemedy()
	})
}
