package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func rolling() v1alpha1.MachineSetPolicySpec {
	return v1alpha1.MachineSetPolicySpec{Rollout: &v1alpha1.Rollout{}}
}

// watchBounds follows every write to a set's Machines. Its result says the most
// that there have been, and the fewest that were at work.
func (g governed) watchBounds() func() (most, fewest int) {
	g.t.Helper()
	var list machinev1.MachineList
	scope := []client.ListOption{client.InNamespace(g.Namespace), client.MatchingLabels{mapi.SetLabel: g.set.Name}}
	g.must(g.Client.List(g.t.Context(), &list, scope...))
	changes, err := g.Client.Watch(g.t.Context(), &machinev1.MachineList{},
		append(scope, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})...)
	g.must(err)
	all, working := map[string]bool{}, map[string]bool{}
	for _, m := range list.Items {
		all[m.Name], working[m.Name] = true, true
	}
	most, fewest, ended := len(all), len(working), make(chan struct{})
	go func() {
		defer close(ended)
		for change := range changes.ResultChan() {
			m, ok := change.Object.(*machinev1.Machine)
			if !ok {
				continue
			}
			all[m.Name], working[m.Name] = true, true
			if change.Type == watch.Deleted {
				delete(all, m.Name)
			}
			if m.DeletionTimestamp != nil || phase(m) != machinev1.PhaseRunning || change.Type == watch.Deleted {
				delete(working, m.Name)
			}
			most, fewest = max(most, len(all)), min(fewest, len(working))
		}
	}()
	return func() (int, int) {
		changes.Stop()
		<-ended
		return most, fewest
	}
}

func TestTemplateChangeRollsWithinBoundsAndABrokenOneCostsNothing(t *testing.T) {
	// Each cloud compares templates, and refuses an unknown instance type, in its own way.
	onClouds(t, harness.Clouds, newSlowWorld, func(w world, cloud cloudsim.Cloud) {
		offers, replicas := catalogueOf[cloud], 2
		if cloud == cloudsim.AWS {
			replicas = 5
		}
		bystander := w.MachineSet(cloud, "plain", 1)
		w.Create(bystander)
		g := w.startGoverned(cloud, w.MachineSet(cloud, "set", int32(replicas)), rolling())
		g.settle()
		w.awaitReplicas(bystander, 1, 1)
		plain, bounds := w.membersOf(bystander), g.watchBounds()

		w.setType(cloud, bystander, offers.types[1])
		w.setType(cloud, g.set, offers.types[1])
		// Each replacement gets a wait of its own, for they come one after another.
		for n := range replicas {
			w.awaitLaunches(1 + replicas + n + 1)
		}
		rolled := g.settle()
		w.requireLabelled(rolled, mapi.InstanceTypeLabel, map[string]int{offers.types[1]: replicas})

		w.setType(cloud, g.set, offers.broken)
		g.await(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, offers.typeKey)
		w.cliSaid(harness.Refusal(w.t, w.cliCommand("rollout", "status", g.set.Name)), "has stalled", offers.broken)
		w.setType(cloud, g.set, offers.types[1])
		g.settle()

		w.requireKept(slices.Concat(rolled, plain))
		w.requireLaunches(2*replicas + 1)
		if most, fewest := bounds(); most != replicas+1 || fewest != replicas {
			w.t.Errorf("of %d replicas, there were at most %d and at least %d at work", replicas, most, fewest)
		}
	})
}

func TestAddingAPolicyReplacesOnlyMachinesThatReallyDiffer(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	plain, respelt, other := w.member(set, "plain"), w.member(set, "respelt"), w.member(set, "other")
	editAWS(w, &respelt.Spec, func(s *machinev1.AWSMachineProviderConfig) {
		s.APIVersion, s.MarketType, s.Placement.Tenancy = "awsproviderconfig.openshift.io/v1beta1", machinev1.MarketTypeOnDemand, machinev1.DefaultTenancy
		s.BlockDevices[0].EBS.Iops = new(int64(0))
	})
	editAWS(w, &other.Spec, func(s *machinev1.AWSMachineProviderConfig) {
		s.BlockDevices[0].EBS.VolumeSize = new(int64(50))
	})
	w.Create(plain, respelt, other, set)
	w.StartMuster()
	w.awaitReplicas(set, 3, 3)

	w.govern(cloudsim.AWS, set, rolling()).settle()
	w.AwaitGone(other)
	w.requireKept([]machinev1.Machine{*plain, *respelt})
	w.requireLaunches(4)
}

func TestCLISteersARolloutAndTheAutoscalerMayScaleIt(t *testing.T) {
	w := newWorld(t)
	g := w.startGoverned(cloudsim.AWS, w.MachineSet(cloudsim.AWS, "set", 3), rolling())
	muster := func(args ...string) string { return harness.Output(t, w.cliCommand(append(args, g.set.Name)...)) }
	old := g.settle()

	w.cliSaid(muster("rollout", "pause"), "is paused")
	w.setType(g.cloud, g.set, "m5.xlarge")
	g.await(v1alpha1.UpToDate, v1alpha1.ReasonRolloutPaused)
	w.cliSaid(harness.Refusal(t, w.cliCommand("rollout", "status", g.set.Name, "--timeout=2s")), "timed out")
	w.cliSaid(muster("explain", "machineset"), "Rollout paused", "3 out of date")
	w.cliSaid(w.Kubectl("get", "machinesetpolicies"), "UPDATED", "RolloutPaused")
	w.cliSaid(muster("get", "policies"), "OUTDATED", "Rollout paused")
	w.Eventually("the Machine's condition to name the field", func() error {
		w.Get(&old[0])
		c := conditions.Get(old[0].Status.Conditions, conditions.UpToDate)
		if c.Message != "it differs from the template in providerSpec.instanceType" {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
	w.cliSaid(harness.Output(t, w.cliCommand("explain", old[0].Name)), "-> m5.xlarge", "spec.rollout.paused holds")
	w.requireLaunches(3)

	// This is how the autoscaler removes a Machine.
	w.annotate(&old[1], mapi.DeleteAnnotation, "true")
	w.scale(g.set, 2)
	w.AwaitGone(&old[1])
	w.requireKept([]machinev1.Machine{old[0], old[2]})

	w.cliSaid(muster("rollout", "resume"), "goes on")
	w.awaitLaunches(4)
	w.scale(g.set, 1)
	w.cliSaid(muster("rollout", "status"), "is up to date: 1 of 1")
	last := g.settle()
	w.requireLabelled(last, mapi.InstanceTypeLabel, map[string]int{"m5.xlarge": 1})

	w.cliSaid(muster("rollout", "restart", "--wait"), "1 out of date", "is up to date: 1 of 1")
	if now := g.settle(); now[0].UID == last[0].UID {
		t.Error("the restart replaced nothing")
	}
}

func TestTemplateMetadataReachesAndLeavesNodesWithoutReplacement(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	dress := func(key, value string) {
		spec := &set.Spec.Template.Spec
		spec.Labels, spec.Annotations = map[string]string{key: value}, map[string]string{key: value}
		spec.Taints = []corev1.Taint{{Key: key, Value: value, Effect: corev1.TaintEffectPreferNoSchedule}}
	}
	dress("example.com/before", "1")
	w.Create(set)
	w.StartMuster()
	m := w.AwaitRunning(1)[0]
	node := harness.Node(m.Status.NodeRef.Name)
	awaitOnly := func(want ...string) {
		t.Helper()
		w.Await(node, "to have only "+strings.Join(want, " "), func() bool {
			taints := map[string]string{}
			for _, taint := range node.Spec.Taints {
				taints[taint.Key] = taint.Value
			}
			return slices.Equal(exampleKeys(node.Labels), want) && slices.Equal(exampleKeys(node.Annotations), want) &&
				slices.Equal(exampleKeys(taints), want)
		})
	}
	awaitOnly("before=1")
	w.Update(node, func() {
		node.Labels["example.com/theirs"], node.Annotations["example.com/theirs"] = "x", "x"
		node.Spec.Taints = append(node.Spec.Taints,
			corev1.Taint{Key: "example.com/theirs", Value: "x", Effect: corev1.TaintEffectPreferNoSchedule})
	})

	spec := rolling()
	spec.SyncNodeMetadata = true
	g := w.govern(cloudsim.AWS, set, spec)
	// Only a key that the policy has seen in the template is known to come from it.
	w.Await(&m, "to be marked", func() bool {
		return metav1.HasAnnotation(m.ObjectMeta, machinerules.SyncNodeAnnotation)
	})
	for _, value := range []string{"1", "2"} {
		w.Update(set, func() { dress("example.com/after", value) })
		awaitOnly("after="+value, "theirs=x")
	}
	g.settle()
	w.requireKept([]machinev1.Machine{m})
	w.requireLaunches(1)
}

func exampleKeys(all map[string]string) (pairs []string) {
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, "example.com/"); ok {
			pairs = append(pairs, name+"="+value)
		}
	}
	slices.Sort(pairs)
	return pairs
}
