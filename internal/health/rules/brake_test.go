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

func TestBrakeKeepsAFleetWhoseNodesAllGoSilent(t *testing.T) {
	for _, size := range []int{10, 20} {
		for _, timeout := range []time.Duration{0, 5 * time.Second, 5 * time.Minute} {
			for _, apart := range []time.Duration{0, time.Second, 8 * time.Second} {
				t.Run(fmt.Sprintf("%d Nodes %s apart with timeout %s", size, apart, timeout), func(t *testing.T) {
					f := newFixture(t, int32(size))
					f.check.Spec.UnhealthyConditions[0].Timeout.Duration = timeout
					for n := range size {
						if f.setReady(n, corev1.ConditionUnknown, 0); apart > 0 {
							f.run(apart)
						}
					}
					f.run(3 * time.Hour)
					f.wantAllowed(conditions.BrakeEngaged, "Nodes are unhealthy at once")
					// The recovery takes far longer than the brake's window.
					for n := range size {
						f.setReady(n, corev1.ConditionTrue, 0)
						f.run(time.Minute)
					}
					if len(f.deleted) > 2 || timeout > time.Minute && len(f.deleted) > 0 {
						t.Errorf("lost %v", f.deleted)
					}
					f.wantAllowed("", "")
					f.wantAtRest()
				})
			}
		}
	}
}

func TestNeitherNewMachinesNorDeletedOnesHideAnOutage(t *testing.T) {
	grown := newFixture(t, 10)
	grown.silenceNodes(5)
	grown.run(time.Minute)
	for range 3 {
		*grown.set.Spec.Replicas++
		grown.addMachine()
	}
	grown.run(time.Hour)
	grown.wantDeleted(0)

	staggered := newFixture(t, 10)
	for n := range 5 {
		staggered.setReady(n, corev1.ConditionUnknown, time.Hour)
		staggered.run(5 * time.Second)
	}
	staggered.run(time.Hour)
	staggered.wantDeleted(2)
}

func TestMachineGetsTimeToJoinOnceItsInstanceShows(t *testing.T) {
	f := newFixture(t, 3)
	m := f.unjoined(time.Hour)
	conditions.Set(&m.Status.Conditions, conditions.True(machinev1.InstanceExistsCondition, "", ""), f.Now)
	f.run(time.Minute)
	f.wantDeleted(0)
	f.run(2 * time.Minute)
	f.wantDeleted(1)
}

func TestHowManyMachinesTheBrakeLetsGo(t *testing.T) {
	for _, c := range []struct {
		name               string
		size, silent       int
		arrange            func(*fixture)
		atOnce, eventually int
	}{
		{"the only Machine", 1, 1, nil, 1, 1},
		{"one of two", 2, 1, nil, 1, 1},
		{"two of three", 3, 2, nil, 2, 2},
		{"three of three", 3, 3, nil, 0, 0},
		{"at the threshold", 10, 4, nil, 2, 4},
		{"over the threshold", 10, 5, nil, 0, 0},
		{"every Node deleted", 10, 0, func(f *fixture) { f.Nodes = nil }, 0, 0},
		{"turned off", 10, 10, func(f *fixture) { f.Config.Brake.Enabled = false }, 10, 10},
		{"only pacing", 10, 10, func(f *fixture) { f.Config.Brake.Threshold, f.Config.Brake.Burst = 100, 3 }, 3, 10},
		{"a check for each Machine", 10, 10, func(f *fixture) {
			f.Checks = nil
			for _, m := range f.Machines {
				m.Labels["name"] = m.Name
				f.addCheck(m.Name, 0).Spec.Selector.MatchLabels = m.Labels
			}
		}, 0, 0},
		{"the cloud's word is enough", 10, 10, func(f *fixture) { f.fail(0); f.reclaim(1); f.giveNotice(2) }, 3, 3},
		{"every spot instance reclaimed", 10, 10, func(f *fixture) {
			for n := range 10 {
				f.reclaim(n)
			}
		}, 10, 10},
		{"a failed Machine whose instance runs", 10, 10,
			func(f *fixture) { f.fail(0); f.setReadyReason(f.Machines[0], conditions.InstanceReappeared) }, 0, 0},
		{"instances missed while their kubelets answer", 10, 0, func(f *fixture) {
			for n, m := range f.Machines {
				f.fail(n)
				m.Annotations[launchrecord.Annotation] = launchrecord.Record{Stage: launchrecord.Lost,
					Instance: launchrecord.OwnedInstance{End: launchrecord.Absent}}.Encode()
			}
		}, 0, 0},
		{"a stopped ordinary instance", 10, 10,
			func(f *fixture) { f.setReadyReason(f.Machines[0], conditions.InstanceStopped) }, 0,
			0},
		{"a Machine that cannot join during an outage", 10, 10, func(f *fixture) { f.unjoined(time.Hour) }, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, int32(c.size))
			if f.silenceNodes(c.silent); c.arrange != nil {
				c.arrange(f)
			}
			f.run(time.Minute)
			f.wantDeleted(c.atOnce)
			f.run(time.Hour)
			f.wantDeleted(c.eventually)
		})
	}
}

func TestNodeThatNeverReturnsFromAnOutageIsReplaced(t *testing.T) {
	f := newFixture(t, 10)
	f.silenceNodes(10)
	f.run(time.Hour)
	for n := 1; n < 10; n++ {
		f.setReady(n, corev1.ConditionTrue, 0)
	}
	f.run(119 * time.Second)
	f.wantDeleted(0)
	f.wantAllowed(conditions.BrakeEngaged, "the last 1 have until")
	f.run(time.Second)
	f.wantDeleted(1)
}

func TestBrakeIsSilentWhileItHoldsNothing(t *testing.T) {
	f := newFixture(t, 10)
	for n := range 10 {
		f.setReady(n, corev1.ConditionFalse, 0)
	}
	if plan, _ := f.pass(); plan.Braking {
		t.Error("the brake reports Nodes that no check would remediate")
	}
}

func TestBrakeOutlivesEveryCheck(t *testing.T) {
	f := newFixture(t, 10)
	f.silenceNodes(3)
	f.run(0)
	f.Checks = nil
	f.run(time.Second)
	f.check = f.addCheck("another", time.Minute)
	f.run(time.Minute)
	f.wantDeleted(2)
	f.wantAllowed(conditions.BrakeEngaged, "at most 2 Machines are remediated in 2m0s")
}
