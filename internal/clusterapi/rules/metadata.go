package rules

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
)

// What Muster leaves on the objects of a pair.
const (
	// Finalizer keeps each side until the other has been dealt with. It is the original's.
	Finalizer = convert.SyncFinalizer
	// PairAnnotation names the namespace of the other side.
	PairAnnotation = "muster.dev/mirror"
	// HeldAnnotation says that the pause beside it is Muster's, and not a user's.
	HeldAnnotation = "muster.dev/held"
)

func annotated(o metav1.Object, key string) bool {
	_, ok := o.GetAnnotations()[key]
	return ok
}

func annotate(o metav1.Object, key, value string) {
	annotations := o.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	o.SetAnnotations(annotations)
}

func unannotate(o metav1.Object, keys ...string) {
	annotations := o.GetAnnotations()
	for _, key := range keys {
		delete(annotations, key)
	}
	o.SetAnnotations(annotations)
}

func deleted(o metav1.Object) bool { return o.GetDeletionTimestamp() != nil }

func has(o metav1.Object, finalizer string) bool {
	return slices.Contains(o.GetFinalizers(), finalizer)
}

// finalize adds finalizers, unless the object is deleted and can take none.
func finalize(o metav1.Object, finalizers ...string) {
	for _, f := range finalizers {
		if !has(o, f) && !deleted(o) {
			o.SetFinalizers(append(o.GetFinalizers(), f))
		}
	}
}

func unfinalize(o metav1.Object, drop func(string) bool) {
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), drop))
}

func isSyncs(finalizer string) bool { return finalizer == Finalizer }

func isClusterAPIs(finalizer string) bool {
	return strings.HasSuffix(finalizer, ".cluster.x-k8s.io") || finalizer == clusterv1.MachineSetFinalizer
}

// inClusterAPIsHands reports whether its controller has yet to finish with an object.
func inClusterAPIsHands(o metav1.Object) bool {
	return slices.ContainsFunc(o.GetFinalizers(), isClusterAPIs)
}

func paused(o metav1.Object) bool { return annotated(o, clusterv1.PausedAnnotation) }

// borrowed is the value of HeldAnnotation on what is paused for a hand-back that is not yet sealed.
const borrowed = "borrowed"

// mirrors reports whether an object is only a copy, so that no instance depends on it.
func mirrors(o metav1.Object) bool { return held(o) && o.GetAnnotations()[HeldAnnotation] != borrowed }

// held reports whether Muster has paused an object.
func held(o metav1.Object) bool { return paused(o) && annotated(o, HeldAnnotation) }

// A Bearing is all that other pairs' decisions take from a set or a Cluster. While it
// stays the same, they need no pass.
type Bearing struct {
	uid                   types.UID
	generation            int64
	deleted, paired, held bool
	pair                  string
}

// BearingOf returns an object's bearing.
func BearingOf(o metav1.Object) Bearing {
	return Bearing{o.GetUID(), o.GetGeneration(), deleted(o), paired(o), held(o), o.GetAnnotations()[PairAnnotation]}
}
