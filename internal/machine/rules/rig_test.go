package rules

import (
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

// provider accepts any spec.
type provider struct {
	cloud.Provider
	spec cloud.Spec
}

func (provider) Traits() cloud.Traits {
	return cloud.Traits{
		Name: "aws", SpecKind: "AWSMachineProviderConfig", Replayable: true,
		Fields: cloud.SpecFields{InstanceType: "instanceType"},
		Status: cloud.StatusLayout{IDKey: "instanceId", StateKey: "instanceState", Condition: "MachineCreation"},
	}
}

func (p provider) Parse(cloud.Machine) (cloud.Spec, error) { return p.spec, nil }

// rig holds one decision's input, and feeds each plan back into it.
type rig struct {
	t *testing.T
	Input
	provider provider
	platform cloud.Platform
	m        *machinev1.Machine
	plan     Plan
}

var address = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.4"}}

func nodeNamed(name, providerID string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{
			Addresses:  address,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// newMachine has no instance, and one read has shown as much.
func newMachine(t *testing.T) *rig {
	r := &rig{
		t: t,
		Input: Input{
			Config: DefaultConfig, Now: time.Unix(1e9, 0), Memory: &Memory{},
			Observation: inventory.Observation{Read: true, Credentials: "first",
				Absences: map[cloud.Ref]inventory.Absence{{Name: "a"}: {Missed: true}}},
		},
		m: &machinev1.Machine{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "ns", Name: "a", UID: "uid",
				Labels: map[string]string{machinev1.MachineClusterIDLabel: "cluster"},
			},
			Spec: machinev1.MachineSpec{
				AuthoritativeAPI: machinev1.MachineAuthorityMachineAPI,
				ProviderSpec: machinev1.ProviderSpec{
					Value: &runtime.RawExtension{Raw: []byte(`{"instanceType":"m5.large"}`)},
				},
			},
		},
	}
	AddFinalizerAtCreation(r.m, cloud.Providers{r.provider})
	return r
}

// unanswered has sent a launch, and heard nothing.
func unanswered(t *testing.T) *rig {
	r := newMachine(t).pass()
	r.answer(Resolve, Outcome{Launch: launchrecord.Launch{Token: launchrecord.Token(r.m.UID, 1), Count: 1}})
	r.answer(Launch, Outcome{Err: cloud.Errorf(cloud.Unknown, "no answer")})
	return r
}

// running is Ready, on Node "node".
func running(t *testing.T) *rig {
	r := unanswered(t)
	r.shows(cloud.Running)
	r.Nodes = []*corev1.Node{nodeNamed("node", "aws:///z/i-1")}
	r.Nodes[0] = r.pass().call(PatchNode).WantNode
	r.answer(PatchNode, Outcome{}).reports(conditions.NodeReady)
	return r
}

func (r *rig) shows(state cloud.State) {
	r.Observation.Instances = []cloud.Instance{{
		ID: "i-1", StatusID: "i-1", ProviderID: "aws:///z/i-1", Name: "a", State: state, RawState: string(state),
		Clusters: []string{"cluster"}, Owner: cloud.Owner("ns", "a"), Token: launchrecord.Token("uid", 1),
		Addresses: address,
	}}
}

func (r *rig) pass() *rig {
	r.Parsed = Parse(r.m, cloud.Providers{r.provider}, r.platform)
	r.Memory.Update(r.Parsed, r.Now)
	r.plan = Decide(r.Input)
	r.m = r.plan.Machine
	return r
}

func (r *rig) after(d time.Duration) *rig {
	r.Now = r.Now.Add(d)
	return r.pass()
}

func (r *rig) delete() *rig {
	r.m.DeletionTimestamp = &metav1.Time{Time: r.Now}
	return r.pass()
}

func (r *rig) plans(op Op) bool {
	return slices.ContainsFunc(r.plan.Calls, func(c Call) bool { return c.Op == op })
}

func (r *rig) call(op Op) Call {
	r.t.Helper()
	n := slices.IndexFunc(r.plan.Calls, func(c Call) bool { return c.Op == op })
	if n < 0 {
		r.t.Fatalf("no call to %s; it reports %+v", op, r.condition(conditions.Ready))
	}
	return r.plan.Calls[n]
}

// answer completes a planned call, and makes the pass that follows.
func (r *rig) answer(op Op, o Outcome) *rig {
	r.t.Helper()
	c := r.call(op)
	r.Memory.Start(c, r.Now)
	r.Memory.Finish(c, o, r.Now)
	return r.pass()
}

func (r *rig) condition(t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(r.m.Status.Conditions, t)
}

func (r *rig) reports(reason string, mentions ...string) {
	r.t.Helper()
	c := r.condition(conditions.Ready)
	if c.Reason != reason || slices.ContainsFunc(mentions, func(word string) bool {
		return !strings.Contains(c.Message, word)
	}) {
		r.t.Fatalf("it reports %s: %s; want %s %q", c.Reason, c.Message, reason, mentions)
	}
}
