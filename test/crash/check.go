package crash

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// matched returns nil once the sets' counts, the Machines, the live instances and
// the Nodes all agree. It deletes Failed Machines, as their owner would.
func (r *run) matched() error {
	r.revive()
	var machines, instances, nodes []string
	var waiting error
	for _, m := range r.Machines() {
		ready := conditions.Get(m.Status.Conditions, conditions.Ready)
		if ptr.Deref(m.Status.Phase, "") == machinev1.PhaseFailed {
			r.requireKilledFromOutside(m.Name)
			r.discard(&m)
		}
		if ready.Status != corev1.ConditionTrue {
			waiting = fmt.Errorf("%s: %s: %s", m.Name, ready.Reason, ready.Message)
		}
		machines = append(machines, ptr.Deref(m.Spec.ProviderID, ""))
	}
	if waiting != nil {
		return waiting
	}
	var want int
	for _, set := range r.sets {
		want += int(*set.Spec.Replicas)
	}
	for _, i := range r.LiveInstances() {
		instances = append(instances, i.ProviderID)
	}
	var list corev1.NodeList
	if err := r.Client.List(r.t.Context(), &list); err != nil {
		return err
	}
	for _, n := range list.Items {
		nodes = append(nodes, n.Spec.ProviderID)
	}
	slices.Sort(machines)
	slices.Sort(instances)
	slices.Sort(nodes)
	if len(machines) != want || !slices.Equal(machines, instances) || !slices.Equal(machines, nodes) {
		return fmt.Errorf(
			"want %d; there are %d Machines, %d instances (without a Machine: %v) and %d Nodes (without a Machine: %v)",
			want, len(machines), len(instances), without(instances, machines), len(nodes), without(nodes, machines))
	}
	return nil
}

func without(all, known []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(known, s) })
}

func (r *run) requireKilledFromOutside(machine string) {
	if !slices.ContainsFunc(r.Instances(), func(i cloudsim.Instance) bool {
		return r.IsFor(i, machine) && slices.ContainsFunc(i.Timeline, func(c cloudsim.Change) bool {
			return c.Cause == cloudsim.ByConsole
		})
	}) {
		r.t.Fatalf("%s failed, and nobody terminated its instance", machine)
	}
}

// requireOneInstanceEach checks the ledger: a Machine got a further instance only
// after its last was gone, and had either failed to launch or left no trace. An Azure VM
// that is deleted before any controller has seen it leaves none.
func (r *run) requireOneInstanceEach() {
	last := map[string]cloudsim.Instance{}
	for _, i := range r.Instances() {
		owner := harness.OwnerOf(i)
		if before, ok := last[owner]; ok {
			ran := slices.ContainsFunc(before.Timeline, func(c cloudsim.Change) bool {
				return c.State == cloudsim.Running
			})
			traceless := before.Account.Cloud == cloudsim.Azure && slices.Contains(r.unrecorded, before.ID)
			ranAndLeftATrace := ran && !traceless
			launched := i.Timeline[0].At
			if ranAndLeftATrace || before.State(launched) != cloudsim.Terminated {
				r.t.Errorf("%s got %s at %s, after %s: %+v", cmp.Or(i.Name, owner), i.ID,
					launched.Format(time.StampMilli), before.ID, before.Timeline)
			}
		}
		last[owner] = i
	}
}
