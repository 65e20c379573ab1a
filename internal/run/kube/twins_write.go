package kube

import (
	"context"
	"encoding/json"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
)

// This file serves mirroring: it writes to both APIs.

// NamespaceOrCRDDeleted reports whether a Machine's namespace or CRD is being deleted. It makes a dry run of the
// Machine's creation, which the API server refuses in both cases, so Muster needs no permission to read
// namespaces or CRDs. Some of the API server's refusals differ only in their text.
func (t *Twins) NamespaceOrCRDDeleted(ctx context.Context, machine clusterapirules.Object) (bool, error) {
	again, err := sendable(machine)
	if err != nil {
		return false, err
	}
	again.SetResourceVersion("")
	err = t.cached.Create(ctx, again, client.DryRunAll)
	switch {
	case err == nil, apierrors.IsInvalid(err), apierrors.IsAlreadyExists(err):
		return false, nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause),
		strings.Contains(err.Error(), "definition is terminating"):
		return true, nil
	case strings.Contains(err.Error(), "cannot create resource"):
		// This says nothing either way. Authorisation comes before both checks, and Muster's Role is
		// deleted with its namespace.
	case apierrors.IsForbidden(err), apierrors.IsBadRequest(err), strings.Contains(err.Error(), "webhook"):
		// The API server gives these answers only after both checks have passed.
		return false, nil
	}
	return false, err
}

// Write conflicts unless the object that it changes or deletes is still the version that was read.
func (t *Twins) Write(ctx context.Context, w clusterapirules.Write) error {
	if set, ok := w.From.(*machinev1.MachineSet); ok && w.Verb == clusterapirules.PatchStatus {
		return t.PatchMachineSetStatus(ctx, set, w.To.(*machinev1.MachineSet))
	}
	target, err := sendable(w.Target())
	if err != nil {
		return err
	}
	switch w.Verb {
	case clusterapirules.Create:
		if _, ok := w.Target().(*convert.Infra); ok {
			// An older provider's CRD may prune a field. The object would then differ, and be replaced without end.
			return t.cached.Create(ctx, target, client.FieldValidation(metav1.FieldValidationStrict))
		}
		return t.cached.Create(ctx, target)
	case clusterapirules.Delete:
		return t.cached.Delete(ctx, target,
			client.Preconditions{UID: new(w.From.GetUID()), ResourceVersion: new(w.From.GetResourceVersion())})
	}
	p, err := diff(w.From, w.To)
	switch {
	case err != nil:
		return err
	case w.Verb == clusterapirules.PatchStatus:
		return t.cached.Status().Patch(ctx, target, p)
	}
	return t.cached.Patch(ctx, target, p)
}

// sendable returns a copy to send and to receive the reply in. Cluster API's kinds are not in the
// client's scheme, so their copies are unstructured.
func sendable(obj clusterapirules.Object) (client.Object, error) {
	kind := obj.GetObjectKind().GroupVersionKind()
	switch obj.(type) {
	case *clusterv1.Machine:
		kind = twinKind
	case *clusterv1.MachineSet:
		kind = twinSetKind
	case *convert.Infra:
	default:
		return obj.DeepCopyObject().(client.Object), nil
	}
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &u.Object); err != nil {
		return nil, err
	}
	u.SetGroupVersionKind(kind)
	return u, nil
}
