package conformance

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func checkClusters(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	ours := w.running("worker-a", s.Plain)
	m := w.Machine("worker-b", s.Plain)
	m.ClusterID += "-2" // One ID is a prefix of the other.
	theirs := w.Life(m)
	theirs.Create()
	for _, l := range []*Life{ours, theirs} {
		listed, err := ours.list(l.Machine.ClusterID)
		ours.ok(err)
		if len(listed) != 1 || listed[0].ID != l.Instance.ID ||
			!slices.Equal(listed[0].Clusters, []string{l.Machine.ClusterID}) {
			t.Errorf("List(%s) = %+v, want only %s", l.Machine.ClusterID, listed, l.Machine.Name)
		}
	}
	found, err := ours.lookup(theirs.ref(cloud.Ref{ID: theirs.Instance.ID}))
	if err != nil || len(found) != 1 {
		t.Errorf("Lookup = %+v, %v; want the instance, whatever its tags", found, err)
	}
}

func checkAccounts(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Rich)
	unchanged := w.watch()
	stranger := *l
	stranger.access = w.Access("stranger", l.Spec)
	stranger.restart()
	// The spec may name the first account's project, so a refusal will do as well.
	if found, _ := stranger.observe(); found {
		t.Error("another account sees the instance")
	}
	_, _ = stranger.terminate(), stranger.release()
	unchanged("another account")

	w.Inject(cloudsim.Fault{Kind: cloudsim.Throttle, Account: "stranger"})
	_, _ = stranger.observe()
	if !l.visible() {
		t.Error("another account's trouble hides the instance")
	}
}

// Deleting one Machine takes nothing from another, even one whose name starts alike.
func checkNeighbours(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	neighbour := w.running("worker-a-2", s.Rich)
	unchanged := w.watch()
	l := w.running("worker-a", s.Rich)
	l.Machine.Adopted = true // the widest sweep
	l.Delete()
	unchanged("a neighbour's life")
	neighbour.Delete()
	w.WantNothingLeft()
}

func checkEarlierNamesake(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.Life(w.Machine("worker-a", s.Plain))
	planted := w.plant(l.Machine)
	w.Advance(Step)
	unchanged := w.watch()
	l.ok(l.resolve())
	if err := l.launch(); err != nil && err.Class == cloud.Invalid {
		t.Errorf("a name in use can pass, and Launch calls it Invalid: %v", err)
	}
	w.Advance(Step)
	found, err := l.find(l.ref(cloud.Ref{Token: l.Request.Token}))
	l.ok(err)
	if found && l.Instance.ProviderID == planted.ProviderID {
		t.Fatalf("the namesake passes for ours: %+v", l.Instance)
	}
	if l.Instance.ID != "" {
		l.end()
	}
	_ = l.release()
	unchanged("a launch and a deletion under its name")

	// What the namesake leaves behind is no longer in use, and still not ours.
	must(t, w.Model.Terminate(planted.ID, cloudsim.ByConsole))
	w.Advance(Step)
	unchanged = w.watch()
	l.until("Release succeeds", l.release)
	unchanged("Release for a Machine that did not adopt it")
}

func checkLaterNamesake(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Plain)
	stale := l.Instance
	l.Delete()
	w.plant(l.Machine)
	w.Advance(Step)
	unchanged := w.watch()
	for range 2 {
		l.Instance = stale
		l.wantGone()
		l.Instance = stale
		_, _ = l.terminate(), l.release()
		l.restart()
	}
	unchanged("the deletion of an earlier instance of its name")
}

func checkAdoption(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.Life(w.Machine("worker-a", s.Plain))
	planted := w.plant(l.Machine)
	w.Advance(Step)
	l.Machine.Adopted = true
	changes := w.mutations(func() {
		listed, err := l.list(ClusterID)
		l.ok(err)
		if len(listed) != 1 || listed[0].State != cloud.Running || listed[0].Owner != "" ||
			!slices.Contains(listed[0].Clusters, ClusterID) {
			t.Fatalf("List = %+v, want one running instance of the cluster with no owner", listed)
		}
		for _, ref := range []cloud.Ref{{}, {ProviderID: planted.ProviderID}, {StatusID: listed[0].StatusID}} {
			found, err := l.lookup(l.ref(ref))
			if err != nil || len(found) != 1 || found[0].ID != listed[0].ID {
				t.Errorf("Lookup(%+v) = %+v, %v; want the original's instance", l.ref(ref), found, err)
			}
		}
		l.record(listed[0])
		l.ok(l.sync())
	})
	if len(changes) > 0 {
		t.Errorf("adoption changed the cloud: %v", changes)
	}
	l.wantDescription()
	l.Delete()
	w.WantNothingLeft()
}

// watch returns a check that the instances and side resources of this moment
// are still as they were once any change in progress has had time to finish.
func (w *World) watch() func(cause string) {
	instances, resources := w.Model.Instances(nil), w.Model.SideResources()
	return func(cause string) {
		w.t.Helper()
		w.Advance(Step)
		for _, was := range instances {
			if is, _ := w.Model.Instance(was.ID); !cmp.Equal(was, is) {
				w.t.Errorf("%s changed instance %s:\n%s", cause, was.Name, cmp.Diff(was, is))
			}
		}
		for _, was := range resources {
			if is, exists := w.Model.Get(was.Account, was.Kind, was.ID); !exists {
				w.t.Errorf("%s deleted %s %s", cause, was.Kind, was.ID)
			} else if !cmp.Equal(was.Tags, is.Tags) {
				w.t.Errorf("%s retagged %s %s:\n%s", cause, was.Kind, was.ID, cmp.Diff(was.Tags, is.Tags))
			}
		}
	}
}
