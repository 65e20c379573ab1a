package rules

import (
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestBrakeKeepsAFleetThatGoesDark(t *testing.T) {
	for _, size := range []int{10, 20} {
		for _, timeout := range []time.Duration{0, 5 * time.Second, 5 * time.Minute} {
			for _, apart := range []time.Duration{0, time.Second, 8 * time.Second} {
				t.Run(fmt.Sprintf("%d Nodes %s apart with timeout %s", size, apart, timeout), func(t *testing.T) {
					w := newWard(t, int32(size))
					w.check.Spec.UnhealthyConditions[0].Timeout.Duration = timeout
					for n := range size {
						if w.setReady(n, corev1.ConditionUnknown, 0); apart > 0 {
							w.run(apart)
						}
					}
					w.run(3 * time.Hour)
					w.wantAllowed(conditions.BrakeEngaged, "Nodes are unhealthy at once")
					// The recovery takes far longer than the brake's window.
					for n := range size {
						w.setReady(n, corev1.ConditionTrue, 0)
						w.run(time.Minute)
					}
					if len(w.deleted) > 2 || timeout > time.Minute && len(w.deleted) > 0 {
						t.Errorf("lost %v", w.deleted)
					}
					w.wantAllowed("", "")
					w.wantAtRest()
				})
			}
		}
	}
}

func TestNeitherNewMachinesNorDeletedOnesHideAnOutage(t *testing.T) {
	grown := newWard(t, 10)
	grown.darken(5)
	grown.run(time.Minute)
	for range 3 {
		*grown.set.Spec.Replicas++
		grown.addMachine()
	}
	grown.run(time.Hour)
	grown.wantDeleted(0)

	staggered := newWard(t, 10)
	for n := range 5 {
		staggered.setReady(n, corev1.ConditionUnknown, time.Hour)
		staggered.run(5 * time.Second)
	}
	staggered.run(time.Hour)
	staggered.wantDeleted(2)
}

func TestMachineGetsTimeToJoinOnceItsInstanceShows(t *testing.T) {
	w := newWard(t, 3)
	m := w.unjoined(time.Hour)
	conditions.Set(&m.Status.Conditions, conditions.True(machinev1.InstanceExistsCondition, "", ""), w.Now)
	w.run(time.Minute)
	w.wantDeleted(0)
	w.run(2 * time.Minute)
	w.wantDeleted(1)
}

func TestHowManyMachinesTheBrakeLetsGo(t *testing.T) {
	for _, c := range []struct {
		name               string
		size, dark         int
		arrange            func(*ward)
		atOnce, eventually int
	}{
		{"the only Machine", 1, 1, nil, 1, 1},
		{"one of two", 2, 1, nil, 1, 1},
		{"two of three", 3, 2, nil, 2, 2},
		{"three of three", 3, 3, nil, 0, 0},
		{"at the threshold", 10, 4, nil, 2, 4},
		{"over the threshold", 10, 5, nil, 0, 0},
		{"every Node deleted", 10, 0, func(w *ward) { w.Nodes = nil }, 0, 0},
		{"turned off", 10, 10, func(w *ward) { w.Config.Brake.Enabled = false }, 10, 10},
		{"only pacing", 10, 10, func(w *ward) { w.Config.Brake.Threshold, w.Config.Brake.Burst = 100, 3 }, 3, 10},
		{"a check for each Machine", 10, 10, func(w *ward) {
			w.Checks = nil
			for _, m := range w.Machines {
				m.Labels["name"] = m.Name
				w.addCheck(m.Name, 0).Spec.Selector.MatchLabels = m.Labels
			}
		}, 0, 0},
		{"the cloud's word is enough", 10, 10, func(w *ward) { w.fail(0); w.reclaim(1); w.giveNotice(2) }, 3, 3},
		{"every spot instance reclaimed", 10, 10, func(w *ward) {
			for n := range 10 {
				w.reclaim(n)
			}
		}, 10, 10},
		{"a failed Machine whose instance runs", 10, 10,
			func(w *ward) { w.fail(0); w.say(w.Machines[0], conditions.InstanceReappeared) }, 0, 0},
		{"instances missed while their kubelets answer", 10, 0, func(w *ward) {
			for n, m := range w.Machines {
				w.fail(n)
				m.Annotations[launchrecord.Annotation] = launchrecord.Intent{Stage: launchrecord.Lost,
					Instance: launchrecord.Held{End: launchrecord.Absent}}.Encode()
			}
		}, 0, 0},
		{"a stopped ordinary instance", 10, 10, func(w *ward) { w.say(w.Machines[0], conditions.InstanceStopped) }, 0,
			0},
		{"a Machine that cannot join during an outage", 10, 10, func(w *ward) { w.unjoined(time.Hour) }, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWard(t, int32(c.size))
			if w.darken(c.dark); c.arrange != nil {
				c.arrange(w)
			}
			w.run(time.Minute)
			w.wantDeleted(c.atOnce)
			w.run(time.Hour)
			w.wantDeleted(c.eventually)
		})
	}
}

func TestNodeThatNeverReturnsFromAnOutageIsReplaced(t *testing.T) {
	w := newWard(t, 10)
	w.darken(10)
	w.run(time.Hour)
	for n := 1; n < 10; n++ {
		w.setReady(n, corev1.ConditionTrue, 0)
	}
	w.run(119 * time.Second)
	w.wantDeleted(0)
	w.wantAllowed(conditions.BrakeEngaged, "the last 1 have until")
	w.run(time.Second)
	w.wantDeleted(1)
}

func TestBrakeIsSilentWhileItHoldsNothing(t *testing.T) {
	w := newWard(t, 10)
	for n := range 10 {
		w.setReady(n, corev1.ConditionFalse, 0)
	}
	if plan, _ := w.pass(); plan.Braking {
		t.Error("the brake reports Nodes that no check would remediate")
	}
}

func TestBrakeOutlivesEveryCheck(t *testing.T) {
	w := newWard(t, 10)
	w.darken(3)
	w.run(0)
	w.Checks = nil
	w.run(time.Second)
	w.check = w.addCheck("another", time.Minute)
	w.run(time.Minute)
	w.wantDeleted(2)
	w.wantAllowed(conditions.BrakeEngaged, "at most 2 Machines are remediated in 2m0s")
}
