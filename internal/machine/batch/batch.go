// Package batch lets identical Machines share one launch call.
//
// First a batch is formed (batch.go), and each member stores its position in its own launch record. The call is sent
// (send.go) only when every member has authorised it with such a write. So each member can be decided as if it had
// launched alone: no request can give it an instance that its record does not announce, and every instance has an
// owner.
//
// Nothing in this package blocks while it waits for members, and nothing in it needs to survive a restart.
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
	// firstDelay is how long the first Machine of a queue waits for others to share its call.
	firstDelay = 100 * time.Millisecond
	// spacing is the pause between later batches. With it, a stream of Machines makes a few full calls and does not
	// queue for the cloud's rate limit. It suits a limit as low as two launch calls a second.
	spacing = 600 * time.Millisecond
)

// A Batcher forms batches and sends them. It is safe for concurrent use, and holds no lock while it runs a
// callback.
type Batcher struct {
	scheduler sched.Scheduler
	// timeout is how long a batch waits for its last member's authorisation.
	timeout time.Duration

	mu     sync.Mutex
	queues map[queueKey]*queue
	// pending has the batches that are waiting for authorisations, by token.
	pending map[string]*pendingSend
}

// New returns a Batcher whose batches wait at most timeout for their last member.
func New(scheduler sched.Scheduler, timeout time.Duration) *Batcher {
	return &Batcher{
		scheduler: scheduler,
		timeout:   timeout,
		queues:    map[queueKey]*queue{},
		pending:   map[string]*pendingSend{},
	}
}

// A Candidate is a Machine that has resolved its launch request, and has not stored it yet.
type Candidate struct {
	Account cloud.AccountKey
	// Alone is the launch that the Machine would make by itself.
	Alone launchrecord.Launch
	// Digest fingerprints the request without the Machine's identity. Candidates with equal digests can share a call.
	Digest string
	// Max is the largest batch that the request allows.
	Max int
	// Placed is called once, with the launch that the Machine is to store.
	Placed func(launchrecord.Launch)
}

type queueKey struct {
	account cloud.AccountKey
	digest  string
}

// A queue has the candidates for the next batch of one account and digest. It exists while its timer runs.
type queue struct{ waiting []Candidate }

// Place gives a candidate its launch, which is shared if other candidates arrive in time.
func (b *Batcher) Place(c Candidate) {
	k := queueKey{c.Account, c.Digest}
	b.mu.Lock()
	q := b.queues[k]
	if q == nil {
		q = &queue{}
		b.queues[k] = q
		b.formAfter(firstDelay, k, q)
	}
	var full []Candidate
	q.waiting = append(q.waiting, c)
	if len(q.waiting) >= c.Max {
		full, q.waiting = q.waiting, nil
	}
	b.mu.Unlock()
	b.form(full)
}

func (b *Batcher) formAfter(d time.Duration, k queueKey, q *queue) {
	b.scheduler.After(d, func(context.Context) {
		b.mu.Lock()
		members := q.waiting
		q.waiting = nil
		if len(members) == 0 {
			delete(b.queues, k)
		} else {
			b.formAfter(spacing, k, q)
		}
		b.mu.Unlock()
		b.form(members)
	})
}

// form makes a batch of the candidates, and tells each its position. A single candidate launches alone.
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
	// A stale cache can lead to the same batch that another leader formed. A replay of that batch may be pending.
	if b.pending[token] == nil {
		b.open(token, len(members))
	}
	b.mu.Unlock()
	for position, c := range members {
		c.Placed(launchrecord.Launch{
			Token: token, Count: len(members), Position: position, Choices: c.Alone.Choices, Digest: c.Digest,
		})
	}
}
