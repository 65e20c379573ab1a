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
func (w *ward) wantLost(first, want int) {
	w.Helper()
	var lost []string
	for n := range first {
		if name := fmt.Sprint("m", n); slices.Contains(w.deleted, name) {
			lost = append(lost, name)
		}
	}
	if len(lost) != want {
		w.Fatalf("%v were remediated, want %d", lost, want)
	}
}

func (w *ward) wantHeld(reason, mention string) {
	w.Helper()
	w.wantCondition(w.check.Status.Conditions, conditions.RemediationHeld, reason, mention)
}

// register gives a Machine a Node.
func (w *ward) register(m *machinev1.Machine, ready corev1.ConditionStatus) {
	m.Status.NodeRef = &corev1.ObjectReference{Name: m.Name, UID: m.UID}
	w.Nodes = append(
		w.Nodes,
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: m.UID, CreationTimestamp: metav1.NewTime(w.Now)}},
	)
	w.setReady(len(w.Nodes)-1, ready, 0)
}

func (w *ward) youngest() *machinev1.Machine { return w.Machines[len(w.Machines)-1] }

func TestSlowOutageCostsTwoMachinesWhileNoReplacementJoins(t *testing.T) {
	for size, timeout := range map[int]time.Duration{30: 5 * time.Minute, 8: time.Minute} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w := newWard(t, int32(size))
			w.neverJoin, w.check.Spec.UnhealthyConditions[0].Timeout.Duration = true, timeout
			for n := range size {
				w.setReady(n, corev1.ConditionUnknown, 0)
				w.run(65 * time.Second)
			}
			w.run(3 * time.Hour)
			w.wantLost(size, 2)
		})
	}
}

func TestWhatEndsAnOutstandingRepair(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*ward)
		lost int
	}{
		"nothing":                        {func(*ward) {}, 2},
		"one replacement joins":          {func(w *ward) { w.register(w.youngest(), corev1.ConditionTrue) }, 3},
		"a replacement only registers":   {func(w *ward) { w.register(w.youngest(), corev1.ConditionFalse) }, 2},
		"the set is scaled down by one":  {func(w *ward) { *w.set.Spec.Replicas--; w.Machines = w.Machines[:19] }, 3},
		"the set is scaled up":           {func(w *ward) { *w.set.Spec.Replicas++; w.addMachine() }, 2},
		"new Machines join from then on": {func(w *ward) { w.neverJoin = false }, 6},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWard(t, 20)
			w.neverJoin = true
			w.darken(6)
			w.run(5 * time.Minute)
			w.wantLost(20, 2)
			w.wantAllowed(
				conditions.BrakeEngaged,
				"Machine m0 was deleted at 2030-01-02T00:00:00Z, and no replacement has joined; Machine m1",
			)
			w.wantAllowed(conditions.BrakeEngaged, "delete yourself")
			c.then(w)
			w.run(3 * time.Hour)
			w.wantLost(20, c.lost)
		})
	}
}

func TestReplacementThatIsNeverReadyNeedsNoPlaceInTheBurst(t *testing.T) {
	w := newWard(t, 10)
	w.neverJoin = true
	w.darken(2)
	w.run(time.Minute)
	for _, m := range w.Machines[8:] {
		w.register(m, corev1.ConditionUnknown)
	}
	w.neverJoin = false
	w.run(time.Hour)
	w.wantDeleted(4)
	w.wantAtRest()
}

func TestZoneThatIsCutOffCostsAtMostTwoMachines(t *testing.T) {
	for apart, lost := range map[time.Duration]int{0: 0, 30 * time.Second: 2} {
		t.Run(apart.String(), func(t *testing.T) {
			w := newWard(t, 15)
			w.check.Spec.UnhealthyConditions[0].Timeout.Duration = 10 * time.Second
			for n, m := range w.Machines {
				m.Labels[mapi.ZoneLabel] = []string{"a", "b", "c"}[n/5]
			}
			for n := range 5 {
				w.setReady(n, corev1.ConditionUnknown, 0)
				w.run(apart)
			}
			w.run(time.Hour)
			w.wantLost(15, lost)
			w.wantHeld(conditions.BrakeEngaged, "Nodes in zone a are unhealthy at once")
			for n := range 5 {
				w.setReady(n, corev1.ConditionTrue, 0)
				w.run(time.Minute)
			}
			w.wantLost(15, lost)
			w.wantAtRest()
		})
	}
}

// seeCloud gives each Machine the conditions of one whose cloud can, or cannot, be read.
func (w *ward) seeCloud(readable bool) {
	for _, m := range w.Machines {
		exists, reason := conditions.True(
			machinev1.InstanceExistsCondition,
			conditions.SeenAgain,
			"",
		), conditions.NodeNotReady
		if !readable {
			exists, reason = conditions.Unknown(
				exists.Type,
				machinev1.ErrorCheckingProviderReason,
				"",
			), conditions.CloudUnreadable
		}
		conditions.Set(&m.Status.Conditions, exists, w.Now)
		w.say(m, reason)
	}
}

func TestNothingIsRepairedWhileTheCloudIsDownNorJustAfter(t *testing.T) {
	w := newWard(t, 10)
	w.Config.Brake.Enabled = false
	w.seeCloud(false)
	w.darken(2)
	w.run(time.Hour)
	w.wantDeleted(0)
	w.wantHeld(conditions.CannotReplace, conditions.CloudUnreadable)

	w.seeCloud(true)
	w.run(time.Minute)
	w.wantDeleted(0)
	w.wantHeld(conditions.CloudRecovering, "until 2030-01-02T01:02:00Z")
	w.setReady(0, corev1.ConditionTrue, 0)
	w.run(time.Minute)
	w.wantDeleted(1)
}

func TestWhichReasonsSayThatNoReplacementCouldLaunch(t *testing.T) {
	waiting := func(reason string) func(*ward) {
		return func(w *ward) {
			m := w.unjoined(time.Minute)
			m.Spec.ProviderID = nil
			w.say(m, reason)
		}
	}
	for name, c := range map[string]struct {
		arrange func(*ward)
		lost    int
	}{
		"its own instance is missing": {func(w *ward) { w.say(w.Machines[0], conditions.InstanceMissing) }, 0},
		"the account looks empty":     {waiting(conditions.AccountLooksEmpty), 0},
		"a quota":                     {waiting(string(cloud.Quota)), 0},
		"no capacity":                 {waiting(string(cloud.NoCapacity)), 0},
		"rejected credentials":        {waiting(string(cloud.Unauthorised)), 0},
		"a launch under way":          {waiting(conditions.Launching), 1},
		"another set's quota":         {func(w *ward) { waiting(string(cloud.Quota))(w); w.youngest().OwnerReferences[0].UID = "other" }, 1},
		"a launch since the refusal":  {func(w *ward) { waiting(string(cloud.Quota))(w); w.addMachine() }, 1},
		"its instance is gone":        {func(w *ward) { waiting(string(cloud.Quota))(w); w.fail(0) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWard(t, 10)
			w.darken(1)
			c.arrange(w)
			w.run(time.Minute)
			w.wantLost(10, c.lost)
		})
	}
}

func TestRefusalOutlivesTheMachineThatMetIt(t *testing.T) {
	w := newWard(t, 10)
	w.darken(1)
	refused := w.unjoined(time.Hour)
	refused.Spec.ProviderID = nil
	w.say(refused, string(cloud.Quota))
	w.pass()
	next := w.youngest()
	next.Spec.ProviderID = nil
	w.run(time.Minute)
	w.wantLost(10, 0)
	next.Spec.ProviderID = new("launched")
	w.run(0)
	w.wantLost(10, 1)
}

func TestControlPlaneKeepsItsMajority(t *testing.T) {
	const label = "node-role.kubernetes.io/control-plane"
	// flag makes a check find fault with a Node that stays ready.
	flag := func(w *ward, n int) {
		w.Nodes[n].Status.Conditions = append(
			w.Nodes[n].Status.Conditions,
			corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue},
		)
	}
	bare := func(w *ward, ready corev1.ConditionStatus) {
		w.Nodes = append(
			w.Nodes,
			&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{
					Name:   fmt.Sprint("bare", len(w.Nodes)),
					Labels: map[string]string{label: ""},
				},
			},
		)
		w.setReady(len(w.Nodes)-1, ready, 0)
	}
	for name, c := range map[string]struct {
		size    int32
		arrange func(*ward)
		// deleted is how many the first pass takes.
		deleted int
		mention string
	}{
		"one of three is dark":        {3, func(w *ward) { w.darken(1) }, 1, ""},
		"two of three are dark":       {3, func(w *ward) { w.darken(2) }, 0, "1 of the control plane's 3 Nodes"},
		"two of five are dark":        {5, func(w *ward) { w.darken(2) }, 1, "one at a time"},
		"the only one is dark":        {1, func(w *ward) { w.darken(1) }, 0, "no majority"},
		"one is gone, and one dark":   {3, func(w *ward) { w.darken(2); w.fail(1) }, 1, "Machine m1 has yet to go"},
		"two are gone":                {3, func(w *ward) { w.darken(2); w.fail(0); w.fail(1) }, 1, "one at a time"},
		"one is being deleted":        {5, func(w *ward) { w.darken(1); w.Machines[4].DeletionTimestamp = &metav1.Time{} }, 0, "Machine m4 has yet to go"},
		"the majority needs it":       {3, func(w *ward) { flag(w, 0); w.setReady(1, corev1.ConditionFalse, 0) }, 0, "no majority"},
		"bare Nodes are the majority": {1, func(w *ward) { w.darken(1); bare(w, corev1.ConditionTrue); bare(w, corev1.ConditionTrue) }, 1, ""},
		"bare Nodes are dark":         {3, func(w *ward) { flag(w, 0); bare(w, corev1.ConditionUnknown); bare(w, corev1.ConditionUnknown) }, 0, "2 of the control plane's 5"},
		"two are to be rebooted": {5, func(w *ward) {
			w.darken(2)
			w.check.Annotations[StrategyAnnotation] = BareMetalStrategy
		}, 1, "one at a time"},
	} {
		for _, brake := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s with brake %t", name, brake), func(t *testing.T) {
				w := newWard(t, c.size)
				w.Config.Brake.Enabled = brake
				w.check.Spec.UnhealthyConditions = append(w.check.Spec.UnhealthyConditions,
					machinev1.UnhealthyCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
				for _, node := range w.Nodes {
					node.Labels = map[string]string{label: ""}
				}
				c.arrange(w)
				w.pass()
				if w.wantDeleted(c.deleted); c.mention != "" {
					w.wantHeld(conditions.ControlPlaneAtRisk, c.mention)
				}
			})
		}
	}
}

func TestMachineWhoseSpecAsksForAnotherAuthorityStays(t *testing.T) {
	w := newWard(t, 3)
	w.darken(1)
	m := w.Machines[0]
	m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI, machinev1.MachineAuthorityMachineAPI
	w.run(time.Hour)
	w.wantDeleted(0)
	w.wantHeld(conditions.NotAuthoritative, "spec.authoritativeAPI asks for ClusterAPI")
	m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityMachineAPI
	w.run(0)
	w.wantDeleted(1)
}
