package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

// terminateInstances terminates every instance in the record, whether or not reads show it, and waits until each is
// confirmed gone.
func terminateInstances(p *pass) *wait {
	var targets []cloud.Instance
	allGone := true
	for _, owned := range p.ownedInstances() {
		if i, ok := p.terminationTarget(owned); ok {
			targets = append(targets, i)
		}
		allGone = allGone && p.confirmedGone(owned)
	}
	drained, draining := p.drainDuplicates(targets)
	p.terminate(drained)

	switch {
	case draining != nil:
		return draining
	case allGone && p.hasInstance() && p.record.Instance.End == launchrecord.Absent:
		// An absence is no proof, so the deletion goes on only while reads still confirm it.
		return cloudUnreadable(p)
	case allGone:
		return nil
	case p.Observation.Err != nil:
		return cloudUnreadable(p)
	}
	missed := p.hasInstance() && p.instance == nil
	missIsExpected := p.record.Instance.End != "" && p.sameAccount()
	if missed && !missIsExpected && p.Memory.latest(Terminate).Err == nil {
		return instanceMissing(p)
	}
	return p.stepWait(Terminate, conditions.Terminating, "waiting for the cloud to confirm that the instance is gone")
}

// ownedInstances returns the Machine's own instance, if it has one, and its duplicates.
func (p *pass) ownedInstances() []launchrecord.OwnedInstance {
	if !p.hasInstance() {
		return p.record.Duplicates
	}
	return append([]launchrecord.OwnedInstance{p.record.Instance}, p.record.Duplicates...)
}

// confirmedGone reports whether nothing is left of an instance. Reads that miss an instance cannot prove that, so a
// termination must have failed to find the instance too.
func (p *pass) confirmedGone(owned launchrecord.OwnedInstance) bool {
	if owned.End != launchrecord.Absent {
		//plant:only-terminated
		return owned.End == launchrecord.Terminated
	}
	//plant:absence-confirmed
	return !p.canTerminateUnseen(owned) || slices.Contains(p.Memory.notFound, cmp.Or(owned.ID, owned.ProviderID))
}

// canTerminateUnseen reports whether a termination is sure to hit the right instance although reads miss it.
func (p *pass) canTerminateUnseen(owned launchrecord.OwnedInstance) bool {
	if owned.ID == "" {
		// No read has ever shown the instance, so only a providerID that no other Machine names will do.
		if owned.ProviderID == "" || len(p.otherReferencesTo(owned.ProviderID, "")) > 0 {
			return false
		}
	}
	// Some clouds address an instance by place and name. Any name but the Machine's own may have been reused.
	return owned.Place == "" || strings.EqualFold(path.Base(owned.ProviderID), p.m.Name)
}

// terminationTarget returns the instance to terminate: as the read shows it or, if reads miss it, as the record
// describes it. ok is false if there is nothing to terminate, or no read to go by.
func (p *pass) terminationTarget(owned launchrecord.OwnedInstance) (_ cloud.Instance, ok bool) {
	ref := p.Parsed.refTo(owned, "")
	if owned == p.record.Instance {
		ref = p.ownRef()
	}
	i, shown := p.shown(ref)
	missed := p.readable() && p.Observation.Absences[ref].Missed
	switch {
	case owned.End == launchrecord.Terminated, shown && i.Ended():
	case shown:
		return i, true
		//plant:terminate-missed
	case missed && p.sameAccount() && p.canTerminateUnseen(owned) && !p.confirmedGone(owned):
		return cloud.Instance{
			ID: owned.ID, ProviderID: owned.ProviderID, StatusID: path.Base(owned.ProviderID),
			Name: p.m.Name, Place: owned.Place, Token: ref.Token, Missed: true,
		}, true
	}
	return cloud.Instance{}, false
}

const (
	// terminateInterval is how long an accepted termination has to show in reads before it is repeated. A request
	// can fail after the cloud has accepted it.
	terminateInterval = 30 * time.Second
	// confirmInterval is the pause before the termination of an absent instance is repeated, to learn whether the
	// cloud still has the instance.
	confirmInterval = 5 * time.Second
)

// terminate plans one call that terminates all the instances.
func (p *pass) terminate(instances []cloud.Instance) {
	if len(instances) == 0 {
		return
	}
	var targets, names []string
	interval := terminateInterval
	for _, i := range instances {
		// An instance that is newly missed or absent is new work, so that the cloud is asked again at once.
		target := i.ID
		if p.countsAsAbsent(i.ID) {
			target += " absent"
			interval = confirmInterval
		} else if i.Missed {
			target += " missed"
		}
		targets = append(targets, target)
		names = append(names, i.StatusID)
	}
	c := p.cloudCall(Terminate, callKey{target: listKey(targets)})
	c.Instances = instances
	p.ensureCall(c, interval)
	if p.Memory.latest(Terminate).first.IsZero() {
		p.emit(normal("Delete"), "Terminating instance "+strings.Join(names, ", "))
	}
}

func (p *pass) countsAsAbsent(id string) bool {
	return slices.ContainsFunc(p.ownedInstances(), func(owned launchrecord.OwnedInstance) bool {
		return owned.ID == id && owned.End == launchrecord.Absent
	})
}
