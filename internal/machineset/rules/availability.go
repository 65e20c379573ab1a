package rules

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// updateAvailability fills in a member's available and trouble, and asks for a pass when either
// changes with time.
func (p *policyPass) updateAvailability(m *member, rollingOut bool) {
	if m.works(rollingOut) {
		at := p.availableFrom(m)
		m.available = p.reached(at)
		p.requeueAt(at)
		return
	}
	why, from := p.troubleOf(m)
	if p.reached(from) {
		m.trouble = why
	}
	p.requeueAt(from)
}

// works is stricter than the set's own count of ready Machines, because other Machines are deleted
// on the strength of it. A ready Node is not enough. The Machine must report no problem, such as a
// load balancer that it cannot join, and during a rollout a new Machine must be Ready.
func (m *member) works(rollingOut bool) bool {
	_, nodeReady := m.readySince()
	if !nodeReady || m.failed() || m.Node.DeletionTimestamp != nil || m.instanceLost() {
		return false
	}
	switch ready := conditions.ReadyOf(m.Machine); {
	case !m.hasAuthority():
		return ready.Reason != conditions.InstanceMissing
	case rollingOut && m.upToDate() && ready.Status != corev1.ConditionTrue:
		return false
	default:
		return ready.Status != corev1.ConditionFalse
	}
}

// maintenance returns why a Machine's Node cannot be counted on to take pods although it may be ready, or "". Muster
// cordons only the Node of a deleted Machine, and that Machine is no longer a member.
func (m *member) maintenance() string {
	switch {
	case m.Node == nil:
		return ""
	case mapi.NodeIsUpdating(m.Node):
		return "the machine-config operator is updating its Node"
	case m.Node.Spec.Unschedulable:
		return "its Node is cordoned"
	}
	return ""
}

// availableFrom returns when a working Machine has been ready for the set's minReadySeconds.
func (p *policyPass) availableFrom(m *member) time.Time {
	if p.Set.Spec.MinReadySeconds == 0 {
		return p.Now
	}
	since, _ := m.readySince()
	return since.Add(time.Duration(p.Set.Spec.MinReadySeconds) * time.Second)
}

var (
	// transientReasons are warnings that most Machines get over by themselves.
	transientReasons = []string{string(cloud.Throttled), conditions.LaunchUnsettled, conditions.NodeNotReady}
	// permanentReasons leave Ready unknown, and no amount of waiting changes them.
	permanentReasons = []string{conditions.UnsupportedProvider, conditions.InvalidMachine}
)

// troubleOf returns what is wrong with a Machine that does not work, and the time from which that
// counts as trouble. why is empty if the Machine is not in trouble however long it stays as it is.
func (p *policyPass) troubleOf(m *member) (why string, from time.Time) {
	ready := conditions.ReadyOf(m.Machine)
	why = cmp.Or(ready.Message, "it has no ready Node")
	unknown := ready.Status == corev1.ConditionUnknown
	betweenOptions := ready.Reason == string(cloud.NoCapacity) || m.showsPreviousQuotaRefusal()
	warning := !unknown && ready.Severity == machinev1.ConditionSeverityWarning
	switch {
	case m.failed():
		return ptr.Deref(m.Machine.Status.ErrorMessage, "it has failed"), p.Now
	case unknown && m.outdated():
		// A rollout deletes an old Machine that is in trouble, and this Machine may be fine.
		return "", p.Now
	case slices.Contains(permanentReasons, ready.Reason):
		return why, p.Now
	case p.hasVariants() && betweenOptions:
		// Whether that is trouble depends on what else there is to try, which updateShortages knows.
		return "", p.Now
	case warning && !slices.Contains(transientReasons, ready.Reason):
		return why, p.Now
	}
	return why, m.downSince().Add(p.progressDeadline())
}

// showsPreviousQuotaRefusal reports whether the Machine's Ready condition still shows the quota
// refusal of the option that it had before.
func (m *member) showsPreviousQuotaRefusal() bool {
	return !m.hasProviderID() && m.refusal == nil && m.assigned.After > 0 && m.launches <= m.assigned.After+1 &&
		conditions.ReadyOf(m.Machine).Reason == string(cloud.Quota)
}

// downSince returns when the progress deadline of a Machine that does not work began.
func (m *member) downSince() time.Time {
	since := m.Machine.CreationTimestamp.Time
	if m.Node == nil {
		// The time spent on earlier options does not count against the latest.
		return sched.Later(since, m.assigned.At)
	}
	since = sched.Later(since, conditions.Node(m.Node, corev1.NodeReady).LastTransitionTime.Time)
	if ready := conditions.ReadyOf(m.Machine); ready.Status == corev1.ConditionUnknown {
		since = sched.Later(since, ready.LastTransitionTime.Time)
	}
	return since
}

func (p *policyPass) progressDeadline() time.Duration {
	if r := p.spec.Rollout; r != nil && r.ProgressDeadlineSeconds > 0 {
		return time.Duration(r.ProgressDeadlineSeconds) * time.Second
	}
	return healthrules.DefaultStartupTimeout
}
