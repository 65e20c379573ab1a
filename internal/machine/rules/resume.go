package rules

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// The original resumes when Muster is away for long, and ignores launch records. This file says what follows for a
// record that may be out of date. Where the Machine's spec or status names an instance, that outranks the record.
//
// The original can also be stopped after a launch and before any write. So no process trusts a record that it has
// inherited, until a read has had the chance to show such an instance. The election makes that instance readable
// before Muster leads.

// namesUnrecordedInstance reports whether somebody else has given the Machine an instance before its record is Born.
// Muster itself writes no providerID until then, and clears the ID in providerStatus before it closes a launch.
func (s *Parsed) namesUnrecordedInstance(r launchrecord.Record) bool {
	switch {
	case r.Stage == launchrecord.Born || r.Stage == launchrecord.Lost:
		return false
	case mapi.ProviderID(s.Machine) != "":
		return true
	case r.Stage == launchrecord.Open || r.Stage == launchrecord.Closed:
		return s.status.ID != ""
	}
	return s.status.ID != "" && r.Instance.ProviderID != "" && !s.names(r.Instance.ProviderID)
}

// names reports whether the Machine's spec, or else its status, names the instance with that providerID. On every
// cloud, a providerID ends in the ID that providerStatus has.
func (s *Parsed) names(providerID string) bool {
	if named := mapi.ProviderID(s.Machine); named != "" {
		return sameProviderID(named, providerID)
	}
	return s.statusNames(providerID)
}

func (s *Parsed) statusNames(providerID string) bool {
	return s.status.ID != "" && strings.HasSuffix(strings.ToLower(providerID), strings.ToLower(s.status.ID))
}

// asUnverified returns a record that looks for the instance which the Machine names, and forgets nothing that Muster
// has launched. The original launches where the spec says.
func (s *Parsed) asUnverified(r launchrecord.Record) launchrecord.Record {
	if !s.names(r.Instance.ProviderID) && s.specAccount.Provider != "" {
		if r.Account != s.specAccount {
			r.SeenWith = nil
		}
		r.Account, r.Place = s.specAccount, s.spec.Place
	}
	demoteInstance(&r)
	r.Stage, r.Adopted, r.Refusal = launchrecord.Unverified, true, nil
	return r
}

// demoteInstance makes the recorded instance a duplicate, so that its end is still confirmed.
func demoteInstance(r *launchrecord.Record) {
	if r.Instance.ID != "" {
		r.Duplicates = append(slices.Clone(r.Duplicates), r.Instance)
	}
	r.Instance = launchrecord.OwnedInstance{}
}

// dropForeignName undoes an edit that points a Machine at another Machine's instance. The Machine goes back to its
// record, which may own an instance or side resources.
func (p *pass) dropForeignName() {
	p.m.Spec.ProviderID, p.m.Status.Addresses = nil, nil
	status := p.Parsed.status
	status.ID, status.State = "", ""
	p.storeState(status)
	p.updateLastUpdated()
}

// adoptOriginalsInstance prefers the original's instance to the one that an inherited record has or waits for. The
// original launched because it could not find Muster's, which maintain then drains and terminates.
func (p *pass) adoptOriginalsInstance() {
	if !p.Memory.inherited || p.beforeLaunch() || !p.record.Stage.Stored() {
		return
	}
	if i, ok := p.preferredInstance(slices.DeleteFunc(p.provablyOwnInstances(), p.yieldsToRecord)); ok {
		demoteInstance(&p.record)
		p.record.Adopted = true
		p.adopt(i)
	}
}

// yieldsToRecord reports whether the record's instance or launch stays the Machine's, although i is the Machine's too.
func (p *pass) yieldsToRecord(i cloud.Instance) bool {
	own, shown := p.shown(p.ownRef())
	switch {
	case i.ID == p.record.Instance.ID, shown && !own.Ended() && sameProviderID(i.ProviderID, own.ProviderID):
		return true
	case p.record.Stage == launchrecord.Born:
		// The original moves a Machine to a duplicate when a read by ID fails. It is followed once it has written
		// both fields, and never away from the Machine's Node.
		moved := !p.Parsed.names(p.record.Instance.ProviderID) && p.Parsed.statusNames(i.ProviderID)
		return !moved || !p.Parsed.names(i.ProviderID) || slices.ContainsFunc(p.ownNodes(), p.isLinked)
	case p.record.Stage == launchrecord.Lost && p.Parsed.failed():
		return true
	case mapi.ProviderID(p.m) != "" || p.Parsed.status.ID != "":
		return !p.Parsed.names(i.ProviderID)
	}
	return i.Owner != ""
}

// originalMayHaveLaunched reports whether a Machine may have an instance although its record says that it has none.
func (in Input) originalMayHaveLaunched() bool {
	stage := in.Parsed.Record.Stage
	unlaunched := stage == launchrecord.None || stage == launchrecord.Closed
	return in.Memory.inherited && unlaunched && in.Parsed.specAccount.Provider != ""
}

// originalsLaunchUnread reports whether a failing read keeps such an instance from showing. Such a Machine must neither
// fail nor go. An account that nobody can use is the exception, because no wait would end.
func (p *pass) originalsLaunchUnread() bool {
	return p.originalMayHaveLaunched() && p.Observation.Err != nil && !p.accountUnusable()
}

func (in Input) accountUnusable() bool {
	err := in.Observation.Err
	specMayBeCause := err != nil && in.Parsed.invalid != nil
	return specMayBeCause || hasClass(err, cloud.Unauthorised, cloud.Invalid)
}

// ChecksRecord reports whether the decision takes account of any launch of the original's.
func (in Input) ChecksRecord() bool {
	read := in.Observation.Read && in.Observation.Err == nil
	return !in.Memory.inherited || !in.NeedsRead() || read || in.accountUnusable()
}

// assumeOriginalsSideResources covers what the original creates before it launches, which has no owner tag. It is
// called only where the record changes anyway, so that a restart writes nothing.
func (p *pass) assumeOriginalsSideResources() {
	if p.Memory.inherited && p.Parsed.spec.SideResources {
		p.record.Adopted = true
	}
}

// assumeOriginalsWork records what the original may have set up without a trace, before it is time to take that down.
func (p *pass) assumeOriginalsWork() {
	if p.deleting() && p.beforeLaunch() && p.readable() {
		p.assumeOriginalsSideResources()
	}
	mustLeave := p.deleting() || p.record.Instance.Gone()
	ending := mustLeave && p.hasInstance() && !p.Parsed.Record.Instance.Gone()
	unrecorded := func(membership string) bool { return !slices.Contains(p.record.Memberships, membership) }
	if p.Memory.inherited && ending && slices.ContainsFunc(p.Parsed.spec.Memberships, unrecorded) {
		p.recordMemberships(p.addressesUnlessFailed())
	}
}

// statusLags reports whether only providerStatus can lead the original to an instance, and has yet to name it. The
// original would fail a Machine that got its providerID first. The status write brings the next pass.
func (p *pass) statusLags(i *cloud.Instance) bool {
	return i != nil && !i.Ended() && i.Name != p.m.Name && p.Parsed.status.ID != i.StatusID
}

// statusNamesInstance reports whether the stored status would make the original wait for an instance, or miss one.
func (p *pass) statusNamesInstance() bool {
	return p.Parsed.status.ID != "" || len(p.Parsed.Machine.Status.Addresses) > 0
}
