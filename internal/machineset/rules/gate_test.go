package rules

import (
	"errors"
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// runHealthChecks makes a pass of the health checks over the namespace whose ledger the fixtures share.
func runHealthChecks(checks []healthrules.Check, fixtures ...*fixture) {
	in := healthrules.Input{
		Config: healthrules.DefaultConfig,
		Now:    fixtures[0].Now,
		Ledger: fixtures[0].Ledger,
		Checks: checks,
	}
	home := map[*machinev1.Machine]*fixture{}
	for _, f := range fixtures {
		in.Sets = append(in.Sets, f.Set)
		for _, m := range f.Members {
			in.Machines, home[m.Machine] = append(in.Machines, m.Machine), f
			if m.Node != nil {
				m.Node.Name, in.Nodes = m.Machine.Name, append(in.Nodes, m.Node)
			}
			if m.Machine.Spec.ProviderID != nil {
				m.Machine.Labels[mapi.ZoneLabel] = f.offeringOf(m.Machine.Name).zone
			}
		}
	}
	plan := healthrules.Decide(in)
	for _, f := range fixtures {
		f.Ledger = storedAfter(in.Ledger, plan.Ledger)
	}
	for _, remedy := range plan.Remedies {
		home[remedy.Machine].remove(remedy.Machine.Name)
	}
}

func TestSetsThatReplaceFailedMachinesShareOneBurst(t *testing.T) {
	var fixtures []*fixture
	for n := range 6 {
		f := newFixture(
			t,
			4,
			policySpec{ReplaceFailed: true},
			func(f *fixture) { f.Set.UID, f.created = types.UID(fmt.Sprint(n)), 100*n },
		)
		name := f.Members[0].Machine.Name
		f.fail(name)
		f.setCondition(name, conditions.False(conditions.Ready, conditions.InstanceReappeared, ""))
		fixtures = append(fixtures, f)
	}
	round := func(wait time.Duration, want int) {
		t.Helper()
		deleted := 0
		for _, f := range fixtures {
			f.wait(wait)
		}
		runHealthChecks(nil, fixtures...)
		for _, f := range fixtures {
			f.Neighbours = nil
			for _, other := range fixtures {
				f.Neighbours = append(f.Neighbours, other.Members...)
			}
			f.rest()
			for _, other := range fixtures {
				other.Ledger = f.Ledger
			}
			deleted += len(f.deleted)
		}
		if deleted != want {
			t.Fatalf("%d Machines were deleted, want %d", deleted, want)
		}
	}
	round(0, 2)
	round(time.Hour, 2)
	fixtures[5].wantCondition(v1alpha1.Healthy, v1alpha1.ReasonHeld, "Machine m100 was deleted at")
	fixtures[0].run(fixtures[0].join)
	round(time.Minute, 3)
}

func TestReplaceFailedCountsARecordThatIsStillOnAHealthCheck(t *testing.T) {
	f := newFixture(t, 10, policySpec{ReplaceFailed: true})
	check := &machinev1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{UID: "check", Annotations: map[string]string{
		disruptionrules.RecordAnnotation: `{"holder":"check","spent":{"a":"2030-01-02T00:02:00Z","b":"2030-01-02T00:02:00Z"}}`,
	}}}
	check.Spec.Selector.MatchLabels = map[string]string{"set": "other"}
	f.Checks = []healthrules.Check{{MachineHealthCheck: check}}
	f.fail("m0")
	f.setCondition("m0", conditions.False(conditions.Ready, conditions.InstanceReappeared, ""))
	f.rest()
	f.wantCondition(v1alpha1.Healthy, v1alpha1.ReasonHeld, "the next may go at 2030-01-02T00:02:00Z")
}

func TestEveryReplacementNeedsItsClaim(t *testing.T) {
	for cause, c := range map[disruptionrules.Cause]struct {
		spec         policySpec
		change       func(*fixture)
		kind, reason string
	}{
		disruptionrules.Rollout: {policySpec{Rollout: rollout("0", "1")}, newImage, v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled},
		disruptionrules.Failure: {policySpec{ReplaceFailed: true}, func(f *fixture) { f.fail("m0") }, v1alpha1.Healthy, v1alpha1.ReasonHeld},
		disruptionrules.Rebalance: {policySpec{ReplaceOnRebalance: true}, func(f *fixture) {
			f.setNode("m0", conditions.RebalanceRecommended, corev1.ConditionTrue)
		}, v1alpha1.Healthy, v1alpha1.ReasonHeld},
		disruptionrules.Fallback: {policySpec{Zones: awsZones}, func(f *fixture) {
			f.scale(3)
			f.rest()
			f.fail("m2")
		}, v1alpha1.Ready, v1alpha1.ReasonHeld},
	} {
		t.Run(string(cause), func(t *testing.T) {
			f := newFixture(t, 2, c.spec, spot)
			f.Ledger.Err = errors.New("the ledger is forbidden")
			c.change(f)
			f.run(f.join)
			f.wantDeleted()
			f.wantCondition(c.kind, c.reason, "stays because the ledger is forbidden")

			f.Ledger.Err = nil
			f.pass()
			if claims := f.Ledger.Ledger.Claims; len(claims) != 1 || claims[0].Cause != cause ||
				claims[0].Machine != f.deleted[0] {
				t.Errorf("deleted %v with the claims %+v", f.deleted, claims)
			}
		})
	}
}

func TestScaleDownNeedsNoLedger(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
	f.Ledger.Err = errors.New("the ledger is forbidden")
	f.scale(1)
	f.rest()
	f.wantDeleted("m0")
}

func TestPolicyReplacesNoMachineWhoseSpecAsksForAnotherAuthority(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
	m := f.machine("m0")
	m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI, machinev1.MachineAuthorityMachineAPI
	newImage(f)
	f.run(f.join)
	f.wantDeleted("m1")
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "spec.authoritativeAPI asks for ClusterAPI")
}

func TestReplacementsAvoidAZoneThatIsCutOff(t *testing.T) {
	check := &machinev1.MachineHealthCheck{}
	check.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown},
	}
	const a, b, c = "a.large in us-east-1a", "a.large in us-east-1b", "a.large in us-east-1c"
	for name, test := range map[string]struct {
		size   int32
		silent []string
		// joins says whether new Nodes join in the first zone.
		joins bool
		want  map[string]int
	}{
		"its Nodes are silent":         {6, []string{"m0", "m3"}, true, map[string]int{b: 3, c: 3}},
		"its replacement never joins":  {3, []string{"m0"}, false, map[string]int{b: 2, c: 1}},
		"one Node fails all by itself": {6, []string{"m0"}, true, map[string]int{a: 2, b: 2, c: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0, policySpec{Zones: awsZones})
			f.scale(test.size)
			f.run(f.join)
			f.wait(time.Hour)
			for _, name := range test.silent {
				f.setNode(name, corev1.NodeReady, corev1.ConditionUnknown)
			}
			for range 3 {
				runHealthChecks([]healthrules.Check{{MachineHealthCheck: check}}, f)
				f.Leaving = nil
				f.rest()
				for _, name := range f.starting() {
					if f.machine(name).Spec.ProviderID = new(name); test.joins || f.offeringOf(name).String() != a {
						f.join(name)
					}
				}
				f.wait(11 * time.Minute)
			}
			f.wantOfferings(test.want)
		})
	}
}
