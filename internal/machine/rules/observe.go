package rules

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// observe moves the intent on as far as the evidence allows. It is the only place
// where a read or a reply changes a stage.
func (p *pass) observe() {
	if p.Moved {
		p.intent.Account.Credentials = p.Subject.asked.Credentials
	} else if p.lockedOut() {
		p.intent.Account.Credentials, p.intent.SeenWith = p.Subject.asked.Credentials, nil
	}
	//plant:contested
	if p.contest = p.contestant(); p.contest != "" {
		return
	}
	// Each step may enable the next, and none leads back in one pass.
	if p.intent.Stage == launchrecord.Open {
		p.settleOpen()
	}
	switch p.intent.Stage {
	case launchrecord.None, launchrecord.Unsure, launchrecord.Closed:
		p.adoptByName()
	case launchrecord.Claimed:
		p.verifyClaim()
	}
	if p.intent.Stage == launchrecord.Unsure && p.neverCame(p.Subject.ref(p.intent)) {
		p.close(nil)
	}
	if p.holds() {
		ref := p.Subject.ref(p.intent)
		if a := p.Sighting.Absences[ref]; a.Missed && p.intent.Instance.End != launchrecord.Terminated {
			p.kubelet = p.askKubelet(a)
		}
		p.instance = p.follow(&p.intent.Instance, ref, p.kubelet)
		if p.intent.Spec == nil {
			p.recordSpec()
		}
	}
	p.trustCredentials()
	switch p.intent.Stage {
	case launchrecord.Launched:
		p.followLaunch()
	case launchrecord.Born:
		if p.intent.Instance.Gone() && !p.deleting() {
			p.intent.Stage = launchrecord.Lost
		}
	}
	if p.intent.Stage == launchrecord.Failing && p.confirmedGone(p.intent.Instance) {
		p.intent.Abandon()
		p.close(p.intent.Refusal)
	}
	p.trackDuplicates()
}

// lockedOut reports whether a refused Machine's old credentials are rejected. Mending
// them must be enough to get it going. While they work, they release what they made
// before the Machine moves, for the new ones may lead to another account.
func (p *pass) lockedOut() bool {
	rejected := func(err *cloud.Error) bool { return err != nil && err.Class == cloud.Unauthorised }
	return p.intent.Stage == launchrecord.Closed && p.Subject.asked.Provider != "" &&
		(rejected(p.Sighting.Err) || rejected(p.Memory.latest(Release).Err))
}

// holds reports whether the record names an instance.
func (p *pass) holds() bool {
	return slices.Contains([]launchrecord.Stage{launchrecord.Launched, launchrecord.Failing, launchrecord.Born,
		launchrecord.Lost}, p.intent.Stage)
}

// readable reports whether the sighting is fit to conclude from.
func (p *pass) readable() bool { return p.Sighting.Read && p.Sighting.Err == nil }

func (p *pass) find(ref cloud.Ref) (cloud.Instance, bool) {
	i, ok := p.Sighting.Find(ref)
	return i, ok && p.readable()
}

// settleOpen looks for the outcome of a request that may have been sent.
func (p *pass) settleOpen() {
	launch, ref := p.intent.Launch, p.Subject.ref(p.intent)
	i, ok := p.find(ref)
	if !ok {
		i, ok = p.Memory.launched(launch.Token)
	}
	refusal := p.Memory.refused(launch)
	switch {
	case ok:
		p.intent.Stage, p.intent.Instance, p.intent.Refusal = launchrecord.Launched, held(i), nil
		//plant:launch-accepted
		p.intent.Launch.Choices = nil
		p.note("Create", fmt.Sprintf("Launched instance %s", i.StatusID))
	case p.Memory.latest(Launch).busy:
		//plant:definite-refusal
	case refusal != nil && refusal.Class != cloud.Unknown && launch.Sends == 1:
		// A refusal speaks only for its own send, so it is definite only when
		// there was no other.
		p.close(refusal)
		//plant:settle-period
	case p.neverCame(ref):
		p.intent.Abandon()
		p.close(cloud.Errorf(cloud.Blocked, "an unanswered launch request came to nothing"))
	}
}

// close ends an intent that left no instance, which allows another.
func (p *pass) close(why *cloud.Error) {
	p.intent.Stage, p.intent.Refusal = launchrecord.Closed, why
	p.intent.Launch, p.intent.Instance, p.intent.Spec, p.instance = launchrecord.Launch{}, launchrecord.Held{}, nil, nil
}

// followLaunch watches an instance that has not yet been seen running.
func (p *pass) followLaunch() {
	i := p.instance
	switch {
	case i != nil && i.LaunchFailure != nil && len(p.nodesOf(i.ProviderID)) > 0:
		// Its Node shows that it ran unseen, so what failed was not its launch.
		p.intent.Stage = launchrecord.Born
	case i != nil && i.LaunchFailure != nil:
		p.intent.Stage, p.intent.Refusal = launchrecord.Failing, i.LaunchFailure
	case p.intent.Instance.Gone() && !p.deleting():
		p.intent.Stage = launchrecord.Lost
	case i != nil && (i.State == cloud.Running || i.State == cloud.Stopped):
		p.intent.Stage = launchrecord.Born
	}
}

// follow updates what is known of a held instance's end, and returns it as read.
func (p *pass) follow(h *launchrecord.Held, ref cloud.Ref, kubelet pulse) *cloud.Instance {
	i, ok := p.find(ref)
	if h.End == launchrecord.Terminated && i.State != cloud.Terminated {
		// A read that lags behind the proof.
		return nil
	}
	// An absence from before the cloud accepted its termination says nothing of that.
	stored := h.End
	asked := slices.Contains(p.Memory.latest(Terminate).Accepted, h.ID)
	// The acceptance is stored with the first read that differs, which saves a write.
	if h.End == "" && asked && (!ok || i.State != cloud.Running) {
		h.End = launchrecord.Accepted
	}
	switch {
	case !ok:
		if p.vanished(ref, stored, kubelet) {
			h.End = launchrecord.Absent
		} else if h.End == launchrecord.Absent && kubelet == alive {
			h.End = ""
		}
		return nil
	case i.State == cloud.Terminated:
		h.End = launchrecord.Terminated
	case i.State == cloud.Terminating:
		h.End = launchrecord.Accepted
	case h.End == launchrecord.Absent, i.State == cloud.Running && !asked:
		// It is back, or somebody's attempt to end it failed.
		h.End = ""
	}
	h.ID, h.ProviderID = i.ID, cmp.Or(h.ProviderID, i.ProviderID)
	return &i
}

func held(i cloud.Instance) launchrecord.Held {
	return launchrecord.Held{ID: i.ID, ProviderID: i.ProviderID, Place: i.Place}
}

// verifyClaim checks the instance that a Machine names without a record of ours.
func (p *pass) verifyClaim() {
	ref := p.Subject.ref(p.intent)
	if i, ok := p.find(ref); ok {
		p.adopt(i)
	} else if a := p.Sighting.Absences[ref]; a.Missed && p.vanished(ref, "", p.askKubelet(a)) {
		p.intent.Stage = launchrecord.Lost
		p.intent.Instance = launchrecord.Held{ProviderID: ref.ProviderID, Place: ref.Place, End: launchrecord.Absent}
		p.inherit(p.m.Status.Addresses)
	}
}

// adoptByName takes a live instance that is provably the Machine's, preferring
// one that has joined the cluster and then the oldest.
func (p *pass) adoptByName() {
	candidates := slices.DeleteFunc(p.adoptable(), p.mayBeStale)
	if len(candidates) == 0 {
		return
	}
	unjoined := func(i cloud.Instance) bool { return len(p.nodesOf(i.ProviderID)) == 0 }
	i := slices.MinFunc(candidates, func(a, b cloud.Instance) int {
		return cmp.Or(compareBools(unjoined(a), unjoined(b)), a.Created.Compare(b.Created))
	})
	p.intent.Adopted = p.intent.Adopted || i.Owner == ""
	p.adopt(i)
}

func (p *pass) adoptable() []cloud.Instance {
	return slices.DeleteFunc(p.provablyOwn(), func(i cloud.Instance) bool { return p.intent.Closes(i.Token) })
}

// mayBeStale reports whether a lagging list could be showing an instance that an
// earlier Machine of this name saw end. To adopt it would fail this one for good. A
// restored Machine shares the fate of one that ran, but not of a launch that failed.
func (p *pass) mayBeStale(i cloud.Instance) bool {
	ran := i.State == cloud.Running || i.State == cloud.Stopped
	return i.Owner != "" && (p.intent.Stage == launchrecord.None || !ran) &&
		p.Sighting.Absences[p.Subject.ref(p.intent)].Total < p.Config.AbsenceHold
}

// adopt takes an instance as already born. Its past is unknown, so it is never
// taken for the remains of a failed launch and destroyed.
func (p *pass) adopt(i cloud.Instance) {
	p.intent.Stage, p.intent.Instance, p.intent.Refusal = launchrecord.Born, held(i), nil
	p.intent.Place = cmp.Or(i.Place, p.intent.Place)
	p.inherit(i.Addresses)
	if !i.Ended() {
		p.note("Update", fmt.Sprintf("Adopted instance %s", i.StatusID))
	}
}

// inherit assumes that whoever launched the instance did all that the spec asks.
func (p *pass) inherit(addresses []corev1.NodeAddress) {
	p.intent.SideResources = p.intent.SideResources || p.Subject.spec.SideResources || p.Subject.status.Host != ""
	p.recordMemberships(addresses)
}

// trackDuplicates records every further instance that is provably the Machine's,
// so that deletion confirms each one gone rather than trusting a list.
func (p *pass) trackDuplicates() {
	if !p.intent.Stage.Stored() {
		return
	}
	duplicates := slices.Clone(p.intent.Duplicates)
	for _, i := range p.provablyOwn() {
		if !slices.ContainsFunc(duplicates, func(h launchrecord.Held) bool { return h.ID == i.ID }) {
			duplicates = append(duplicates, held(i))
		}
	}
	p.intent.Duplicates = nil
	for _, h := range duplicates {
		kubelet := silent
		if h.ProviderID != p.intent.Instance.ProviderID && slices.ContainsFunc(p.nodesOf(h.ProviderID), Reports) {
			kubelet = alive
		}
		i := p.follow(&h, p.Subject.heldRef(h, ""), kubelet)
		if h.ID == p.intent.Instance.ID || i != nil && i.Owner == "" && len(p.rivalsFor(h.ProviderID, h.ID)) > 0 {
			continue
		}
		// A deletion still has the Node of a gone duplicate to remove.
		if !p.confirmedGone(h) || p.deleting() {
			p.intent.Duplicates = append(p.intent.Duplicates, h)
		}
	}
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
