package console

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

func TestAPageGetsEachChangeOnce(t *testing.T) {
	api := newFakeCluster(newFleet("web", 3, nil)...)
	s := serve(t, api)
	first := s.fleet.updateSince(0, time.Now())
	if !first.Whole || len(first.Machines) != 3 {
		t.Fatalf("the first update is %+v", first)
	}

	change(t, api, &machinev1.Machine{}, "web-000", func(m *machinev1.Machine) {
		m.Annotations["unseen"] = "in the table"
	})
	change(t, api, &machinev1.Machine{}, "web-001", stopped)
	must(t, api.Delete(t.Context(), &machinev1.Machine{ObjectMeta: objectMeta("web-002")}))
	var next update
	eventually(t, "the removal", func() bool {
		next = s.fleet.updateSince(first.Revision, time.Now())
		return slices.Equal(next.Removed, []string{"fleet/web-002"})
	})
	if next.Whole || len(next.Machines) != 1 || next.Machines[0].Headline != "Stopped" {
		t.Errorf("the next update is %+v", next)
	}
	if idle := s.fleet.updateSince(next.Revision, time.Now()); idle.Whole || len(idle.Machines)+len(idle.Removed) > 0 {
		t.Errorf("a fleet at rest sent %+v", idle)
	}
	if foreign := s.fleet.updateSince(1<<40, time.Now()); !foreign.Whole {
		t.Error("another run's revision did not bring the whole fleet")
	}
}

func TestAWaitBecomesOverdueWithoutAnyChange(t *testing.T) {
	s := serve(t, newFakeCluster(newFleet("web", 1, func(_ int, m *machinev1.Machine) {
		becomes(m, "pending", conditions.NotYet(conditions.Ready, conditions.InstanceStarting, ""))
	})...))
	early := s.fleet.updateSince(0, time.Now())
	late := s.fleet.updateSince(early.Revision, time.Now().Add(time.Hour))
	if early.Machines[0].Level != report.Progressing || len(late.Machines) != 1 ||
		late.Machines[0].Level != report.Warning {
		t.Errorf("got %+v, and an hour later %+v", early.Machines, late.Machines)
	}
}

func TestOneCauseIsShownOnce(t *testing.T) {
	objects := newFleet("web", 30, func(n int, m *machinev1.Machine) {
		if n < 2 {
			stopped(m)
		} else if n < 25 {
			becomes(m, "Unknown",
				conditions.Unknown(conditions.Ready, conditions.CloudUnreadable, "cannot read the cloud: AuthFailure"))
		}
	})
	conditions.Set(&objects[0].(*machinev1.MachineSet).Status.Conditions,
		conditions.False(conditions.Ready, conditions.MachinesNotReady, ""), time.Now())
	objects[0].(*machinev1.MachineSet).Status.ReadyReplicas = 5
	objects = append(objects, brakedCheck("a"), brakedCheck("b"))

	var got []string
	for _, c := range serve(t, newFakeCluster(objects...)).fleet.updateSince(0, time.Now()).Overview.Concerns {
		got = append(got, fmt.Sprint(c.Headline, ": ", c.Count, " ", c.Kind))
	}
	if diff := cmp.Diff([]string{"Cloud unreachable: 23 machines", "Stopped: 2 machines", "Repairs stopped: 2 checks"},
		got); diff != "" {
		t.Error(diff)
	}
}

func brakedCheck(name string) *machinev1.MachineHealthCheck {
	check := &machinev1.MachineHealthCheck{ObjectMeta: objectMeta(name)}
	check.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{{Type: corev1.NodeReady,
		Status: corev1.ConditionUnknown}}
	check.Spec.UnhealthyConditions[0].Timeout.Duration = 5 * time.Minute
	conditions.Set(&check.Status.Conditions, conditions.False(machinev1.RemediationAllowedCondition,
		conditions.BrakeEngaged, "too many at once"), time.Now())
	return check
}

func TestANodeIsGoneOnlyWhenNodesCanBeRead(t *testing.T) {
	for want, unreadable := range map[report.Level][]client.ObjectList{report.Healthy: {&corev1.NodeList{}},
		report.Critical: nil} {
		api := newFakeCluster(newMachine(newSet("web", 1), "a"))
		api.forbid(unreadable...)
		if row := serve(t, api).fleet.updateSince(0,
			time.Now()).Machines[0]; row.Level.NeedsAttention() != want.NeedsAttention() {
			t.Errorf("with %T forbidden, the Machine is %s", unreadable, row.Headline)
		}
	}
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		labels map[string]string
		spec   map[string]string
		want   placement
	}{
		{nil, map[string]string{"location": "eastus", "zone": "2", "vmSize": "D4"}, placement{"eastus 2", "D4"}},
		{nil, map[string]string{"location": "westus"}, placement{Zone: "westus"}},
		{nil, map[string]string{"region": "us-east1", "zone": "us-east1-b", "machineType": "n2"},
			placement{"us-east1-b", "n2"}},
		{map[string]string{mapi.InstanceTypeLabel: "actual"}, map[string]string{"instanceType": "edited"},
			placement{Type: "actual"}},
	} {
		spec := machinev1.MachineSpec{ProviderSpec: machinev1.ProviderSpec{Value: raw(c.spec)}}
		if got := newPresenter(allProviders).placements.read(c.labels, spec); got != c.want {
			t.Errorf("%v and %v: got %v, want %v", c.labels, c.spec, got, c.want)
		}
	}
}
