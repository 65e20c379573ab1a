package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestTypeWithoutCapacityFallsBackToTheNext(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		types := catalogueOf[cloud].types
		// The first is refused outright, and the second only after it was accepted.
		w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: types[0]})
		w.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure, Type: types[1]})
		spec := rolling()
		spec.Fallback = &v1alpha1.Fallback{InstanceTypes: types[1:]}
		g := w.startGoverned(cloud, w.MachineSet(cloud, "set", 1), spec)
		w.requireLabelled(g.settle(), mapi.InstanceTypeLabel, map[string]int{types[2]: 1})
		if s := g.policy.Status; s.Fallback != 1 || s.Outdated != 0 || len(s.Shortages) != 2 {
			w.t.Errorf("the status is %+v", s)
		}

		before := len(w.Calls(wordsOf[cloud].launch))
		w.scale(g.set, 2)
		w.requireLabelled(g.settle(), mapi.InstanceTypeLabel, map[string]int{types[2]: 2})
		if calls := len(w.Calls(wordsOf[cloud].launch)) - before; calls != 1 || len(w.LiveInstances()) != 2 {
			w.t.Errorf("the second Machine took %d launch calls, and %d instances live", calls, len(w.LiveInstances()))
		}
	})
}

func TestOnlyAShortageFallsBack(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota, Type: "m6i.xlarge"})
	g := w.startGoverned(cloudsim.AWS, w.MachineSet(cloudsim.AWS, "set", 1),
		v1alpha1.MachineSetPolicySpec{Fallback: &v1alpha1.Fallback{InstanceTypes: []string{"m5.xlarge"}}})
	g.await(v1alpha1.Ready, v1alpha1.ReasonMachinesNotReady, "VcpuLimitExceeded")
	w.awaitCalls(2, "RunInstances")
	w.requireLaunches(0)
	w.ClearFaults()
	w.requireLabelled(g.settle(), mapi.InstanceTypeLabel, map[string]int{"m6i.xlarge": 1})
}

func TestSpotSetFallsBackToOnDemandOnlyWithConsent(t *testing.T) {
	onEachCloud(t, func(w world, on cloudsim.Cloud) {
		types := catalogueOf[on].types
		w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Spot: true})
		g := w.startGoverned(on, w.spotSet(on, "set", 1),
			v1alpha1.MachineSetPolicySpec{Fallback: &v1alpha1.Fallback{InstanceTypes: types[1:2]}})
		g.await(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoCapacity, "spot "+types[0], "spot "+types[1])
		w.awaitReason(&w.Machines()[0], string(cloud.NoCapacity))
		if i := slices.IndexFunc(w.Instances(), func(i cloudsim.Instance) bool { return !i.Spot }); i >= 0 {
			w.t.Fatal("an on-demand instance was launched without consent")
		}

		w.Update(g.policy, func() { g.policy.Spec.Fallback.OnDemand = true })
		machines := g.settle()
		w.requireLabelled(machines, mapi.InstanceTypeLabel, map[string]int{types[0]: 1})
		node := harness.Node(machines[0].Status.NodeRef.Name)
		w.Await(node, "to be linked", func() bool { return node.Annotations[mapi.MachineAnnotation] != "" })
		if _, interruptible := node.Labels[mapi.InterruptibleLabel]; interruptible || w.LiveInstances()[0].Spot {
			w.t.Errorf("the instance is %+v, and its Node has the labels %v", w.LiveInstances(), node.Labels)
		}
	})
}

func TestFallbackReturnsToSpotOnlyOnceATrialMachineJoins(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Spot: true})
	g := w.startGoverned(cloudsim.AWS, w.spotSet(cloudsim.AWS, "set", 1),
		v1alpha1.MachineSetPolicySpec{Fallback: &v1alpha1.Fallback{OnDemand: true, ReturnAfter: "1h"}})
	old := g.settle()
	// Every time that the wait depends on is stored, so the test can let an hour pass by editing them.
	letAnHourPass := func() {
		w.UpdateStatus(g.policy, func() {
			g.policy.Status.Shortages = nil
			if last := g.policy.Status.Return; last != nil {
				last.LastTry.Time = last.LastTry.Add(-time.Hour)
			}
		})
		w.Update(&old[0], func() {
			annotations, year := old[0].Annotations, regexp.MustCompile(`"at":"\d{4}`)
			annotations[rules.VariantAnnotation] = year.ReplaceAllString(
				annotations[rules.VariantAnnotation],
				`"at":"2000`,
			)
		})
	}

	letAnHourPass()
	g.await(v1alpha1.CapacityAvailable, v1alpha1.ReasonFallingBack, "tried again at", "did not work")
	g.settle()
	w.requireKept(old)

	w.ClearFaults()
	letAnHourPass()
	g.await(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoShortage)
	w.Eventually("the fallback to go", func() error {
		if live := w.LiveInstances(); len(live) != 1 || !live[0].Spot {
			return fmt.Errorf("the instances are %+v", live)
		}
		return nil
	})
	if g.settle(); g.policy.Status.Fallback != 0 || g.policy.Status.Return != nil {
		t.Errorf("the status is %+v", g.policy.Status)
	}
}

func TestOneSetSpreadsEvenlyOverZonesUpAndDown(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		z := catalogueOf[cloud].zones
		set := w.MachineSet(cloud, "set", 6)
		set.Spec.DeletePolicy = string(machinev1.NewestMachineSetDeletePolicy)
		g := w.startGoverned(cloud, set, v1alpha1.MachineSetPolicySpec{Zones: w.zonesOn(cloud)})
		w.requireLabelled(g.settle(), mapi.ZoneLabel, map[string]int{z[0]: 2, z[1]: 2, z[2]: 2})
		w.scale(set, 3)
		w.requireLabelled(g.settle(), mapi.ZoneLabel, map[string]int{z[0]: 1, z[1]: 1, z[2]: 1})

		w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Zone: z[0]})
		w.scale(set, 5)
		w.requireLabelled(g.settle(), mapi.ZoneLabel, map[string]int{z[0]: 1, z[1]: 2, z[2]: 2})
	})
}

func TestZoneWithoutItsSubnetIsReportedAndLeftOut(t *testing.T) {
	w := newWorld(t)
	zones := w.zonesOn(cloudsim.AWS)[:2]
	zones[1].Subnet = ""
	g := w.startGoverned(cloudsim.AWS, w.MachineSet(cloudsim.AWS, "set", 2),
		v1alpha1.MachineSetPolicySpec{Zones: zones})
	g.await(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, "zone us-east-1b needs a subnet")
	w.requireLabelled(w.AwaitRunning(2), mapi.ZoneLabel, map[string]int{"us-east-1a": 2})
}
