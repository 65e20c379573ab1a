package rules

import (
	"errors"
	"maps"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// checkSet refuses a set that the controller would not scale. If the set was already
// invalid before this update, it only warns.
func (r Rules) checkSet(o, before *object) (found cloud.Findings) {
	severity := cloud.SeverityError
	var had int
	if before != nil {
		if !equality.Semantic.DeepEqual(o.set.Spec.Selector, before.set.Spec.Selector) {
			found.Add(cloud.SeverityError, "spec.selector", "cannot be changed").AsForbidden()
		}
		if _, err := machinesetrules.Selector(before.set); err != nil {
			severity = cloud.SeverityWarning
		}
		had = mapi.Replicas(before.set)
	} else if r.Cluster == nil {
		// A file does not say how many the set has now, so only the limit applies.
		had = min(mapi.Replicas(o.set), machinesetrules.MaxReplicas)
	}
	found = append(found, checkReplicas(mapi.Replicas(o.set), had)...)
	_, err := machinesetrules.Selector(o.set)
	if invalid, ok := errors.AsType[mapi.FieldError](err); ok {
		problem := found.Add(severity, invalid.Path, "%s", invalid.Problem)
		if _, err := metav1.LabelSelectorAsSelector(&o.set.Spec.Selector); err != nil {
			problem.AsInvalid(o.set.Spec.Selector)
		} else if invalid.Path == "spec.template.metadata.labels" {
			problem.AsInvalid(o.labels)
		}
	}
	if before == nil || !equality.Semantic.DeepEqual(o.set.Spec.Template, before.set.Spec.Template) {
		found = append(found, checkSelectorKeys(o.set.Spec.Selector)...)
	}
	return found
}

// ValidateScale judges a write to a MachineSet's scale subresource.
func ValidateScale(raw, old []byte) cloud.Findings {
	// The API server made both objects, so they decode.
	scale, _ := cloud.Read[autoscalingv1.Scale](raw)
	before, _ := cloud.Read[autoscalingv1.Scale](old)
	return checkReplicas(int(scale.Spec.Replicas), int(before.Spec.Replicas))
}

// checkReplicas never objects to a count that falls, so that a mistake can be mended in steps.
func checkReplicas(want, had int) (found cloud.Findings) {
	const path = "spec.replicas"
	switch {
	case want <= had:
	case want > machinesetrules.MaxReplicas:
		found.Add(cloud.SeverityError, path, "%d is over the limit of %d Machines in a set", want,
			machinesetrules.MaxReplicas)
	case machinesetrules.IsSteepIncrease(had, want):
		found.Add(cloud.SeverityWarning, path,
			"leaps from %d to %d, which launches %d instances; if that is a mistake, lower it now", had, want, want-had)
	}
	return found
}

// instanceLabels are the labels that the controller writes on a Machine, from its instance.
var instanceLabels = []string{mapi.InstanceTypeLabel, mapi.RegionLabel, mapi.ZoneLabel, mapi.InterruptibleLabel}

// checkSelectorKeys warns of a selector that uses an instance label. It does not refuse the
// selector, because the original accepts it.
func checkSelectorKeys(selector metav1.LabelSelector) (found cloud.Findings) {
	keys := slices.Collect(maps.Keys(selector.MatchLabels))
	for _, requirement := range selector.MatchExpressions {
		keys = append(keys, requirement.Key)
	}
	for _, label := range instanceLabels {
		if slices.Contains(keys, label) {
			found.Add(cloud.SeverityWarning, "spec.selector",
				"holds %s, which Muster writes from each Machine's instance, "+
					"so the set's own Machines can stop matching it", label)
		}
	}
	return found
}
