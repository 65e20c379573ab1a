package rules

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

func orTypes(names ...string) *v1alpha1.Fallback { return &v1alpha1.Fallback{InstanceTypes: names} }

// cloudWith launches whatever has capacity, and counts its refusals.
func (f *fixture) cloudWith(capacity func(offering) bool, refusals *int) func(string) {
	return func(name string) {
		if capacity(f.offeringOf(name)) {
			f.join(name)
			return
		}
		*refusals++
		f.refuse(name, cloud.NoCapacity)
	}
}

func TestTheOrderOfFallback(t *testing.T) {
	spec := policySpec{
		Fallback: &v1alpha1.Fallback{InstanceTypes: []string{"b.large"}, OnDemand: true},
		Zones:    awsZones[:2],
		Rollout:  rollout("1", "0"),
	}
	f := newFixture(t, 0, spec, spot, func(f *fixture) {
		f.template().Spec.Labels = map[string]string{
			mapi.InterruptibleLabel:        "",
			corev1.LabelInstanceTypeStable: "a.large",
		}
	})
	f.scale(1)
	want := []string{
		"spot a.large in us-east-1a",
		"spot b.large in us-east-1a",
		"spot a.large in us-east-1b",
		"spot b.large in us-east-1b",
		"a.large in us-east-1b",
		"b.large in us-east-1b",
	}
	var tried []string
	f.run(f.cloudWith(func(o offering) bool {
		tried = append(tried, o.String())
		return len(tried) == len(want)
	}, new(0)))
	if !slices.Equal(tried, want) {
		t.Errorf("tried %q", tried)
	}
	labels, status := f.machine("m0").Spec.Labels, f.Policy.Status
	if len(labels) > 0 || status.Fallback != 1 || status.Outdated != 0 {
		t.Errorf("its Node's labels are %v, and the status is %+v", labels, status)
	}
}

func TestWhichMachinesFallBack(t *testing.T) {
	stage := func(s launchrecord.Stage) func(*fixture) {
		return func(f *fixture) { f.record("m0", func(i *launchrecord.Record) { i.Stage = s }) }
	}
	for name, c := range map[string]struct {
		class  cloud.Class
		change func(*fixture)
		want   string
	}{
		"no capacity":           {cloud.NoCapacity, func(*fixture) {}, "b.large"},
		"a late failure":        {cloud.NoCapacity, stage(launchrecord.Failing), "b.large"},
		"a quota":               {cloud.Quota, func(*fixture) {}, "a.large"},
		"a throttle":            {cloud.Throttled, func(*fixture) {}, "a.large"},
		"another try under way": {cloud.NoCapacity, stage(launchrecord.Open), "a.large"},
		"a copied record":       {cloud.NoCapacity, func(f *fixture) { f.machine("m0").UID = "another" }, "a.large"},
		"no authority": {cloud.NoCapacity, func(f *fixture) {
			f.machine("m0").Status.AuthoritativeAPI = machinev1.MachineAuthorityMigrating
		}, "a.large"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large", "c.large")})
			f.scale(1)
			f.rest()
			f.refuse("m0", c.class)
			c.change(f)
			// One refusal moves it once, however many passes see it.
			f.rest()
			f.wantOfferings(map[string]int{c.want + " in us-east-1a": 1})
		})
	}
}

func TestAHundredMachinesDiscoverAShortageOnceAndForgetIt(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large", "c.large")})
	f.scale(100)
	var refusals int
	f.run(f.cloudWith(func(o offering) bool { return o.instanceType == "c.large" }, &refusals))
	if refusals != 2 {
		t.Errorf("there were %d refusals", refusals)
	}
	f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonFallingBack, "a.large in us-east-1a, b.large")
	f.wait(f.pass().Requeue + time.Second)
	f.scale(101)
	f.run(f.join)
	f.wantOfferings(map[string]int{"c.large in us-east-1a": 100, "a.large in us-east-1a": 1})
	f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoShortage, "")
}

func TestNobodyWaitsLongForATrialLaunch(t *testing.T) {
	for name, outcome := range map[string]func(*fixture){
		"it is silent":        func(f *fixture) { f.wait(f.pass().Requeue) },
		"it meets some other": func(f *fixture) { f.refuse("m0", cloud.Quota) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large")})
			f.scale(10)
			began := f.Now
			f.rest()
			f.wantCreated(1)
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonScaling, "whether the first finds capacity")
			outcome(f)
			f.rest()
			if f.wantCreated(10); f.Now.Sub(began) > trialTimeout {
				t.Errorf("they waited %s", f.Now.Sub(began))
			}
		})
	}
}

func TestWhenAllIsShortAMachineGoesRoundMoreAndMoreSlowly(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large")})
	f.scale(1)
	f.rest()
	var tries []time.Duration
	for began, last := f.Now, ""; f.Now.Sub(began) < 8*time.Minute; f.wait(5 * time.Second) {
		for f.rest(); last != f.offeringOf("m0").instanceType; f.rest() {
			if last = f.offeringOf("m0").instanceType; last == "a.large" {
				tries = append(tries, f.Now.Sub(began)/time.Second)
			}
			f.refuse("m0", cloud.NoCapacity)
		}
	}
	if want := []time.Duration{0, 10, 20, 40, 80, 160, 280, 400}; !slices.Equal(tries, want) {
		t.Errorf("it tried the first type at %d", tries)
	}
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonNoCapacity, "the cloud says no")
}

func TestOneSuccessEndsAShortageForAllWhoWait(t *testing.T) {
	f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large")})
	f.scale(3)
	for range 2 {
		f.rest()
		for _, name := range f.starting() {
			f.refuse(name, cloud.NoCapacity)
		}
	}
	f.rest()
	f.wait(minRetryDelay)
	probes := f.pass().Step.Patch
	if len(probes) != 2 || f.offeringOf("m1").instanceType != "b.large" {
		t.Fatalf("want one Machine to try each type, and got %+v", probes)
	}
	f.join("m1")
	f.rest()
	f.wantOfferings(map[string]int{"b.large in us-east-1a": 3})
}

func TestAWaitingMachineComesBackFromItsFallback(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"consent is withdrawn": func(f *fixture) { f.Policy.Spec.Fallback = nil },
		"it meets a quota":     func(f *fixture) { f.refuse("m0", cloud.Quota); f.rest(); f.wait(shortageLifetime) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: &v1alpha1.Fallback{OnDemand: true}}, spot)
			f.scale(1)
			f.rest()
			f.refuse("m0", cloud.NoCapacity)
			f.rest()
			f.wantOfferings(map[string]int{"a.large in us-east-1a": 1})
			change(f)
			f.rest()
			f.wantOfferings(map[string]int{"spot a.large in us-east-1a": 1})
		})
	}
}

func TestAFallbackMachineRollsOnlyForARealChange(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture)
		want   int
	}{
		"the fallback is withdrawn": {func(f *fixture) {
			f.Policy.Spec.Fallback, f.Policy.Spec.Zones = nil, nil
			f.edit(`"ami"`, `"tags":[],"ami"`)
		}, 1},
		"the template takes its type":   {func(f *fixture) { f.edit("a.large", "b.large") }, 1},
		"the template takes a new type": {func(f *fixture) { f.edit("a.large", "c.large") }, 2},
		"the image changes":             {newImage, 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(
				t,
				0,
				policySpec{Fallback: orTypes("b.large"), Zones: awsZones[1:], Rollout: rollout("1", "0")},
			)
			f.scale(1)
			f.run(f.cloudWith(func(o offering) bool { return o.instanceType == "b.large" }, new(0)))
			c.change(f)
			f.run(f.join)
			f.wantCreated(c.want)
		})
	}
}

func TestZonesStayEvenUpAndDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zones := awsZones[:rapid.IntRange(1, 3).Draw(t, "zones")]
		f := newFixture(t, 0, policySpec{Zones: zones})
		f.Set.Spec.DeletePolicy = rapid.SampledFrom([]string{"", "Oldest", "Newest"}).Draw(t, "policy")
		for _, replicas := range rapid.SliceOfN(rapid.Int32Range(0, 12), 1, 4).Draw(t, "replicas") {
			f.scale(replicas)
			f.run(f.join)
			for _, z := range f.Policy.Status.Zones {
				even := replicas / int32(len(zones))
				if z.Replicas < even || z.Replicas > even+1 || f.Policy.Status.Replicas != replicas {
					t.Fatalf("%d Machines are spread as %v", replicas, f.Policy.Status.Zones)
				}
			}
		}
	})
}

func TestWhoGoesFirstAmongZones(t *testing.T) {
	f := newFixture(t, 1, policySpec{Zones: awsZones[1:]})
	f.Set.Spec.DeletePolicy = "Newest"
	f.scale(4)
	f.run(f.join)
	f.annotate("m2", mapi.DeleteAnnotation, "now")
	f.scale(1)
	f.rest()
	f.wantDeleted("m2", "m0", "m1")
}

func TestWhatAPolicyCannotDoItSays(t *testing.T) {
	for name, c := range map[string]struct {
		change          func(*fixture)
		reason, mention string
		created         int
	}{
		"no set": {func(f *fixture) { f.Set = nil }, v1alpha1.ReasonNoMachineSet, "named set", 0},
		"Cluster API": {func(f *fixture) {
			f.Set.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		}, v1alpha1.ReasonNotAuthoritative, "ClusterAPI", 0},
		"an invalid set":  {func(f *fixture) { f.Set.Spec.Selector = metav1.LabelSelector{} }, v1alpha1.ReasonInvalidMachineSet, "spec.selector", 0},
		"a control plane": {func(f *fixture) { f.template().Labels[mapi.RoleLabel] = "master" }, v1alpha1.ReasonControlPlane, "never", 1},
		"no subnet":       {func(f *fixture) { f.Policy.Spec.Zones = []v1alpha1.Zone{{Name: "us-east-1b"}} }, v1alpha1.ReasonUnsupported, "subnet", 1},
		"another cloud":   {func(f *fixture) { f.edit("AWSMachine", "VSphereMachine") }, v1alpha1.ReasonUnsupported, "VSphere", 1},
		"a selected type": {func(f *fixture) {
			f.template().Labels[mapi.InstanceTypeLabel], f.Set.Spec.Selector.MatchLabels[mapi.InstanceTypeLabel] = "a.large", "a.large"
		}, v1alpha1.ReasonUnsupported, "selects on", 1},
		"nothing is spot": {func(f *fixture) { f.Policy.Spec.Fallback.OnDemand = true }, v1alpha1.ReasonInForce, "fallback.onDemand", 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Rollout: rollout("1", "0"), Fallback: orTypes("b.large")})
			f.scale(1)
			c.change(f)
			f.rest()
			f.wantCondition(v1alpha1.Accepted, c.reason, c.mention)
			f.wantCreated(c.created)
		})
	}
}
