package report

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestMirroredMachine(t *testing.T) {
	theirs := under(authority.ClusterAPI)
	twinReady := with(conditions.True(conditions.Ready, conditions.ClusterAPIReady, ""))
	unconvertible := with(
		conditions.False(conditions.Synchronized, conditions.FailedToConvertMAPIMachineToCAPI, "deviceIndex"),
	)
	blocked := with(conditions.False(conditions.HandedOver, conditions.FailedToConvertMAPIMachineToCAPI, "deviceIndex"))
	for name, c := range map[string]struct {
		m        *machinev1.Machine
		headline string
		level    Level
	}{
		"ready there":            {machine(theirs, twinReady), "Ready under Cluster API", Healthy},
		"stopped there":          {machine(theirs, twinReady, state("stopped")), "Stopped", Critical},
		"provisioning there":     {machine(theirs, unjoined("Provisioning"), state(""), waiting(conditions.ClusterAPIWorking)), "Cluster API at work", Progressing},
		"deleted there":          {machine(theirs, deleted, waiting(conditions.ClusterAPIDeleting)), "Cluster API deleting it", Progressing},
		"just back":              {machine(under(authority.MachineAPI), twinReady), "Ready", Healthy},
		"mirroring off":          {machine(theirs, with(conditions.False(conditions.Synchronized, conditions.MirroringOff, ""))), "Mirroring is off", Warning},
		"unconvertible, stays":   {machine(saysReady, unconvertible), "Ready", Healthy},
		"unconvertible, asked":   {machine(saysReady, unconvertible, blocked), "Cannot convert to Cluster API", Warning},
		"blocked, and far worse": {machine(state("stopped"), blocked), "Stopped", Critical},
		"will not pause": {machine(under(authority.Migrating), with(conditions.NotYet(conditions.HandedOver, conditions.TwinNotPaused, ""))),
			"Waiting for twin to pause", Progressing},
	} {
		if s := reporter.Machine(c.m, node(corev1.ConditionTrue, 0)); s.Headline != c.headline || s.Level != c.level {
			t.Errorf("%s: got %q at level %s, want %q at level %s", name, s.Headline, s.Level, c.headline, c.level)
		}
	}
}

func TestMirroredSet(t *testing.T) {
	set := &machinev1.MachineSet{}
	set.Status.AuthoritativeAPI = authority.ClusterAPI
	for _, c := range []struct {
		machinev1.Condition
		headline string
	}{
		{conditions.True(conditions.Ready, conditions.ClusterAPIReady, ""), "Ready under Cluster API"},
		{conditions.False(conditions.Synchronized, conditions.ClusterMissing, ""), "No Cluster"},
		{conditions.NotYet(conditions.HandedOver, conditions.MembersNotMirrored, ""), "Hand-over waits for Machines"},
	} {
		if conditions.Set(&set.Status.Conditions, c.Condition, epoch); MachineSet(set).Headline != c.headline {
			t.Errorf("with %s, got %q, want %q", c.Reason, MachineSet(set).Headline, c.headline)
		}
	}
}
