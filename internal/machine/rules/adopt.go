package rules

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// This file has the steps of observe that give a Machine an instance which Muster did not launch for it.

// verifyNamedInstance looks for the instance that a Machine without a launch record names in its spec or status.
func (p *pass) verifyNamedInstance() {
	ref := p.ownRef()
	if i, ok := p.shown(ref); ok {
		p.adopt(i)
		return
	}
	absence := p.Observation.Absences[ref]
	if !absence.Missed {
		return
	}
	if kubelet := p.askKubelet(absence); p.missedLongEnough(ref, "", kubelet) {
		p.record.Stage = launchrecord.Lost
		p.record.Instance = launchrecord.OwnedInstance{
			ProviderID: ref.ProviderID, Place: ref.Place, End: launchrecord.Absent,
		}
		named := func(owned launchrecord.OwnedInstance) bool { return p.Parsed.names(owned.ProviderID) }
		if n := slices.IndexFunc(p.record.Duplicates, named); n >= 0 {
			// An outranked record knew the instance. trackDuplicates drops it from the list.
			p.record.Instance = p.record.Duplicates[n]
			p.record.Instance.End = launchrecord.Absent
		} else {
			p.abandonLaunch()
		}
		p.assumeSpecApplied(p.addressesUnlessFailed())
	}
}

// adoptByName adopts a live instance that is provably the Machine's.
func (p *pass) adoptByName() {
	if i, ok := p.preferredInstance(slices.DeleteFunc(p.adoptableInstances(), p.mayBeStale)); ok {
		p.record.Adopted = p.record.Adopted || i.Owner == ""
		p.adopt(i)
	}
}

// preferredInstance picks an instance that has joined the cluster, and then the oldest.
func (p *pass) preferredInstance(candidates []cloud.Instance) (_ cloud.Instance, ok bool) {
	if len(candidates) == 0 {
		return cloud.Instance{}, false
	}
	unjoined := func(i cloud.Instance) bool { return len(p.nodesOf(i.ProviderID)) == 0 }
	return slices.MinFunc(candidates, func(a, b cloud.Instance) int {
		return cmp.Or(compareBools(unjoined(a), unjoined(b)), a.Created.Compare(b.Created))
	}), true
}

// adoptableInstances leaves out the instances of launches that were given up, which are terminated instead.
func (p *pass) adoptableInstances() []cloud.Instance {
	return slices.DeleteFunc(p.provablyOwnInstances(), func(i cloud.Instance) bool {
		return p.record.IsClosedToken(i.Token)
	})
}

// mayBeStale reports whether a lagging list could be showing an instance that has ended under an earlier Machine of
// the same name. Adopting that instance would fail this Machine for good. A restored Machine accepts that risk for an
// instance that ran, which was its own, but not for a launch that failed.
func (p *pass) mayBeStale(i cloud.Instance) bool {
	risky := p.record.Stage == launchrecord.None || !hasRun(i)
	return i.Owner != "" && risky && p.ownAbsence().Total < p.Config.AbsenceHold
}

// adopt records an instance at the stage Born. Its past is unknown, so it must never be terminated as what a failed
// launch left behind.
func (p *pass) adopt(i cloud.Instance) {
	if launch := p.record.Launch; i.Token != launch.Token || i.Position != launch.Position {
		p.abandonLaunch()
	}
	p.record.Launch.Choices = nil
	// An earlier instance with the same providerID has made way, and terminating it by name could hit this one.
	p.record.Duplicates = slices.DeleteFunc(slices.Clone(p.record.Duplicates), func(o launchrecord.OwnedInstance) bool {
		return sameProviderID(o.ProviderID, i.ProviderID)
	})
	p.recordInstance(launchrecord.Born, i)
	p.record.Place = cmp.Or(i.Place, p.record.Place)
	p.assumeSpecApplied(i.Addresses)
	if !i.Ended() {
		p.emit(normal("Update"), "Adopted instance "+i.StatusID)
	}
}

// assumeSpecApplied records every side resource and load balancer that the spec asks for, because whoever launched the
// instance may have set them up.
func (p *pass) assumeSpecApplied(addresses []corev1.NodeAddress) {
	p.record.SideResources = p.record.SideResources || p.Parsed.spec.SideResources || p.Parsed.status.Host != ""
	p.recordMemberships(addresses)
}

// compareBools orders false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
