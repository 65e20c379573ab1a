package sim

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// results follows whether repairs lead to working Machines, across checks and sets.
type results struct {
	// debts are the repairs of working instances for which no replacement has joined.
	debts []debt
	// served holds the Machines that have had a ready Node, and paid those that have
	// made up for a repair.
	served, paid map[types.UID]bool
	// troubled is when each Machine that had served was first unwell.
	troubled map[types.UID]time.Time
	// noLaunch is the latest spell in which the cloud refuses every launch.
	noLaunch struct{ from, until time.Duration }
}

// A debt is paid by any Machine of its owner that is younger than the trouble that led to it.
type debt struct {
	machine string
	owner   types.UID
	since   time.Time
}

func ownerOf(m *machinev1.Machine) types.UID {
	if ref := metav1.GetControllerOfNoCopy(m); ref != nil {
		return ref.UID
	}
	return ""
}

func (h *health) serving(m *machinev1.Machine) bool {
	i := h.w.instanceOf(m)
	return m.DeletionTimestamp == nil && i != nil && nodeReady(h.w.api.Nodes.Find(i.NodeName))
}

func (h *health) followResults() {
	for _, m := range h.w.api.Machines.Items {
		if h.serving(m) {
			h.served[m.UID] = true
		}
		if _, known := h.troubled[m.UID]; !known && m.Status.NodeRef != nil && !h.well(m) {
			h.troubled[m.UID] = h.w.time().Truncate(time.Second)
		}
		n := slices.IndexFunc(h.debts, func(d debt) bool {
			return d.owner == ownerOf(m) && !m.CreationTimestamp.Time.Before(d.since)
		})
		if n >= 0 && h.served[m.UID] && !h.paid[m.UID] && m.DeletionTimestamp == nil {
			h.debts, h.paid[m.UID] = slices.Delete(h.debts, n, n+1), true
		}
	}
	// A set is owed no more than it lacks.
	owed := map[types.UID]int{}
	for n, d := range slices.Backward(h.debts) {
		if owed[d.owner]++; owed[d.owner] > h.lacks(d.owner) {
			h.debts = slices.Delete(h.debts, n, n+1)
		}
	}
}

func (h *health) lacks(owner types.UID) (lacking int) {
	for _, set := range h.w.api.Sets.Items {
		if set.UID == owner {
			lacking = int(*set.Spec.Replicas)
		}
	}
	return lacking - len(h.w.api.Machines.Select(func(m *machinev1.Machine) bool {
		return ownerOf(m) == owner && m.DeletionTimestamp == nil && h.served[m.UID]
	}))
}

// judgeResults returns what is wrong with ending a working instance now.
func (h *health) judgeResults(m *machinev1.Machine) string {
	// Muster needs this long to learn of a fault, and to say so, unless something else hinders it.
	const notice = 15 * time.Second
	w := h.w
	known := func(from, until time.Duration) bool { return w.now < until && w.now > max(from, w.lastBlur)+notice }
	refused := func(other *machinev1.Machine) bool {
		return ownerOf(other) == ownerOf(m) && other.DeletionTimestamp == nil && w.instanceOf(other) == nil &&
			other.CreationTimestamp.After(epoch.Add(h.noLaunch.from)) &&
			w.time().Sub(other.CreationTimestamp.Time) > notice
	}
	switch {
	case known(w.cloud.outage.from, w.cloud.outage.until):
		return "while the cloud answers no call"
	case known(h.noLaunch.from, h.noLaunch.until) && slices.ContainsFunc(w.api.Machines.Items, refused):
		return "while the cloud refuses its set's launches"
	case len(h.debts) >= healthLimits.Brake.Burst:
		return fmt.Sprintf("while no replacement has joined for %s or %s", h.debts[0].machine, h.debts[1].machine)
	}
	h.debts = append(h.debts, debt{m.Name, ownerOf(m), h.troubled[m.UID]})
	return ""
}

// wedged requires every claim that is still open to wait for a Machine that its set lacks, or
// lacked until lately.
func (h *health) wedged() string {
	stored := disruptionrules.Decode(namespace, h.w.ledgers.Find(disruptionrules.LedgerName))
	if stored.Err != nil {
		return stored.Err.Error()
	}
	for _, c := range stored.Ledger.Claims {
		if c.Open && h.lacks(c.Owner) <= 0 &&
			(c.Unwanted.IsZero() || h.w.time().Sub(c.Unwanted) > disruptionrules.ClaimRetention+time.Second) {
			return "the claim for " + c.Machine + " is open, and its set lacks nothing"
		}
	}
	return ""
}
