package report

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/conditions"
)

func set(want, have, ready int32, list ...machinev1.Condition) *machinev1.MachineSet {
	return &machinev1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Name: "workers", UID: "set"},
		Spec:       machinev1.MachineSetSpec{Replicas: &want},
		Status: machinev1.MachineSetStatus{
			ObservedGeneration: 1, Replicas: have, ReadyReplicas: ready, AvailableReplicas: ready, Conditions: list,
		},
	}
}

func TestMachineSet(t *testing.T) {
	fine := conditions.True(conditions.Ready, conditions.ReplicasReady, "")
	broken := conditions.False(conditions.TemplateValid, conditions.TemplateBroken, "subnet: it is gone")
	unchecked := conditions.Unknown(conditions.TemplateValid, conditions.TemplateUnchecked, "")
	paused, unseen := set(2, 2, 2, fine), set(2, 0, 0)
	paused.Spec.AuthoritativeAPI, unseen.Status.ObservedGeneration = machinev1.MachineAuthorityClusterAPI, 0
	for name, c := range map[string]struct {
		set      *machinev1.MachineSet
		headline string
		level    Level
	}{
		"ready":              {set(2, 2, 2, fine), "Ready", Healthy},
		"empty":              {set(0, 0, 0, fine), "Scaled to zero", Healthy},
		"just scaled":        {set(3, 2, 2, fine), "Scaling", Progressing},
		"booting":            {set(2, 2, 1, conditions.NotYet(conditions.Ready, conditions.MachinesNotReady, "")), "Machines not ready", Progressing},
		"troubled":           {set(2, 2, 1, conditions.False(conditions.Ready, conditions.MachinesNotReady, "")), "Machines not ready", Warning},
		"refused":            {set(2, 0, 0, conditions.False(conditions.Ready, conditions.ScalingFailed, "")), "Scaling failed", Critical},
		"backing off":        {set(2, 2, 1, conditions.False(conditions.ReplacementsHealthy, conditions.BackingOff, "")), "Replacements failing", Warning},
		"broken template":    {set(2, 2, 2, fine, broken), "Template cannot launch", Warning},
		"broken and empty":   {set(0, 0, 0, fine, broken), "Template cannot launch", Warning},
		"unchecked template": {set(2, 2, 2, fine, unchecked), "Ready", Healthy},
		"stale ready":        {set(2, 2, 1, fine), "Machines not ready", Warning},
		"stale wait":         {set(2, 2, 2, conditions.NotYet(conditions.Ready, conditions.Scaling, "")), "Ready", Healthy},
		"original, ready":    {set(2, 2, 2), "Ready", Healthy},
		"original, not":      {set(2, 2, 1), "Machines not ready", Warning},
		"Cluster API":        {paused, "Managed by Cluster API", Paused},
		"with no controller": {unseen, "Not picked up", Progressing},
	} {
		if got := MachineSet(c.set); got.Headline != c.headline || got.Level != c.level {
			t.Errorf("%s: got %q (%s), want %q (%s)", name, got.Headline, got.Level, c.headline, c.level)
		}
	}
}

func TestScalingIsDoneOnlyWhenEverythingAgrees(t *testing.T) {
	ready := machine(saysReady)
	foreign := machine(func(m *machinev1.Machine) {
		m.OwnerReferences = []metav1.OwnerReference{{UID: "other", Controller: new(true)}}
	})
	for _, c := range []struct {
		set      *machinev1.MachineSet
		machines []*machinev1.Machine
		want     string
		done     bool
	}{
		{set(1, 1, 1), []*machinev1.Machine{ready, foreign}, "1 of 1 ready", true},
		{set(0, 0, 0), nil, "0 of 0 ready", true},
		{set(1, 2, 2), []*machinev1.Machine{ready, ready}, "2 ready and 1 wanted", false},
		{set(1, 1, 1), []*machinev1.Machine{ready, machine(deleted)}, "1 of 1 ready, 1 Draining", false},
		{set(1, 1, 1), []*machinev1.Machine{machine(state("stopped"))}, "0 of 1 ready, 1 Stopped", false},
		{set(1, 1, 0), []*machinev1.Machine{ready}, "1 of 1 ready, waiting for the set to count them as available", false},
	} {
		if got := reporter.ScalingProgress(
			c.set,
			c.machines,
			nil,
			epoch,
		); got.String() != c.want ||
			got.Done != c.done {
			t.Errorf("got %q and done=%t, want %q and %t", got, got.Done, c.want, c.done)
		}
	}
}
