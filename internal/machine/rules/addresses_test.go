package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (r *rig) showsAt(state cloud.State, addresses ...corev1.NodeAddress) *rig {
	r.shows(state)
	r.Observation.Instances[0].Addresses = addresses
	return r.pass()
}

func (r *rig) wantAddresses(want ...corev1.NodeAddress) {
	r.t.Helper()
	if !slices.Equal(r.m.Status.Addresses, want) {
		r.t.Fatalf("the addresses are %v, want %v", r.m.Status.Addresses, want)
	}
}

func TestAMachineThatJoinedKeepsItsInternalAddresses(t *testing.T) {
	public := corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "192.0.2.4"}
	for name, befall := range map[string]func(*rig){
		"stopped":     func(r *rig) { r.showsAt(cloud.Stopped) },
		"terminating": func(r *rig) { r.showsAt(cloud.Terminating) },
		"terminated":  func(r *rig) { r.showsAt(cloud.Terminated).reports(conditions.InstanceGone) },
		"unread":      func(r *rig) { r.showsAt(cloud.Running) },
		"deleted behind the etcd operator's hook": func(r *rig) {
			r.m.Spec.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{{Name: "EtcdQuorumOperator", Owner: "etcd"}}
			r.delete().showsAt(cloud.Terminating).showsAt(cloud.Terminated)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t).showsAt(cloud.Running, address[0], public)
			befall(r)
			r.after(time.Second).wantAddresses(address...)
		})
	}
	missed(t).leaseReads(time.Minute, stale).wantAddresses(address...)
}

func TestARunningInstancesAddressesReplaceTheKeptOnes(t *testing.T) {
	moved := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "10.0.0.5"}
	r := running(t).showsAt(cloud.Stopped, moved)
	r.wantAddresses(address[0], moved)
	r.showsAt(cloud.Running, moved).wantAddresses(moved)
}

func TestAMachineThatNeverJoinedKeepsNoAddress(t *testing.T) {
	unanswered(t).showsAt(cloud.Running, address...).showsAt(cloud.Terminated).wantAddresses()
}

func TestKeptAddressesLeadToNoOtherNode(t *testing.T) {
	r := running(t)
	r.Nodes = []*corev1.Node{nodeNamed("successor", "")}
	r.showsAt(cloud.Terminated).wantAddresses(address...)
	r.delete()
	for range 10 {
		for _, c := range r.plan.Calls {
			if c.Node != nil {
				t.Fatalf("it plans %s for Node %s", c.Op, c.Node.Name)
			}
			r.Memory.Start(c, r.Now)
			r.Memory.Finish(c, Outcome{}, r.Now)
		}
		r.after(time.Minute)
	}
	if mapi.NodeName(r.m) != "node" || hasFinalizer(r.m) {
		t.Errorf("it is linked to %s, and reports %+v", mapi.NodeName(r.m), r.condition(conditions.Ready))
	}
}

// A Machine that failed long ago may show an address that another control-plane instance now serves the API at.
func TestKeptAddressesAreNotTakenOutOfLoadBalancers(t *testing.T) {
	for phase, want := range map[string][]string{machinev1.PhaseRunning: {"10.0.0.4"}, machinev1.PhaseFailed: nil} {
		r := missed(t)
		r.provider.spec.Memberships = []string{"network/api"}
		r.Nodes, r.Memory, r.m.Status.Phase = nil, &Memory{}, &phase
		delete(r.m.Annotations, launchrecord.Annotation)
		r.pass()
		day := 24 * time.Hour
		r.Observation.Absences[r.Parsed.ref(r.Parsed.Record)] = inventory.Absence{
			Missed: true, Total: day, NotEmpty: day, InSameAccount: day,
		}
		r.leaseReads(time.Minute, stale)
		if record := r.Parsed.Record; record.Stage != launchrecord.Lost || !slices.Equal(record.Addresses, want) {
			t.Errorf("found %s, it is %s and would take out %v", phase, record.Stage, record.Addresses)
		}
	}
}
