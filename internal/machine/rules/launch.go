package rules

import (
	"fmt"
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

// unlaunched reports whether a new intent could come next.
func (p *pass) unlaunched() bool {
	return p.intent.Stage == launchrecord.None || p.intent.Stage == launchrecord.Unsure ||
		p.intent.Stage == launchrecord.Closed
}

// specCannotWork fails a Machine that has no instance and never could. One that
// has an instance is not failed by an edit to its spec.
func specCannotWork(p *pass) *wait {
	if !p.unlaunched() {
		return nil
	}
	if p.Subject.phase() == machinev1.PhaseFailed {
		message := "the Machine has failed"
		if stored := p.m.Status.ErrorMessage; stored != nil {
			message = *stored
		}
		return &wait{reason: string(cloud.Invalid), message: message}
	}
	switch refusal := p.intent.Refusal; {
	case p.Subject.invalid != nil && p.intent.Stage != launchrecord.Unsure:
		return p.fail(p.Subject.invalid)
	case refusal != nil && refusal.Class == cloud.Invalid:
		return p.fail(refusal)
	}
	return nil
}

func (p *pass) fail(why *cloud.Error) *wait {
	p.failure = why
	return refused(why)
}

func refused(why *cloud.Error) *wait {
	return &wait{reason: string(why.Class), message: why.Message, event: "FailedCreate"}
}

// adoptionPending holds a launch back while there may be an instance to adopt.
func adoptionPending(p *pass) *wait {
	if !p.unlaunched() || len(p.adoptable()) == 0 {
		return nil
	}
	return &wait{reason: conditions.LaunchUnsettled, message: fmt.Sprintf(
		"the cloud lists an instance of an earlier Machine of this name; adopting it if it is still there after %s",
		p.Config.AbsenceHold,
	)}
}

// earlierLaunchPossible waits out a request that the original, or the Machine
// that this one was restored from, may have sent.
func earlierLaunchPossible(p *pass) *wait {
	if p.intent.Stage != launchrecord.Unsure {
		return nil
	}
	if p.foreign() {
		return &wait{reason: conditions.LaunchUnsettled,
			message: "its backup records a launch, and " + wrongAccountAdvice}
	}
	return &wait{reason: conditions.LaunchUnsettled, message: fmt.Sprintf(
		"an earlier controller may have asked for an instance; looking for it for %s before ruling that out",
		p.Config.settle(),
	)}
}

// remainsInTheWay waits for what an earlier intent left behind.
func remainsInTheWay(p *pass) *wait {
	if p.intent.Stage == launchrecord.Failing {
		w := refused(p.intent.Refusal)
		w.message += "; removing the failed instance before trying again" + p.trouble(Terminate)
		if p.foreign() {
			w.message += "; " + wrongAccountAdvice
		}
		return w
	}
	if p.intent.Stage != launchrecord.Closed {
		return nil
	}
	if len(p.intent.Duplicates) > 0 && p.foreign() {
		return accountUnconfirmed(p)
	}
	if len(p.intent.Duplicates) > 0 {
		return &wait{reason: conditions.Terminating,
			message: "terminating an instance that came after its launch was given up" + p.trouble(Terminate)}
	}
	// Side resources are reused where they are, and released before the Machine moves.
	s, i := p.Subject, &p.intent
	if i.SideResources && p.foreign() && (i.Refusal == nil || i.Refusal.Class != cloud.Unauthorised) {
		return accountUnconfirmed(p)
	}
	if i.Account == s.asked && i.Cluster == s.view.ClusterID && i.Place == s.spec.Place {
		return nil
	}
	if w := sideResourcesRemain(p); w != nil {
		return w
	}
	// Once this is stored, the record follows the spec.
	i.SideResources, i.Adopted = false, false
	return p.launching()
}

// trouble returns the last failure of an operation, to append to a message.
func (p *pass) trouble(op Op) string {
	if err := p.Memory.latest(op).Err; err != nil {
		return ": " + err.Message
	}
	return ""
}

// maxBadBatches is how many batches may fail a Machine before it tries alone. A quota may
// have room for one, and a policy may demand tags that only a lone launch has.
const maxBadBatches = 2

// launchDue resolves a request, and then stores the intent that lets it be sent.
func launchDue(p *pass) *wait {
	if !p.unlaunched() {
		return nil
	}
	w := p.launching()
	// Each new intent needs a read of its own, for there may be an instance to adopt.
	if !p.Sighting.Absences[p.Subject.ref(p.intent)].Missed || !p.backedOff() {
		return w
	}
	number := p.intent.Number + 1
	c := p.launchCall(Resolve, fmt.Sprintf("%d/%d", p.m.Generation, number))
	c.Launch.Token, c.SeenWith = launchrecord.Token(p.m.UID, number), nil
	if p.Memory.badBatches < maxBadBatches {
		c.MaxBatch = min(p.Subject.spec.MaxBatch, p.Config.MaxBatch)
	}
	if err := p.last(c).Err; err != nil && err.Class == cloud.Invalid {
		return p.fail(err)
	}
	resolved := p.run(c, 0)
	switch {
	case resolved.Err != nil:
		return refused(resolved.Err)
	case !resolved.done() || p.Subject.phase() != machinev1.PhaseProvisioning:
		// Provisioning is stored before the launch.
		return w
	}
	p.intent.Stage, p.intent.Number, p.intent.Launch = launchrecord.Open, number, resolved.Launch
	p.intent.SeenWith = []string{p.Sighting.Credentials}
	p.recordSpec()
	p.plan.Declined = launchrecord.Launch{}
	//plant:side-resources
	p.intent.SideResources = p.intent.SideResources || p.Subject.spec.SideResources
	p.send()
	return w
}

// launching keeps the last refusal in view while the next attempt is under way.
func (p *pass) launching() *wait {
	if p.intent.Refusal != nil {
		return refused(p.intent.Refusal)
	}
	return &wait{reason: conditions.Launching, message: "asking the cloud for an instance", routine: true}
}

// maxSends ends the replays, for each unanswered one restarts the settle period.
const maxSends = 5

// launchUnanswered waits for an open intent's outcome. Where the cloud honours
// tokens it asks again; elsewhere a second request could outlive the first
// one's instance and start another, so it only looks.
func launchUnanswered(p *pass) *wait {
	if p.intent.Stage != launchrecord.Open {
		return nil
	}
	inFlight := p.Memory.latest(Launch).busy
	if inFlight && p.intent.Launch.Sends == 1 {
		return p.launching()
	}
	if p.foreign() {
		return &wait{reason: conditions.LaunchUnsettled,
			message: "a launch request went unanswered, and " + wrongAccountAdvice}
	}
	if p.Subject.traits.Replayable && p.intent.Launch.Sends < maxSends && !inFlight && !p.deleting() && p.backedOff() {
		p.send()
	}
	return &wait{reason: conditions.LaunchUnsettled, message: fmt.Sprintf(
		"a launch request went unanswered; no other follows until its instance is found, or %s of reads rule it out%s",
		p.Config.settle(), p.trouble(Launch))}
}

// send authorises one more send of the open intent. The call starts only if the
// write that counts it succeeds, so a stale reader sends nothing.
func (p *pass) send() {
	p.intent.Launch.Sends++
	c := p.launchCall(Launch, p.generation())
	c.Launch, c.SendBy = p.intent.Launch, p.Now.Add(p.Config.SendWindow)
	p.plan.Calls = append(p.plan.Calls, c)
}

func (p *pass) launchCall(op Op, key string) Call {
	c := p.call(op, key)
	c.UserDataSecret = p.Subject.spec.UserDataSecret
	return c
}

// backedOff reports whether the last launch was long enough ago. An edit to the
// spec cuts the wait short.
func (p *pass) backedOff() bool {
	last := p.Memory.latest(Launch)
	if last.busy {
		return false
	}
	failures := p.intent.Number + max(p.intent.Launch.Sends-1, 0)
	return last.key != p.generation() || p.due(last.finished.Add(p.backoff(failures, last.Err)))
}

func (p *pass) generation() string { return strconv.FormatInt(p.m.Generation, 10) }
