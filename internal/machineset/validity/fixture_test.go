package validity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
)

// A world is the reconciler's cluster, cloud and clock.
type world struct {
	t          *testing.T
	reconciler *Reconciler

	sets    map[string]*machinev1.MachineSet
	secrets map[string]map[string][]byte
	// secretError fails every read of a Secret.
	secretError error
	writes      int

	// answer is what the cloud says of every template, and asked has the time of each question.
	answer []cloud.Check
	asked  []time.Time

	now   time.Time
	tasks []*task
}

type task struct {
	at  time.Time
	run func(context.Context)
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, now: time.Unix(1e9, 0), sets: map[string]*machinev1.MachineSet{}, answer: []cloud.Check{sound("subnet")},
		secrets: map[string]map[string][]byte{"boot": {mapi.UserDataKey: nil}, "keys": {"key": []byte("first")}},
	}
	w.restart()
	return w
}

func (w *world) restart() {
	providers := cloud.Providers{provider{w}}
	w.tasks = nil
	w.reconciler = &Reconciler{API: w, Scheduler: w,
		Checker: Checker{API: w, Providers: providers, Accounts: accounts.NewPool(providers, w)}}
	w.reconciler.Controller().Waker.Connect(w)
	for _, name := range slices.Sorted(maps.Keys(w.sets)) {
		w.Wake(loop.Key{Name: name})
	}
}

// add creates a set to which the set controller has given a status.
func (w *world) add(name, subnet string) {
	set := &machinev1.MachineSet{}
	set.Name, set.UID = name, types.UID(name)
	set.Spec.Template.Labels = map[string]string{machinev1.MachineClusterIDLabel: "cluster", mapi.SetLabel: name}
	set.Status.Conditions = []machinev1.Condition{conditions.True(conditions.Ready, conditions.ReplicasReady, "")}
	w.sets[name] = set
	w.setSubnet(name, subnet)
}

func (w *world) setSubnet(name, subnet string) {
	w.edit(name, func(set *machinev1.MachineSet) {
		set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{
			Raw: fmt.Appendf(nil, `{"kind":"Fake","subnet":%q}`, subnet)}
	})
}

func (w *world) edit(name string, change func(*machinev1.MachineSet)) {
	w.sets[name] = w.sets[name].DeepCopy()
	change(w.sets[name])
	w.Wake(loop.Key{Name: name})
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for {
		slices.SortStableFunc(w.tasks, func(a, b *task) int { return a.at.Compare(b.at) })
		if len(w.tasks) == 0 || w.tasks[0].at.After(end) {
			w.now = end
			return
		}
		next := w.tasks[0]
		w.tasks, w.now = w.tasks[1:], next.at
		next.run(w.t.Context())
	}
}

func (w *world) want(name string, status corev1.ConditionStatus, mentions ...string) {
	w.t.Helper()
	got := conditions.Get(w.sets[name].Status.Conditions, conditions.TemplateValid)
	lacks := func(text string) bool { return !strings.Contains(got.Message, text) }
	if got.Status != status || slices.ContainsFunc(mentions, lacks) {
		w.t.Fatalf("%s has %+v, want %q with %q", name, got, status, mentions)
	}
}

func (w *world) wantNoWrites(during func()) {
	w.t.Helper()
	before := w.writes
	during()
	if w.writes > before {
		w.t.Fatalf("there were %d writes", w.writes-before)
	}
}

func (w *world) Now() time.Time { return w.now }

func (w *world) After(d time.Duration, run func(context.Context)) func() {
	added := &task{w.now.Add(d), run}
	w.tasks = append(w.tasks, added)
	return func() { w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool { return t == added }) }
}

func (w *world) Hurry(key loop.Key) { w.Wake(key) }

func (w *world) Wake(key loop.Key) {
	w.After(0, func(ctx context.Context) {
		if _, err := w.reconciler.Reconcile(ctx, key); err != nil {
			w.t.Fatal(err)
		}
	})
}

func (w *world) MachineSet(_ context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	if set := w.sets[key.Name]; set != nil {
		return set, nil
	}
	return nil, apierrors.NewNotFound(machinev1.Resource("machinesets"), key.Name)
}

func (w *world) PatchMachineSetStatus(_ context.Context, _, to *machinev1.MachineSet) error {
	w.writes++
	w.edit(to.Name, func(set *machinev1.MachineSet) { set.Status = to.Status })
	return nil
}

func (*world) Event(runtime.Object, string, string, string) {}

func (*world) Platform(context.Context) (cloud.Platform, error) { return cloud.Platform{}, nil }

func (w *world) Secret(_ context.Context, ref cloud.SecretRef) (map[string][]byte, error) {
	if data, ok := w.secrets[ref.Name]; ok || w.secretError != nil {
		return data, w.secretError
	}
	return nil, apierrors.NewNotFound(corev1.Resource("secrets"), ref.Name)
}

type provider struct{ w *world }

func (provider) Traits() cloud.Traits { return cloud.Traits{Name: "fake", SpecKind: "Fake"} }

func (provider) Parse(cloud.Machine) (cloud.Spec, error) {
	return cloud.Spec{UserDataSecret: "boot", Credentials: cloud.SecretRef{Name: "keys"}}, nil
}

func (p provider) Connect(context.Context, cloud.Access) (cloud.Account, error) {
	return account{w: p.w}, nil
}

// An account panics at any call but CheckTemplate.
type account struct {
	cloud.Account
	cloud.Checker
	w *world
}

func (a account) CheckTemplate(context.Context, cloud.Machine) []cloud.Check {
	a.w.asked = append(a.w.asked, a.w.now)
	return a.w.answer
}

func sound(subject string) cloud.Check {
	return cloud.Check{Subject: subject, Verdict: cloud.Held.Because("it exists")}
}

func gone(subject string) cloud.Check {
	return cloud.Check{Subject: subject, Verdict: cloud.NotHeld.Because("it is gone")}
}

func unreadable(subject string) cloud.Check {
	return cloud.Check{Subject: subject, Verdict: cloud.NotChecked.Because("the role cannot read it")}
}

func unanswered(subject, why string) cloud.Check {
	return cloud.Check{Subject: subject, Verdict: cloud.NotChecked.Because("%s", why), Temporary: true}
}
