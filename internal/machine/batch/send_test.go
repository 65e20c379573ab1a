package batch

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/run/sched"
)

// account records the deadline of each call.
type account struct {
	cloud.Account
	deadlines []time.Time
}

func (a *account) LaunchBatch(ctx context.Context, _ cloud.Batch) ([]cloud.Instance, error) {
	deadline, _ := ctx.Deadline()
	a.deadlines = append(a.deadlines, deadline)
	return []cloud.Instance{{Position: 0}, {Position: 1}}, nil
}

// The simulation cannot show this: a batch that is a little late still lands within the settle period.
func TestABatchIsSentOnlyWithinItsEarliestWindow(t *testing.T) {
	for left, want := range map[time.Duration]error{time.Second: nil, 0: errIncomplete, -time.Second: errIncomplete} {
		synctest.Test(t, func(t *testing.T) {
			scheduler := sched.NewReal(t.Context())
			defer scheduler.Close()
			b, a, earliest := New(scheduler, time.Minute), &account{}, time.Now().Add(left)
			var answers []error
			for position, sendBy := range []time.Time{earliest, earliest.Add(time.Minute)} {
				b.Authorise(t.Context(), Member{
					Launch: launchrecord.Launch{Token: "token", Count: 2, Position: position, Sends: 2}, SendBy: sendBy,
					Account:  a,
					Answered: func(_ cloud.Instance, err error) { answers = append(answers, err) },
				})
			}
			if !slices.EqualFunc(answers, []error{want, want}, errors.Is) {
				t.Errorf("with %s left, the members were told %v", left, answers)
			}
			var deadlines []time.Time
			if want == nil {
				deadlines = append(deadlines, earliest)
			}
			if !slices.EqualFunc(a.deadlines, deadlines, time.Time.Equal) {
				t.Errorf("with %s left, the calls had deadlines %v, want %v", left, a.deadlines, deadlines)
			}
		})
	}
}
