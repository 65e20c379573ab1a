package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/tools/report"
)

// A catalogue is what a cloud offers. The first type and zone are its example's.
type catalogue struct {
	typeKey, broken string
	types, zones    []string
}

var catalogueOf = map[cloudsim.Cloud]catalogue{
	cloudsim.AWS: {
		"instanceType",
		"missing.large",
		[]string{"m6i.xlarge", "m5.xlarge", "c5.xlarge"},
		[]string{"us-east-1a", "us-east-1b", "us-east-1c"},
	},
	cloudsim.Azure: {
		"vmSize",
		"Standard_Missing",
		[]string{"Standard_D4s_v3", "Standard_D4s_v5", "Standard_E4s_v3"},
		[]string{"1", "2", "3"},
	},
	cloudsim.GCP: {
		"machineType",
		"missing-4",
		[]string{"n2-standard-4", "e2-standard-4", "n1-standard-4"},
		[]string{"us-central1-a", "us-central1-b", "us-central1-c"},
	},
}

func (w world) zonesOn(cloud cloudsim.Cloud) (zones []v1alpha1.Zone) {
	for _, name := range catalogueOf[cloud].zones {
		zone := v1alpha1.Zone{Name: name}
		if cloud == cloudsim.AWS {
			zone.Subnet = w.ClusterID + "-private-" + name
		}
		zones = append(zones, zone)
	}
	return zones
}

// governed is a set with its policy.
type governed struct {
	world
	cloud  cloudsim.Cloud
	set    *machinev1.MachineSet
	policy *v1alpha1.MachineSetPolicy
}

// govern creates a policy for a set, which need not exist yet.
func (w world) govern(cloud cloudsim.Cloud, set *machinev1.MachineSet, spec v1alpha1.MachineSetPolicySpec) governed {
	w.t.Helper()
	g := governed{
		w,
		cloud,
		set,
		&v1alpha1.MachineSetPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}, Spec: spec},
	}
	w.Create(g.policy)
	return g
}

// startGoverned starts Muster on a set that has had its policy from the first.
func (w world) startGoverned(
	cloud cloudsim.Cloud,
	set *machinev1.MachineSet,
	spec v1alpha1.MachineSetPolicySpec,
) governed {
	w.t.Helper()
	g := w.govern(cloud, set, spec)
	w.Create(set)
	w.StartMuster()
	return g
}

func (w world) setType(cloud cloudsim.Cloud, set *machinev1.MachineSet, name string) {
	w.t.Helper()
	w.Update(set, func() { w.setKey(&set.Spec.Template.Spec, catalogueOf[cloud].typeKey, `"`+name+`"`) })
}

// setKey sets one key of a providerSpec, and respells no other.
func (w world) setKey(spec *machinev1.MachineSpec, key, value string) {
	w.t.Helper()
	var fields map[string]json.RawMessage
	w.must(json.Unmarshal(spec.ProviderSpec.Value.Raw, &fields))
	fields[key] = json.RawMessage(value)
	raw, err := json.Marshal(fields)
	w.must(err)
	spec.ProviderSpec.Value.Raw = raw
}

// reports says whether the policy has that condition, for the specs as they are now.
func (g governed) reports(kind, reason string, mentions ...string) error {
	g.t.Helper()
	g.Get(g.set)
	g.Get(g.policy)
	c := meta.FindStatusCondition(g.policy.Status.Conditions, kind)
	if !report.StatusIsCurrent(g.set, g.policy) || c == nil || c.Reason != reason || !containsAll(c.Message, mentions) {
		return fmt.Errorf("its status is %+v", g.policy.Status)
	}
	return nil
}

func (g governed) await(kind, reason string, mentions ...string) {
	g.t.Helper()
	g.Eventually(
		fmt.Sprintf("the policy to report %s %s %q", kind, reason, mentions),
		func() error { return g.reports(kind, reason, mentions...) },
	)
}

// settle waits until the set has its replicas and no other Machine, and returns them.
func (g governed) settle() (members []machinev1.Machine) {
	g.t.Helper()
	g.Eventually("the set to settle", func() error {
		if err := g.reports(v1alpha1.Ready, v1alpha1.ReasonSettled); err != nil {
			return err
		}
		if members = g.membersOf(g.set); len(members) != int(*g.set.Spec.Replicas) {
			return fmt.Errorf("it has %d Machines", len(members))
		}
		return nil
	})
	return members
}

func (w world) membersOf(set *machinev1.MachineSet) []machinev1.Machine {
	w.t.Helper()
	return slices.DeleteFunc(
		w.Machines(),
		func(m machinev1.Machine) bool { return m.Labels[mapi.SetLabel] != set.Name },
	)
}

// requireLabelled requires the Machines' labels, and the instances themselves, to agree with a tally.
func (w world) requireLabelled(machines []machinev1.Machine, label string, want map[string]int) {
	w.t.Helper()
	got := map[string]int{}
	for _, m := range machines {
		got[m.Labels[label]]++
		live := slices.DeleteFunc(w.LiveInstances(), func(i cloudsim.Instance) bool { return i.Name != m.Name })
		_, interruptible := m.Labels[mapi.InterruptibleLabel]
		if len(live) != 1 || live[0].Type != m.Labels[mapi.InstanceTypeLabel] ||
			live[0].Zone != m.Labels[mapi.ZoneLabel] ||
			live[0].Spot != interruptible {
			w.t.Fatalf("%s has the labels %v, and the live instances %+v", m.Name, m.Labels, live)
		}
	}
	if !maps.Equal(got, want) {
		w.t.Fatalf("by %s the Machines are %v, want %v", label, got, want)
	}
}

// requireKept requires that none of the Machines is deleted, or on its way.
func (w world) requireKept(machines []machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		if w.Get(&m); m.DeletionTimestamp != nil {
			w.t.Fatalf("%s is being deleted", m.Name)
		}
	}
}
