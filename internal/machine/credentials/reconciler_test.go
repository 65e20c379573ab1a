package credentials

import (
	"context"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/conditions"
)

const home = "home"

// provider's specs all name the Secret "of-spec".
type provider struct{ cloud.Provider }

func (provider) Traits() cloud.Traits { return cloud.Traits{Name: "test", SpecKind: "Test"} }

func (provider) Parse(m cloud.Machine) (cloud.Spec, error) {
	return cloud.Spec{Credentials: cloud.SecretRef{Namespace: m.Namespace, Name: "of-spec"}}, nil
}

// launched returns a Machine whose launch record names the Secret "of-record".
func launched(edits ...func(*machinev1.Machine)) *machinev1.Machine {
	record := launchrecord.Record{
		Machine: launchrecord.Identity{Namespace: home, Name: "a", UID: "uid"}, Stage: launchrecord.Born,
		Account: cloud.AccountKey{Provider: "test", Credentials: cloud.SecretRef{Namespace: home, Name: "of-record"}},
	}
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: home, Name: "a", UID: "uid", Finalizers: []string{machinev1.MachineFinalizer},
		Annotations: map[string]string{launchrecord.Annotation: record.Encode()},
	}}
	m.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"kind": "Test"}`)}
	for _, edit := range edits {
		edit(m)
	}
	return m
}

func deleted(m *machinev1.Machine)  { m.DeletionTimestamp = new(metav1.Now()) }
func letGo(m *machinev1.Machine)    { m.Finalizers = []string{"example.com/theirs"} }
func garbled(m *machinev1.Machine)  { m.Annotations[launchrecord.Annotation] = "{" }
func handOver(m *machinev1.Machine) { m.Status.AuthoritativeAPI = machinev1.MachineAuthorityMigrating }

func lockedOut(m *machinev1.Machine) {
	m.Status.Conditions = []machinev1.Condition{conditions.Unknown(conditions.Ready, conditions.CloudUnreadable, "")}
}

func paused(status corev1.ConditionStatus) func(*machinev1.Machine) {
	return func(m *machinev1.Machine) {
		m.Status.Conditions = []machinev1.Condition{{Type: conditions.Paused, Status: status}}
	}
}

// cluster has one Secret, and at most one Machine.
type cluster struct {
	API
	cached, stored []*machinev1.Machine
	secret         *metav1.PartialObjectMetadata
	terminating    bool
	writes         int
}

func (*cluster) Platform(context.Context) (cloud.Platform, error)           { return cloud.Platform{}, nil }
func (*cluster) CheckSecretsListable(context.Context, string, string) error { return nil }

func (c *cluster) NamespaceTerminating(context.Context, string) (bool, error) {
	return c.terminating, nil
}

func (c *cluster) Machine(_ context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	if len(c.cached) == 0 {
		return nil, apierrors.NewNotFound(machinev1.Resource("machines"), key.Name)
	}
	return c.cached[0], nil
}

func (c *cluster) Machines(context.Context, string, labels.Selector) ([]*machinev1.Machine, error) {
	return c.cached, nil
}

func (c *cluster) FreshMachines(context.Context, string, labels.Selector) ([]*machinev1.Machine, error) {
	return c.stored, nil
}

func (c *cluster) SecretMetadata(context.Context, types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	return c.secret, nil
}

func (c *cluster) PatchSecretMetadata(_ context.Context, _, to *metav1.PartialObjectMetadata) error {
	c.secret = to
	c.writes++
	return nil
}

func TestWhichSecretsAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		machine *machinev1.Machine
		secret  string
		// The Secret has been deleted, perhaps with its namespace. The cache lacks the Machine.
		deleted, terminating, stale bool
		// The deletion was a moment ago.
		lately bool
		want   bool
	}{
		"the record's":                       {machine: launched(), secret: "of-record", want: true},
		"the spec's":                         {machine: launched(), secret: "of-spec", want: true},
		"another":                            {machine: launched(), secret: "another"},
		"beside an unreadable record":        {machine: launched(garbled), secret: "of-spec", want: true},
		"of a Machine the cache lacks":       {machine: launched(), secret: "of-spec", stale: true, want: true},
		"during a hand-over":                 {machine: launched(handOver, paused(corev1.ConditionFalse)), secret: "of-spec", want: true},
		"after a hand-over":                  {machine: launched(handOver, paused(corev1.ConditionTrue)), secret: "of-spec"},
		"deleted alone":                      {machine: launched(), secret: "of-record", deleted: true},
		"deleted a moment ago":               {machine: launched(), secret: "of-record", deleted: true, lately: true, want: true},
		"deleted with its Machine":           {machine: launched(deleted), secret: "of-record", deleted: true, want: true},
		"deleted because it is rejected":     {machine: launched(deleted, lockedOut), secret: "of-record", deleted: true},
		"deleted with its namespace":         {machine: launched(deleted), secret: "of-record", deleted: true, terminating: true, want: true},
		"once only others' finalizers exist": {machine: launched(deleted, letGo), secret: "of-record", deleted: true, terminating: true},
	} {
		t.Run(name, func(t *testing.T) {
			secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: c.secret}}
			if c.lately {
				secret.DeletionTimestamp = new(metav1.Now())
			} else if c.deleted {
				secret.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-deletionGrace)))
			}
			api := &cluster{
				stored:      []*machinev1.Machine{c.machine},
				secret:      marked(secret, true),
				terminating: c.terminating,
			}
			if !c.stale {
				api.cached = api.stored
			}
			r := &Reconciler{API: api, Providers: cloud.Providers{provider{}}, Now: time.Now}
			for range 2 {
				if _, err := r.Reconcile(
					t.Context(),
					types.NamespacedName{Namespace: home, Name: c.secret},
				); err != nil {
					t.Fatal(err)
				}
			}
			wantWrites := 1
			if c.want {
				wantWrites = 0
			}
			if kept := slices.Contains(api.secret.Finalizers, Finalizer); kept != c.want || api.writes != wantWrites {
				t.Errorf("kept is %v after %d writes, want %v after %d", kept, api.writes, c.want, wantWrites)
			}
		})
	}
}

func TestOnlyWritesThatCanChangeANeedBringAPass(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*machinev1.Machine)
		same bool
	}{
		"phase":     {func(m *machinev1.Machine) { m.Status.Phase = new("Running") }, true},
		"spec":      {func(m *machinev1.Machine) { m.Generation++ }, false},
		"record":    {garbled, false},
		"authority": {handOver, false},
		"finalizer": {letGo, false},
	} {
		if got := sameNeeds(launched(deleted), launched(deleted, c.edit)); got != c.same {
			t.Errorf("after a change of %s, sameNeeds is %v", name, got)
		}
	}
}
