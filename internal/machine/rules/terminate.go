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

// instancesRemain terminates every instance in the record, whether or not reads show it.
func instancesRemain(p *pass) *wait {
	var instances []cloud.Instance
	for _, h := range p.allHeld() {
		instances = append(instances, p.toTerminate(h)...)
	}
	instances, draining := p.drainDuplicates(instances)
	if p.terminate(instances); draining != nil {
		return draining
	}
	if !slices.ContainsFunc(p.allHeld(), func(h launchrecord.Held) bool { return !p.confirmedGone(h) }) {
		// Absence is no proof, so it is checked once more on the way out.
		if p.holds() && p.intent.Instance.End == launchrecord.Absent {
			return cloudUnreadable(p)
		}
		return nil
	}
	if w := cloudUnreadable(p); w != nil {
		return w
	}
	if p.holds() && p.instance == nil && p.trouble(Terminate) == "" && (p.intent.Instance.End == "" || !p.familiar()) {
		return instanceUnseen(p)
	}
	return p.working(Terminate, conditions.Terminating, "waiting for the cloud to confirm that the instance is gone")
}

func (p *pass) allHeld() []launchrecord.Held {
	if !p.holds() {
		return p.intent.Duplicates
	}
	return append([]launchrecord.Held{p.intent.Instance}, p.intent.Duplicates...)
}

// confirmedGone reports whether nothing is left of an instance. Reads alone cannot tell, so
// one that is absent must also be unknown to a termination.
func (p *pass) confirmedGone(h launchrecord.Held) bool {
	//plant:absence-confirmed
	return h.End == launchrecord.Terminated ||
		h.End == launchrecord.Absent &&
			(!p.addressable(h) || slices.Contains(p.Memory.notFound, cmp.Or(h.ID, h.ProviderID)))
}

// addressable reports whether an instance can be terminated without a read. Where it goes by
// its place and name, only the Machine's own name is sure not to be somebody else's by now.
func (p *pass) addressable(h launchrecord.Held) bool {
	if h.ID == "" && (h.ProviderID == "" || len(p.rivalsFor(h.ProviderID, "")) > 0) {
		// No read has verified the Machine's claim, and another has one too.
		return false
	}
	return h.Place == "" || strings.EqualFold(path.Base(h.ProviderID), p.m.Name)
}

// toTerminate returns the instance as read or, if reads miss it, as recorded. It returns
// nothing when there is nothing to end, or no read to go by.
func (p *pass) toTerminate(h launchrecord.Held) []cloud.Instance {
	ref := p.Subject.heldRef(h, "")
	if h == p.intent.Instance {
		ref = p.Subject.ref(p.intent)
	}
	i, shown := p.find(ref)
	switch {
	case h.End == launchrecord.Terminated || shown && i.Ended():
	case shown:
		return []cloud.Instance{i}
		//plant:terminate-missed
	case p.readable() && p.Sighting.Absences[ref].Missed && p.familiar() && p.addressable(h) && !p.confirmedGone(h):
		return []cloud.Instance{{
			ID: h.ID, ProviderID: h.ProviderID, StatusID: path.Base(h.ProviderID), Name: p.m.Name, Place: h.Place,
			Token: ref.Token, Missed: true,
		}}
	}
	return nil
}

const (
	// terminateAgain is how long an accepted termination has to show, for an
	// accepted request can still fail.
	terminateAgain = 30 * time.Second
	// confirmAgain is the pause before an absent instance whose termination was accepted
	// is asked after again.
	confirmAgain = 5 * time.Second
)

func (p *pass) terminate(instances []cloud.Instance) {
	if len(instances) == 0 {
		return
	}
	var keys, names []string
	again := terminateAgain
	for _, i := range instances {
		key := i.ID
		if slices.ContainsFunc(p.allHeld(), func(h launchrecord.Held) bool {
			return h.ID == i.ID && h.End == launchrecord.Absent
		}) {
			key, again = key+" absent", confirmAgain
		} else if i.Missed {
			key += " missed"
		}
		keys, names = append(keys, key), append(names, i.StatusID)
	}
	c := p.call(Terminate, strings.Join(keys, ","))
	c.Instances = instances
	if first := p.Memory.latest(Terminate).first; !p.run(c, again).busy && first.IsZero() {
		p.note("Delete", "Terminating instance "+strings.Join(names, ", "))
	}
}
