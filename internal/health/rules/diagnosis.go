package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// A patient is a Machine that an active check covers.
type patient struct {
	machine *machinev1.Machine
	node    *corev1.Node
	checks  []*check
	// findings hold one entry for each check that finds fault.
	findings []finding
}

// A finding is a fault, and when a check acts on it.
type finding struct {
	check *check
	cause string
	// since is when it began, or zero if nothing records that.
	since time.Time
	// deadline is zero for a fault that is acted on at once.
	deadline time.Time
}

// examine finds the patients, longest overdue first, and counts them for each check.
// It returns the facts of every Machine.
func (t *triage) examine() (all []disruptionrules.Machine) {
	nodes := mapi.IndexNodes(t.Nodes...)
	for _, m := range t.Machines {
		p := &patient{machine: m, node: nodes.NodeOf(m)}
		for _, c := range t.checks {
			if !c.active() || !c.selector.Matches(labels.Set(m.Labels)) {
				continue
			}
			p.checks = append(p.checks, c)
			c.expected++
			if f, found := diagnose(c, p); found {
				f.check = c
				p.findings = append(p.findings, f)
			} else if p.inService() {
				c.healthy++
			}
		}
		if all = append(all, p.facts()); len(p.checks) > 0 {
			t.patients = append(t.patients, p)
		}
	}
	slices.SortFunc(t.patients, func(a, b *patient) int {
		return cmp.Or(a.firstDeadline().Compare(b.firstDeadline()), cmp.Compare(a.machine.Name, b.machine.Name))
	})
	return all
}

func diagnose(c *check, p *patient) (finding, bool) {
	switch m := p.machine; {
	case mapi.IsFailed(m):
		return finding{cause: "the Machine has failed: " +
			ptr.Deref(m.Status.ErrorMessage, "no reason is recorded")}, true
	case p.reclaimed() && slices.ContainsFunc(c.Spec.UnhealthyConditions, isNotice):
		// A notice is best effort, and Compute Engine leaves the stopped instance behind.
		return finding{cause: "its interruptible instance has stopped"}, true
	case p.node != nil:
		return matchConditions(c, p.node)
	case m.Status.NodeRef != nil:
		return finding{cause: fmt.Sprintf("its Node %s no longer exists", m.Status.NodeRef.Name)}, true
	}
	return lateToJoin(c, p.machine)
}

func isNotice(u machinev1.UnhealthyCondition) bool {
	return u.Type == conditions.NodeTerminating && u.Status == corev1.ConditionTrue
}

// matchConditions returns the matching condition that times out first.
func matchConditions(c *check, node *corev1.Node) (first finding, found bool) {
	for _, u := range c.Spec.UnhealthyConditions {
		have := conditions.Node(node, u.Type)
		if have.Status == "" || have.Status != u.Status {
			continue
		}
		f := finding{cause: fmt.Sprintf("Node %s has %s=%s", node.Name, u.Type, u.Status),
			since: have.LastTransitionTime.Time}
		if why := cmp.Or(have.Message, have.Reason); why != "" {
			f.cause += " (" + why + ")"
		}
		// A timeout of zero does not wait for a Node whose clock runs ahead.
		if u.Timeout.Duration > 0 {
			f.deadline = f.since.Add(u.Timeout.Duration)
		}
		if !found || f.deadline.Before(first.deadline) {
			first, found = f, true
		}
	}
	return first, found
}

// lateToJoin times a Machine from its creation, which no write can move, or from
// its hand-over to Muster.
func lateToJoin(c *check, m *machinev1.Machine) (finding, bool) {
	timeout, paused := c.startupTimeout(), conditions.Get(m.Status.Conditions, conditions.Paused)
	if timeout == 0 || paused.Status == corev1.ConditionTrue {
		return finding{}, false
	}
	f := finding{cause: fmt.Sprintf("no Node joined within %s", timeout),
		since: sched.Later(m.CreationTimestamp.Time, paused.LastTransitionTime.Time)}
	if why := conditions.ReadyOf(m).Message; why != "" {
		f.cause += ": " + why
	}
	f.deadline = f.since.Add(timeout)
	return f, true
}

func (p *patient) firstDeadline() time.Time {
	if len(p.findings) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(p.findings, func(a, b finding) int { return a.deadline.Compare(b.deadline) }).deadline
}

// inService reports whether the Machine is healthy unless a check finds fault.
func (p *patient) inService() bool {
	return p.node != nil && p.machine.DeletionTimestamp == nil &&
		!metav1.HasAnnotation(p.machine.ObjectMeta, BareMetalAnnotation)
}

// well reports whether the Machine works, and passes every check.
func (p *patient) well() bool {
	return p.inService() && len(p.findings) == 0 && conditions.NodeIsReady(p.node)
}

// doomed reports whether the instance is gone or going by the cloud's own word, so
// that waiting saves nothing.
func (p *patient) doomed() bool {
	reason := conditions.ReadyOf(p.machine).Reason
	return mapi.IsFailed(p.machine) && reason != conditions.InstanceReappeared && !p.outlivesFailure() ||
		reason == conditions.InstanceTerminating || p.reclaimed() ||
		p.node != nil && conditions.Node(p.node, conditions.NodeTerminating).Status == corev1.ConditionTrue
}

// outlivesFailure reports whether a kubelet still answers for an instance that was
// only missed, as a whole fleet's are in the wrong account.
func (p *patient) outlivesFailure() bool {
	if !conditions.NodeIsReady(p.node) {
		return false
	}
	record, err := launchrecord.Decode(p.machine.Annotations[launchrecord.Annotation])
	return err == nil && record.Instance.End != launchrecord.Terminated
}

func (p *patient) reclaimed() bool {
	return metav1.HasLabel(p.machine.ObjectMeta, mapi.InterruptibleLabel) &&
		conditions.ReadyOf(p.machine).Reason == conditions.InstanceStopped
}
