package report

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// withMirroring reports a hand-over that waits, or mirroring that fails, in place of a summary that has
// nothing worse to say. An object that is to stay with the Machine API needs no twin, so a failure to mirror
// it is not reported.
func withMirroring(s Summary, ours bool, list []machinev1.Condition) Summary {
	c := conditions.Get(list, conditions.HandedOver)
	if c.Status != corev1.ConditionFalse && !ours {
		c = conditions.Get(list, conditions.Synchronized)
	}
	if c.Status != corev1.ConditionFalse {
		return s
	}
	wait := summariseCondition(c)
	if s.Level.NeedsAttention() && s.Level > wait.Level {
		s.Detail = join(s.Detail, wait.Detail)
		return s
	}
	return wait.orWorse(s)
}

var twinReasons = []string{
	conditions.ClusterAPIReady, conditions.ClusterAPIWorking, conditions.ClusterAPINotReady,
	conditions.ClusterAPIDeleting, conditions.TwinPaused,
}

// summariseTwin describes the Ready condition, and reports whether that condition was copied from the twin.
func summariseTwin(verdict authority.Verdict, list []machinev1.Condition) (_ Summary, ok bool) {
	ready := conditions.Get(list, conditions.Ready)
	return summariseCondition(ready), verdict.API == authority.ClusterAPI && slices.Contains(twinReasons, ready.Reason)
}

// writtenWithoutAuthority reports whether a Ready condition was written while the Machine API had no authority.
func writtenWithoutAuthority(ready machinev1.Condition) bool {
	return ready.Reason == conditions.NotAuthoritative || slices.Contains(twinReasons, ready.Reason)
}
