package rules

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// works is stricter than the set's own count, for other Machines are deleted on the
// strength of it. A ready Node is not enough: the Machine must have nothing against
// it, such as a load balancer that it cannot join, and in a rollout a new one must be Ready.
func (m *member) works(rolling bool) bool {
	if _, ready := m.readySince(); !ready || mapi.IsFailed(m.Machine) || m.Node.DeletionTimestamp != nil ||
		healthrules.InstanceLost(m.Machine, m.Node) {
		return false
	}
	switch ready := conditions.ReadyOf(m.Machine); {
	case !m.ours():
		return ready.Reason != conditions.InstanceMissing
	case rolling && m.outdated == "" && ready.Status != corev1.ConditionTrue:
		return false
	default:
		return ready.Status != corev1.ConditionFalse && !m.undressed()
	}
}

// undressed reports whether a policy's Machine has a Node that is yet to get its labels
// and taints. The Machine admits to that only after several attempts.
func (m *member) undressed() bool {
	return m.Node != nil && metav1.HasAnnotation(m.Machine.ObjectMeta, template.Annotation) &&
		!metav1.HasAnnotation(m.Node.ObjectMeta, mapi.MachineAnnotation)
}

// dressPoll stands in for a watch on the Nodes' annotations.
const dressPoll = time.Second

func (s *steward) seasoned(m *member) bool {
	since, _ := m.readySince()
	minReady := time.Duration(s.Set.Spec.MinReadySeconds) * time.Second
	return minReady == 0 || s.due(since.Add(minReady))
}

var (
	// passingReasons are warnings that most Machines get over by themselves.
	passingReasons = []string{string(cloud.Throttled), conditions.LaunchUnsettled, conditions.NodeNotReady}
	// hopelessReasons leave Ready unknown, and no wait changes them.
	hopelessReasons = []string{conditions.UnsupportedProvider, conditions.InvalidMachine}
)

// troubleOf judges a Machine that does not work.
func (s *steward) troubleOf(m *member) string {
	ready := conditions.ReadyOf(m.Machine)
	why := cmp.Or(ready.Message, "it has no ready Node")
	if _, nodeReady := m.readySince(); nodeReady && ready.Status == corev1.ConditionTrue && m.undressed() {
		why = "its Node has not taken its labels and taints"
		s.due(s.Now.Add(dressPoll))
	}
	switch unknown := ready.Status == corev1.ConditionUnknown; {
	case mapi.IsFailed(m.Machine):
		return ptr.Deref(m.Machine.Status.ErrorMessage, "it has failed")
	case unknown && m.outdated != "":
		// Trouble would have it deleted, and it may be fine.
		return ""
	case slices.Contains(hopelessReasons, ready.Reason):
		return why
	case s.varies() && (ready.Reason == string(cloud.NoCapacity) || m.movedOn()):
		// Whether that is trouble depends on what else there is to try.
		return ""
	case !unknown && ready.Severity == machinev1.ConditionSeverityWarning &&
		!slices.Contains(passingReasons, ready.Reason):
		return why
	case s.due(m.downSince().Add(s.progressDeadline())):
		return why
	}
	return ""
}

// movedOn reports whether the refusal that the Machine shows was of the option before.
func (m *member) movedOn() bool {
	return !m.born() && m.refusal == nil && m.assigned.After > 0 && m.launches <= m.assigned.After+1 &&
		conditions.ReadyOf(m.Machine).Reason == string(cloud.Quota)
}

func (m *member) downSince() time.Time {
	since := m.Machine.CreationTimestamp.Time
	if m.Node != nil {
		since = sched.Later(since, conditions.Node(m.Node, corev1.NodeReady).LastTransitionTime.Time)
	}
	if ready := conditions.ReadyOf(m.Machine); m.Node != nil && ready.Status == corev1.ConditionUnknown {
		since = sched.Later(since, ready.LastTransitionTime.Time)
	}
	if m.Node == nil {
		// A long round of fallbacks is not held against the last.
		since = sched.Later(since, m.assigned.At)
	}
	return since
}

func (s *steward) progressDeadline() time.Duration {
	if r := s.spec.Rollout; r != nil && r.ProgressDeadlineSeconds > 0 {
		return time.Duration(r.ProgressDeadlineSeconds) * time.Second
	}
	return healthrules.DefaultStartupTimeout
}
