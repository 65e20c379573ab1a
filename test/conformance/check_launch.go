package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// launchAction returns the cloud's name for the call that starts an instance.
func launchAction(t *testing.T, s Subject) string {
	w := NewWorld(t, s)
	actions := w.mutations(w.Life(w.Machine("worker-a", s.Plain)).start)
	if len(actions) == 0 {
		t.Fatal("the front marks no call of a launch as mutating")
	}
	return actions[len(actions)-1]
}

// The cloud refuses a replay that differs, so nothing in a launch may be random.
func checkEqualRequests(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Outage, Action: launchAction(t, s)})
	l := w.Life(w.Machine("worker-a", s.Rich))
	l.forgetful = true
	l.ok(l.resolve())
	send := func() []Request {
		w.Advance(Step)
		requests, _ := w.Record(func() { _ = l.launch() })
		requests = slices.DeleteFunc(requests, func(r Request) bool {
			return !strings.Contains(r.String(), l.Request.Token)
		})
		if len(requests) == 0 {
			t.Fatal("no request carries the token")
		}
		return requests[len(requests)-1:]
	}
	if diff := cmp.Diff(send(), send()); diff != "" {
		t.Errorf("equal Requests gave different launch calls:\n%s", diff)
	}
}

func checkReplay(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	replayable := w.Provider.Traits().Replayable
	l := w.Life(w.Machine("worker-a", s.Rich))
	l.forgetful = true
	l.start()
	id, sides := l.Instance.ID, len(w.Model.SideResources())
	replay := func(mayBeUnknown bool) {
		t.Helper()
		if err := l.launch(); err != nil && (err.Class != cloud.Unknown || !mayBeUnknown) || l.Instance.ID != id {
			t.Errorf("a replay while %s gave %s, %+v; want the instance %s", l.trueState(), l.Instance.ID, err, id)
		}
		l.wantLaunches(1)
	}
	replay(!replayable)
	w.Advance(Step)
	replay(!replayable)
	if got := len(w.Model.SideResources()); got != sides {
		t.Errorf("replays took the side resources from %d to %d", sides, got)
	}

	// A token that comes back with other parameters means "look it up".
	l.Request.UserData = []byte("#cloud-config")
	replay(true)
	l.Request.UserData = []byte(userData)
	if got := string(l.truth().UserData); got != userData {
		t.Errorf("a replay changed the instance's user data to %q", got)
	}

	l.end()
	if replayable {
		replay(true)
	}
	l.Delete()
	w.WantNothingLeft()
}

func checkHeldReply(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: launchAction(t, s), Count: 1})
	l := w.Life(w.Machine("worker-a", s.Plain))
	l.ok(l.resolve())
	err := l.call(func(ctx context.Context, a cloud.Account) error {
		ctx, giveUp := context.WithCancel(ctx)
		defer giveUp()
		go func() {
			defer giveUp()
			for poll := time.Tick(5 * time.Millisecond); ctx.Err() == nil && len(w.Launched("worker-a")) == 0; {
				<-poll
			}
		}()
		_, err := a.Launch(ctx, l.Request)
		return err
	})
	if err == nil || err.Class != cloud.Unknown {
		t.Fatalf("a launch that was given up on gave %+v, want an Unknown error", err)
	}
	if !l.settle() {
		t.Error("the instance cannot be found by its token")
	}
	l.wantLaunches(1)
}

// A server error does not say whether the request was handled.
func checkLaunchOutage(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Outage, Action: launchAction(t, s)})
	l := w.Life(w.Machine("worker-a", s.Plain))
	l.ok(l.resolve())
	if err := l.launch(); err == nil || err.Class != cloud.Unknown {
		t.Errorf("a server error at the launch call gave %+v, want an Unknown error", err)
	}
}

func checkFailedLaunch(t *testing.T, s Subject) {
	for kind, class := range map[cloudsim.FaultKind]cloud.Class{
		cloudsim.NoCapacity:  cloud.NoCapacity,
		cloudsim.NoQuota:     cloud.Quota,
		cloudsim.LateFailure: cloud.NoCapacity,
	} {
		for _, then := range []string{"relaunch", "delete"} {
			parallel(t, fmt.Sprintf("%s/%s", kind, then), func(t *testing.T) {
				w := NewWorld(t, s)
				w.Inject(cloudsim.Fault{Kind: kind})
				l := w.Life(w.Machine("worker-a", s.Rich))
				first := l.failLaunch(class)
				sides := len(w.Model.SideResources())
				// The second message may differ from the first in no detail.
				if second := l.failLaunch(class); second != first {
					t.Errorf("one failure has two messages:\n%s\n%s", first, second)
				}
				if got := len(w.Model.SideResources()); got > sides {
					t.Errorf("a second attempt took the side resources from %d to %d", sides, got)
				}
				w.Model.Clear(nil)
				l.restart()
				if then == "relaunch" {
					failed := len(w.Launched("worker-a"))
					l.Create()
					l.wantMarks()
					l.wantDescription()
					l.wantLaunches(failed + 1)
				}
				l.Delete()
				w.WantNothingLeft()
			})
		}
	}
}

// failLaunch makes an attempt that the cloud refuses at once or fails later,
// clears up its remains, and returns the message. It retries what is Blocked: a
// cloud may hold a side resource for a while after a failure.
func (l *Life) failLaunch(want cloud.Class) string {
	l.w.t.Helper()
	var failure *cloud.Error
	l.until("the launch fails", func() *cloud.Error {
		l.ok(l.resolve())
		if failure = l.launch(); failure != nil && failure.Class == cloud.Blocked {
			return failure
		}
		return nil
	})
	if failure == nil {
		l.w.Advance(Step)
		if !l.visible() || l.Instance.LaunchFailure == nil || !l.Instance.Ended() && l.Instance.State != cloud.Broken {
			l.w.t.Fatalf("a launch that failed later shows as %+v, want it ended or broken with a LaunchFailure",
				l.Instance)
		}
		failure = l.Instance.LaunchFailure
		l.restart()
		if l.visible() && l.Instance.LaunchFailure == nil {
			l.w.t.Errorf("after a restart, a failed launch shows as %+v; want it absent or with its LaunchFailure",
				l.Instance)
		}
		l.end()
		l.Instance = cloud.Instance{}
	}
	if failure.Class != want {
		l.w.t.Errorf("the launch failed with %s, want %s: %v", failure.Class, want, failure)
	}
	return failure.Message
}
