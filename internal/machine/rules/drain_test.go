package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestWhichDrainsSpareProtectedPods(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*rig)
		want    bool
	}{
		"planned work":     {func(*rig) {}, true},
		"another deletion": {func(r *rig) { r.YieldsToPods = false }, false},
		"a silent Node": {func(r *rig) {
			r.Nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
		}, true},
		"a stopped instance":         {func(r *rig) { r.shows(cloud.Stopped) }, false},
		"a broken instance":          {func(r *rig) { r.shows(cloud.Broken) }, false},
		"an instance that is ending": {func(r *rig) { r.shows(cloud.Terminating) }, false},
		"a termination notice": {func(r *rig) {
			r.Nodes[0].Status.Conditions = append(r.Nodes[0].Status.Conditions,
				corev1.NodeCondition{Type: conditions.NodeTerminating, Status: corev1.ConditionTrue})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t)
			r.YieldsToPods = true
			c.prepare(r)
			if call := r.delete().call(Drain); call.SparesProtected != c.want || !call.Now.Equal(r.Now) {
				t.Errorf("the round at %s spares protected pods: %t", call.Now, call.SparesProtected)
			}
		})
	}
}

func TestADrainStopsWaitingForAProtectedPodThatCannotBeSaved(t *testing.T) {
	waiting := func(t *testing.T) *rig {
		r := running(t)
		r.YieldsToPods = true
		round := Outcome{Drain: DrainReport{Cordoned: true, Pods: []PodReport{{Name: "ns/job", Refusal: "protected"}}}}
		r.delete().answer(Drain, round).reports(conditions.DrainBlocked, "ns/job")
		return r
	}
	for name, lose := range map[string]func(*rig){
		"the instance stops":  func(r *rig) { r.shows(cloud.Stopped) },
		"the instance breaks": func(r *rig) { r.shows(cloud.Broken) },
		"a termination notice": func(r *rig) {
			r.Nodes[0].Status.Conditions = append(r.Nodes[0].Status.Conditions,
				corev1.NodeCondition{Type: conditions.NodeTerminating, Status: corev1.ConditionTrue})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := waiting(t)
			lose(r)
			if r.after(blockedDrainInterval).call(Drain).SparesProtected {
				t.Error("the next round still spares the pod")
			}
		})
	}
	t.Run("the instance is terminated", func(t *testing.T) {
		r := waiting(t)
		r.shows(cloud.Terminated)
		r.after(blockedDrainInterval)
		if drained := conditions.Get(
			r.m.Status.Conditions,
			machinev1.MachineDrained,
		); drained.Status != corev1.ConditionTrue {
			t.Errorf("Drained is %+v", drained)
		}
	})
}

// A rollout counts as stalled only while it sees DrainBlocked.
func TestARefusedEvictionShowsUntilTheDrainTimesOut(t *testing.T) {
	r := running(t)
	metav1.SetMetaDataAnnotation(&r.m.ObjectMeta, mapi.DrainTimeoutAnnotation, "1h")
	round := Outcome{Drain: DrainReport{Cordoned: true, Pods: []PodReport{
		{Name: "ns/stopping"}, {Name: "ns/web", Refusal: "the budget needs 2"},
	}}}
	const blocked = "cannot evict pod ns/web: the budget needs 2"
	r.delete().answer(Drain, round).reports(conditions.DrainBlocked, blocked)

	next := r.after(time.Minute).call(Drain)
	r.Memory.Start(next, r.Now)
	r.pass().reports(conditions.DrainBlocked, blocked)

	r.Memory = &Memory{}
	r.pass().reports(conditions.DrainBlocked, blocked)

	r.answer(Drain, round).after(time.Hour).reports(conditions.Terminating)
}
