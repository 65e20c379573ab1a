package race

import (
	"fmt"
	"reflect"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestAForecastFollowsTheRulesAndLeavesNothingRunning(t *testing.T) {
	tn := harness.Shared(t).Tenant(t)
	memory := &memoryCloud{}
	short, surplus := tn.MachineSet(cloudsim.AWS, "short", 3), tn.MachineSet(cloudsim.AWS, "surplus", 0)
	check := &machinev1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: "check"}}
	check.Spec.Selector = short.Spec.Selector
	check.Spec.UnhealthyConditions = []machinev1.UnhealthyCondition{{Type: "Sick", Status: corev1.ConditionTrue}}
	tn.Create(short, surplus, check)
	asOriginal := func(m *machinev1.Machine, name string, state cloud.State) *machinev1.Machine {
		m.Name, m.Finalizers = name, []string{machinev1.MachineFinalizer}
		if state != "" {
			m.Spec.ProviderID = new("memory:///" + name)
			memory.instances = append(memory.instances, cloud.Instance{
				ID: name, StatusID: name, Name: name, ProviderID: *m.Spec.ProviderID, State: state,
				Clusters: []string{tn.ClusterID},
			})
		}
		tn.Create(m)
		return m
	}
	asOriginal(mapi.NewMachine(short), "dead", cloud.Terminated)
	unowned := mapi.NewMachine(surplus)
	unowned.OwnerReferences = nil
	asOriginal(unowned, "extra", cloud.Running)
	asOriginal(tn.Machine(cloudsim.AWS, ""), "unsure", "")
	tn.Delete(asOriginal(tn.Machine(cloudsim.AWS, ""), "deleted", cloud.Running))
	fresh := tn.Machine(cloudsim.AWS, "")
	fresh.Name = "new"
	tn.Create(fresh)
	machines, instances := tn.Machines(), memory.all()

	o := options(t, tn, memory)
	for range 2 {
		forecast, err := o.Forecast(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, a := range forecast.Actions {
			got = append(got, string(a.Verb)+" "+a.Name)
		}
		want := []string{
			"adopt deleted", "adopt extra", "fail dead", "launch new", "delete deleted", "create-machine " + short.Name,
			"delete-machine dead", "delete-machine extra", "update-machine extra", "clean-up dead", "clean-up deleted",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q, in %+v", got, want, forecast)
		}
		open := "Machine " + tn.Namespace + "/unsure: an earlier controller may have asked for an instance"
		if !slices.ContainsFunc(forecast.NotChecked, func(s string) bool { return strings.HasPrefix(s, open) }) {
			t.Errorf("the forecast does not say what it leaves open: %q", forecast.NotChecked)
		}
		t.Logf("%+v", forecast)
	}
	if !reflect.DeepEqual(machines, tn.Machines()) || !reflect.DeepEqual(instances, memory.all()) {
		t.Error("a forecast has changed a Machine or an instance")
	}

	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: "muster"}}
	tn.Update(role, func() { role.Rules = nil })
	tn.Eventually("a forecast to name the missing permission", func() error {
		if _, err := o.Forecast(t.Context()); err == nil || !strings.Contains(err.Error(), "cannot list resource") {
			return fmt.Errorf("its error is %w", err)
		}
		return nil
	})
	tn.Eventually("the forecasts' goroutines to end", func() error {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		for _, owner := range []string{"client-go/tools/", "apimachinery/pkg/watch", "muster/internal/"} {
			if strings.Contains(stacks.String(), owner) {
				return fmt.Errorf("some are in %s:\n%s", owner, &stacks)
			}
		}
		return nil
	})
}
