package audit

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/tools/report"
)

// A mandate is what a Machine or a MachineSet says of who is to act on it.
type mandate struct {
	spec, status machinev1.MachineAuthority
	conditions   []machinev1.Condition
	created      time.Time
	// served says that it has what it asks for, so some controller has acted.
	served bool
}

func (a *auditor) machineAuthority(m *machinev1.Machine) (Finding, bool) {
	d := mandate{m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI, m.Status.Conditions, m.CreationTimestamp.Time,
		m.Status.NodeRef != nil || phase(m) != "" && phase(m) != machinev1.PhaseProvisioning}
	if d.spec == machinev1.MachineAuthorityClusterAPI && d.status == "" && phase(m) == machinev1.PhaseProvisioning {
		return Finding{
			Check:    NoAuthority,
			Severity: report.Critical,
			Since:    d.created,
			Message:  "spec.authoritativeAPI is ClusterAPI and status.authoritativeAPI is empty, yet Machine API has set phase Provisioning",
			Advice:   "Machine API acted without authority, and may have launched an instance. Look for one with `muster audit --cloud`.",
		}, true
	}
	return a.unsettled(d)
}

func (a *auditor) setAuthority(s *machinev1.MachineSet) (Finding, bool) {
	return a.unsettled(mandate{s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI, s.Status.Conditions,
		s.CreationTimestamp.Time,
		s.Status.Replicas > 0 || ptr.Deref(s.Spec.Replicas, 1) == 0})
}

// unsettled finds an object that neither API acts on.
func (a *auditor) unsettled(d mandate) (Finding, bool) {
	f := Finding{Check: NoAuthority, Severity: report.Warning}
	switch {
	case d.status == machinev1.MachineAuthorityMigrating:
		// Nothing records when a hand-over began, so the last sign of life stands for it.
		f.Since = d.created
		for _, c := range d.conditions {
			if c.LastTransitionTime.After(f.Since) {
				f.Since = c.LastTransitionTime.Time
			}
		}
		f.Message = "status.authoritativeAPI is still Migrating, so neither API acts on it"
		f.Advice = "Read its Synchronized condition and the migration controller's log."
		return f, a.lasted(f.Since, a.StuckAfter)
	case d.spec != "" && d.status == "" && !d.served:
		f.Since = d.created
		f.Message = fmt.Sprintf(
			"spec.authoritativeAPI is %s, and after %s no controller has filled in status.authoritativeAPI",
			d.spec,
			a.age(d.created),
		)
		f.Advice = "Check that a controller is running. The original waits for this field, and may have nothing to fill it; Muster fills it itself."
		return f, a.lasted(f.Since, grace)
	}
	return f, false
}
