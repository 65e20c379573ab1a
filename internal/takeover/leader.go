package takeover

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	requestPoll = 2 * time.Second
	pollTimeout = 30 * time.Second
)

// AwaitHandback runs while this replica leads. It returns true once a hand-back is asked for and nothing is unsettled.
// The caller must then stop acting and resign. Until then Muster works as usual, so an abandoned request harms nothing.
func (a *Agent) AwaitHandback(ctx context.Context) bool {
	logged := ""
	return wait.PollUntilContextCancel(ctx, requestPoll, true, func(ctx context.Context) (bool, error) {
		polling, cancel := context.WithTimeout(ctx, pollTimeout)
		defer cancel()
		settled, err := a.answerAsLeader(polling)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			a.Log.Info("Cannot tell whether a hand-back is asked for", "cause", logged)
		}
		return settled, nil
	}) == nil
}

func (a *Agent) answerAsLeader(ctx context.Context) (settled bool, _ error) {
	record, err := a.Store.Edit(ctx, func(r *Record) {
		if a.HasOriginal() && r.Leader == "" {
			// A Muster that was upgraded while it led has no Record yet, and must notice too if the original resumes.
			r.Leader = Muster
		}
	})
	request := record.Request
	if err != nil || !request.WantsHandback() {
		return false, err
	}
	waits, err := a.waits(ctx, request)
	if err != nil {
		return false, err
	}
	if len(waits) == 0 {
		a.Log.Info("Stopping, to hand back to the original")
		a.stoppedFor.Store(&request)
		return true, nil
	}
	_, err = a.Store.Edit(ctx, func(r *Record) {
		if r.Request.ID == request.ID && r.Request.WantsHandback() {
			r.Request.Stage, r.Request.Replica, r.Request.Waits = Settling, a.Replica, bounded(waits)
		}
	})
	return false, err
}

func (a *Agent) waits(ctx context.Context, request Request) ([]string, error) {
	if request.Force {
		return nil, nil
	}
	return Unsettled(ctx, a.Store.Client, a.Namespace, a.Tagged)
}

// HandsBack implements the election's gate. A launch may have begun while the leader was stopping, so it looks again.
// If it returns false, the next leader carries on with the request.
func (a *Agent) HandsBack(ctx context.Context) bool {
	request := a.stoppedFor.Load()
	if request == nil {
		return false
	}
	waits, err := a.waits(ctx, *request)
	var record Record
	if err == nil && len(waits) == 0 {
		record, err = a.Store.Edit(ctx, func(r *Record) {
			if r.Request.WantsHandback() {
				r.NoteHandedBack()
			}
		})
	}
	if err != nil || record.Leader != Original {
		a.Log.Info("Leaving the hand-back to the next leader", "unsettled", bounded(waits), "cause", err)
		return false
	}
	a.Log.Info("Handed back to the original")
	return true
}
