// Package batch lets identical Machines share one launch call.
//
// A batch is formed, and each member stores its place in its own launch intent.
// The call is sent only when every member has authorised it by such a write. So
// each member can reason as if it had launched alone: no request can bring it an
// instance without its knowing, and no instance is launched that nobody holds.
//
// Nothing here waits, and nothing here need survive a restart.
package batch

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/run/sched"
)

const (
	// linger is all that a lone Machine waits for company.
	linger = 100 * time.Millisecond
	// spacing makes a stream of Machines fill calls rather than queue for them: EC2
	// allows two launch calls a second.
	spacing = 600 * time.Millisecond
)

// A Batcher forms batches and sends them. It is safe for concurrent use, and holds
// no lock while it calls back.
type Batcher struct {
	scheduler sched.Scheduler
	// patience is how long a batch waits for its last member's authorisation.
	patience time.Duration

	mu      sync.Mutex
	queues  map[kind]*queue
	pending map[string]*roll
}

// New returns a Batcher.
func New(scheduler sched.Scheduler, patience time.Duration) *Batcher {
	return &Batcher{scheduler: scheduler, patience: patience, queues: map[kind]*queue{}, pending: map[string]*roll{}}
}

// A Candidate is a Machine that has resolved its request, and stored nothing yet.
type Candidate struct {
	Account cloud.AccountKey
	// Alone is the launch that it would make by itself.
	Alone launchrecord.Launch
	// Digest is that of its anonymous request. Equal ones can share a call.
	Digest string
	// Max is the largest batch that the request allows.
	Max int
	// Placed is told, once, which launch to store.
	Placed func(launchrecord.Launch)
}

type kind struct {
	account cloud.AccountKey
	digest  string
}

// A queue exists while its timer runs.
type queue struct{ waiting []Candidate }

// Place gives a candidate a launch, in a batch if others come in time.
func (b *Batcher) Place(c Candidate) {
	k := kind{c.Account, c.Digest}
	b.mu.Lock()
	q := b.queues[k]
	if q == nil {
		q = &queue{}
		b.queues[k] = q
		b.formAfter(linger, k, q)
	}
	var full []Candidate
	if q.waiting = append(q.waiting, c); len(q.waiting) >= c.Max {
		full, q.waiting = q.waiting, nil
	}
	b.mu.Unlock()
	b.form(full)
}

func (b *Batcher) formAfter(d time.Duration, k kind, q *queue) {
	b.scheduler.After(d, func(context.Context) {
		b.mu.Lock()
		members := q.waiting
		if q.waiting = nil; len(members) == 0 {
			delete(b.queues, k)
		} else {
			b.formAfter(spacing, k, q)
		}
		b.mu.Unlock()
		b.form(members)
	})
}

func (b *Batcher) form(members []Candidate) {
	if len(members) < 2 {
		for _, lone := range members {
			lone.Placed(lone.Alone)
		}
		return
	}
	var tokens []string
	for _, c := range members {
		tokens = append(tokens, c.Alone.Token)
	}
	token := launchrecord.BatchToken(members[0].Digest, tokens)
	b.mu.Lock()
	// A stale cache can lead to the batch that another leader formed, whose replay waits here.
	if b.pending[token] == nil {
		b.open(token, len(members))
	}
	b.mu.Unlock()
	for position, c := range members {
		c.Placed(launchrecord.Launch{Token: token, Count: len(members), Position: position, Choices: c.Alone.Choices,
			Digest: c.Digest})
	}
}
