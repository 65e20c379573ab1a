package inventory

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

// Key names one inventory: one cluster's instances in one account.
type Key struct {
	Account cloud.AccountKey
	Cluster string
}

// A Query says which instances concern one Machine.
type Query struct {
	// Name and Owner select candidates for adoption, and duplicates.
	Name  string
	Owner string
	// Wants are the instances whose absence matters.
	Wants []Want
	// Epoch restarts every Absence when it changes.
	Epoch int
	// Urgent asks for faster reads, because something is about to change.
	Urgent bool

	// SeenWith are the credentials that are known to reach the Machine's account.
	SeenWith []string
	// Confirmed says that somebody vouches for whatever credentials are in use.
	Confirmed bool
	// KubeletLives says that the instance runs, whatever reads say.
	KubeletLives bool
}

// Elsewhere returns the Query for an account that need not hold the Machine's instances,
// so that their absence there discredits no read.
func (q Query) Elsewhere() Query {
	q.Wants = slices.Clone(q.Wants)
	for n := range q.Wants {
		q.Wants[n].Expected = false
	}
	return q
}

// A Want is one instance that a Machine asks after.
type Want struct {
	cloud.Ref
	// Expected says that it is known to exist. Seeing it vouches for a read, and
	// seeing none that are expected discredits one.
	Expected bool
}

// open reports whether the Want names no instance in particular. No read finds
// it, so its Absence measures the time spent looking for one to adopt.
func (w Want) open() bool { return w.Ref == cloud.Ref{Name: w.Name, Place: w.Place} }

// A Sighting is the answer to a Query, from the last read that covered it whole.
type Sighting struct {
	// Read says that there has been such a read.
	Read bool
	// Err is set once reads have failed for so long that the rest is out of date.
	Err *cloud.Error
	// Credentials are those of the read. Familiar says that they reach the Machine's
	// account: they did before, or they show an instance that is known to share it.
	Credentials string
	Familiar    bool
	// Instances holds whatever matched, in order of ID. Not all are the Machine's.
	Instances []cloud.Instance
	// Absences has an entry for each Want that the read missed.
	Absences map[cloud.Ref]Absence
}

// Find returns the instance that ref identifies, preferring one that lives.
func (s Sighting) Find(ref cloud.Ref) (found cloud.Instance, ok bool) {
	for _, i := range s.Instances {
		if ref.Matches(i) && (!ok || found.Ended() && !i.Ended()) {
			found, ok = i, true
		}
	}
	return found, ok
}

// Absence measures an unbroken run of complete reads that missed an instance and
// that began after it was asked for. It adds up the gaps between those reads, each
// capped, so neither an outage nor a jump of the clock counts as time spent looking.
type Absence struct {
	// Missed says that the run has begun.
	Missed bool
	// Blind says that its last read saw none of the other instances that were
	// expected. The wrong account looks just like that.
	Blind bool
	// Refuted says that its last read saw no expected instance, although a kubelet
	// proves that one of them runs.
	Refuted bool

	// Total covers every read; Credible, those that were not blind; Trusted, those
	// that were through familiar credentials.
	Total    time.Duration
	Credible time.Duration
	Trusted  time.Duration
}
