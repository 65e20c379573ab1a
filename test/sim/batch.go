package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const (
	// maxBatch is small, so that a set of a few Machines makes several batches.
	maxBatch    = 3
	positionTag = "position"
	// rosterTag holds a batch's owners, which a replay must repeat.
	rosterTag = "roster"
)

func positionOf(i *cloudsim.Instance) int {
	n, _ := strconv.Atoi(cmp.Or(i.Tags[positionTag], "0"))
	return n
}

func (a *account) LaunchBatch(_ context.Context, b cloud.Batch) ([]cloud.Instance, error) {
	w := a.c.w
	var wanted []cloudsim.Instance
	for position, owner := range b.Owners {
		r := b.Request
		r.Machine.Name, r.Machine.Owner = a.c.names[owner], owner
		want := a.asked(r)
		want.Tags[positionTag], want.Tags[rosterTag] = strconv.Itoa(position), strings.Join(b.Owners, ",")
		wanted = append(wanted, want)
		if !a.p.dead {
			w.checkSend(&call{op: opLaunch, subject: want.Name, by: w.actor})
		}
	}
	if err := a.refuseStray(wanted[0].Name); err != nil {
		return nil, err
	}
	subject := wanted[mix(w.jitter, w.ticks)%uint64(len(wanted))].Name
	return ask(a, opLaunch, subject, func() ([]cloud.Instance, error) { return a.insertAll(wanted) })
}

// insertAll is the cloud's side of a batch. It fills positions in order while it can.
func (a *account) insertAll(wanted []cloudsim.Instance) (launched []cloud.Instance, _ error) {
	ledger := a.c.ledger()
	for n := range ledger {
		if i := &ledger[n]; i.Account == a.id && i.Token == wanted[0].Token {
			truth, _ := i.Seen(cloudsim.Truth, a.c.Now())
			if truth.State == cloudsim.Terminated || i.Tags[rosterTag] != wanted[0].Tags[rosterTag] {
				return nil, cloud.Errorf(cloud.Unknown,
					"the token has been used, for another request or a terminated instance")
			}
			launched = append(launched, a.c.describe(i, truth))
		}
	}
	if launched != nil {
		return launched, nil
	}
	room := cmp.Or(a.c.room, len(wanted))
	if a.c.room = 0; a.c.stingy {
		room = 1
	}
	for _, want := range wanted[:min(room, len(wanted))] {
		i, err := a.start(want)
		if err != nil && launched == nil {
			return nil, err
		} else if err != nil {
			break
		}
		launched = append(launched, i)
	}
	return launched, nil
}

func fillOnly(n int) action {
	return act(func(w *world) { w.cloud.room = n }, "the next batch gets only %d instances", n)
}

var batchMoves = []move{
	func(d *dice) []step { return []step{before(opLaunch, d.now, fillOnly(1+d.IntN(maxBatch-1)))} },
	func(d *dice) []step { return []step{before(opLaunch, d.now, d.mishap())} },
	func(d *dice) []step {
		// One member is slow, lost or taken away while the others store their places.
		trouble := oneOf(d, d.mishap(), crash(d.span()), failOver(d.span(), d.upTo(15*time.Second)),
			deleteMachine(d.name()), editUserData)
		return []step{oneOf(d, before, after)(oneOf(d, opPatch, opPatch, opLaunch), d.now, trouble)}
	},
	func(d *dice) []step { return []step{at(d.now, scale(d.Int32N(6)))} },
}

// generateBatches returns a seed's script for a set that grows by several Machines at
// once, with moves that crowd round its launches.
func generateBatches(seed uint64) script {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 1<<32))}
	s := script{flavour: aws, stockSchema: d.IntN(4) == 0,
		cacheLag: oneOf(d, 0, 10*time.Millisecond, 200*time.Millisecond), jitter: d.Uint64N(1000)}
	size := 2 + d.Int32N(4)
	for n := range size {
		d.names = append(d.names, fmt.Sprintf("%s-%d", setName, n+1))
	}
	s.steps = []step{at(0, scale(size))}
	for range 2 + d.IntN(6) {
		if d.IntN(4) == 0 {
			d.now += d.upTo(3 * time.Second)
		}
		s.steps = append(s.steps, oneOf(d, oneOf(d, batchMoves, batchMoves, userMoves, faultMoves)...)(d)...)
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
