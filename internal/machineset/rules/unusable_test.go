package rules

import (
	"testing"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

func everything() policySpec {
	return policySpec{Fallback: &v1alpha1.Fallback{InstanceTypes: []string{"b.large", "c.large"}, OnDemand: true},
		Zones: awsZones}
}

func TestSlowRefusalsStillReachEveryOption(t *testing.T) {
	for _, each := range []time.Duration{time.Minute, 5 * time.Minute} {
		f := newFixture(t, 0, everything(), spot)
		f.scale(1)
		for round := range 3 {
			tried := map[offering]bool{}
			for range 18 {
				f.rest()
				tried[f.offeringOf("m0")] = true
				f.wait(each)
				f.rest()
				f.refuse("m0", cloud.NoCapacity)
			}
			if f.rest(); len(tried) != 18 {
				t.Fatalf("at %s each, round %d tried only %v", each, round, tried)
			}
			f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonNoCapacity, "")
		}
	}
}

var unusable = map[string]func(*fixture, string){
	"it is invalid": (*fixture).fail,
	"its subnet is not found": func(f *fixture, name string) {
		f.setCondition(name, conditions.False(conditions.Ready, string(cloud.Blocked), "no subnet matches"))
	},
}

func TestAFallbackThatCannotBeUsedDoesNotBlockTheNext(t *testing.T) {
	for name, refuse := range map[string]func(*fixture, string){
		"invalid": (*fixture).fail,
		"blocked": unusable["its subnet is not found"],
		"quota":   func(f *fixture, name string) { f.refuse(name, cloud.Quota) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Fallback: orTypes("b.large", "c.large")})
			f.scale(1)
			f.run(func(name string) {
				switch f.offeringOf(name).instanceType {
				case "a.large":
					f.refuse(name, cloud.NoCapacity)
				case "b.large":
					refuse(f, name)
				default:
					f.join(name)
				}
			})
			f.wantOfferings(map[string]int{"c.large in us-east-1a": 1})
			f.wantCondition(v1alpha1.CapacityAvailable, v1alpha1.ReasonFallingBack, "b.large in us-east-1a (")
		})
	}
}

func TestAZoneThatCannotBeUsedIsAvoidedAndBuysNoFallback(t *testing.T) {
	for name, refuse := range unusable {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, everything(), spot)
			f.scale(3)
			f.run(func(name string) {
				if f.offeringOf(name).zone == "us-east-1b" {
					refuse(f, name)
				} else {
					f.join(name)
				}
			})
			if status := f.Policy.Status; status.Available != 3 || status.Fallback != 0 {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

func TestWhenNothingCanBeUsedNothingChurnsOrFallsBack(t *testing.T) {
	for name, refuse := range unusable {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, everything(), spot)
			f.scale(2)
			for range 50 {
				f.rest()
				for _, name := range f.starting() {
					refuse(f, name)
				}
				if f.wait(time.Minute); f.created > 4 || f.Policy.Status.Fallback > 0 {
					t.Fatalf("after %d Machines, the status is %+v", f.created, f.Policy.Status)
				}
			}
		})
	}
}

func BenchmarkAPassWhileThousandsWaitForCapacity(b *testing.B) {
	f := newFixture(b, 0, policySpec{Zones: awsZones})
	f.scale(5000)
	for range 5000 {
		p := newPass(Input{Now: f.Now, Providers: f.Providers, Set: f.Set, Policy: f.Policy}).policy
		o, _ := p.bestOption(p.options(nil))
		f.refuse(f.add(p.newMember(o).Machine), cloud.NoCapacity)
	}
	f.Policy.Spec.Zones = awsZones[:1]
	f.rest()
	for b.Loop() {
		Decide(f.Input)
	}
}
