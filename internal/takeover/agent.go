package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	machinerules "github.com/muster/muster/internal/machine/rules"
)

const (
	// confirmWithin is how long a passed preflight allows a take-over to begin.
	confirmWithin = time.Minute
	// recordWithin is how long a replica keeps the Leases that it has taken while it cannot write the Record.
	recordWithin = time.Minute
	// A waiting replica repeats its preflight this often, so that a fault shows before anybody asks for a take-over.
	recheckPassed = 30 * time.Minute
	recheckFailed = 5 * time.Minute
)

// An Agent is one replica's part in take-overs and hand-backs. It is the election's gate.
type Agent struct {
	Store Store
	// Namespace has the Machines, or is "" for all.
	Namespace string
	Replica   string
	// OpenShift says that the original is installed, whatever the Leases show.
	OpenShift    bool
	SettlePeriod time.Duration
	// Preflight starts a preflight in this process, and returns the channel that gets its result.
	Preflight func() <-chan Preflight
	// Tagged reports whether the leader knows that a Machine's instance lacks no tag.
	Tagged func(*machinev1.Machine) bool
	Log    logr.Logger

	state       atomic.Value
	hasOriginal atomic.Bool
	// stoppedFor is the request for which the leader has stopped acting, if any.
	stoppedFor atomic.Pointer[Request]

	// The rest belongs to the election's goroutine.
	check check
	// stopped is when this replica first knew that the original had stopped, during a take-over.
	stopped time.Time
	// unrecorded is when the edits of the Record began to fail, during a take-over.
	unrecorded time.Time
}

// A check is the replica's latest preflight.
type check struct {
	// request is the ID of the request that it answers, or "" for a routine one.
	request string
	// final is true for the preflight that comes after the original has stopped.
	final bool
	// running is nil once result and ended are set.
	running <-chan Preflight
	result  Preflight
	ended   time.Time
	// published is true once the result is in the Record.
	published bool
}

// HasOriginal reports whether an original may resume if Muster is away. It is settled by the time that Muster leads.
func (a *Agent) HasOriginal() bool { return a.OpenShift || a.hasOriginal.Load() }

// Unopposed implements the election's gate.
func (a *Agent) Unopposed() { a.state.Store(StateOurs) }

// MayTake implements the election's gate.
func (a *Agent) MayTake(ctx context.Context) error {
	a.hasOriginal.Store(true)
	a.stopped, a.unrecorded = time.Time{}, time.Time{}
	a.pollCheck()
	record, err := a.Store.Edit(ctx, a.answer)
	if err != nil {
		if a.State() != StateDisplaced {
			a.state.Store(StateWaiting)
		}
		return err
	}
	a.check.published = a.checked()
	request := record.Request
	switch {
	case request.Stage == Taking && a.justPassed(request):
		return nil
	case request.Stage == Checking && request.Replica == a.Replica && a.check.request != request.ID:
		a.startCheck(check{request: request.ID})
	case a.recheckDue():
		a.startCheck(check{})
	}
	if record.Leader == Muster {
		a.state.Store(StateDisplaced)
		return errors.New("the original has resumed; run `muster takeover` again, or `muster handback`")
	}
	a.state.Store(StateWaiting)
	return errors.New("only `muster takeover` takes a Lease from another program")
}

// answer is a waiting replica's edit of the Record.
func (a *Agent) answer(r *Record) {
	if a.checked() && !a.check.published {
		r.Preflight = a.check.result
	}
	switch request := &r.Request; {
	case request.Stage == TakeoverAsked:
		request.Stage, request.Replica = Checking, a.Replica
	case request.Stage == Checking && a.check.request == request.ID && a.checked():
		r.Preflight, request.Stage = a.check.result, Refused
		if a.check.result.Passed {
			request.Stage = Passed
		}
	case request.Stage == Confirmed && a.justPassed(*request):
		request.Stage = Taking
	}
}

func (a *Agent) startCheck(c check) {
	c.running = a.Preflight()
	a.check = c
}

// pollCheck notes the result of a preflight that has ended.
func (a *Agent) pollCheck() {
	select {
	case result := <-a.check.running:
		result.Replica, result.Report = a.Replica, bounded(result.Report)
		a.check.running, a.check.result, a.check.ended = nil, result, time.Now()
		if result.Passed {
			a.Log.Info("Preflight has passed")
		} else {
			a.Log.Info("Preflight has failed, so Muster would not take over", "report", result.Report)
		}
	default:
	}
}

func (a *Agent) checked() bool { return !a.check.ended.IsZero() }

// justPassed reports whether the preflight for that request has just passed. A request has no ID if the Record was
// deleted during a take-over, and a routine preflight must not count for it.
func (a *Agent) justPassed(request Request) bool {
	answers := request.ID != "" && a.check.request == request.ID
	return answers && a.check.result.Passed && time.Since(a.check.ended) < confirmWithin
}

func (a *Agent) recheckDue() bool {
	interval := recheckFailed
	if a.check.result.Passed {
		interval = recheckPassed
	}
	return a.check.running == nil && time.Since(a.check.ended) > interval
}

// MayLead implements the election's gate.
func (a *Agent) MayLead(ctx context.Context, taken bool, stopsIn time.Duration) (giveBack bool, wait error) {
	if !taken {
		return a.mayCarryOn(ctx)
	}
	a.hasOriginal.Store(true)
	a.state.Store(StateTaking)
	if wait = a.awaitOriginal(ctx, stopsIn); wait == nil {
		wait = a.awaitFinalCheck()
	}
	_, err := a.Store.Edit(ctx, func(r *Record) {
		giveBack = false
		r.Request.Replica, r.Request.Waits = a.Replica, nil
		switch {
		case r.Request.WantsHandback() || r.Request.Stage == HandedBack:
			giveBack = true
			r.NoteHandedBack()
		case r.Request.Stage == Refused:
			// The refusal has been reported, and the Leases could not be freed then.
			giveBack = true
		case wait != nil:
			r.Request.Stage, r.Request.Waits = Taking, []string{wait.Error()}
		case a.check.result.Passed:
			r.Leader, r.Request.Stage, r.Preflight = Muster, TakenOver, a.check.result
		default:
			giveBack = true
			r.Request.Stage, r.Preflight = Refused, a.check.result
		}
	})
	if err != nil {
		// Nobody would act while the take-over cannot be recorded, so the Leases must not be kept for ever.
		a.unrecorded = cmp.Or(a.unrecorded, time.Now())
		return time.Since(a.unrecorded) > recordWithin, err
	}
	a.unrecorded = time.Time{}
	if !giveBack && wait == nil {
		a.Unopposed()
	}
	return giveBack, wait
}

// mayCarryOn is MayLead for Leases that were Muster's already, or nobody's. A Muster that led must go on leading
// through an upgrade, so a Record that it may not read or cannot understand does not stop it.
func (a *Agent) mayCarryOn(ctx context.Context) (giveBack bool, wait error) {
	a.Unopposed()
	record, err := a.Store.Load(ctx)
	if record.Version != 0 || errors.Is(err, ErrUnreadable) {
		a.hasOriginal.Store(true)
	}
	if apierrors.IsForbidden(err) || errors.Is(err, ErrUnreadable) {
		return false, nil
	}
	// The last leader may have died between recording a hand-back and freeing the Leases.
	return record.Leader == Original, err
}

// awaitOriginal returns nil once the original has stopped, and whatever it launched has become readable.
func (a *Agent) awaitOriginal(ctx context.Context, stopsIn time.Duration) error {
	if stopsIn > 0 {
		a.stopped = time.Time{}
		return fmt.Errorf("the original may act for up to %s more, and then restarts as a standby", roundUp(stopsIn))
	}
	if a.stopped.IsZero() {
		a.stopped, a.check = time.Now(), check{}
	}
	left := a.SettlePeriod - time.Since(a.stopped)
	if left <= 0 || a.check.final {
		return nil
	}
	var machines machinev1.MachineList
	if err := a.Store.Client.List(ctx, &machines, client.InNamespace(a.Namespace)); err != nil {
		return fmt.Errorf("list the Machines: %w", err)
	}
	n := slices.IndexFunc(machines.Items, func(m machinev1.Machine) bool { return machinerules.MayHideLaunch(&m) })
	if n < 0 {
		return nil
	}
	return fmt.Errorf("the original may have been launching for %s; allowing up to %s for its instance to show",
		fullName(machineResource, &machines.Items[n]), roundUp(left))
}

// awaitFinalCheck returns nil once a preflight has ended that began after the original stopped.
func (a *Agent) awaitFinalCheck() error {
	if !a.check.final {
		a.startCheck(check{final: true})
	}
	if a.pollCheck(); !a.checked() {
		return errors.New("the original has stopped; running preflight again")
	}
	return nil
}

// roundUp keeps a countdown from changing the Record on every attempt.
func roundUp(d time.Duration) time.Duration {
	const step = 30 * time.Second
	return (d + step - 1).Truncate(step)
}
