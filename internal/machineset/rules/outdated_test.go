package rules

import (
	"testing"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/machineset/template"
)

func TestEditingARunningMachineDoesNotMakeItCurrent(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	newImage(f)
	for _, m := range f.Members {
		f.record(m.Machine.Name, func(i *launchrecord.Record) {
			i.Stage, i.Machine.Name, i.Number, i.Spec = launchrecord.Born, m.Machine.Name, 1, template.ProviderSpec(
				m.Machine.Spec,
			)
		})
		m.Machine.Spec.ProviderSpec = *f.template().Spec.ProviderSpec.DeepCopy()
	}
	if outdated := f.pass().Status.Outdated; outdated != 3 {
		t.Errorf("%d Machines are out of date, want 3", outdated)
	}
}
