package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
)

// A Member is one of a set's Machines, with its Node if it has one.
type Member struct {
	Machine *machinev1.Machine
	Node    *corev1.Node
	// Pods may be left zero until a plan's UnreadNodes asks for them.
	Pods disruptionrules.Pods
}

// A member is a Member with the state that one pass keeps for it.
type member struct {
	Member
	// edit collects what the rules change in the Machine.
	edit Edit
	// candidate is nil until a rule needs the order of removal.
	candidate *Candidate

	// policyView is zero in a set without a policy, but for what giveUpRefused reads from the launch record.
	policyView
}

func (m *member) hasAuthority() bool { return authority.OfMachine(m.Machine).Ours() }

func (m *member) hasProviderID() bool { return mapi.ProviderID(m.Machine) != "" }

func (m *member) joined() bool { return mapi.HasJoined(m.Machine, m.Node) }

func (m *member) failed() bool { return mapi.IsFailed(m.Machine) }

func (m *member) instanceLost() bool { return disruptionrules.InstanceLost(m.Machine, m.Node) }

// startEdit returns the copy of the Machine that the rules edit, and makes it if there is none yet.
func (m *member) startEdit() *machinev1.Machine {
	if m.edit.To == nil {
		m.edit.From, m.edit.To = m.Machine, m.Machine.DeepCopy()
	}
	return m.edit.To
}

// latest returns the Machine with the rules' edits so far.
func (m *member) latest() *machinev1.Machine { return cmp.Or(m.edit.To, m.Machine) }

// isNew reports whether this pass creates the Machine.
func (m *member) isNew() bool { return m.Machine.Name == "" }

// removeAnnotation edits the Machine only if it has the annotation, and Muster has authority over it.
func (m *member) removeAnnotation(key string) {
	if metav1.HasAnnotation(m.Machine.ObjectMeta, key) && m.hasAuthority() {
		delete(m.startEdit().Annotations, key)
	}
}

// setEvent gives the member's edit an event.
func (m *member) setEvent(reason, message string) { m.edit.Reason, m.edit.Message = reason, message }

// filter returns a new list of the members that keep accepts.
func filter(members []*member, keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func count(members []*member, is func(*member) bool) (n int) {
	for _, m := range members {
		if is(m) {
			n++
		}
	}
	return n
}

// drop takes a member out of a list, in place. It moves the members before m, not those after,
// so dropping each member of a large set from the front takes linear time in all.
func drop(members []*member, m *member) []*member {
	n := slices.Index(members, m)
	if n < 0 {
		return members
	}
	copy(members[1:], members[:n])
	return members[1:]
}
