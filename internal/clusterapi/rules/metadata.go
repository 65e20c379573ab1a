package rules

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
)

// The marks that Muster leaves on the objects of a pair.
const (
	// Finalizer keeps each side until its deletion has reached the other. The original uses the same finalizer.
	Finalizer = convert.SyncFinalizer
	// PairAnnotation names the namespace of the other side.
	PairAnnotation = "muster.dev/mirror"
	// unpairedAnnotation replaces PairAnnotation on a Cluster API object that outlives its pair: see
	// removeRestoredFinalizers.
	unpairedAnnotation = "muster.dev/unpaired"
	// PausedByMusterAnnotation says that an object's paused annotation is Muster's, and not a user's. Its value
	// is pausedForHandBack, or a resourceVersion of the Machine API object: see recordVersionOnParts.
	PausedByMusterAnnotation = "muster.dev/held"
)

// pausedForHandBack is the value of PausedByMusterAnnotation from the pause that begins a hand-over to the
// Machine API until that hand-over finishes. Until then the instance still belongs to the paused object.
const pausedForHandBack = "borrowed"

// paired reports whether an object has the sync finalizer.
func paired(o metav1.Object) bool { return hasFinalizer(o, Finalizer) }

func paused(o metav1.Object) bool { return annotated(o, clusterv1.PausedAnnotation) }

func pausedByMuster(o metav1.Object) bool { return paused(o) && annotated(o, PausedByMusterAnnotation) }

// isMirror reports whether a Cluster API object is only a copy, so that no instance depends on it.
func isMirror(o metav1.Object) bool {
	return pausedByMuster(o) && o.GetAnnotations()[PausedByMusterAnnotation] != pausedForHandBack
}

// markedForAnotherNamespace reports whether a Cluster API object is paired by another Muster.
func (p *pass) markedForAnotherNamespace(o metav1.Object) bool {
	return annotated(o, PairAnnotation) && !p.Marked(o)
}

func (p *pass) markTwin(o Object) {
	annotate(o, PairAnnotation, p.MachineNamespace)
	unannotate(o, unpairedAnnotation)
	addFinalizer(o, Finalizer)
}

func (p *pass) markObject(o Object) {
	annotate(o, PairAnnotation, p.Namespace)
	unannotate(o, authority.NewMirrorAnnotation)
	addFinalizer(o, Finalizer)
}

func (p *pass) markPaused(o Object) {
	if !paused(o) {
		annotate(o, clusterv1.PausedAnnotation, "")
	}
	if !annotated(o, PausedByMusterAnnotation) {
		annotate(o, PausedByMusterAnnotation, p.object.GetResourceVersion())
	}
}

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

func hasFinalizer(o metav1.Object, finalizer string) bool {
	return slices.Contains(o.GetFinalizers(), finalizer)
}

// addFinalizer skips a deleted object, because the API server refuses to add a finalizer to one.
func addFinalizer(o metav1.Object, finalizer string) {
	if !hasFinalizer(o, finalizer) && !deleted(o) {
		o.SetFinalizers(append(o.GetFinalizers(), finalizer))
	}
}

func removeFinalizers(o metav1.Object, matches func(string) bool) {
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), matches))
}

func isSyncFinalizer(finalizer string) bool { return finalizer == Finalizer }

func isClusterAPIFinalizer(finalizer string) bool {
	return strings.HasSuffix(finalizer, ".cluster.x-k8s.io") || finalizer == clusterv1.MachineSetFinalizer
}

// hasClusterAPIFinalizer reports whether a controller of Cluster API has yet to finish with an object.
func hasClusterAPIFinalizer(o metav1.Object) bool {
	return slices.ContainsFunc(o.GetFinalizers(), isClusterAPIFinalizer)
}
