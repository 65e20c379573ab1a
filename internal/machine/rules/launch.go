package rules

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

// beforeLaunch reports whether the Machine has neither an instance nor an open launch, so that a launch could be next.
func (p *pass) beforeLaunch() bool {
	stage := p.record.Stage
	return stage == launchrecord.None || stage == launchrecord.Unsure || stage == launchrecord.Closed
}

// awaitsLaunch reports whether the Machine needs another launch. Its status then has no ID and no addresses, or the
// original would fail it or wait for ever.
func (p *pass) awaitsLaunch() bool { return p.beforeLaunch() || p.record.Stage == launchrecord.Failing }

// failUnlaunchable fails a Machine that has no instance and whose spec can never launch one. An edit of the spec does
// not fail a Machine that has an instance.
func failUnlaunchable(p *pass) *wait {
	switch {
	case !p.beforeLaunch():
		return nil
	case p.Parsed.failed():
		message := ptr.Deref(p.m.Status.ErrorMessage, "the Machine has failed")
		return &wait{reason: string(cloud.Invalid), message: message}
	case p.originalsLaunchUnread():
		return nil
	case p.Parsed.invalid != nil && p.record.Stage != launchrecord.Unsure:
		return p.fail(p.Parsed.invalid)
	case hasClass(p.record.Refusal, cloud.Invalid):
		return p.fail(p.record.Refusal)
	}
	return nil
}

func (p *pass) fail(why *cloud.Error) *wait {
	p.failure = why
	return refusedWait(why)
}

func refusedWait(why *cloud.Error) *wait {
	return &wait{reason: string(why.Class), message: why.Message, launchRefused: true, event: warning("FailedCreate")}
}

// launchingWait keeps the last refusal in view while the next attempt is under way.
func (p *pass) launchingWait() *wait {
	if p.record.Refusal != nil {
		w := refusedWait(p.record.Refusal)
		w.message += p.lateFailuresSuffix()
		return w
	}
	return &wait{reason: conditions.Launching, message: "asking the cloud for an instance", routine: true}
}

// adoptionPending delays a launch while there may be an instance to adopt.
func adoptionPending(p *pass) *wait {
	if !p.beforeLaunch() || len(p.adoptableInstances()) == 0 {
		return nil
	}
	message := fmt.Sprintf("the cloud lists an instance of an earlier Machine of this name; "+
		"adopting it if it is still there after %s", p.Config.AbsenceHold)
	return &wait{reason: conditions.LaunchUnsettled, message: message}
}

// earlierLaunchPossible waits until a request that somebody else may have sent is ruled out. The sender is the
// original, or the controller of the Machine that this one was restored from.
func earlierLaunchPossible(p *pass) *wait {
	if p.record.Stage != launchrecord.Unsure {
		return nil
	}
	if p.mayBeOtherAccount() {
		return &wait{reason: conditions.LaunchUnsettled,
			message: "its backup records a launch, and " + wrongAccountAdvice}
	}
	message := fmt.Sprintf("an earlier controller may have asked for an instance; "+
		"looking for it for %s before ruling that out", p.Config.settleTime())
	return &wait{reason: conditions.LaunchUnsettled, message: message}
}

// cleanUpEarlierLaunch delays a launch until what the previous launch left behind is out of the way. The instances are
// terminated by maintain, and the side resources are deleted here.
func cleanUpEarlierLaunch(p *pass) *wait {
	r := &p.record
	if r.Stage == launchrecord.Failing {
		w := refusedWait(r.Refusal)
		w.message += "; removing the failed instance before trying again" + p.errorSuffix(Terminate)
		if p.mayBeOtherAccount() {
			w.message += "; " + wrongAccountAdvice
		}
		return w
	}
	switch {
	case r.Stage != launchrecord.Closed:
		return nil
	case len(r.Duplicates) > 0 && p.mayBeOtherAccount():
		return accountUnconfirmed(p)
	case len(r.Duplicates) > 0:
		return &wait{reason: conditions.Terminating,
			message: "terminating an instance that came after its launch was given up" + p.errorSuffix(Terminate)}
	case r.SideResources && p.mayBeOtherAccount() && !hasClass(r.Refusal, cloud.Unauthorised):
		return accountUnconfirmed(p)
	case r.Unanswered.Token != "":
		// The next launch has another token, and so might not find what this one created.
	case r.Account == p.Parsed.specAccount && r.Cluster == p.Parsed.view.ClusterID && r.Place == p.Parsed.spec.Place:
		// The next launch is in the same place, and can reuse the side resources.
		return releaseDuringBackoff(p)
	}
	if w := deleteSideResources(p); w != nil {
		return w
	}
	// Once this is stored, Parse moves the record to the place that the spec names.
	r.SideResources, r.Adopted = false, false
	return p.launchingWait()
}

// maxRefusedBatches is how many of its batches may be refused before a Machine launches alone. A quota may have room
// for one instance, and a cloud's policy may demand tags that only a launch alone has.
const maxRefusedBatches = 2

// startLaunch resolves a request. In a later pass it opens the launch record, which allows the request to be sent.
func startLaunch(p *pass) *wait {
	if !p.beforeLaunch() {
		return nil
	}
	w := p.launchingWait()
	// Each launch needs a read of its own first, because there may be an instance to adopt.
	if !p.ownAbsence().Missed || p.Memory.latest(Launch).inFlight {
		return w
	}
	if retry := p.launchRetryTime(p.record); !p.reached(retry) {
		p.requeueAt(retry)
		return w
	}

	number := p.record.Number + 1
	resolve := p.resolveCall(number)
	if err := p.latestAttempt(resolve).Err; hasClass(err, cloud.Invalid) {
		return p.fail(err)
	}
	resolved := p.ensureCall(resolve, never)
	if resolved.Err != nil {
		return refusedWait(resolved.Err)
	}
	// The phase Provisioning must be stored before the launch.
	if resolved.succeeded() && p.Parsed.phase() == machinev1.PhaseProvisioning {
		p.openLaunch(number, resolved.Launch)
	}
	return w
}

// resolveCall describes the call that prepares the request for the Machine's token of that number.
func (p *pass) resolveCall(number int) Call {
	c := p.launchCall(Resolve, callKey{generation: p.m.Generation, launchNumber: number})
	c.Launch.Token = launchrecord.Token(p.m.UID, number)
	c.SeenWith = nil
	if p.Memory.refusedBatches < maxRefusedBatches && !p.mayGiveUp() {
		c.MaxBatch = min(p.Parsed.spec.MaxBatch, p.Config.MaxBatch)
	}
	return c
}

// openLaunch writes a resolved launch into the record, and plans its first send.
func (p *pass) openLaunch(number int, launch launchrecord.Launch) {
	p.record.Stage = launchrecord.Open
	p.record.Number, p.record.Launch = number, launch
	p.record.SeenWith = []string{p.Observation.Credentials}
	//plant:side-resources
	p.record.SideResources = p.record.SideResources || p.Parsed.spec.SideResources
	p.recordSpec()
	p.plan.UnusedLaunch = launchrecord.Launch{}
	p.sendLaunch()
}

// maxSends ends the replays, because each unanswered send restarts the settle period.
const maxSends = 5

// replayLaunch sends an unanswered request again, on a cloud that honours tokens. On other clouds a second request
// could outlive the first request's instance and start another, so Muster only reads. This rule returns no wait,
// because launchUnanswered reports it.
func replayLaunch(p *pass) *wait {
	unanswered := p.record.Stage == launchrecord.Open && !p.Memory.latest(Launch).inFlight
	replayable := p.Parsed.traits.Replayable && p.record.Launch.Sends < maxSends
	if !unanswered || !replayable || p.mayBeOtherAccount() || p.Parsed.failed() {
		return nil
	}
	if retry := p.launchRetryTime(p.record); p.reached(retry) {
		p.sendLaunch()
	} else {
		p.requeueAt(retry)
	}
	return nil
}

// launchUnanswered waits for the outcome of an open launch.
func launchUnanswered(p *pass) *wait {
	switch {
	case p.record.Stage != launchrecord.Open:
		return nil
	case p.Memory.latest(Launch).inFlight && p.record.Launch.Sends == 1:
		return p.launchingWait()
	case p.mayBeOtherAccount():
		return &wait{reason: conditions.LaunchUnsettled,
			message: "a launch request went unanswered, and " + wrongAccountAdvice}
	}
	return &wait{reason: conditions.LaunchUnsettled, message: fmt.Sprintf(
		"a launch request went unanswered; no other follows until its instance is found, or %s of reads rule it out%s",
		p.Config.settleTime(), p.errorSuffix(Launch))}
}

// sendLaunch authorises one more send of the open launch. The call starts only if the write that counts the send
// succeeds, so a pass over a stale copy of the Machine sends nothing.
func (p *pass) sendLaunch() {
	p.record.Launch.Sends++
	p.assumeOriginalsSideResources()
	c := p.launchCall(Launch, callKey{generation: p.m.Generation})
	c.Launch = p.record.Launch
	c.SendBy = p.Now.Add(p.Config.SendWindow)
	p.plan.Calls = append(p.plan.Calls, c)
}

func (p *pass) launchCall(op Op, key callKey) Call {
	c := p.cloudCall(op, key)
	c.UserDataSecret = p.Parsed.spec.UserDataSecret
	return c
}
