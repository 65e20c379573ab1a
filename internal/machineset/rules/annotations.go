package rules

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// The annotations that a policy puts on Machines, besides those of package template.
const (
	// VariantAnnotation says how the Machine's providerSpec departs from the template's.
	VariantAnnotation = "muster.dev/variant"
	// RestartAnnotation is the policy's rollout.restart when the Machine was created.
	RestartAnnotation = "muster.dev/restart"
	// ReplacedAnnotation says why a policy deleted the Machine. Its value is one of the gate's causes.
	ReplacedAnnotation = mapi.ReplacedAnnotation
	// WarnedAnnotation is the time at which a policy began to replace the Machine after a rebalance warning.
	WarnedAnnotation = "muster.dev/warned"
	// ReliefAnnotation marks a Machine that was created while others had a rebalance warning.
	ReliefAnnotation = "muster.dev/relief"
	// CanaryAnnotation is the revision whose rollout.pauseAfter the Machine counts towards.
	CanaryAnnotation = "muster.dev/canary"
	// TrialAnnotation marks a Machine that was created to replace a fallback, and has not replaced one yet.
	TrialAnnotation = "muster.dev/return-trial"
)

var policyAnnotations = []string{
	template.Annotation, template.SyncedAnnotation,
	VariantAnnotation, RestartAnnotation, ReplacedAnnotation, WarnedAnnotation, ReliefAnnotation,
	CanaryAnnotation, TrialAnnotation, mapi.ReplaceAnnotation, mapi.NoScaleDownAnnotation,
	mapi.KeepForAnnotation, mapi.KeptUntilAnnotation,
}

// HasPolicyAnnotations reports whether any of the Machines has an annotation that a policy writes.
func HasPolicyAnnotations(machines []*machinev1.Machine) bool {
	return slices.ContainsFunc(machines, func(m *machinev1.Machine) bool {
		return slices.ContainsFunc(policyAnnotations, func(key string) bool {
			return metav1.HasAnnotation(m.ObjectMeta, key)
		})
	})
}

// removePolicyAnnotations removes the annotations through which a deleted policy would go on
// acting. Scaling comes first, so it waits for a pass that has nothing else to do.
func (p *pass) removePolicyAnnotations() {
	if !p.plan.Step.Idle() {
		return
	}
	for _, m := range p.all {
		m.stopSyncing(p.Set)
		m.removeAnnotation(WarnedAnnotation)
		m.removeAnnotation(TrialAnnotation)
		m.removeAnnotation(ReplacedAnnotation)
		m.removeAnnotation(mapi.KeepForAnnotation)
		m.removeAnnotation(mapi.KeptUntilAnnotation)
		m.removeAnnotation(CanaryAnnotation)
		m.removeAnnotation(mapi.NoScaleDownAnnotation)
	}
}

// removeStaleCauses takes ReplacedAnnotation off the Machines whose deletion failed and is no longer tried. The drain
// would otherwise take a later deletion, by a user or a scale-down, for planned work and wait for protected pods.
func removeStaleCauses(p *policyPass) {
	if p.Ledger.Err != nil {
		return
	}
	for _, m := range slices.Concat(p.all, p.kept) {
		replacing := func(e Edit) bool { return e.From == m.Machine }
		if !metav1.HasAnnotation(m.Machine.ObjectMeta, ReplacedAnnotation) ||
			slices.ContainsFunc(p.plan.Step.Replace, replacing) {
			continue
		}
		if lapses := p.Ledger.Ledger.ClaimLapses(m.Machine.UID); !p.reached(lapses) {
			p.requeueAt(lapses)
			continue
		}
		m.removeAnnotation(ReplacedAnnotation)
		if slices.Contains(p.plan.Step.Delete, m.Machine) {
			// Otherwise only the Machines that stay are patched.
			p.planPatches([]*member{m})
		}
	}
}
