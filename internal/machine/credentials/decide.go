package credentials

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Finalizer keeps a Secret while a deletion needs it.
	Finalizer = "muster.dev/credentials"
	// Label is on each Secret with the Finalizer, because no list can select by a finalizer.
	Label = "muster.dev/credentials"
)

// An action is what a pass does to a Secret.
type action string

const (
	leave   action = "leave"
	protect action = "protect"
	// unprotectUnneeded removes the finalizer and the label from a Secret that no Machine needs.
	unprotectUnneeded action = "unprotect unneeded"
	// unprotectRotated removes them from a deleted Secret, so that it can be created again with new keys.
	unprotectRotated action = "unprotect rotated"
)

// facts are what a pass has gathered about a Secret that exists.
type facts struct {
	secret metav1.ObjectMeta
	needed bool
	// The rest are gathered only for a Secret that is needed and deleted.
	namespaceTerminating bool
	// justDeleted is true while the deletion of the Secret's Machines may still follow, as it does when
	// all are deleted from one file.
	justDeleted bool
	// endsInstance is true when a Machine that is being deleted uses the Secret, and the keys still work.
	endsInstance bool
}

// decide returns the action of the first case that applies.
func decide(f facts) action {
	finalized, labelled := slices.Contains(f.secret.Finalizers, Finalizer), metav1.HasLabel(f.secret, Label)
	deleted := f.secret.DeletionTimestamp != nil
	anyMark := finalized || labelled
	switch {
	case !f.needed && anyMark:
		return unprotectUnneeded
	case !f.needed:
		return leave
	case deleted && !finalized:
		// The API server adds no finalizer to a deleted object.
		return leave
	case deleted && !f.namespaceTerminating && !f.justDeleted && !f.endsInstance:
		// People and OpenShift's credentials operator rotate keys by deleting the Secret.
		return unprotectRotated
	case !finalized || !labelled:
		return protect
	}
	return leave
}

// marked returns a copy of a Secret's metadata with both the finalizer and the label, or with neither.
func marked(secret *metav1.PartialObjectMetadata, on bool) *metav1.PartialObjectMetadata {
	next := secret.DeepCopy()
	Unmark(&next.ObjectMeta)
	if on {
		next.Finalizers = append(next.Finalizers, Finalizer)
		metav1.SetMetaDataLabel(&next.ObjectMeta, Label, "")
	}
	return next
}

// Unmark removes the finalizer and the label from a Secret's metadata.
func Unmark(secret *metav1.ObjectMeta) {
	secret.Finalizers = slices.DeleteFunc(secret.Finalizers, func(f string) bool { return f == Finalizer })
	delete(secret.Labels, Label)
}
