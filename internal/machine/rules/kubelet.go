package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A LeaseReport is one read of a kubelet's Lease.
type LeaseReport struct {
	// Renewed is the Lease's renewTime. It is by the kubelet's clock, so only a change matters.
	Renewed time.Time
	// Duration is how long the kubelet asks to be trusted: four times its pause between
	// renewals. It is zero when the Lease is missing, or Muster may not read it.
	Duration time.Duration
	// NodeReports then says whether the API server has a Node whose kubelet reports.
	NodeReports bool
}

// A pulse is what is known of the kubelet of an instance that reads miss.
type pulse int

const (
	// noKubelet means that the instance is shown, or never had a Node.
	noKubelet pulse = iota
	undecided
	alive
	silent
)

const (
	// leasePoll is the pause between reads of a Lease while a decision waits for them.
	// Otherwise Muster reads as often as a default kubelet renews.
	leasePoll, slowLeasePoll = 2 * time.Second, 10 * time.Second
	// maxLeaseGap is how long a read says something about the present.
	maxLeaseGap = 3 * slowLeasePoll
	// maxLeaseRead is longer than a working API server takes to answer.
	maxLeaseRead = 5 * time.Second
)

// A leaseWatch is an unbroken run of reads of one Lease. It is timed on this process's
// clock alone.
type leaseWatch struct {
	node string
	last LeaseReport
	// since is when a read first returned the last report; asked, when the latest read began.
	since, asked time.Time
	// renewed says that the kubelet has shown that it lives, and has not fallen silent since.
	renewed bool
}

// take adds a read that began and ended at those times.
func (w *leaseWatch) take(node string, o Outcome, began, ended time.Time) {
	report := o.Lease
	switch {
	case o.Err != nil || ended.Sub(began) > maxLeaseRead:
		// While the API server was away, no kubelet could renew.
		*w = leaseWatch{}
		return
	case node != w.node || ended.Sub(w.asked) > maxLeaseGap:
		*w = leaseWatch{node: node, since: ended}
	case !report.Renewed.Equal(w.last.Renewed):
		w.since, w.renewed = ended, true
	}
	w.last, w.asked = report, began
	if report.Duration == 0 {
		w.renewed = report.NodeReports
	} else if w.silent() {
		w.renewed = false
	}
}

// silent reports whether the kubelet has missed two renewals.
func (w *leaseWatch) silent() bool {
	if w.last.Duration == 0 {
		return !w.last.NodeReports
	}
	return w.asked.Sub(w.since) >= w.last.Duration/2
}

// askKubelet keeps the Lease of a missed instance's kubelet read, and returns what it says.
// It asks the API server, for a cache that has stopped looks like a kubelet that has.
func (p *pass) askKubelet(a inventory.Absence) pulse {
	node, joined := p.kubeletName()
	givenUp := p.intent.Instance.Gone() && !p.deleting()
	switch {
	case givenUp && !slices.ContainsFunc(p.Nodes, func(n *corev1.Node) bool { return n.Name == node && Reports(n) }):
		// If the kubelet returns, its Node says so.
		return silent
	case !joined && p.deleting() && !p.searchedForNode(p.deletionStep()):
		return undecided
	case !joined && !p.deleting() &&
		(a.Total < p.Config.AbsenceHold || !p.searchedForNode(fmt.Sprint("settled: ", a.Trusted >= p.Config.settle()))):
		// Many a launch is missed for a moment, and needs no search.
		return undecided
	case !joined:
		return noKubelet
	case node == "":
		return silent
	}
	verdict, w := undecided, p.Memory.lease
	switch {
	case w.node != node:
		//plant:lease-renewed
	case w.renewed:
		verdict = alive
		//plant:lease-silent
	case w.silent():
		verdict = silent
	}
	again := slowLeasePoll
	if verdict == undecided || verdict == alive && p.intent.Instance.End == launchrecord.Accepted {
		again = leasePoll
	}
	p.run(Call{Op: ReadLease, key: node, NodeName: node}, again)
	return verdict
}

// kubeletName returns the name of the instance's Node and Lease, or "" if those have passed
// to another instance. joined is false if it never had a Node.
func (p *pass) kubeletName() (name string, joined bool) {
	ref, providerID := p.m.Status.NodeRef, cmp.Or(p.intent.Instance.ProviderID, ptr.Deref(p.m.Spec.ProviderID, ""))
	nodes := p.nodesOf(providerID)
	if p.holds() {
		nodes = p.ownNodes()
	}
	if n := slices.IndexFunc(p.Nodes, p.linked); n >= 0 {
		nodes = slices.Insert(nodes, 0, p.Nodes[n])
	}
	nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool {
		return cmp.Or(n.Annotations[mapi.MachineAnnotation], p.key()) != p.key()
	})
	switch {
	case p.namesakeLives():
		return "", true
	case len(nodes) > 0:
		return nodes[max(slices.IndexFunc(nodes, Reports), 0)].Name, true
	case ref != nil && !slices.ContainsFunc(p.Nodes, func(n *corev1.Node) bool { return n.Name == ref.Name }):
		// A kubelet renews its Lease after its Node is deleted.
		return ref.Name, true
	}
	return "", ref != nil
}

// Reports says whether a Node's kubelet was still reporting when Kubernetes last looked.
func Reports(n *corev1.Node) bool {
	status := conditions.Node(n, corev1.NodeReady).Status
	return status == corev1.ConditionTrue || status == corev1.ConditionFalse
}

// kubeletMayLive keeps a deletion from taking an earlier absence on trust.
func kubeletMayLive(p *pass) *wait {
	if !p.intent.Instance.Gone() || p.kubelet != undecided {
		return nil
	}
	return &wait{reason: conditions.InstanceMissing, routine: true,
		message: "the cloud does not show its instance; checking that its kubelet is silent too" + p.trouble(ReadLease)}
}
