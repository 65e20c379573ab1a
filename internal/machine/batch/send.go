package batch

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// A Member has stored a write that authorises one send of its batch, until SendBy.
type Member struct {
	Launch launchrecord.Launch
	SendBy time.Time
	// Request is what it would have sent alone, and Account where.
	Request cloud.Request
	Account cloud.Account
	// Answered is told, once, what a Launch of its own would have returned.
	Answered func(cloud.Instance, error)
}

// A roll holds the members that have authorised one send, by position.
type roll struct {
	members []*Member
	cancel  func()
}

// Both errors are definite: the authorisation that they answer started nothing.
var (
	errIncomplete = cloud.Errorf(cloud.Blocked,
		"the launch was not sent: it is shared with a Machine that did not ask for it in time")
	errUnfilled = cloud.Errorf(cloud.Blocked, "the cloud launched fewer instances than were asked for together")
)

// open starts to wait for a batch's members. The lock is held.
func (b *Batcher) open(token string, count int) *roll {
	r := &roll{members: make([]*Member, count)}
	r.cancel = b.scheduler.After(b.patience, func(context.Context) {
		b.abandon(token, func(current *roll) bool { return current == r })
	})
	b.pending[token] = r
	return r
}

// Withdraw says that a Machine will not store the launch that it was placed in, so
// that the others need not wait for it.
func (b *Batcher) Withdraw(l launchrecord.Launch) {
	b.abandon(l.Token, func(r *roll) bool { return l.Position < len(r.members) && r.members[l.Position] == nil })
}

func (b *Batcher) abandon(token string, applies func(*roll) bool) {
	b.mu.Lock()
	r := b.pending[token]
	if r == nil || !applies(r) {
		b.mu.Unlock()
		return
	}
	r.cancel()
	delete(b.pending, token)
	b.mu.Unlock()
	for _, m := range r.members {
		if m != nil {
			m.Answered(cloud.Instance{}, errIncomplete)
		}
	}
}

// Authorise adds a member to the next send of its batch. The last one makes the call.
func (b *Batcher) Authorise(ctx context.Context, m Member) {
	l := m.Launch
	b.mu.Lock()
	r := b.pending[l.Token]
	if r == nil && l.Sends > 1 {
		// A replay, perhaps of an earlier process's batch.
		r = b.open(l.Token, l.Count)
	}
	// A restored namesake may hold a position twice, and an edited record disagree with the rest.
	if r == nil || len(r.members) != l.Count || r.members[l.Position] != nil {
		b.mu.Unlock()
		m.Answered(cloud.Instance{}, errIncomplete)
		return
	}
	r.members[l.Position] = &m
	complete := !slices.Contains(r.members, nil)
	if complete {
		r.cancel()
		delete(b.pending, l.Token)
	}
	b.mu.Unlock()
	if !complete {
		return
	}
	instances, err := b.send(ctx, r.members)
	for position, m := range r.members {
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

// send makes the call within every member's window, or not at all.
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
