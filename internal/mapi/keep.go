package mapi

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The annotations of a policy's keepFailed. They count only on a Machine that a set controls, because nothing else
// would remove them.
const (
	// KeepForAnnotation gives a Machine that has yet to join one of its policy's places. Whoever would delete the
	// Machine for not joining keeps it instead, for the duration in the value. Only the set hands out places, so
	// its health checks cannot exceed the policy's limit.
	KeepForAnnotation = "muster.dev/keep-for"
	// KeptUntilAnnotation is on a Machine that is kept for inspection. Its value is the time when the set deletes it.
	KeptUntilAnnotation = "muster.dev/kept-until"
)

// IsKept reports whether the Machine is kept for inspection, and so fills none of its set's replicas.
func IsKept(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, KeptUntilAnnotation) && SetName(m) != ""
}

// KeptUntil returns the end of a kept Machine's inspection, or zero if the annotation holds no time.
func KeptUntil(m *machinev1.Machine) time.Time {
	until, _ := time.Parse(time.RFC3339, m.Annotations[KeptUntilAnnotation])
	return until
}

// Keep marks a Machine as kept until a time.
func Keep(m *machinev1.Machine, until time.Time) {
	delete(m.Annotations, KeepForAnnotation)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, KeptUntilAnnotation, until.UTC().Format(time.RFC3339))
}

// DescribeKept words a kept Machine's state, for a message about that Machine.
func DescribeKept(m *machinev1.Machine) string {
	return "it did not join in time, and is kept for inspection until " + m.Annotations[KeptUntilAnnotation]
}
