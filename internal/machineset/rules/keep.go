package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file is keepFailed. The set gives its free places to the Machines that have waited longest for a Node. If a
// health check or the policy would then delete such a Machine, it marks the Machine as kept instead. From the next pass
// on the set does not count that Machine, and so replaces it just as if it had been deleted.

// acceptKeepFailed fills in the defaults, and drops a keepFailed that cannot be honoured.
func (p *policyPass) acceptKeepFailed() []string {
	keep := p.spec.KeepFailed
	if keep == nil {
		return nil
	}
	keep.Max, keep.For = cmp.Or(keep.Max, 1), cmp.Or(keep.For, "1h")
	var problem string
	switch _, autoscaled := mapi.AutoscalerMin(p.Set); {
	case keep.For.Value() <= 0:
		problem = "spec.keepFailed.for: must be longer than zero"
	case autoscaled:
		problem = "spec.keepFailed: the cluster autoscaler manages the set, and would remove a kept Machine and " +
			"lower the replicas, which costs a Machine that works"
	default:
		return nil
	}
	p.spec.KeepFailed = nil
	return []string{problem}
}

// describeIdleKeepFailed returns a message if no health check would ever hand a Machine to keepFailed.
func (p *policyPass) describeIdleKeepFailed() string {
	if p.spec.KeepFailed == nil {
		return ""
	}
	next := mapi.NewMachine(p.Set)
	deletesOne := func(c healthrules.Check) bool {
		return c.DeletesLateMachine(next) || slices.ContainsFunc(p.Members, func(m Member) bool {
			return c.DeletesLateMachine(m.Machine)
		})
	}
	if slices.ContainsFunc(p.Checks, deletesOne) {
		return ""
	}
	const noCheck = "no MachineHealthCheck deletes the set's Machines after a nodeStartupTimeout, so "
	if p.spec.Rollout == nil && !p.spec.ReplaceFailed {
		return noCheck + "nothing comes of keepFailed"
	}
	return noCheck + "keepFailed keeps only the Machines that the policy itself would replace"
}

// setKeptAside takes the kept Machines out of the members, so that no other rule counts them.
func (p *policyPass) setKeptAside() {
	p.kept = filter(p.all, (*member).isKept)
	p.all = slices.DeleteFunc(p.all, (*member).isKept)
}

func (m *member) isKept() bool { return mapi.IsKept(m.Machine) }

// keepable leaves out a trial Machine, whose failure says only that its offering is not back yet.
func (m *member) keepable() bool {
	return healthrules.Keepable(m.Machine, m.Node) && !m.exempt() && !m.isTrial()
}

// updateKept ends the inspections that are over, and hands out the places that are free.
func updateKept(p *policyPass) {
	// A place that this plan frees is handed out by the next, because the write that frees it may fail.
	taken := len(p.kept) + count(p.all, (*member).hasPlace)
	var keep v1alpha1.KeepFailed
	if p.spec.KeepFailed != nil {
		keep = *p.spec.KeepFailed
	}
	latestEndFirst := func(a, b *member) int { return mapi.KeptUntil(b.Machine).Compare(mapi.KeptUntil(a.Machine)) }
	for n, m := range slices.SortedStableFunc(slices.Values(p.kept), latestEndFirst) {
		if p.mayDelete() {
			p.reviewKept(m, n < int(keep.Max))
		}
	}

	room := int(keep.Max) - len(p.kept)
	oldest := func(a, b *member) int { return oldestFirst(a.Machine, b.Machine) }
	candidates := filter(p.all, func(m *member) bool { return m.hasPlace() || m.keepable() })
	for _, m := range slices.SortedStableFunc(slices.Values(candidates), oldest) {
		switch {
		case !m.keepable() || room <= 0:
			m.removeAnnotation(mapi.KeepForAnnotation)
		case m.hasPlace():
			room--
			m.givePlace(keep.For)
		case taken < int(keep.Max):
			room--
			taken++
			m.givePlace(keep.For)
		}
	}
}

func (m *member) hasPlace() bool {
	return metav1.HasAnnotation(m.Machine.ObjectMeta, mapi.KeepForAnnotation)
}

func (m *member) givePlace(keepFor v1alpha1.Duration) {
	if m.Machine.Annotations[mapi.KeepForAnnotation] != string(keepFor) {
		metav1.SetMetaDataAnnotation(&m.startEdit().ObjectMeta, mapi.KeepForAnnotation, string(keepFor))
	}
}

// reviewKept deletes a kept Machine whose inspection is over, or takes it back if it has joined and is needed.
func (p *policyPass) reviewKept(m *member, withinMax bool) {
	until := mapi.KeptUntil(m.Machine)
	switch {
	case p.replicas == 0:
		p.remove(m)
	case p.tryTakeBack(m):
	case m.instanceLost():
		p.tryDeleteKept(m, "it was kept for inspection, and its instance is gone")
	case !withinMax:
		p.tryDeleteKept(m, "the policy no longer keeps it for inspection")
	case until.IsZero() && !m.exempt():
		// A slip in extending the inspection must not end it.
		mapi.Keep(m.startEdit(), p.keepEnd())
	case p.reached(until):
		p.tryDeleteKept(m, "its time for inspection is over")
	default:
		p.requeueAt(until)
	}
}

func (p *policyPass) keepEnd() time.Time { return p.Now.Add(p.spec.KeepFailed.For.Value()) }

func (p *policyPass) tryDeleteKept(m *member, why string) {
	cause := disruptionrules.Failure
	if m.joined() && !m.instanceLost() {
		if p.needsKept(m) {
			return
		}
		// The Machine may run pods by now, so budgets and protection apply as to any Machine beyond the replicas.
		cause = disruptionrules.Surge
	}
	p.tryReplace(m, cause, why)
}

// needsKept reports whether a kept Machine has joined after all, and the set is short of others that work.
func (p *policyPass) needsKept(m *member) bool {
	return conditions.NodeIsReady(m.Node) && count(p.staying, (*member).inService) < p.replicas
}

// tryTakeBack makes a kept Machine a member again if it works after all, and its replacement has not joined.
func (p *policyPass) tryTakeBack(m *member) bool {
	if !m.available || m.exempt() || count(p.staying, (*member).joined) >= p.replicas {
		return false
	}
	unjoined := filter(p.staying, func(m *member) bool { return !m.joined() && !m.exempt() })
	if len(p.staying) >= p.replicas {
		if len(unjoined) == 0 || m.isDue() {
			return false
		}
		youngest := slices.MaxFunc(unjoined, func(a, b *member) int { return oldestFirst(a.Machine, b.Machine) })
		if !p.tryReplace(youngest, disruptionrules.Surge, "Machine "+m.Machine.Name+" has joined after all") {
			// The kept Machine stays for as long, because it is the one that works.
			return true
		}
	}
	m.removeAnnotation(mapi.KeptUntilAnnotation)
	m.setEvent("TakingBack", "Machine "+m.Machine.Name+" has joined after all, and counts towards the replicas again")
	p.kept = drop(p.kept, m)
	p.all, p.staying = append(p.all, m), append(p.staying, m)
	p.cachedLoads = nil
	return true
}

// keepsInstead reports whether a Machine that the policy wants to replace is to be kept rather than deleted.
func (p *policyPass) keepsInstead(m *member, cause disruptionrules.Cause) bool {
	forNotJoining := cause == disruptionrules.Failure || cause == m.due.Cause
	placed := metav1.HasAnnotation(m.latest().ObjectMeta, mapi.KeepForAnnotation) || mapi.IsKept(m.latest())
	return forNotJoining && placed && !m.isKept() && m.keepable() && m.willNotWork() && !p.markedForDeletion(m)
}

// tryKeep marks a Machine as kept, if the gate would let it be deleted. The Machine stays a member for the rest of the
// pass, so that a write that fails gives the set no surplus.
func (p *policyPass) tryKeep(m *member, cause disruptionrules.Cause) bool {
	if mapi.IsKept(m.latest()) {
		return false
	}
	if wait := p.gate().Check(m.request(cause)); wait != nil {
		p.recordHold(m, cause, wait)
		return false
	}
	mapi.Keep(m.startEdit(), p.keepEnd())
	m.setEvent("Keeping", fmt.Sprintf("Machine %s: %s: %s", m.Machine.Name, mapi.DescribeKept(m.latest()), m.trouble))
	return true
}

// latelyKept returns the kept Machines that still say something about their zone. They count for as long as the claim
// of a deleted Machine would.
func (p *policyPass) latelyKept() []*member {
	return filter(p.kept, func(m *member) bool {
		return p.spec.KeepFailed != nil && p.keepEnd().Sub(mapi.KeptUntil(m.Machine)) < disruptionrules.ClaimRetention
	})
}

// keptStatus lists the Machines that stay kept, by name.
func (p *policyPass) keptStatus() (kept []v1alpha1.KeptMachine) {
	for _, m := range p.kept {
		kept = append(kept, v1alpha1.KeptMachine{Machine: m.Machine.Name, Until: asStored(mapi.KeptUntil(m.latest()))})
	}
	return kept
}

func (p *policyPass) keepingCondition() metav1.Condition {
	until := conditions.Time(mapi.KeptUntil(p.kept[0].latest()))
	why := "it is kept for inspection until " + until
	if p.needsKept(p.kept[0]) {
		why += ", and for as long as the set is short of other Machines that work"
	}
	return met(v1alpha1.Healthy, v1alpha1.ReasonKeeping, example(p.kept, why))
}
