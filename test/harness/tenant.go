package harness

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/deploy"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// A Tenant is one test's share of a sandbox: a namespace, an account on each cloud
// and a cluster ID. Only Nodes and certificate requests are common to all tenants. Its methods
// fail the test on an error, so only the test's own goroutine may call them.
type Tenant struct {
	*Sandbox
	// Namespace, Account and ClusterID are all different from other tenants'.
	Namespace, Account, ClusterID string

	t       testing.TB
	musters []*Muster
}

// Tenant returns a new tenant, with Secrets for every cloud and the shipped Role.
// When the test ends, its controllers, instances, Nodes and certificate requests go.
func (s *Sandbox) Tenant(t testing.TB) *Tenant {
	t.Helper()
	return s.NamedTenant(t, fmt.Sprintf("tenant%d", s.tenants.Add(1)))
}

// NamedTenant is Tenant with a name of the test's choosing, by which ResumeTenant finds it.
func (s *Sandbox) NamedTenant(t testing.TB, name string) *Tenant {
	t.Helper()
	tn := s.tenant(t, name)
	tn.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	// Pods are refused until this exists.
	must(t, client.IgnoreAlreadyExists(s.Client.Create(t.Context(),
		&corev1.ServiceAccount{ObjectMeta: tn.meta("default")})))
	credentials, err := s.Cloud.Credentials(t.Context(), name)
	must(t, err)
	for _, secret := range manifest.Secrets(name, credentials) {
		tn.Create(secret)
	}
	tn.applyRole()
	return tn
}

// ResumeTenant returns a tenant that an earlier run left in the sandbox's directory. It
// brings the Role up to date, as an upgrade of the chart does.
func (s *Sandbox) ResumeTenant(t testing.TB, name string) *Tenant {
	t.Helper()
	tn := s.tenant(t, name)
	tn.applyRole()
	return tn
}

func (s *Sandbox) tenant(t testing.TB, name string) *Tenant {
	tn := &Tenant{Sandbox: s, Namespace: name, Account: name, ClusterID: name, t: t}
	t.Cleanup(tn.cleanUp)
	return tn
}

func (tn *Tenant) applyRole() {
	tn.t.Helper()
	shipped, err := manifest.Decode(deploy.RBAC())
	must(tn.t, err)
	for _, object := range shipped {
		grants := object.GetKind() == "Role" || object.GetKind() == "RoleBinding"
		if grants && object.GetNamespace() == manifest.Namespace {
			object.SetNamespace(tn.Namespace)
			must(tn.t, tn.Client.Apply(tn.t.Context(), client.ApplyConfigurationFromUnstructured(object),
				client.FieldOwner("harness"), client.ForceOwnership))
		}
	}
}

// Example returns the tenant that a sandbox starts with: its namespace holds the
// example, and the sandbox's own Muster watches it.
func (s *Sandbox) Example(t testing.TB) *Tenant {
	tn := &Tenant{Sandbox: s, Namespace: manifest.Namespace, Account: cloudsim.DefaultAccount,
		ClusterID: manifest.ClusterID, t: t}
	t.Cleanup(tn.report)
	return tn
}

func (tn *Tenant) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: tn.Namespace, Name: name}
}

// cleanUp keeps a finished test from loading the sandbox. The namespace stays,
// because nothing is left to remove its Machines' finalizers.
func (tn *Tenant) cleanUp() {
	tn.report()
	tn.KillMusters()
	if !tn.Running() {
		return
	}
	ctx := context.Background() // The test's own has ended.
	instances, err := tn.Cloud.Instances(ctx, tn.scope())
	for _, i := range instances {
		err = errors.Join(err, tn.Cloud.Act(ctx, control.Terminate, i.ID),
			client.IgnoreNotFound(tn.Client.Delete(ctx, Node(i.NodeName))))
	}
	if err := errors.Join(err, tn.deleteRequests(ctx, instances), tn.Cloud.Clear(ctx, tn.scope())); err != nil {
		tn.t.Errorf("clean up %s: %v", tn.Namespace, err)
	}
}

// Create creates objects.
func (tn *Tenant) Create(objects ...client.Object) {
	tn.t.Helper()
	for _, object := range objects {
		must(tn.t, tn.Client.Create(tn.t.Context(), object))
	}
}

// Delete asks for objects to be deleted, and does not wait.
func (tn *Tenant) Delete(objects ...client.Object) {
	tn.t.Helper()
	for _, object := range objects {
		must(tn.t, tn.Client.Delete(tn.t.Context(), object))
	}
}

// Get brings an object up to date.
func (tn *Tenant) Get(object client.Object) {
	tn.t.Helper()
	must(tn.t, tn.read(object))
}

func (tn *Tenant) read(object client.Object) error {
	// Decoding over an old copy would keep the fields that have since been removed.
	fresh := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	fresh.GetObjectKind().SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	if err := tn.Client.Get(tn.t.Context(), client.ObjectKeyFromObject(object), fresh); err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(fresh).Elem())
	return nil
}

// Update reads an object, calls edit and writes the object, until there is no conflict.
func (tn *Tenant) Update(object client.Object, edit func()) {
	tn.t.Helper()
	must(tn.t, tn.write(object, edit, func() error { return tn.Client.Update(tn.t.Context(), object) }))
}

// UpdateStatus is Update for an object's status.
func (tn *Tenant) UpdateStatus(object client.Object, edit func()) {
	tn.t.Helper()
	must(tn.t, tn.write(object, edit, func() error { return tn.Client.Status().Update(tn.t.Context(), object) }))
}

func (tn *Tenant) write(object client.Object, edit func(), send func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: pollInterval / 5, Jitter: 1}, func() error {
		if err := tn.read(object); err != nil {
			return err
		}
		edit()
		return send()
	})
}

// Machines returns the tenant's Machines, by name.
func (tn *Tenant) Machines() []machinev1.Machine {
	tn.t.Helper()
	var list machinev1.MachineList
	must(tn.t, tn.Client.List(tn.t.Context(), &list, client.InNamespace(tn.Namespace)))
	return list.Items
}

// Kubectl runs the real kubectl in the tenant's namespace.
func (tn *Tenant) Kubectl(args ...string) string {
	tn.t.Helper()
	return tn.Sandbox.Kubectl(tn.t, append([]string{"--namespace", tn.Namespace}, args...)...)
}

// OC runs the real oc in the tenant's namespace.
func (tn *Tenant) OC(args ...string) string {
	tn.t.Helper()
	return tn.Sandbox.OC(tn.t, append([]string{"--namespace", tn.Namespace}, args...)...)
}
