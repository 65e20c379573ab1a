package race

import (
	"context"
	"fmt"
	"reflect"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/shadow"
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
	// The cloud has forgotten this Machine's instance, and its kubelet has stopped renewing.
	absent := tn.Machine(cloudsim.AWS, "")
	absent.Spec.ProviderID = new("memory:///absent")
	asOriginal(absent, "absent", "")
	lease := metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: tn.Name("absent")}
	tn.UpdateStatus(absent, func() { absent.Status.NodeRef = &corev1.ObjectReference{Name: lease.Name} })
	tn.Create(&coordinationv1.Lease{ObjectMeta: lease, Spec: coordinationv1.LeaseSpec{
		RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(2)),
	}})
	fresh := tn.Machine(cloudsim.AWS, "")
	fresh.Name = "new"
	tn.Create(fresh)
	machines, instances := tn.Machines(), memory.all()

	o := options(t, tn, memory)
	o.Rules.AbsenceHold = time.Second
	// Every goroutine that a forecast starts inherits this label.
	labelled := func() (forecast shadow.Forecast, err error) {
		pprof.Do(t.Context(), pprof.Labels("test", "forecast"), func(ctx context.Context) {
			forecast, err = o.Forecast(ctx)
		})
		return forecast, err
	}
	for range 2 {
		forecast, err := labelled()
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, a := range forecast.Actions {
			got = append(got, string(a.Verb)+" "+a.Name)
		}
		want := []string{
			"adopt deleted", "adopt extra", "fail absent", "fail dead", "launch new", "delete deleted",
			"create-machine " + short.Name, "delete-machine dead", "delete-machine extra", "update-machine extra",
			"clean-up absent", "clean-up dead", "clean-up deleted",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q, in %+v", got, want, forecast)
		}
		open := "Machine " + tn.Namespace + "/unsure: an earlier controller may have asked for an instance"
		if !slices.ContainsFunc(forecast.NotChecked, func(s string) bool { return strings.HasPrefix(s, open) }) {
			t.Errorf("the forecast does not say what it leaves open: %q", forecast.NotChecked)
		}
	}
	if !reflect.DeepEqual(machines, tn.Machines()) || !reflect.DeepEqual(instances, memory.all()) {
		t.Error("a forecast has changed a Machine or an instance")
	}

	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: "muster"}}
	tn.Update(role, func() { role.Rules = nil })
	tn.Eventually("a forecast to name the missing permission", func() error {
		if _, err := labelled(); err == nil || !strings.Contains(err.Error(), "cannot list resource") {
			return fmt.Errorf("its error is %w", err)
		}
		return nil
	})
	tn.Eventually("the forecasts' goroutines to end", func() error {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
			// Kubernetes' clients share their connections, which outlast any one of them.
			if strings.Contains(stack, `"test":"forecast"`) && !strings.Contains(stack, "ClientConn).readLoop") {
				return fmt.Errorf("this is left:\n%s", stack)
			}
		}
		return nil
	})
}
