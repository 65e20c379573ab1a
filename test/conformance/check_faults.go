package conformance

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func checkErrorClasses(t *testing.T, s Subject) {
	for kind, classes := range map[cloudsim.FaultKind][]cloud.Class{
		cloudsim.Throttle: {cloud.Throttled},
		cloudsim.Revoked:  {cloud.Unauthorised},
		cloudsim.Outage:   {cloud.Unknown, cloud.Blocked},
	} {
		parallel(t, string(kind), func(t *testing.T) {
			w := NewWorld(t, s)
			l, next := w.running("worker-a", s.Rich), w.Life(w.Machine("worker-b", s.Rich))
			next.ok(next.resolve())
			// A fresh account has no cached answer and no back-off.
			l.forgetful, next.forgetful = true, true
			w.Inject(cloudsim.Fault{Kind: kind})
			for name, method := range map[string]func() *cloud.Error{
				"List": func() *cloud.Error { _, err := l.list(ClusterID); return err },
				"Lookup": func() *cloud.Error {
					_, err := l.lookup(l.ref(cloud.Ref{ID: l.Instance.ID}))
					return err
				},
				"Shape":     func() *cloud.Error { _, err := l.shape(); return err },
				"Sync":      l.sync,
				"Leave":     l.leave,
				"Terminate": l.terminate,
				"Resolve":   next.resolve,
				"Launch":    next.launch,
				"Release":   next.release,
			} {
				w.wantFailure(name, method, classes)
			}
			next.wantLaunches(0)
		})
	}
}

// wantFailure checks a method while every call to the cloud is refused.
func (w *World) wantFailure(name string, method func() *cloud.Error, classes []cloud.Class) {
	t := w.t
	t.Helper()
	var err *cloud.Error
	requests, _ := w.Record(func() { err = method() })
	if err == nil && len(requests) == 0 {
		return // It had nothing to ask.
	}
	if err == nil || !slices.Contains(classes, err.Class) {
		t.Errorf("%s gave %+v, want an error of class %v", name, err, classes)
		return
	}
	for n, r := range requests {
		if slices.Contains(requests[:n], r) {
			t.Errorf("%s retried: %s", name, r)
		}
	}
	w.Advance(Step)
	if again := method(); again == nil || again.Message != err.Message {
		t.Errorf("%s words one failure in two ways:\n%v\n%v", name, err, again)
	}
}

func checkWrongCredentials(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.Life(w.Machine("worker-a", s.Plain))
	l.access.Secret = s.Simulator(cloudsim.New(cloudsim.Config{}, "another key")).Credentials(cloudsim.DefaultAccount)
	w.wantFailure("List", func() *cloud.Error { _, err := l.list(ClusterID); return err },
		[]cloud.Class{cloud.Unauthorised})
}

// checkFaultAtEveryCall lives one life for each call that a life makes, with that
// call alone going wrong.
func checkFaultAtEveryCall(t *testing.T, s Subject) {
	// The walks are long, and mostly wait for a provider's pacing. With t.Parallel, only as many
	// would run at once as there are cores.
	var walks sync.WaitGroup
	defer walks.Wait()
	for name, walk := range map[string]faultWalk{
		"lost reply":               {kind: cloudsim.LoseReply},
		"lost reply and restarts":  {kind: cloudsim.LoseReply, forgetful: true},
		"lost reply then deletion": {kind: cloudsim.LoseReply, abandon: true},
		"lost reply and lag":       {kind: cloudsim.LoseReply, lag: cloudsim.Lag},
		"lost reply and list lag":  {kind: cloudsim.LoseReply, lag: cloudsim.SearchLag},
		"server error":             {kind: cloudsim.Outage},
	} {
		walks.Go(func() { t.Run(name, func(t *testing.T) { walk.atEveryCall(t, s) }) })
	}
}

type faultWalk struct {
	kind cloudsim.FaultKind
	// lag keeps a provider from settling the doubt by reading back at once.
	lag                cloudsim.FaultKind
	forgetful, abandon bool
}

func (f faultWalk) atEveryCall(t *testing.T, s Subject) {
	skip := 0
	for hit := true; hit; skip++ {
		hit = false
		t.Run(fmt.Sprint("call ", skip+1), func(t *testing.T) { hit = f.live(t, s, skip) })
	}
	if skip < 3 && !t.Failed() {
		t.Error("a life has a launch and a termination, and the fault did not hit both")
	}
}

// live reports whether the life was long enough to meet the fault.
func (f faultWalk) live(t *testing.T, s Subject, skip int) bool {
	w := NewWorld(t, s)
	faulted := func() []cloudsim.Call { return w.Model.Calls(func(c cloudsim.Call) bool { return c.Fault == f.kind }) }
	t.Cleanup(func() {
		if calls := faulted(); t.Failed() && len(calls) > 0 {
			t.Logf("the fault hit %s", calls[0].Action)
		}
	})
	w.Inject(cloudsim.Fault{Kind: f.kind, Skip: skip, Count: 1})
	if f.lag != "" {
		w.Inject(cloudsim.Fault{Kind: f.lag, Delay: 2 * Step})
	}
	l := w.Life(w.Machine("worker-a", s.Rich))
	l.forgetful = f.forgetful
	l.abandoned = func() bool { return f.abandon && len(faulted()) > 0 }
	l.Create()
	if !l.abandoned() {
		l.wantMarks()
	}
	l.Delete()
	if len(w.Launched("worker-a")) > 0 || !l.abandoned() {
		l.wantLaunches(1)
	}
	w.WantNothingLeft()
	return len(faulted()) > 0
}
