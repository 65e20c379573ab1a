package cloudsim

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"
)

// A Call is one authenticated request to a simulator.
type Call struct {
	Account Account `json:"account"`
	// Action is the API's own name for it: "RunInstances".
	Action   string `json:"action"`
	Mutating bool   `json:"mutating,omitempty"`
	// DryRun marks a request that only asks whether it would be allowed. It is never Mutating.
	DryRun bool `json:"dryRun,omitempty"`
	// ReadsInstances makes it subject to EmptyReads.
	ReadsInstances bool `json:"-"`
	// Token is the idempotency token of a launch.
	Token string `json:"token,omitempty"`
	// Buckets are the request quotas that it draws on.
	Buckets []Bucket `json:"-"`

	// At and Fault are filled in for the call log.
	At    time.Time `json:"at"`
	Fault FaultKind `json:"fault,omitempty"`
}

// A Bucket is a token bucket, kept per account and name.
type Bucket struct {
	Name      string
	Size      float64
	PerSecond float64
	// Cost is how many tokens the call takes, where that is more than one.
	Cost float64
}

type bucketKey struct {
	account Account
	name    string
}

type bucketLevel struct {
	spent float64
	at    time.Time
}

// Admit records a call and returns the fault that befalls it, or "".
func (m *Model) Admit(c Call) FaultKind {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.At = m.Now()
	c.Fault = m.faultFor(c)
	m.calls.add(c)
	m.count(c)
	return c.Fault
}

func (m *Model) faultFor(c Call) FaultKind {
	hit := func(kind FaultKind) bool {
		return m.trigger(kind, faultTarget{account: c.Account, action: c.Action}, c.At) != nil
	}
	switch {
	case hit(Outage):
		return Outage
	case hit(Revoked):
		return Revoked
	case hit(Throttle) || !m.spend(c):
		return Throttle
	case c.ReadsInstances && hit(EmptyReads):
		return EmptyReads
	case c.Mutating && hit(LoseReply):
		return LoseReply
	case c.Mutating && hit(HoldReply):
		return HoldReply
	}
	return ""
}

// spend takes tokens from each of the call's buckets, or from none.
func (m *Model) spend(c Call) bool {
	if m.config.Unlimited {
		return true
	}
	spent := func(b Bucket) float64 {
		level := m.buckets[bucketKey{c.Account, b.Name}]
		return max(0, level.spent-c.At.Sub(level.at).Seconds()*b.PerSecond) + max(1, b.Cost)
	}
	if slices.ContainsFunc(c.Buckets, func(b Bucket) bool { return spent(b) > b.Size }) {
		return false
	}
	for _, b := range c.Buckets {
		m.buckets[bucketKey{c.Account, b.Name}] = bucketLevel{spent: spent(b), at: c.At}
	}
	return true
}

// LiftQuotas lifts the request quotas, or brings them back, until the next start.
func (m *Model) LiftQuotas(lifted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.config.Unlimited = lifted
}

// Serve admits a call that came over HTTP, and plays the faults that look the
// same on every cloud: latency and lost replies. The simulator's handle answers the
// rest in its own words; it is given "", Outage, Revoked, Throttle or EmptyReads.
func (m *Model) Serve(w http.ResponseWriter, r *http.Request, c Call, handle func(http.ResponseWriter, FaultKind)) {
	m.mu.Lock()
	latency := m.trigger(Latency, faultTarget{account: c.Account, action: c.Action}, m.Now())
	m.mu.Unlock()
	if latency != nil {
		// The request lands even if its sender has given up.
		time.Sleep(latency.Delay)
	}
	fault := m.Admit(c)
	if fault != LoseReply && fault != HoldReply {
		handle(w, fault)
		return
	}
	handle(httptest.NewRecorder(), "")
	if fault == HoldReply {
		// The server notices a departed caller only once the body has been read.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}
	panic(http.ErrAbortHandler)
}

// callLogSize bounds the memory of a sandbox that runs for days.
const callLogSize = 50_000

type callLog []Call

func (l *callLog) add(c Call) {
	if len(*l) == 2*callLogSize {
		*l = slices.Delete(*l, 0, callLogSize)
	}
	c.Buckets = nil
	*l = append(*l, c)
}

// Calls returns the recent calls that keep accepts, oldest first. A nil keep
// accepts all.
func (m *Model) Calls(keep func(Call) bool) []Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	var kept []Call
	for _, c := range m.calls {
		if keep == nil || keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}
