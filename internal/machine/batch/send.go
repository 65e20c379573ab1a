package batch

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// A Member is a Machine whose stored launch record authorises one send of its batch, until SendBy.
type Member struct {
	Launch launchrecord.Launch
	SendBy time.Time
	// Request is what the Machine would have sent alone, and Account is where it would have sent it.
	Request cloud.Request
	Account cloud.Account
	// Answered is called once, with what a launch of the Machine alone would have returned.
	Answered func(cloud.Instance, error)
}

// A pendingSend collects the members that have authorised one send of a batch, by position.
type pendingSend struct {
	members []*Member
	cancel  func()
}

// Both errors are definite refusals: the send that the member authorised has launched nothing for it.
var (
	errIncomplete = cloud.Errorf(cloud.Blocked,
		"the launch was not sent: it is shared with a Machine that did not ask for it in time")
	errUnfilled = cloud.Errorf(cloud.Blocked, "the cloud launched fewer instances than were asked for together")
)

// open starts to wait for a batch's members. The caller holds the lock.
func (b *Batcher) open(token string, count int) *pendingSend {
	pending := &pendingSend{members: make([]*Member, count)}
	pending.cancel = b.scheduler.After(b.timeout, func(context.Context) {
		b.abandon(token, func(current *pendingSend) bool { return current == pending })
	})
	b.pending[token] = pending
	return pending
}

// Withdraw says that a Machine will not store the launch that it was given, so that the other members need not
// wait for it.
func (b *Batcher) Withdraw(l launchrecord.Launch) {
	b.abandon(l.Token, func(pending *pendingSend) bool {
		return l.Position < len(pending.members) && pending.members[l.Position] == nil
	})
}

// abandon gives up the pending send for a token, if applies is true of it, and answers the members that it has so far.
func (b *Batcher) abandon(token string, applies func(*pendingSend) bool) {
	b.mu.Lock()
	pending := b.pending[token]
	if pending == nil || !applies(pending) {
		b.mu.Unlock()
		return
	}
	pending.cancel()
	delete(b.pending, token)
	b.mu.Unlock()
	for _, m := range pending.members {
		if m != nil {
			m.Answered(cloud.Instance{}, errIncomplete)
		}
	}
}

// Authorise adds a member to the next send of its batch. For the last member, it also makes the call.
func (b *Batcher) Authorise(ctx context.Context, m Member) {
	l := m.Launch
	b.mu.Lock()
	pending := b.pending[l.Token]
	if pending == nil && l.Sends > 1 {
		// This is a replay, perhaps of a batch that an earlier process formed.
		pending = b.open(l.Token, l.Count)
	}
	// A Machine and its restored copy may both ask for one position, and an edited record may have another count.
	if pending == nil || len(pending.members) != l.Count || pending.members[l.Position] != nil {
		b.mu.Unlock()
		m.Answered(cloud.Instance{}, errIncomplete)
		return
	}
	pending.members[l.Position] = &m
	complete := !slices.Contains(pending.members, nil)
	if complete {
		pending.cancel()
		delete(b.pending, l.Token)
	}
	b.mu.Unlock()
	if !complete {
		return
	}
	instances, err := b.send(ctx, pending.members)
	for position, m := range pending.members {
		switch n := slices.IndexFunc(instances, func(i cloud.Instance) bool { return i.Position == position }); {
		//plant:batch-unanswered
		case err != nil:
			m.Answered(cloud.Instance{}, err)
		case n < 0:
			m.Answered(cloud.Instance{}, errUnfilled)
		default:
			m.Answered(instances[n], nil)
		}
	}
}

// send makes the call within every member's send window, or not at all.
func (b *Batcher) send(ctx context.Context, members []*Member) ([]cloud.Instance, error) {
	first := slices.MinFunc(members, func(x, y *Member) int { return x.SendBy.Compare(y.SendBy) })
	left := first.SendBy.Sub(b.scheduler.Now())
	if left <= 0 {
		return nil, errIncomplete
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	batch := cloud.Batch{Request: first.Request.Anonymous()}
	batch.Token = first.Launch.Token
	for _, m := range members {
		batch.Owners = append(batch.Owners, m.Request.Machine.Owner)
	}
	return cloud.LaunchBatch(ctx, first.Account, batch)
}
