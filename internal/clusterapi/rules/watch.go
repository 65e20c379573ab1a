package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi/conditions"
)

// Involved reports whether a Machine or MachineSet needs a pass even with mirroring off.
func Involved(o Object) bool {
	f := authorityFieldsOf(o)
	hasConditions := f.condition(conditions.Synchronized).Type != "" || f.condition(conditions.HandedOver).Type != ""
	return f.involvesClusterAPI() || paired(o) || hasConditions
}

// WatchedFields is the fields of a set or a Cluster that other pairs' decisions depend on. When they
// change, those pairs need a pass.
type WatchedFields struct {
	uid                             types.UID
	generation                      int64
	deleted, paired, pausedByMuster bool
	pairedNamespace                 string
}

// WatchedFieldsOf returns those fields of an object, for comparison with ==.
func WatchedFieldsOf(o metav1.Object) WatchedFields {
	return WatchedFields{
		uid: o.GetUID(), generation: o.GetGeneration(),
		deleted: deleted(o), paired: paired(o), pausedByMuster: pausedByMuster(o),
		pairedNamespace: o.GetAnnotations()[PairAnnotation],
	}
}
