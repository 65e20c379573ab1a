package report

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// MachineSet says what is true of a MachineSet, by its own status.
func MachineSet(s *machinev1.MachineSet) Summary {
	summary := withMirroring(judgeSet(s), authority.OfSet(s).Ours(), s.Status.Conditions).finish(s.Namespace, s.Name,
		"")
	summary.State = fmt.Sprintf("%d of %d ready", s.Status.ReadyReplicas, mapi.Replicas(s))
	return summary
}

func judgeSet(s *machinev1.MachineSet) Summary {
	if verdict := authority.OfSet(s); !verdict.Ours() {
		if twin, ok := twinSays(verdict, s.Status.Conditions); ok {
			return twin
		}
		return handedOver(verdict, s.Spec.AuthoritativeAPI, s.Status.Conditions)
	}
	if s.Status.ErrorMessage != nil {
		return judgeCounts(s).orWorse(say(conditions.InvalidSpec, *s.Status.ErrorMessage, time.Time{}))
	}
	return judgeCounts(s)
}

// judgeCounts words how near the set is to its replicas.
func judgeCounts(s *machinev1.MachineSet) Summary {
	ready := conditions.Get(s.Status.Conditions, conditions.Ready)
	want, have, up := mapi.Replicas(s), int(s.Status.Replicas), int(s.Status.ReadyReplicas)
	settled := have == want && up >= want
	// The counts win over a condition that they have overtaken.
	outdated := leftByPause(ready) ||
		settled && (ready.Reason == conditions.Scaling || ready.Reason == conditions.MachinesNotReady)
	replacements := conditions.Get(s.Status.Conditions, conditions.ReplacementsHealthy)
	switch {
	case replacements.Status == corev1.ConditionFalse && !settled && wordings[ready.Reason].level < Critical:
		return sayCondition(replacements)
	case ready.Type != "" && ready.Status != corev1.ConditionTrue && !outdated:
		return sayCondition(ready)
	case s.Status.ObservedGeneration == 0 && have == 0 && want > 0:
		return say(reasonUnseen, "no controller has given it a status", s.CreationTimestamp.Time)
	case have != want:
		return say(conditions.Scaling, fmt.Sprintf("has %d Machines and wants %d", have, want), time.Time{})
	case !settled:
		// Nothing says for how long, so it cannot pass as routine.
		summary := say(conditions.MachinesNotReady, fmt.Sprintf("%d of %d Machines are not ready", have-up, have),
			time.Time{})
		summary.Level = Warning
		return summary
	case want == 0:
		return say(reasonEmpty, "", time.Time{})
	case ready.Status != corev1.ConditionTrue:
		return say(conditions.ReplicasReady, "", time.Time{})
	}
	return say(conditions.ReplicasReady, "", ready.LastTransitionTime.Time)
}
