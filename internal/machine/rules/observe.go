package rules

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// observe moves the launch record on as far as the evidence allows. It is the only place where a read or a reply
// changes the stage that is stored.
func (p *pass) observe() {
	p.switchCredentials()
	//plant:contested
	p.otherOwner = p.ownerIfNotThisMachine()
	if p.contested() {
		return
	}

	// Each step may enable the next, and no step leads back to an earlier one within a pass.
	//plant:originals-instance
	p.adoptOriginalsInstance()
	if p.record.Stage == launchrecord.Open {
		p.settleOpenLaunch()
	}
	switch p.record.Stage {
	case launchrecord.None, launchrecord.Unsure, launchrecord.Closed:
		p.adoptByName()
	case launchrecord.Unverified:
		p.verifyNamedInstance()
	}
	if p.record.Stage == launchrecord.Unsure && p.launchRuledOut(p.ownRef()) {
		p.closeLaunch(nil)
	}
	if p.hasInstance() {
		p.trackOwnInstance()
	}
	p.recordCredentials()
	switch p.record.Stage {
	case launchrecord.Launched:
		p.advanceLaunched()
	case launchrecord.Born:
		if p.goneWhileNotDeleted() {
			p.record.Stage = launchrecord.Lost
		}
	}
	if p.record.Stage == launchrecord.Failing && p.confirmedGone(p.record.Instance) && !p.statusNamesInstance() {
		p.record.Abandon()
		p.countLateFailure()
		p.closeLaunch(p.record.Refusal)
	}
	if p.record.Stage == launchrecord.Born {
		p.record.LateFailures = launchrecord.LateFailures{}
	}
	p.trackDuplicates()
	p.assumeOriginalsWork()
}

// switchCredentials moves the record to the credentials that the spec names, when that is safe.
func (p *pass) switchCredentials() {
	switch {
	case p.ViaNewCredentials:
		p.record.Account.Credentials = p.Parsed.specAccount.Credentials
	case p.oldCredentialsRejected():
		p.record.Account.Credentials = p.Parsed.specAccount.Credentials
		p.record.SeenWith = nil
	}
}

// oldCredentialsRejected reports whether the cloud rejects the recorded credentials of a Machine whose launch was
// refused. Naming good credentials in the spec must be enough to get that Machine going. While the old credentials
// work, they first delete the side resources that they created, because the new ones may lead to another account.
func (p *pass) oldCredentialsRejected() bool {
	if p.record.Stage != launchrecord.Closed || p.Parsed.specAccount.Provider == "" {
		return false
	}
	return hasClass(p.Observation.Err, cloud.Unauthorised) ||
		hasClass(p.Memory.latest(DeleteSideResources).Err, cloud.Unauthorised)
}

// hasInstance reports whether the record names an instance, which may be gone by now.
func (p *pass) hasInstance() bool {
	switch p.record.Stage {
	case launchrecord.Launched, launchrecord.Failing, launchrecord.Born, launchrecord.Lost:
		return true
	}
	return false
}

// goneWhileNotDeleted reports whether the instance is gone although the Machine is not deleted.
func (p *pass) goneWhileNotDeleted() bool { return p.record.Instance.Gone() && !p.deleting() }

// readable reports whether the observation is recent enough to draw conclusions from.
func (p *pass) readable() bool { return p.Observation.Read && p.Observation.Err == nil }

// ownRef identifies the Machine's own instance, by the record as it is at this point of the pass.
func (p *pass) ownRef() cloud.Ref { return p.Parsed.ref(p.record) }

func (p *pass) ownAbsence() inventory.Absence { return p.Observation.Absences[p.ownRef()] }

// shown returns the instance that ref identifies, and whether a recent read shows it.
func (p *pass) shown(ref cloud.Ref) (cloud.Instance, bool) {
	i, ok := p.Observation.Find(ref)
	return i, ok && p.readable()
}

// settleOpenLaunch looks for the outcome of a launch request that may have been sent.
func (p *pass) settleOpenLaunch() {
	launch := p.record.Launch
	ref := p.ownRef()
	i, found := p.shown(ref)
	if !found {
		i, found = p.Memory.launchedInstance(launch.Token)
	}
	refusal := p.Memory.launchError(launch)
	switch {
	case found:
		p.recordInstance(launchrecord.Launched, i)
		//plant:launch-accepted
		p.record.Launch.Choices = nil
		p.emit(normal("Create"), "Launched instance "+i.StatusID)
	case p.Memory.latest(Launch).inFlight:
		// The reply is still to come.
		//plant:definite-refusal
	case refusal != nil && refusal.Class != cloud.Unknown && launch.Sends == 1:
		// A refusal answers only its own send, so it closes the launch only if there was no other send.
		if refusal.Billed {
			p.countLateFailure()
		}
		p.closeLaunch(refusal)
		//plant:settle-period
	case p.launchRuledOut(ref):
		p.abandonLaunch()
		p.closeLaunch(cloud.Errorf(cloud.Blocked, "an unanswered launch request came to nothing"))
	}
}

// abandonLaunch gives up the recorded launch, if there is one, so that whatever comes of it is removed.
func (p *pass) abandonLaunch() {
	launch := p.record.Launch
	if launch.Token == "" {
		return
	}
	p.record.Abandon()
	if p.record.SideResources && p.Parsed.traits.Replayable {
		p.record.Unanswered = cloud.UnansweredLaunch{
			Token: launch.Token, Choices: launch.Choices, ProviderSpec: p.record.Spec,
		}
	}
	p.record.Launch, p.record.Spec = launchrecord.Launch{}, nil
}

// recordInstance makes i the Machine's own instance.
func (p *pass) recordInstance(stage launchrecord.Stage, i cloud.Instance) {
	p.record.Stage = stage
	p.record.Instance = asOwned(i)
	p.record.Refusal = nil
}

func asOwned(i cloud.Instance) launchrecord.OwnedInstance {
	return launchrecord.OwnedInstance{ID: i.ID, ProviderID: i.ProviderID, Place: i.Place}
}

// closeLaunch ends a launch that left no instance, which allows another launch.
func (p *pass) closeLaunch(why *cloud.Error) {
	p.record.Stage, p.record.Refusal = launchrecord.Closed, why
	p.record.Launch = launchrecord.Launch{}
	p.record.Instance = launchrecord.OwnedInstance{}
	p.record.Spec = nil
	p.instance = nil
}

// advanceLaunched decides the next stage of an instance that has not yet been seen running.
func (p *pass) advanceLaunched() {
	i := p.instance
	launchFailed := i != nil && i.LaunchFailure != nil
	switch {
	case p.statusLags(i):
	case launchFailed && len(p.nodesOf(i.ProviderID)) > 0:
		// The Node proves that the instance ran between two reads, so its launch did succeed.
		p.record.Stage = launchrecord.Born
	case launchFailed:
		p.record.Stage, p.record.Refusal = launchrecord.Failing, i.LaunchFailure
	case p.goneWhileNotDeleted():
		p.record.Stage = launchrecord.Lost
	case i != nil && hasRun(*i):
		p.record.Stage = launchrecord.Born
	}
}

func hasRun(i cloud.Instance) bool { return i.State == cloud.Running || i.State == cloud.Stopped }

// trackOwnInstance sets p.instance, and asks the kubelet if reads miss the instance.
func (p *pass) trackOwnInstance() {
	if absence := p.ownAbsence(); absence.Missed && p.record.Instance.End != launchrecord.Terminated {
		p.kubelet = p.askKubelet(absence)
	}
	p.instance = p.trackEnd(&p.record.Instance, p.ownRef(), p.kubelet)
	if p.record.Spec == nil {
		p.recordSpec()
	}
}

// trackEnd updates what the record says of an instance's end. It returns the instance as the read shows it, or nil.
func (p *pass) trackEnd(owned *launchrecord.OwnedInstance, ref cloud.Ref, kubelet kubeletState) *cloud.Instance {
	i, shown := p.shown(ref)
	if owned.End == launchrecord.Terminated && i.State != cloud.Terminated {
		// The cloud has already said that the instance is terminated, so this read lags.
		return nil
	}
	// The absence is judged by the stored end. An absence that began before the cloud accepted a termination
	// says nothing about that termination.
	storedEnd := owned.End
	accepted := slices.Contains(p.Memory.latest(Terminate).Accepted, owned.ID)
	running := shown && i.State == cloud.Running
	// An accepted termination is stored only with the first read that differs, which saves a write.
	if owned.End == "" && accepted && !running {
		owned.End = launchrecord.Accepted
	}
	switch {
	case !shown:
		if p.missedLongEnough(ref, storedEnd, kubelet) {
			owned.End = launchrecord.Absent
		} else if owned.End == launchrecord.Absent && kubelet == kubeletAlive {
			owned.End = ""
		}
		return nil
	case i.State == cloud.Terminated:
		owned.End = launchrecord.Terminated
	case i.State == cloud.Terminating:
		owned.End = launchrecord.Accepted
	case owned.End == launchrecord.Absent, running && !accepted:
		// The instance is back, or somebody's attempt to terminate it failed.
		owned.End = ""
	}
	owned.ID, owned.ProviderID = i.ID, cmp.Or(owned.ProviderID, i.ProviderID)
	return &i
}

// trackDuplicates records every further instance that is provably the Machine's. A deletion can then confirm that each
// of them is gone, and need not trust a list to be complete.
func (p *pass) trackDuplicates() {
	if !p.record.Stage.Stored() {
		return
	}
	duplicates := slices.Clone(p.record.Duplicates)
	for _, i := range p.provablyOwnInstances() {
		if !containsID(duplicates, i.ID) {
			duplicates = append(duplicates, asOwned(i))
		}
	}
	p.record.Duplicates = nil
	for _, duplicate := range duplicates {
		i := p.trackEnd(&duplicate, p.Parsed.refTo(duplicate, ""), p.kubeletOfDuplicate(duplicate))
		anothers := i != nil && i.Owner == "" && len(p.otherReferencesTo(duplicate.ProviderID, duplicate.ID)) > 0
		if duplicate.ID == p.record.Instance.ID || anothers {
			continue
		}
		// A deletion keeps a duplicate that is gone, because its Node is still to be deleted.
		if !p.confirmedGone(duplicate) || p.deleting() {
			p.record.Duplicates = append(p.record.Duplicates, duplicate)
		}
	}
}

// kubeletOfDuplicate judges a duplicate's kubelet by its Node. A Node with the providerID of the Machine's own instance
// says nothing about the duplicate.
func (p *pass) kubeletOfDuplicate(duplicate launchrecord.OwnedInstance) kubeletState {
	if duplicate.ProviderID != p.record.Instance.ProviderID &&
		slices.ContainsFunc(p.nodesOf(duplicate.ProviderID), KubeletReports) {
		return kubeletAlive
	}
	return kubeletSilent
}

func containsID(instances []launchrecord.OwnedInstance, id string) bool {
	return slices.ContainsFunc(instances, func(owned launchrecord.OwnedInstance) bool { return owned.ID == id })
}
