package rules

import (
	"cmp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// A policyView is what a policy knows of one member.
type policyView struct {
	// assigned is the variant that the policy gave the Machine.
	assigned assignment
	// offering is what the Machine has launched, or will ask the cloud for.
	offering offering
	zone     string
	// hasOnDemandPlace is true if the Machine counts against fallback.maxOnDemand.
	hasOnDemandPlace bool

	// launches counts the Machine's attempts to launch.
	launches int
	// failedLate is true if the Machine has no running instance, and has had a launch that failed late.
	failedLate bool
	// refusal is the cloud's answer to the last attempt, if that attempt followed the assignment.
	refusal *cloud.Error
	// choiceUnusable is true if the refusal is blamed on an instance type or zone that the policy chose.
	choiceUnusable bool
	// movable is true if the Machine has no instance and no launch under way, so its spec may change.
	movable bool

	// difference says how the Machine differs from the template, and is empty if it does not.
	difference string
	fields     []template.Field
	due        Due
	// lastingWait is the gate's LastingWait for a Machine that is due, or nil.
	lastingWait *Wait
	// olderImage is true if the Machine counts as up to date although its boot image is not the template's.
	olderImage bool
	// exemption says why the policy never replaces the Machine, or is nil.
	exemption *Wait
	// available is true if the Machine works, and has been ready for the set's minReadySeconds.
	available bool
	// trouble says why the Machine is not expected to become available by itself, or is empty.
	trouble string
	// warned is true if the policy is acting on a rebalance warning for the Machine.
	warned bool
}

// viewMembers fills in each member's policyView, and sorts the members by name so that every
// pass and every replica of the controller decides alike.
func (p *policyPass) viewMembers() {
	for _, m := range p.all {
		launched := machinerules.LaunchedSpec(m.Machine)
		m.assigned = template.ReadAnnotation[assignment](m.Machine, VariantAnnotation)
		m.offering = p.offeringOf(launched)
		m.zone = cmp.Or(m.offering.zone, p.labelledZone(m.Machine))
		p.takeOnDemandPlace(m)
		m.readLaunchRecord()
		p.compare(m, launched, p.keepsOlderImages())
		m.exemption = exemptionOf(m.Member)
		m.due = p.dueOf(m)
	}
	slices.SortFunc(p.all, func(a, b *member) int { return cmp.Compare(a.Machine.Name, b.Machine.Name) })
	p.setKeptAside()
	p.anyDue = slices.ContainsFunc(p.all, (*member).isDue)
	rollingOut := slices.ContainsFunc(p.all, (*member).awaitsRollout)
	for _, m := range slices.Concat(p.all, p.kept) {
		p.updateAvailability(m, rollingOut)
	}
	p.outdateFailedImages()
}

// labelledZone returns the zone in a Machine's label, for a providerSpec that names only a subnet.
// It returns "" if the label may hold a fault domain.
func (p *policyPass) labelledZone(m *machinev1.Machine) string {
	zone := m.Labels[mapi.ZoneLabel]
	if strings.Trim(zone, "0123456789") != "" {
		return zone
	}
	if provider := p.Providers.ForKind(p.template.Kind()); provider == nil || provider.Traits().FaultDomainAsZone {
		return ""
	}
	return zone
}

// readLaunchRecord fills in launches, failedLate, refusal and movable.
func (m *member) readLaunchRecord() {
	if !m.awaitsInstance() {
		return
	}
	value, found := m.Machine.Annotations[launchrecord.Annotation]
	if !found {
		// If the original added the finalizer, it may have a launch in flight.
		m.movable = !slices.Contains(m.Machine.Finalizers, machinev1.MachineFinalizer) ||
			machinerules.Unlaunched(m.Machine)
		return
	}
	record, err := launchrecord.Decode(value)
	if err != nil || record.Machine.UID != m.Machine.UID {
		return
	}
	m.launches, m.failedLate = record.Number, record.LateFailures.Count > 0
	// A launch that is Failing has ended as surely as one that was refused. Waiting for it to be
	// Closed would miss the chance, because the next attempt follows the clean-up at once.
	//plant:between-launches
	m.movable = record.Stage == launchrecord.Closed || record.Stage == launchrecord.Failing
	if m.movable && record.Number > m.assigned.After {
		m.refusal = record.Refusal
	}
}

func exemptionOf(m Member) *Wait {
	if wait := disruptionrules.AuthorityWait(m.Machine); wait != nil {
		return wait
	}
	if m.InControlPlane() {
		return &Wait{Reason: v1alpha1.ReasonControlPlane, Message: "it belongs to the control plane"}
	}
	return nil
}

func (m *member) exempt() bool { return m.exemption != nil }

func (m *member) isDue() bool { return m.due.Cause != "" }

func (m *member) outdated() bool { return m.difference != "" || m.isDue() }

func (m *member) upToDate() bool { return !m.outdated() }

func (m *member) isAvailable() bool { return m.available }

// inService reports whether the Machine counts as available in a rollout's budget.
func (m *member) inService() bool { return m.available && m.maintenance() == "" }

func (m *member) inTrouble() bool { return m.trouble != "" }

// stallsRollout reports whether the Machine is a new one that is in trouble. A launch that keeps failing late looks
// well for a while at each attempt, which must not get the rollout going again.
func (m *member) stallsRollout() bool {
	notWorking := m.inTrouble() || m.failedLate
	return m.upToDate() && notWorking
}

// awaitsInstance reports whether the Machine has neither a running instance nor a final failure.
func (m *member) awaitsInstance() bool { return !m.hasProviderID() && !m.failed() }

// awaitsRollout reports whether a rollout has yet to replace the Machine.
func (m *member) awaitsRollout() bool { return m.isDue() && !m.exempt() && !m.awaitsReturn() }

// mayRollSoon reports whether the Machine awaits a rollout, and nothing keeps it for long.
//
//plant:lasting-wait
func (m *member) mayRollSoon() bool { return m.awaitsRollout() && m.lastingWait == nil }

// willNotWork reports whether the Machine does no work, and is not about to.
func (m *member) willNotWork() bool {
	if m.joined() {
		return m.failed() && m.instanceLost()
	}
	return m.inTrouble()
}
