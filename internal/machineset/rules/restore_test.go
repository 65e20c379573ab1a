package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// lose takes every Machine away, and lets the set create substitutes.
func (r removal) lose(substitutesJoin bool) (backup []Member) {
	for _, m := range r.Members {
		r.record(m.Machine.Name, func(i *launchrecord.Record) {
			i.Machine.Name, i.Stage, i.Number, i.Instance.ID = m.Machine.Name, launchrecord.Born, 1, m.Machine.Name
		})
	}
	backup, r.Members = r.Members, nil
	r.step()
	if r.wait(10 * time.Second); substitutesJoin {
		for _, name := range r.starting() {
			r.join(name)
			r.readPods(name)
		}
	}
	r.wait(10 * time.Second)
	return backup
}

// restore brings a Machine back with a new UID and age, and without its status.
func (r removal) restore(saved Member) {
	saved.Machine.UID += "-restored"
	saved.Machine.CreationTimestamp, saved.Machine.Status = metav1.NewTime(r.Now), machinev1.MachineStatus{}
	r.Members = append(r.Members, saved)
}

// readopt does what the Machine's controller does when it finds the instance.
func (r removal) readopt(name string, ready machinev1.Condition) {
	r.record(name, func(i *launchrecord.Record) { i.Number = 0 })
	r.setCondition(name, ready)
}

var nodeIsReady = conditions.True(conditions.Ready, conditions.NodeReady, "")

func TestRestoredMachinesOutlastTheirSubstitutes(t *testing.T) {
	for name, joined := range map[string]bool{"starting": false, "working": true} {
		t.Run(name, func(t *testing.T) {
			inEveryWay(t, 3, func(_ *testing.T, r removal) {
				for _, saved := range r.lose(joined) {
					r.restore(saved)
					r.step()
					r.readopt(saved.Machine.Name, nodeIsReady)
					r.step()
					r.wait(time.Hour / 20)
				}
				r.wantLeft("m0", "m1", "m2")
			})
		})
	}
}

func TestScaleDownWaitsToSeeWhetherARestoredMachineWorks(t *testing.T) {
	for name, c := range map[string]struct {
		then func(removal)
		kept string
	}{
		"its Node registers again": {func(r removal) { r.join("m0") }, "m0"},
		"its instance is gone":     {func(r removal) { r.fail("m0") }, "m1"},
		"it never joins":           {func(r removal) { r.wait(restoreTimeout) }, "m1"},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryWay(t, 1, func(t *testing.T, r removal) {
				r.restore(Member{Machine: r.lose(true)[0].Machine})
				r.step()
				r.readopt("m0", conditions.NotYet(conditions.Ready, conditions.WaitingForNode, ""))
				if wait := r.step().Wait; wait.Reason != conditions.WaitingForRestore ||
					wait.Requeue != restoreTimeout {
					t.Fatalf("the wait is %+v", wait)
				}
				r.wantDeleted()
				c.then(r)
				r.step()
				r.wantLeft(c.kept)
			})
		})
	}
}

func TestNoRestoreHoldsUpAScaleToZeroOrTheAutoscaler(t *testing.T) {
	inEveryWay(t, 1, func(_ *testing.T, r removal) {
		r.restore(r.lose(true)[0])
		r.annotate("m1", mapi.DeleteAnnotation, "true")
		r.step()
		r.wantLeft("m0")
		r.scale(0)
		r.step()
		r.wantLeft()
	})
}

func TestOldestHoldsAgainForMachinesMadeAfterARestore(t *testing.T) {
	r := removal{fixture: newFixture(t, 1, policySpec{})}
	r.restore(r.lose(false)[0])
	r.readopt("m0", nodeIsReady)
	r.step()
	r.wait(time.Hour)
	r.scale(2)
	r.step()
	r.join("m2")
	r.scale(1)
	r.step()
	r.wantLeft("m2")
}

func TestARestoredMachinesNodeIsFoundByProviderID(t *testing.T) {
	m := &machinev1.Machine{Spec: machinev1.MachineSpec{ProviderID: new("azure:///VM")}}
	node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "azure:///vm"}}
	if got := WithNodes([]*machinev1.Machine{m}, []*corev1.Node{{}, node}); got[0].Node != node {
		t.Errorf("its Node is %v", got[0].Node)
	}
}

func TestANodeThatOutrunsTheCloudsReadsIsFoundByTheLaunchRecord(t *testing.T) {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		launchrecord.Annotation: launchrecord.Record{Stage: launchrecord.Launched,
			Instance: launchrecord.OwnedInstance{ProviderID: "aws:///i-1"}}.Encode(),
	}}}
	node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "aws:///i-1"}}
	if got := WithNodes([]*machinev1.Machine{m}, []*corev1.Node{node}); got[0].Node != node {
		t.Errorf("its Node is %v", got[0].Node)
	}
}

func TestRestoredMachinesOutlastTheirSubstitutesUnderAPausedRollout(t *testing.T) {
	r := removal{newFixture(t, 3, policySpec{Rollout: rollout("1", "0")}), true}
	r.Policy.Spec.Rollout.Paused = true
	newImage(r.fixture)
	r.rest()
	for _, saved := range r.lose(true) {
		r.restore(saved)
		r.step()
		r.readopt(saved.Machine.Name, nodeIsReady)
		r.step()
	}
	r.wantLeft("m0", "m1", "m2")
}

func TestARolloutDoesNotTakeRestoredMachinesAllAtOnce(t *testing.T) {
	r := removal{newFixture(t, 6, policySpec{Rollout: rollout("1", "0")}), true}
	newImage(r.fixture)
	for _, saved := range r.lose(true) {
		r.restore(saved)
	}
	if step := r.step(); len(step.Delete)+len(step.Replace) > 0 {
		t.Errorf("it deletes %v before any restored Machine is confirmed", r.deleted)
	}
}
