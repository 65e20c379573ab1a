package rules

import (
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestALaunchWaitsUntilNoDeletionCanOvertakeItsFinalizer(t *testing.T) {
	r := newMachine(t)
	r.m.Finalizers, r.m.Annotations = nil, nil
	if r.pass().pass().after(DefaultConfig.DeleteWindow - time.Second); !hasFinalizer(r.m) || r.plans(Resolve) {
		t.Fatalf("it has finalizers %v, and plans %v", r.m.Finalizers, r.plan.Calls)
	}
	r.Memory = &Memory{}
	if r.pass().after(time.Second).plans(Resolve) {
		t.Fatal("a restart cut the wait short")
	}
	r.after(DefaultConfig.DeleteWindow).call(Resolve)
}

func TestALaunchThatTheOriginalBeganUnderMustersFinalizerIsWaitedOut(t *testing.T) {
	r := newMachine(t)
	r.m.Status.Phase = new(machinev1.PhaseProvisioning)
	r.pass().pass().reports(conditions.LaunchUnsettled)
}

func TestOnlyMustersOwnFinalizerGoesFromAMachineWithoutAKind(t *testing.T) {
	for _, own := range []bool{true, false} {
		r := newMachine(t)
		if r.m.Spec.ProviderSpec.Value.Raw = []byte(`{"vmName":"a"}`); !own {
			r.m.Annotations = nil
		}
		if r.delete().reports(conditions.InvalidMachine); hasFinalizer(r.m) == own {
			t.Errorf("a finalizer that is Muster's: %t; it is left with %v", own, r.m.Finalizers)
		}
	}
}

func TestOnlyAMachineThatMusterWillLaunchForIsProtected(t *testing.T) {
	for name, change := range map[string]func(*machinev1.Machine){
		"another cloud's": func(m *machinev1.Machine) {
			m.Spec.ProviderSpec.Value.Raw = []byte(`{"kind":"VSphereMachineProviderSpec"}`)
		},
		"Cluster API's": func(m *machinev1.Machine) {
			m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		},
		"with an instance": func(m *machinev1.Machine) { m.Spec.ProviderID = new("aws:///z/i-1") },
	} {
		r := newMachine(t)
		r.m.Finalizers, r.m.Annotations = nil, nil
		change(r.m)
		if AddFinalizerAtCreation(r.m, cloud.Providers{r.provider}); hasFinalizer(r.m) {
			t.Errorf("a Machine %s got the finalizer", name)
		}
	}
}
