package audit

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// authorityFields are the fields of a Machine or a MachineSet that say which API is to act on it.
type authorityFields struct {
	spec, status machinev1.MachineAuthority
	conditions   []machinev1.Condition
	created      time.Time
	// actedOn is true when the object has what it asks for, which shows that some controller has acted.
	actedOn bool
}

func (a *auditor) machineAuthority(m *machinev1.Machine) (Finding, bool) {
	provisioning := mapi.Phase(m) == machinev1.PhaseProvisioning
	pastProvisioning := mapi.Phase(m) != "" && !provisioning
	fields := authorityFields{
		spec: m.Spec.AuthoritativeAPI, status: m.Status.AuthoritativeAPI, conditions: m.Status.Conditions,
		created: m.CreationTimestamp.Time, actedOn: m.Status.NodeRef != nil || pastProvisioning,
	}
	if fields.spec == machinev1.MachineAuthorityClusterAPI && fields.status == "" && provisioning {
		return Finding{
			Check:    NoAuthority,
			Severity: report.Critical,
			Since:    fields.created,
			Message: "spec.authoritativeAPI is ClusterAPI and status.authoritativeAPI is empty, " +
				"yet Machine API has set phase Provisioning",
			Advice: "Machine API acted without authority, and may have launched an instance. " +
				"Look for one with `muster audit --cloud`.",
		}, true
	}
	return a.neitherAPIActs(fields)
}

func (a *auditor) setAuthority(s *machinev1.MachineSet) (Finding, bool) {
	return a.neitherAPIActs(authorityFields{
		spec: s.Spec.AuthoritativeAPI, status: s.Status.AuthoritativeAPI, conditions: s.Status.Conditions,
		created: s.CreationTimestamp.Time, actedOn: s.Status.Replicas > 0 || mapi.Replicas(s) == 0,
	})
}

// neitherAPIActs returns a finding, and true, for an object that neither API has acted on for too long.
func (a *auditor) neitherAPIActs(fields authorityFields) (Finding, bool) {
	f := Finding{Check: NoAuthority, Severity: report.Warning}
	switch {
	case fields.status == machinev1.MachineAuthorityMigrating:
		// Nothing records when a hand-over began, so the time of the latest condition is used instead.
		f.Since = fields.created
		for _, c := range fields.conditions {
			if c.LastTransitionTime.After(f.Since) {
				f.Since = c.LastTransitionTime.Time
			}
		}
		f.Message = "status.authoritativeAPI is still Migrating, so neither API acts on it"
		f.Advice = "Read its Synchronized condition and the migration controller's log."
		return f, a.lasted(f.Since, a.StuckAfter)
	case fields.spec != "" && fields.status == "" && !fields.actedOn:
		f.Since = fields.created
		f.Message = fmt.Sprintf("spec.authoritativeAPI is %s, and after %s no controller has filled in "+
			"status.authoritativeAPI", fields.spec, a.age(fields.created))
		f.Advice = "Check that a controller is running. The original waits for this field, " +
			"and may have nothing to fill it; Muster fills it itself."
		return f, a.lasted(f.Since, grace)
	}
	return f, false
}
