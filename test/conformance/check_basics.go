package conformance

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func checkParse(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	parse := func(spec string) (parsed cloud.Spec, failure *cloud.Error) {
		failure = w.call(func(context.Context) (err error) {
			parsed, err = w.Provider.Parse(w.Machine("worker-a", spec))
			return err
		})
		return parsed, failure
	}
	traits := w.Provider.Traits()
	if traits.Name == "" || traits.SpecKind != (cloud.Providers{w.Provider}).KindOf(toJSON(t, s.Plain)) ||
		traits.Status.IDKey == "" || traits.Status.StateKey == "" || traits.Status.Condition == "" {
		t.Errorf("the traits are incomplete or name another kind than the plain spec: %+v", traits)
	}

	plain := w.Life(w.Machine("worker-a", s.Plain))
	plain.ok(plain.call(func(context.Context, cloud.Account) error { return nil }))
	if rich, _ := parse(s.Rich); !rich.SideResources && len(rich.Memberships) == 0 {
		t.Error("the rich spec has neither side resources nor memberships")
	}
	broken, err := parse(s.Invalid)
	if err == nil || err.Class != cloud.Invalid ||
		!strings.Contains(err.Message, "providerSpec.value."+s.InvalidField) {
		t.Errorf("the invalid spec gave %+v, want an Invalid error that names %s", err, s.InvalidField)
	}
	if broken.Credentials != plain.Spec.Credentials || broken.Scope != plain.Spec.Scope ||
		broken.Place != plain.Spec.Place {
		t.Errorf("a Machine with a broken spec could not be watched: got %+v, want the account of %+v", broken,
			plain.Spec)
	}
	for _, garbage := range []string{`null`, `{}`, `[]`, `"text"`, `{"credentialsSecret": 7}`} {
		if _, err := parse(garbage); err == nil || err.Class != cloud.Invalid {
			t.Errorf("the spec %s gave %+v, want an Invalid error", garbage, err)
		}
	}
	if calls := w.Model.Calls(nil); len(calls) > 0 {
		t.Errorf("Parse or Connect called the cloud: %v", calls)
	}
}

func checkResolveAndShape(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.Life(w.Machine("worker-a", s.Rich))
	var shape cloud.InstanceSize
	changes := w.mutations(func() {
		l.ok(l.resolve())
		var err *cloud.Error
		shape, err = l.shape()
		l.ok(err)
	})
	if len(changes) > 0 {
		t.Errorf("Resolve or Shape changed the cloud: %v", changes)
	}
	if choices := l.Request.Choices; len(choices) > 0 && !json.Valid(choices) ||
		len(choices) > 4096 || strings.Contains(string(choices), w.secret()) {
		t.Errorf("the choices are not fit to store on a Machine: %s", choices)
	}
	if shape.VCPUs < 1 || shape.MemoryMiB < 512 || shape.Arch != "amd64" && shape.Arch != "arm64" {
		t.Errorf("no instance type has the shape %+v", shape)
	}
}

func checkLaunch(t *testing.T, s Subject) {
	for name, spec := range map[string]string{"plain": s.Plain, "rich": s.Rich, "spot": s.Spot} {
		parallel(t, name, func(t *testing.T) {
			w := NewWorld(t, s)
			l := w.Life(w.Machine("worker-a", spec))
			l.start()
			id := l.Instance.ID
			if !l.visible() || l.Instance.State != cloud.Starting {
				t.Errorf("a new instance shows as %+v, want it starting", l.Instance)
			}
			l.wantMarks()
			w.Advance(Step)
			l.until("Sync succeeds", l.sync)
			if !l.visible() || l.Instance.State != cloud.Running || l.Instance.ID != id {
				t.Errorf("a booted instance shows as %+v, want %s running", l.Instance, id)
			}
			l.wantMarks()
			l.wantDescription()
			if got := string(l.truth().UserData); got != userData {
				t.Errorf("the instance has the user data %q, want %q", got, userData)
			}
			l.Delete()
			l.wantLaunches(1)
			w.WantNothingLeft()
			l.ok(l.release())
		})
	}
}

func (l *Life) wantMarks() {
	l.w.t.Helper()
	i := l.Instance
	if i.Owner != l.Machine.Owner || i.Token != l.Request.Token || !slices.Contains(i.Clusters, l.Machine.ClusterID) {
		l.w.t.Errorf("the instance has owner %q, token %q and clusters %q; want %q, %q and %q",
			i.Owner, i.Token, i.Clusters, l.Machine.Owner, l.Request.Token, l.Machine.ClusterID)
	}
}

// wantDescription compares a running instance with the model's truth.
func (l *Life) wantDescription() {
	t, i, truth := l.w.t, l.Instance, l.truth()
	t.Helper()
	type facts struct {
		Name, ProviderID, Region, Zone, Type string
		Spot                                 bool
	}
	want := facts{truth.Name, truth.ProviderID, truth.Region, truth.Zone, truth.Type, truth.Spot}
	if want.Zone == "" {
		want.Zone = i.Zone // Outside a zone, Azure's fault domain stands in for one.
	}
	if diff := cmp.Diff(want, facts{i.Name, i.ProviderID, i.Region, i.Zone, i.Type, i.Spot}); diff != "" {
		t.Errorf("the instance is misreported (-cloud +provider):\n%s", diff)
	}
	if i.StatusID == "" || i.RawState == "" || i.Created.IsZero() || i.LaunchFailure != nil {
		t.Errorf("want a StatusID, RawState and Created and no LaunchFailure, got %+v", i)
	}
	if l.Spec.Place != "" && !strings.EqualFold(i.Place, l.Spec.Place) {
		t.Errorf("the instance's place is %q, want %q", i.Place, l.Spec.Place)
	}
	for _, address := range []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: truth.PrivateIP},
		{Type: corev1.NodeInternalDNS, Address: truth.NodeName},
	} {
		if !slices.Contains(i.Addresses, address) {
			t.Errorf("the addresses %v lack %v, which the kubelet reports", i.Addresses, address)
		}
	}
	for key, value := range l.Spec.Tags {
		if i.Tags[key] != value {
			t.Errorf("tag %s is %q, so the core would sync for ever; want %q", key, i.Tags[key], value)
		}
	}
}

func checkLookup(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	w.running("worker-b", s.Plain)
	l := w.running("worker-a", s.Rich)
	if !l.visible() {
		t.Fatal("the instance does not show")
	}
	listed := l.Instance
	absent := []cloud.Ref{
		{Name: "worker-y", Place: listed.Place, ID: listed.ID[:len(listed.ID)-6] + "424242"},
		{Name: "worker-z", Place: listed.Place, Token: w.Token()},
		{Name: "worker", Place: listed.Place},
	}
	for by, ref := range map[string]cloud.Ref{
		"ID":         {ID: listed.ID},
		"token":      {Token: listed.Token},
		"providerID": {ProviderID: listed.ProviderID},
		"status ID":  {StatusID: listed.StatusID},
		"name":       {},
	} {
		l.restart()
		found, err := l.lookup(append([]cloud.Ref{l.ref(ref)}, absent...)...)
		l.ok(err)
		// Any difference would rewrite the Machine whenever a list lagged.
		if diff := cmp.Diff([]cloud.Instance{listed}, found); diff != "" {
			t.Errorf("Lookup by %s disagrees with List (-List +Lookup):\n%s", by, diff)
		}
	}
	for _, refs := range [][]cloud.Ref{nil, absent} {
		if found, err := l.lookup(refs...); err != nil || len(found) > 0 {
			t.Errorf("Lookup(%v) = %v, %v; want nothing", refs, found, err)
		}
	}
}

func checkStates(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Plain)
	l.forgetful = true
	id := l.truth().ID
	want := func(states ...cloud.State) {
		t.Helper()
		if !l.visible() || !slices.Contains(states, l.Instance.State) || l.Instance.RawState == "" ||
			l.Instance.LaunchFailure != nil {
			t.Errorf("a %s instance shows as %+v, want it %v", l.trueState(), l.Instance, states)
		}
	}
	must(t, w.Model.Stop(id, cloudsim.ByConsole))
	want(cloud.Stopped)
	w.Advance(Step)
	want(cloud.Stopped)
	must(t, w.Model.Start(id, cloudsim.ByConsole))
	want(cloud.Starting)
	w.Advance(Step)
	want(cloud.Running)
	must(t, w.Model.Terminate(id, cloudsim.ByConsole))
	want(cloud.Terminating, cloud.Stopped) // Compute Engine has one word for both.
	w.Advance(Step)
	l.wantGone()
	l.Delete()

	stopped := w.running("worker-b", s.Plain)
	must(t, w.Model.Stop(stopped.truth().ID, cloudsim.ByConsole))
	w.Advance(Step)
	stopped.Delete()
	w.WantNothingLeft()
}

// wantGone checks an instance that ran and has ended.
func (l *Life) wantGone() {
	l.w.t.Helper()
	if l.visible() && (l.Instance.State != cloud.Terminated || l.Instance.LaunchFailure != nil) {
		l.w.t.Errorf("an ended instance shows as %+v, want it absent or terminated", l.Instance)
	}
}

func checkSpotReclaim(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Spot)
	must(t, w.Model.Interrupt(l.truth().ID))
	w.Advance(Step)
	if l.trueState() == cloudsim.Terminated {
		l.wantGone()
	} else if !l.visible() || l.Instance.State != cloud.Stopped {
		t.Errorf("a reclaimed instance that still exists shows as %+v, want it stopped", l.Instance)
	}
	l.Delete()
	w.WantNothingLeft()
}

func checkMemberships(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	l := w.running("worker-a", s.Rich)
	l.wantSynced()
	if len(l.Spec.Memberships) == 0 {
		return
	}
	// Sync changes only what is missing, so its changes show that Leave left.
	wantRejoin := func(member *Life) {
		t.Helper()
		if len(w.mutations(func() { member.until("Sync succeeds", member.sync) })) == 0 {
			t.Error("Sync found nothing to join after Leave")
		}
	}
	neighbour := w.running("worker-b", s.Rich)
	l.until("Leave succeeds", l.leave)
	l.until("Leave succeeds for a non-member", l.leave)
	neighbour.wantSynced()
	wantRejoin(l)
	l.wantSynced()

	must(t, w.Model.Terminate(l.truth().ID, cloudsim.ByConsole))
	w.Advance(Step)
	l.restart()
	l.Instance = remembered(l.Instance)
	l.until("Leave succeeds for an instance that is gone", l.leave)
	neighbour.wantSynced()
}

// wantSynced checks that a restarted controller finds nothing to repair.
func (l *Life) wantSynced() {
	l.w.t.Helper()
	l.restart()
	if !l.visible() {
		l.w.t.Fatal("the instance does not show")
	}
	if changes := l.w.mutations(func() { l.ok(l.sync()) }); len(changes) > 0 {
		l.w.t.Errorf("Sync of %s had nothing to add, and called %v", l.Machine.Name, changes)
	}
}

func checkConcurrentUse(t *testing.T, s Subject) {
	w := NewWorld(t, s)
	first := w.running("worker-a", s.Plain)
	names := []string{"worker-b", "worker-c", "worker-d"}
	var wg sync.WaitGroup
	for _, name := range names {
		l := w.Life(w.Machine(name, s.Plain))
		l.account = first.account
		wg.Go(func() {
			for _, step := range []func() *cloud.Error{l.resolve, l.launch} {
				if err := step(); err != nil {
					t.Errorf("%s: %s: %v", name, err.Class, err)
					return
				}
			}
			if found, err := l.observe(); !found || l.Instance.Name != name {
				t.Errorf("%s shows as %+v, %v", name, l.Instance, err)
			}
		})
	}
	wg.Wait()
	if got := len(w.Model.Instances(nil)); got != len(names)+1 {
		t.Errorf("the cloud launched %d instances, want %d", got, len(names)+1)
	}
}
