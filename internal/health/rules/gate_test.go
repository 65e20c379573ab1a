package rules

import (
	"fmt"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// wantLost counts the remediated among the first Machines, which are those that worked.
func (f *fixture) wantLost(first, want int) {
	f.Helper()
	var lost []string
	for n := range first {
		if name := fmt.Sprint("m", n); slices.Contains(f.deleted, name) {
			lost = append(lost, name)
		}
	}
	if len(lost) != want {
		f.Fatalf("%v were remediated, want %d", lost, want)
	}
}

func (f *fixture) wantHeld(reason, mention string) {
	f.Helper()
	f.wantCondition(f.check.Status.Conditions, conditions.RemediationHeld, reason, mention)
}

// register gives a Machine a Node.
func (f *fixture) register(m *machinev1.Machine, ready corev1.ConditionStatus) {
	m.Status.NodeRef = &corev1.ObjectReference{Name: m.Name, UID: m.UID}
	f.Nodes = append(
		f.Nodes,
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: m.UID, CreationTimestamp: metav1.NewTime(f.Now)}},
	)
	f.setReady(len(f.Nodes)-1, ready, 0)
}

func (f *fixture) youngest() *machinev1.Machine { return f.Machines[len(f.Machines)-1] }

func TestSlowOutageCostsTwoMachinesWhileNoReplacementJoins(t *testing.T) {
	for size, timeout := range map[int]time.Duration{30: 5 * time.Minute, 8: time.Minute} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := newFixture(t, int32(size))
			f.neverJoin, f.check.Spec.UnhealthyConditions[0].Timeout.Duration = true, timeout
			for n := range size {
				f.setReady(n, corev1.ConditionUnknown, 0)
				f.run(65 * time.Second)
			}
			f.run(3 * time.Hour)
			f.wantLost(size, 2)
		})
	}
}

func TestWhatEndsAnOutstandingRepair(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*fixture)
		lost int
	}{
		"nothing":                        {func(*fixture) {}, 2},
		"one replacement joins":          {func(f *fixture) { f.register(f.youngest(), corev1.ConditionTrue) }, 3},
		"a replacement only registers":   {func(f *fixture) { f.register(f.youngest(), corev1.ConditionFalse) }, 2},
		"the set is scaled down by one":  {func(f *fixture) { *f.set.Spec.Replicas--; f.Machines = f.Machines[:19] }, 3},
		"the set is scaled up":           {func(f *fixture) { *f.set.Spec.Replicas++; f.addMachine() }, 2},
		"new Machines join from then on": {func(f *fixture) { f.neverJoin = false }, 6},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 20)
			f.neverJoin = true
			f.silenceNodes(6)
			f.run(5 * time.Minute)
			f.wantLost(20, 2)
			f.wantAllowed(
				conditions.BrakeEngaged,
				"Machine m0 was deleted at 2030-01-02T00:00:00Z, and no replacement has joined; Machine m1",
			)
			f.wantAllowed(conditions.BrakeEngaged, "delete yourself")
			c.then(f)
			f.run(3 * time.Hour)
			f.wantLost(20, c.lost)
		})
	}
}

func TestReplacementThatIsNeverReadyNeedsNoPlaceInTheBurst(t *testing.T) {
	f := newFixture(t, 10)
	f.neverJoin = true
	f.silenceNodes(2)
	f.run(time.Minute)
	for _, m := range f.Machines[8:] {
		f.register(m, corev1.ConditionUnknown)
	}
	f.neverJoin = false
	f.run(time.Hour)
	f.wantDeleted(4)
	f.wantAtRest()
}

func TestZoneThatIsCutOffCostsAtMostTwoMachines(t *testing.T) {
	for apart, lost := range map[time.Duration]int{0: 0, 30 * time.Second: 2} {
		t.Run(apart.String(), func(t *testing.T) {
			f := newFixture(t, 15)
			f.check.Spec.UnhealthyConditions[0].Timeout.Duration = 10 * time.Second
			for n, m := range f.Machines {
				m.Labels[mapi.ZoneLabel] = []string{"a", "b", "c"}[n/5]
			}
			for n := range 5 {
				f.setReady(n, corev1.ConditionUnknown, 0)
				f.run(apart)
			}
			f.run(time.Hour)
			f.wantLost(15, lost)
			f.wantHeld(conditions.BrakeEngaged, "Nodes in zone a are unhealthy at once")
			for n := range 5 {
				f.setReady(n, corev1.ConditionTrue, 0)
				f.run(time.Minute)
			}
			f.wantLost(15, lost)
			f.wantAtRest()
		})
	}
}

// seeCloud gives each Machine the conditions of one whose cloud can, or cannot, be read.
func (f *fixture) seeCloud(readable bool) {
	for _, m := range f.Machines {
		exists := conditions.True(machinev1.InstanceExistsCondition, conditions.SeenAgain, "")
		reason := conditions.NodeNotReady
		if !readable {
			exists = conditions.Unknown(exists.Type, machinev1.ErrorCheckingProviderReason, "")
			reason = conditions.CloudUnreadable
		}
		conditions.Set(&m.Status.Conditions, exists, f.Now)
		f.setReadyReason(m, reason)
	}
}

func TestNothingIsRepairedWhileTheCloudIsDownNorJustAfter(t *testing.T) {
	f := newFixture(t, 10)
	f.Config.Brake.Enabled = false
	f.seeCloud(false)
	f.silenceNodes(2)
	f.run(time.Hour)
	f.wantDeleted(0)
	f.wantHeld(conditions.CannotReplace, conditions.CloudUnreadable)

	f.seeCloud(true)
	f.run(time.Minute)
	f.wantDeleted(0)
	f.wantHeld(conditions.CloudRecovering, "until 2030-01-02T01:02:00Z")
	f.setReady(0, corev1.ConditionTrue, 0)
	f.run(time.Minute)
	f.wantDeleted(1)
}

func TestWhichReasonsSayThatNoReplacementCouldLaunch(t *testing.T) {
	waiting := func(reason string) func(*fixture) {
		return func(f *fixture) {
			m := f.unjoined(time.Minute)
			m.Spec.ProviderID = nil
			f.setReadyReason(m, reason)
		}
	}
	for name, c := range map[string]struct {
		arrange func(*fixture)
		lost    int
	}{
		"its own instance is missing": {func(f *fixture) { f.setReadyReason(f.Machines[0], conditions.InstanceMissing) }, 0},
		"the account looks empty":     {waiting(conditions.AccountLooksEmpty), 0},
		"a quota":                     {waiting(string(cloud.Quota)), 0},
		"no capacity":                 {waiting(string(cloud.NoCapacity)), 0},
		"rejected credentials":        {waiting(string(cloud.Unauthorised)), 0},
		"a launch under way":          {waiting(conditions.Launching), 1},
		"another set's quota":         {func(f *fixture) { waiting(string(cloud.Quota))(f); f.youngest().OwnerReferences[0].UID = "other" }, 1},
		"a launch since the refusal":  {func(f *fixture) { waiting(string(cloud.Quota))(f); f.addMachine() }, 1},
		"its instance is gone":        {func(f *fixture) { waiting(string(cloud.Quota))(f); f.fail(0) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 10)
			f.silenceNodes(1)
			c.arrange(f)
			f.run(time.Minute)
			f.wantLost(10, c.lost)
		})
	}
}

func TestRefusalOutlivesTheMachineThatMetIt(t *testing.T) {
	f := newFixture(t, 10)
	f.silenceNodes(1)
	refused := f.unjoined(time.Hour)
	refused.Spec.ProviderID = nil
	f.setReadyReason(refused, string(cloud.Quota))
	f.pass()
	next := f.youngest()
	next.Spec.ProviderID = nil
	f.run(time.Minute)
	f.wantLost(10, 0)
	next.Spec.ProviderID = new("launched")
	f.run(0)
	f.wantLost(10, 1)
}

func TestControlPlaneKeepsItsMajority(t *testing.T) {
	const label = "node-role.kubernetes.io/control-plane"
	// flag makes a check find fault with a Node that stays ready.
	flag := func(f *fixture, n int) {
		f.Nodes[n].Status.Conditions = append(
			f.Nodes[n].Status.Conditions,
			corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue},
		)
	}
	bare := func(f *fixture, ready corev1.ConditionStatus) {
		f.Nodes = append(
			f.Nodes,
			&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{
					Name:   fmt.Sprint("bare", len(f.Nodes)),
					Labels: map[string]string{label: ""},
				},
			},
		)
		f.setReady(len(f.Nodes)-1, ready, 0)
	}
	for name, c := range map[string]struct {
		size    int32
		arrange func(*fixture)
		// deleted is how many the first pass takes.
		deleted int
		mention string
	}{
		"one of three is silent":      {3, func(f *fixture) { f.silenceNodes(1) }, 1, ""},
		"two of three are silent":     {3, func(f *fixture) { f.silenceNodes(2) }, 0, "1 of the control plane's 3 Nodes"},
		"two of five are silent":      {5, func(f *fixture) { f.silenceNodes(2) }, 1, "one at a time"},
		"the only one is silent":      {1, func(f *fixture) { f.silenceNodes(1) }, 0, "no majority"},
		"one is gone, and one silent": {3, func(f *fixture) { f.silenceNodes(2); f.fail(1) }, 1, "Machine m1 has yet to go"},
		"two are gone":                {3, func(f *fixture) { f.silenceNodes(2); f.fail(0); f.fail(1) }, 1, "one at a time"},
		"one is being deleted":        {5, func(f *fixture) { f.silenceNodes(1); f.Machines[4].DeletionTimestamp = &metav1.Time{} }, 0, "Machine m4 has yet to go"},
		"the majority needs it":       {3, func(f *fixture) { flag(f, 0); f.setReady(1, corev1.ConditionFalse, 0) }, 0, "no majority"},
		"bare Nodes are the majority": {1, func(f *fixture) { f.silenceNodes(1); bare(f, corev1.ConditionTrue); bare(f, corev1.ConditionTrue) }, 1, ""},
		"bare Nodes are silent":       {3, func(f *fixture) { flag(f, 0); bare(f, corev1.ConditionUnknown); bare(f, corev1.ConditionUnknown) }, 0, "2 of the control plane's 5"},
		"two are to be rebooted": {5, func(f *fixture) {
			f.silenceNodes(2)
			f.check.Annotations[StrategyAnnotation] = BareMetalStrategy
		}, 1, "one at a time"},
	} {
		for _, brake := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s with brake %t", name, brake), func(t *testing.T) {
				f := newFixture(t, c.size)
				f.Config.Brake.Enabled = brake
				f.check.Spec.UnhealthyConditions = append(f.check.Spec.UnhealthyConditions,
					machinev1.UnhealthyCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
				for _, node := range f.Nodes {
					node.Labels = map[string]string{label: ""}
				}
				c.arrange(f)
				f.pass()
				if f.wantDeleted(c.deleted); c.mention != "" {
					f.wantHeld(conditions.ControlPlaneAtRisk, c.mention)
				}
			})
		}
	}
}

func TestMachineWhoseSpecAsksForAnotherAuthorityStays(t *testing.T) {
	f := newFixture(t, 3)
	f.silenceNodes(1)
	m := f.Machines[0]
	m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI, machinev1.MachineAuthorityMachineAPI
	f.run(time.Hour)
	f.wantDeleted(0)
	f.wantHeld(conditions.NotAuthoritative, "spec.authoritativeAPI asks for ClusterAPI")
	m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityMachineAPI
	f.run(0)
	f.wantDeleted(1)
}
