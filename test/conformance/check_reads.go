package conformance

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func checkLaggingReads(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: 3 * Step})
	l, doomed := w.Life(w.Machine("worker-a", s.Plain)), w.Life(w.Machine("worker-b", s.Plain))
	l.start()
	doomed.start()
	for range 2 {
		l.wantNoFalseEnd()
		w.Advance(Step)
	}
	doomed.wantHonestTerminate()
	w.Advance(2 * Step)
	if !l.visible() || l.Instance.State != cloud.Running {
		t.Errorf("after the lag the instance shows as %+v, want it running", l.Instance)
	}
	l.Delete()
	doomed.Delete()
	w.WantNothingLeft()
}

func checkLaggingSearch(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.Inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: 3 * Step})
	l := w.Life(w.Machine("worker-a", s.Plain))
	l.start()
	w.Advance(Step)
	l.restart()
	if !l.visible() || l.Instance.State != cloud.Running {
		t.Fatalf("Lookup by ID does not get past a lagging list: %+v", l.Instance)
	}
	l.wantDescription()
}

func checkEmptyReads(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Plain)
	w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
	l.wantNoFalseEnd()
	l.wantHonestTerminate()
	w.Model.Clear(nil)
	l.Delete()
	w.WantNothingLeft()
}

func checkTerminateUnverified(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Plain)
	w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
	l.Instance = cloud.Instance{ProviderID: l.Instance.ProviderID, Name: l.Instance.Name, Place: l.Instance.Place,
		Missed: true}
	if err := l.terminate(); err != nil || l.trueState() != cloudsim.Terminating {
		t.Fatalf("Terminate of an instance known by its providerID gave %v, and it is %s", err, l.trueState())
	}
	w.Advance(Step)
	if err := l.terminate(); err == nil || err.Class != cloud.NoSuchInstance {
		t.Errorf("once it is gone, Terminate gives %v", err)
	}
}

func checkTerminateMissed(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Plain)
	seen := l.Instance
	recorded := cloud.Instance{ID: seen.ID, ProviderID: seen.ProviderID, Name: seen.Name, Place: seen.Place,
		Token: seen.Token, Missed: true}
	w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
	l.Instance = recorded
	if err := l.terminate(); err != nil || l.trueState() != cloudsim.Terminating {
		t.Fatalf("Terminate of a missed instance gave %v, and it is %s", err, l.trueState())
	}
	w.Model.Clear(nil)
	w.Advance(Step)
	l.restart()
	// A cloud that remembers the deletion has a look-up to prove it instead.
	if err := l.terminate(); (err == nil || err.Class != cloud.NoSuchInstance) &&
		(!l.visible() || l.Instance.State != cloud.Terminated) {
		t.Errorf("Terminate of an instance that is gone gave %v, and nothing else proves its end", err)
	}
	l.until("Release succeeds", l.release)

	w.plant(l.Machine)
	w.Advance(Step)
	unchanged := w.watch()
	l.Instance = recorded
	_ = l.terminate()
	unchanged("the termination of a missed instance whose namesake can be read")
}

// wantNoFalseEnd checks that a live instance that reads miss is absent, not ended,
// both to the account that launched it and to a fresh one.
func (l *Life) wantNoFalseEnd() {
	l.w.t.Helper()
	for range 2 {
		found, err := l.lookup(l.ref(cloud.Ref{ID: l.Instance.ID}), l.ref(cloud.Ref{Token: l.Request.Token}))
		l.ok(err)
		listed, err := l.list(ClusterID)
		l.ok(err)
		for _, i := range append(found, listed...) {
			if i.Ended() || i.LaunchFailure != nil {
				l.w.t.Errorf("a %s instance that reads miss shows as %+v", l.trueState(), i)
			}
		}
		l.restart()
	}
}

// wantHonestTerminate checks that Terminate does not mistake a miss for success.
func (l *Life) wantHonestTerminate() {
	l.w.t.Helper()
	switch err := l.terminate(); {
	case err == nil && l.trueState() != cloudsim.Terminating:
		l.w.t.Errorf("Terminate succeeded for an instance that reads miss, and it is still %s", l.trueState())
	case err != nil && err.Class == cloud.Invalid:
		l.w.t.Errorf("Terminate takes a missed read for a bad spec: %v", err)
	}
}

func checkListPages(t *testing.T, s Subject) {
	const fleet = 1100 // more than any cloud's largest page
	w := NewWorld(t, s)
	l := w.Life(w.Machine("worker-0", s.Plain))
	for n := range fleet {
		w.plant(newMachine(fmt.Sprint("worker-", n), l.Machine.ProviderSpec))
	}
	w.Advance(Step)

	var listed []cloud.Instance
	var err *cloud.Error
	_, calls := w.Record(func() { listed, err = l.list(ClusterID) })
	l.ok(err)
	running := map[string]bool{}
	for _, i := range listed {
		if i.State == cloud.Running && len(i.Addresses) > 0 {
			running[i.ID] = true
		}
	}
	if len(listed) != fleet || len(running) != fleet {
		t.Errorf("List gave %d instances, %d of them distinct, running and with addresses; want %d", len(listed),
			len(running), fleet)
	}
	if len(calls) > fleet/10 {
		t.Errorf("List made %d calls for %d instances, which is not a cost per page", len(calls), fleet)
	}

	l.restart()
	w.Inject(cloudsim.Fault{Kind: cloudsim.Outage, Action: commonest(calls), Skip: 1})
	if listed, err := l.list(ClusterID); err == nil {
		t.Errorf("List lost a page, and gave %d instances and no error", len(listed))
	}
}

func commonest(calls []cloudsim.Call) (action string) {
	counts := map[string]int{}
	for _, c := range calls {
		if counts[c.Action]++; counts[c.Action] > counts[action] {
			action = c.Action
		}
	}
	return action
}
