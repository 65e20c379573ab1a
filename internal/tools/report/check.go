package report

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// HealthCheck returns the summary of a MachineHealthCheck. It warns only when the check is not repairing, because
// unhealthy Machines have warnings of their own.
func HealthCheck(c *machinev1.MachineHealthCheck) Summary {
	allowed := conditions.Get(c.Status.Conditions, machinev1.RemediationAllowedCondition)
	remediationWait := conditions.Get(c.Status.Conditions, conditions.RemediationHeld)
	expected, healthy := ptr.Deref(c.Status.ExpectedMachines, 0), ptr.Deref(c.Status.CurrentHealthy, 0)
	_, paused := c.Annotations[healthrules.PausedAnnotation]
	switch {
	case paused:
		return Summary{Level: Paused, Headline: "Paused",
			Detail: "It repairs nothing, and its counts are not kept up to date.",
			Advice: "Remove the annotation " + healthrules.PausedAnnotation + " to resume."}
	case allowed.Reason == conditions.InvalidSpec:
		return Summary{Level: Critical, Headline: "Invalid health check", Detail: allowed.Message,
			Since:  allowed.LastTransitionTime.Time,
			Advice: "It repairs nothing until you correct it."}
	case allowed.Status == corev1.ConditionFalse:
		return Summary{Level: Warning, Headline: "Repairs stopped", Detail: allowed.Message,
			Since:  allowed.LastTransitionTime.Time,
			Advice: "It replaces no Machine while this lasts. Look for what the unhealthy ones have in common."}
	case remediationWait.Status == corev1.ConditionTrue && remediationWait.Reason != conditions.Kept:
		return Summary{Level: Warning, Headline: "Repair held", Detail: remediationWait.Message,
			Since:  remediationWait.LastTransitionTime.Time,
			Advice: "The repair goes ahead once its reason has gone. To replace a Machine sooner, delete it."}
	case c.Status.ExpectedMachines == nil:
		return Summary{Level: Progressing, Headline: "Not checked yet",
			Detail: "No controller has reported on it."}
	case expected == 0:
		return Summary{Level: Healthy, Headline: "Covers no Machine"}
	case healthy < expected:
		return Summary{Level: Progressing, Headline: fmt.Sprintf("%d not healthy", expected-healthy),
			Detail: "A Machine that stays so beyond its timeout is repaired."}
	}
	return Summary{Level: Healthy, Headline: "All healthy"}
}
