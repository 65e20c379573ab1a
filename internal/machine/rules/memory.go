package rules

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// Memory is what this process knows of one Machine beyond what is stored. Losing
// it, as a restart does, can only make Muster wait longer. The zero value is
// ready for use, and a copy is independent.
type Memory struct {
	// attempts are replaced and never changed, so copies may share them. Most stay nil,
	// which matters in a large fleet.
	attempts [opCount]*attempt

	// send is the last launch that was authorised, by anyone, as far as we know.
	send send
	// epoch moves whenever a request may be in flight that was not before, which
	// restarts the settle period. Every process counts that period on its own
	// clock, so none depends on another's.
	epoch int
	// sighted is the latest news in the record that took a read of the instance.
	// That also moves the epoch, for the read may be another leader's, and newer.
	sighted sighted
	// reply answers the launch replied, which this process sent.
	reply   *Outcome
	replied send
	// badBatches counts the refusals since its last lone launch that sharing may have caused.
	badBatches int

	// finalizerSeen is when this process first saw the Machine with its finalizer.
	finalizerSeen time.Time
	lease         leaseWatch
	// notFound names the absent instances that a termination has not found either. It is
	// replaced and never changed.
	notFound []string
}

type send struct {
	token string
	n     int
}

type sighted struct{ born, ending bool }

func sendOf(l launchrecord.Launch) send { return send{l.Token, l.Sends} }

// attempt is the latest call of one kind. While another is in flight, the
// outcome of the one before stands, so that conditions do not flicker.
type attempt struct {
	key  string
	busy bool
	// first is when the first call of this kind began, whatever its key.
	first time.Time
	// began and finished are the times of the latest call.
	began, finished time.Time
	failures        int
	Outcome
}

func (a attempt) done() bool { return !a.finished.IsZero() && a.Err == nil }

func (m *Memory) latest(op Op) attempt { return ptr.Deref(m.attempts[op], attempt{}) }

// Notice takes in what a Machine says. It comes before Subject.Query.
func (m *Memory) Notice(s Subject, now time.Time) {
	if m.finalizerSeen = cmp.Or(m.finalizerSeen, now); !hasFinalizer(s.Machine) {
		m.finalizerSeen = time.Time{}
	}
	if now.Sub(m.lease.asked) > maxLeaseGap {
		m.lease = leaseWatch{}
	}
	i := s.Intent
	m.notFound = slices.DeleteFunc(slices.Clone(m.notFound), func(name string) bool {
		absent := func(h launchrecord.Held) bool {
			return h.End == launchrecord.Absent && cmp.Or(h.ID, h.ProviderID) == name
		}
		return !absent(i.Instance) && !slices.ContainsFunc(i.Duplicates, absent)
	})
	if i.Stage == launchrecord.Open && sendOf(i.Launch) != m.send {
		m.send = sendOf(i.Launch)
		m.epoch++
	}
	news := sighted{born: i.Stage == launchrecord.Born, ending: i.Instance.End == launchrecord.Accepted}
	if news.born && !m.sighted.born || news.ending && !m.sighted.ending {
		m.epoch++
	}
	m.sighted = news
}

// Start records that a call has begun.
func (m *Memory) Start(c Call, now time.Time) {
	a := m.latest(c.Op)
	if a.key != c.key {
		a = attempt{key: c.key, first: a.first}
	}
	a.busy, a.first, a.began = true, cmp.Or(a.first, now), now
	m.attempts[c.Op] = &a
	if c.Op == Launch {
		// Our own send moves the epoch only if it goes unanswered.
		m.send = sendOf(c.Launch)
	}
}

// Finish records what came of a call.
func (m *Memory) Finish(c Call, o Outcome, now time.Time) {
	a := m.latest(c.Op)
	a.busy, a.finished, a.Outcome = false, now, o
	a.failures++
	if o.Err == nil {
		a.failures = 0
	}
	m.attempts[c.Op] = &a
	if len(o.NotFound) > 0 {
		m.notFound = union(m.notFound, o.NotFound)
	}
	if c.Op == ReadLease {
		m.lease.take(c.NodeName, o, a.began, now)
	}
	if c.Op == Launch {
		m.reply, m.replied = &a.Outcome, sendOf(c.Launch)
		if o.Err != nil && o.Err.Class == cloud.Unknown {
			m.epoch++
		}
		if !c.Launch.Shared() {
			m.badBatches = 0
		} else if o.Err != nil &&
			slices.Contains([]cloud.Class{cloud.Blocked, cloud.Quota, cloud.Unauthorised}, o.Err.Class) {
			m.badBatches++
		}
	}
}

// terminating reports whether the cloud has agreed to end an instance that is not gone yet.
func (m *Memory) terminating(h launchrecord.Held) bool {
	return !h.Gone() && slices.Contains(m.latest(Terminate).Accepted, h.ID)
}

// FoundNodes names the Nodes that the API server had for the Machine, and that the cache may lack.
func (m *Memory) FoundNodes() []string { return m.latest(FindNodes).Nodes }

// Offer returns the launch that was last resolved, unless it has been stored.
func (m *Memory) Offer() launchrecord.Launch {
	if l := m.latest(Resolve).Launch; l.Token != m.send.token {
		return l
	}
	return launchrecord.Launch{}
}

// launched returns the instance that the cloud said it launched for a token.
func (m *Memory) launched(token string) (cloud.Instance, bool) {
	if m.reply == nil {
		return cloud.Instance{}, false
	}
	return m.reply.Instance, token != "" && m.replied.token == token && m.reply.Err == nil
}

// refused returns the cloud's answer to exactly this send, if it was an error.
func (m *Memory) refused(l launchrecord.Launch) *cloud.Error {
	if m.reply == nil || m.replied != sendOf(l) {
		return nil
	}
	return m.reply.Err
}
