package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A removal is a fixture that scales down with or without a policy.
type removal struct {
	*fixture
	withPolicy bool
}

// inEveryWay runs a test under each deletePolicy, without a policy and with one.
func inEveryWay(t *testing.T, size int32, test func(*testing.T, removal)) {
	for _, deletePolicy := range []string{"", "Random", "Newest", "Oldest"} {
		for name, spec := range map[string]*policySpec{"no policy": nil, "rollout": {Rollout: rollout("1", "0")},
			"zones": {Zones: awsZones[:1]}} {
			t.Run(deletePolicy+"/"+name, func(t *testing.T) {
				r := removal{newFixture(t, size, policySpec{}), spec != nil}
				if r.Set.Spec.DeletePolicy = deletePolicy; r.withPolicy {
					r.Policy.Spec = *spec
				}
				test(t, r)
			})
		}
	}
}

// step takes one, and returns it.
func (r removal) step() Step {
	if r.withPolicy {
		return r.pass().Step
	}
	step := r.stepWithoutPolicy()
	for _, m := range step.Delete {
		r.remove(m.Name)
		r.deleted = append(r.deleted, m.Name)
	}
	for _, m := range step.Create {
		r.add(m)
	}
	return step
}

func (r removal) wantLeft(want ...string) {
	r.Helper()
	var left []string
	for _, m := range r.Members {
		left = append(left, m.Machine.Name)
	}
	if slices.Sort(left); !slices.Equal(left, want) {
		r.Fatalf("the set keeps %v, want %v", left, want)
	}
}

func TestMachinesThatDoNoWorkGoFirst(t *testing.T) {
	inEveryWay(t, 8, func(_ *testing.T, r removal) {
		r.annotate("m0", mapi.DeleteAnnotation, "")
		r.setNode("m1", corev1.NodeReady, corev1.ConditionUnknown)
		r.setCondition("m2", conditions.False(conditions.Ready, conditions.InstanceStopped, ""))
		r.annotate("m3", mapi.OldDeleteAnnotation, "yes")
		r.member("m4").Node, r.machine("m4").Status.NodeRef = nil, nil
		r.fail("m5")
		r.member("m6").Node, r.machine("m6").Status.NodeRef, r.machine("m6").Spec.ProviderID = nil, nil, nil
		r.scale(2)
		r.step()
		r.wantDeleted("m3", "m5", "m2", "m6", "m4", "m1")
	})
}

func TestDeletePolicyGoesByTheAgeOfTheNode(t *testing.T) {
	for deletePolicy, want := range map[string][]string{"": {"m0", "m2"}, "Newest": {"m0", "m2"},
		"Oldest": {"m1", "m2"}} {
		r := removal{fixture: newFixture(t, 3, policySpec{})}
		r.Set.Spec.DeletePolicy, r.member("m0").Node.CreationTimestamp = deletePolicy, metav1.NewTime(r.Now)
		r.scale(1)
		r.step()
		r.wantDeleted(want...)
	}
}

func TestByDefaultMachinesThatRunPodsStay(t *testing.T) {
	inEveryWay(t, 6, func(t *testing.T, r removal) {
		r.scale(2)
		random := r.Set.Spec.DeletePolicy == "" || r.Set.Spec.DeletePolicy == "Random"
		if all := len(Decide(r.Input).UnreadNodes) == 6; all != random {
			t.Fatalf("it asks for every Node's pods: %t", all)
		}
		r.readPods("m3")
		if r.step(); random {
			r.wantLeft("m0", "m3")
		}
	})
}

func TestPodsAreNotReadForAChoiceThatIsMade(t *testing.T) {
	f := newFixture(t, 4, policySpec{}, func(f *fixture) { f.Set.Spec.DeletePolicy = "" })
	f.annotate("m0", mapi.DeleteAnnotation, "true")
	f.fail("m1")
	for replicas, want := range []bool{false, true, false, false, false} {
		f.scale(int32(replicas))
		if got := len(Decide(f.Input).UnreadNodes) > 0; got != want {
			t.Errorf("at %d replicas it asks for pods: %t", replicas, got)
		}
	}
}

// joinUnlessSpot answers a launch as a cloud without spot capacity does.
func (f *fixture) joinUnlessSpot(name string) {
	if f.offeringOf(name).market == v1alpha1.Spot {
		f.refuse(name, cloud.NoCapacity)
	} else {
		f.join(name)
	}
}

func TestFallbacksGoBeforeMachinesThatMatchTheTemplate(t *testing.T) {
	for _, deletePolicy := range []string{"", "Newest", "Oldest"} {
		for _, withPolicy := range []bool{true, false} {
			f := newFixture(t, 3, policySpec{Fallback: &v1alpha1.Fallback{OnDemand: true}}, spot)
			f.Set.Spec.DeletePolicy = deletePolicy
			f.scale(6)
			f.run(f.joinUnlessSpot)
			// One spot Machine is the youngest, so that no deletePolicy is right by chance.
			f.member("m1").Node.CreationTimestamp = metav1.NewTime(f.Now)
			f.scale(3)
			r := removal{f, withPolicy}
			r.step()
			r.wantLeft("m0", "m1", "m2")
		}
	}
}

func (r removal) makeControlPlane() {
	r.template().Labels[mapi.RoleLabel] = "master"
	for _, m := range r.Members {
		m.Machine.Labels[mapi.RoleLabel] = "master"
	}
}

func TestScaleDownKeepsTheLastWorkingControlPlaneMachine(t *testing.T) {
	for outside, kept := range map[ControlPlane][]string{{}: {"m1"}, {All: 1}: {"m1"}, {All: 1, Working: 1}: nil} {
		t.Run(fmt.Sprint(outside), func(t *testing.T) {
			inEveryWay(t, 3, func(t *testing.T, r removal) {
				r.makeControlPlane()
				r.OtherControlPlane = outside
				r.annotate("m1", mapi.DeleteAnnotation, "true")
				r.setNode("m0", corev1.NodeReady, corev1.ConditionUnknown)
				r.fail("m2")
				r.scale(0)
				r.step()
				r.wantLeft(kept...)
				status, _ := Status(r.Set, StatusInput{Members: r.Members, Wait: r.step().Wait}, r.Now)
				if ready := conditions.Get(status.Conditions,
					conditions.Ready); (ready.Reason == conditions.LastControlPlaneMachine) != (kept != nil) {
					t.Errorf("Ready is %+v", ready)
				}
			})
		})
	}
}

func TestWhatCountsAsTheControlPlaneOutsideASet(t *testing.T) {
	f := newFixture(t, 5, policySpec{})
	var machines []*machinev1.Machine
	var nodes []*corev1.Node
	for n, m := range f.Members {
		m.Node.Name, m.Node.Labels = m.Machine.Name, map[string]string{mapi.ControlPlaneLabels[0]: ""}
		if n > 0 {
			m.Machine.OwnerReferences, m.Machine.Labels = nil, nil
		}
		// A Node with both labels is listed twice.
		machines, nodes = append(machines, m.Machine), append(nodes, m.Node, m.Node)
	}
	machines[1].DeletionTimestamp, f.member("m2").Node.Spec.Unschedulable = &metav1.Time{}, true
	if got := ControlPlaneOutside(f.Set, machines[:4], nodes); got != (ControlPlane{All: 3, Working: 2}) {
		t.Errorf("a member, a deleted Machine, a cordoned one, a working one and a Node without one make %+v", got)
	}
}

func TestMachineWhoseNodeCannotBeUpdatedIsNotReady(t *testing.T) {
	f := newFixture(t, 2, policySpec{})
	f.setCondition("m0", conditions.False(conditions.Ready, conditions.NodeSyncFailed, "cannot update its Node"))
	status, _ := Status(f.Set, StatusInput{Members: f.Members}, f.Now.Add(time.Hour))
	if ready := conditions.Get(status.Conditions, conditions.Ready); status.ReadyReplicas != 1 ||
		!strings.Contains(ready.Message, conditions.NodeSyncFailed) {
		t.Errorf("the status is %+v", status)
	}
}
