// Package rules decides one Machine's next step and its status.
//
// Everything here is pure: observations and the time go in, and a Plan comes out.
// A pass has four parts, each with a file of its own:
//
//	Read      what the Machine says about itself, and so what to ask the cloud
//	observe   fold the cloud's answer into the launch intent
//	rules     an ordered list; the first that finds something to wait for wins
//	status    derive every status field from the same observation
package rules

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Config holds the periods that the guarantees rest on.
type Config struct {
	// SendWindow is how long after storing an intent its request may be sent.
	SendWindow time.Duration
	// SettlePeriod is how long a sent request may take to land and become readable.
	SettlePeriod time.Duration
	// AbsenceHold is how long credentials that reach an instance's account must miss it,
	// with its kubelet silent, for it to count as gone.
	AbsenceHold time.Duration
	// BlindHold, unless zero, is how long any credentials must miss it.
	BlindHold time.Duration
	// DeleteWindow is how long the API server may take over one DELETE.
	DeleteWindow time.Duration
	// VolumeDetachTimeout bounds the wait for volumes after a drain.
	VolumeDetachTimeout time.Duration
	// MaxBatch is how many Machines may share a launch call, where the cloud allows as many.
	MaxBatch int
}

// DefaultConfig is what muster run uses unless told otherwise.
var DefaultConfig = Config{
	SendWindow:          30 * time.Second,
	SettlePeriod:        2 * time.Minute,
	AbsenceHold:         10 * time.Second,
	DeleteWindow:        35 * time.Second,
	VolumeDetachTimeout: 2 * time.Minute,
	MaxBatch:            44,
}

// settle is how long a request that may just have been authorised stays possible.
func (c Config) settle() time.Duration { return c.SendWindow + c.SettlePeriod }

// neverShown is how long an accepted launch may stay unreadable. The cloud has said that the
// instance exists, and until it is readable even a termination may not find it.
func (c Config) neverShown() time.Duration { return 6 * c.settle() }

// Horizon is the longest absence that any decision waits for.
func (c Config) Horizon() time.Duration { return max(c.neverShown(), c.AbsenceHold, c.BlindHold) }

// Input is everything that a decision may depend on.
type Input struct {
	Config  Config
	Now     time.Time
	Subject Subject
	Memory  *Memory
	// Busy says that a call is in flight for the Machine, or for one that had its name.
	Busy bool

	// Sighting answers Subject.Query in Subject.Home. Moved says that it came
	// through Subject.NewHome instead, which showed the instance.
	Sighting inventory.Sighting
	Moved    bool
	// Rivals are the other Machines that name one of Subject.ProviderIDs.
	Rivals []Claimant
	// Nodes holds at least every Node that could be the Machine's.
	Nodes []*corev1.Node
	// Join is the step that a Machine without a Node is missing, if that is known.
	Join JoinStep
}

// A JoinStep is a step on the way from a running instance to a Node. It becomes
// the reason and message of the Ready condition.
type JoinStep struct {
	Reason  string
	Message string
	// Routine says that it is part of an untroubled join.
	Routine bool
}

// A Plan is what to do next. Calls start, and events go out, only once the
// Machine has been written: what is stored always runs ahead of what is done.
type Plan struct {
	// Machine is the Machine as it should be.
	Machine *machinev1.Machine
	Calls   []Call
	Events  []Event
	// Declined is a launch that was resolved for the Machine, and that it does not store.
	Declined launchrecord.Launch
	// Requeue asks for another pass after that long, if it is not zero.
	Requeue time.Duration
}

// An Event is recorded on the Machine.
type Event struct {
	Warning bool
	Reason  string
	Message string
}

// A rule returns what the Machine is waiting for, or nil to pass to the next.
type rule func(*pass) *wait

// wait is a rule's finding. It becomes the Ready condition.
type wait struct {
	reason  string
	message string
	// routine marks a wait that is part of an untroubled life.
	routine bool
	// fleeting marks one that is not worth a write yet.
	fleeting bool
	// event, if set, is the reason of an event for each new message.
	event string
}

// pass is one decision in the making.
type pass struct {
	Input
	// m is the Machine as it should be; Subject.Machine is as it was.
	m      *machinev1.Machine
	intent launchrecord.Intent
	plan   Plan

	// instance is the Machine's own, as last read, or nil.
	instance *cloud.Instance
	// kubelet is what its Lease says, while reads miss the instance.
	kubelet pulse
	// contest says whose the named instance is, when it is not this Machine's.
	contest string
	node    nodeMatch
	// duplicateDrain is what the drain of a living Machine's duplicate waits for.
	duplicateDrain *wait
	// failure, when set, fails the Machine.
	failure *cloud.Error
}

// Decide returns the plan for one Machine.
func Decide(in Input) Plan {
	p := &pass{Input: in, m: in.Subject.Machine.DeepCopy(), intent: in.Subject.Intent}
	p.plan.Machine, p.plan.Declined = p.m, in.Memory.Offer()
	switch {
	case in.Subject.Watched() && !in.Sighting.Read && in.Sighting.Err == nil:
		// The first read is moments away. Writing before it would touch every
		// Machine at every restart.
		return p.plan
	case !in.Subject.Authority.Ours():
		p.pause()
		return p.plan
	}
	in.Subject.Authority.Record(&p.m.Status.AuthoritativeAPI, &p.m.Status.Conditions, p.Now)

	if w := in.Subject.obstacle; w != nil {
		p.standAside(w)
		return p.plan
	}
	p.observe()
	p.node = p.matchNode()
	rules := livingRules
	if p.deleting() {
		rules = deletionRules
	} else {
		p.chores()
	}
	if w := p.first(rules); w != nil && w.fleeting && in.Subject.phase() == machinev1.PhaseDeleting &&
		len(p.plan.Events) == 0 {
		p.plan.Machine = in.Subject.Machine
	} else {
		p.writeStatus(w)
	}
	return p.plan
}

func (p *pass) first(rules []rule) *wait {
	for _, r := range rules {
		if w := r(p); w != nil {
			return w
		}
	}
	return nil
}

// pause hands the Machine over. The other side starts work when it sees
// Paused=True, so that waits for our calls to return, and for an unanswered launch
// to be found or ruled out. Meanwhile Muster only looks.
func (p *pass) pause() {
	defer p.touch()
	if p.Subject.lettingGo() {
		p.settleOpen()
		p.plan.Events = nil
		if p.intent.Stage == launchrecord.Open {
			p.set(conditions.False(conditions.Ready, conditions.LaunchUnsettled,
				"Muster lets go of it once a launch request in flight is answered, found or ruled out"))
			return
		}
	}
	//plant:pause-when-idle
	if !p.Busy {
		p.Subject.Authority.Record(&p.m.Status.AuthoritativeAPI, &p.m.Status.Conditions, p.Now)
	}
}

// standAside reports why a Machine cannot be handled at all, and leaves the rest
// of it alone: it may be another controller's.
func (p *pass) standAside(w *wait) {
	if p.deleting() && w.reason == conditions.InvalidMachine && (Unlaunched(p.m) || spent(p.intent)) {
		// The finalizer is Muster's own, and holds nothing.
		p.dropFinalizer()
	}
	if w.reason == conditions.IntentUnreadable {
		p.disownState(w)
	}
	if p.set(conditions.Unknown(conditions.Ready, w.reason, w.message)) {
		p.warn("FailedValidate", w.message)
	}
	p.touch()
}

func (p *pass) deleting() bool { return p.m.DeletionTimestamp != nil }

func (p *pass) set(c machinev1.Condition) (changed bool) {
	return conditions.Set(&p.m.Status.Conditions, c, p.Now)
}

func (p *pass) condition(t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(p.m.Status.Conditions, t)
}

func (p *pass) note(reason, message string) {
	p.plan.Events = append(p.plan.Events, Event{Reason: reason, Message: conditions.Clip(message)})
}

func (p *pass) warn(reason, message string) {
	p.plan.Events = append(p.plan.Events, Event{Warning: true, Reason: reason, Message: conditions.Clip(message)})
}

// due reports whether t has come, and otherwise asks for a pass when it does.
func (p *pass) due(t time.Time) bool {
	left := t.Sub(p.Now)
	if left > 0 && (p.plan.Requeue == 0 || left < p.plan.Requeue) {
		p.plan.Requeue = left
	}
	return left <= 0
}

// Unwritable returns m with a status that says why Muster cannot write the rest of
// it. Nothing else may change, for the status would run ahead of the record.
func Unwritable(m *machinev1.Machine, cause error, now time.Time) (_ *machinev1.Machine, changed bool) {
	m = m.DeepCopy()
	return m, conditions.Set(&m.Status.Conditions, conditions.Unknown(
		conditions.Ready,
		conditions.WriteRefused,
		"Muster cannot update the Machine, so it does nothing and what it shows may be out of date: "+cause.Error(),
	), now)
}
