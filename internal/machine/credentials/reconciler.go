// Package credentials keeps the Secrets that Machines need until their instances have
// ended. Kubernetes deletes the objects of a namespace, or of a file, all at once, so
// without a finalizer the credentials would go before the instances.
//
// Start with decide.go. needs.go says which Secrets a Machine needs.
package credentials

import (
	"context"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

// API is all that the reconciler asks of Kubernetes.
type API interface {
	Machine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error)
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	FreshMachines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	SecretMetadata(ctx context.Context, key types.NamespacedName) (*metav1.PartialObjectMetadata, error)
	PatchSecretMetadata(ctx context.Context, from, to *metav1.PartialObjectMetadata) error
	CheckSecretsListable(ctx context.Context, namespace, label string) error
	NamespaceTerminating(ctx context.Context, name string) (bool, error)
	Platform(ctx context.Context) (cloud.Platform, error)
	Event(object runtime.Object, eventType, reason, message string)
}

// Unprotected is the reason of the warning on a Secret that Muster lacks the permissions to protect.
const Unprotected = "CredentialsUnprotected"

// secretPoll is the time between looks for a needed Secret that does not exist. The Secret will be
// created without the label, so no watch reports its arrival.
const secretPoll = 3 * time.Second

// deletionGrace lets the garbage collector reach the Machines of a set that was deleted
// together with their Secret.
const deletionGrace = 10 * time.Second

// Reconciler puts the Finalizer on each Secret that a Machine needs. It must make one pass
// at a time.
type Reconciler struct {
	API       API
	Providers cloud.Providers
	Now       func() time.Time

	// lastUser has, for each Secret, the last Machine found to need it. Checking that Machine first
	// usually saves a search.
	lastUser map[types.NamespacedName]types.NamespacedName
}

// Reconcile makes one pass over a Secret.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	platform, err := r.API.Platform(ctx)
	if err != nil {
		return 0, err
	}
	uses := func(m *machinev1.Machine) bool {
		return mayCallCloud(m) && slices.Contains(secretNames(m, r.Providers, platform), key.Name)
	}
	needed, err := r.findUser(ctx, key, uses)
	if err != nil {
		return 0, err
	}
	secret, err := r.API.SecretMetadata(ctx, key)
	if err == nil {
		err = r.update(ctx, secret, needed, uses)
	}
	switch {
	case apierrors.IsNotFound(err) && !needed:
		return 0, nil
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return secretPoll, nil
	case err == nil && needed && secret.DeletionTimestamp != nil:
		// The Secret that replaces this one will also lack the label.
		return secretPoll, nil
	}
	return 0, err
}

// update adds or removes the Secret's finalizer, as decide says.
func (r *Reconciler) update(
	ctx context.Context, secret *metav1.PartialObjectMetadata, needed bool, uses func(*machinev1.Machine) bool,
) (err error) {
	f := facts{secret: secret.ObjectMeta, needed: needed}
	if needed && secret.DeletionTimestamp != nil {
		if f.namespaceTerminating, err = r.API.NamespaceTerminating(ctx, secret.Namespace); err != nil {
			return err
		}
		machines, err := r.API.Machines(ctx, secret.Namespace, labels.Everything())
		if err != nil {
			return err
		}
		f.justDeleted = r.Now().Before(secret.DeletionTimestamp.Add(deletionGrace))
		f.endsInstance = slices.ContainsFunc(machines, func(m *machinev1.Machine) bool {
			return endsInstance(m) && uses(m)
		})
	}
	switch decide(f) {
	case protect:
		return r.protect(ctx, secret)
	case unprotectUnneeded:
		// The cache may not have a new Machine yet. Its arrival there brings the next pass.
		machines, err := r.API.FreshMachines(ctx, secret.Namespace, labels.Everything())
		if err != nil || slices.ContainsFunc(machines, uses) {
			return err
		}
		return r.API.PatchSecretMetadata(ctx, secret, marked(secret, false))
	case unprotectRotated:
		return r.API.PatchSecretMetadata(ctx, secret, marked(secret, false))
	case leave:
	}
	return nil
}

// protect adds the finalizer only if Muster has the permissions needed to remove it again.
func (r *Reconciler) protect(ctx context.Context, secret *metav1.PartialObjectMetadata) error {
	_, err := r.API.NamespaceTerminating(ctx, secret.Namespace)
	if err == nil {
		err = r.API.CheckSecretsListable(ctx, secret.Namespace, Label)
	}
	if err == nil {
		err = r.API.PatchSecretMetadata(ctx, secret, marked(secret, true))
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf(
			"deleting namespace %s would remove Secret %s and leave its instances running; apply the chart's Role: %w",
			secret.Namespace, secret.Name, err)
		r.API.Event(secret, corev1.EventTypeWarning, Unprotected, err.Error())
	}
	return err
}

// findUser looks for a cached Machine that needs the Secret, and remembers that Machine in lastUser.
func (r *Reconciler) findUser(
	ctx context.Context, key types.NamespacedName, uses func(*machinev1.Machine) bool,
) (found bool, _ error) {
	if last, ok := r.lastUser[key]; ok {
		if m, err := r.API.Machine(ctx, last); err == nil && uses(m) {
			return true, nil
		}
		delete(r.lastUser, key)
	}
	machines, err := r.API.Machines(ctx, key.Namespace, labels.Everything())
	n := slices.IndexFunc(machines, uses)
	if err != nil || n < 0 {
		return false, err
	}
	if r.lastUser == nil {
		r.lastUser = map[types.NamespacedName]types.NamespacedName{}
	}
	r.lastUser[key] = types.NamespacedName{Namespace: key.Namespace, Name: machines[n].Name}
	return true, nil
}
