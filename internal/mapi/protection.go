package mapi

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DoNotDisruptAnnotation on a Machine, its Node or a pod there keeps planned work from the Machine. Its value is
	// any text, and may start with an end: see [ProtectionValue].
	DoNotDisruptAnnotation = "muster.dev/do-not-disrupt"
	// KarpenterDoNotDisruptAnnotation counts as DoNotDisruptAnnotation, unless its value is "false".
	KarpenterDoNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

// A Protection is an annotation that asks Muster to leave a Machine alone.
type Protection struct {
	// On names the annotated object, as in "pod ml/train-0".
	On         string
	Annotation string
	Reason     string
	// Until is zero for a protection without an end.
	Until time.Time
}

const untilPrefix = "until "

// ProtectionValue returns a value for DoNotDisruptAnnotation. The end is part of the value, so that whoever
// overwrites the annotation does not inherit it.
func ProtectionValue(reason string, until time.Time) string {
	if until.IsZero() {
		return reason
	}
	return strings.TrimSuffix(untilPrefix+until.UTC().Format(time.RFC3339)+": "+reason, ": ")
}

// ProtectionOf returns the protection that an object's annotations give at a time, or nil. on names the object.
func ProtectionOf(object metav1.Object, on string, now time.Time) *Protection {
	annotations := object.GetAnnotations()
	if value, found := annotations[KarpenterDoNotDisruptAnnotation]; found && value != "false" {
		return &Protection{On: on, Annotation: KarpenterDoNotDisruptAnnotation}
	}
	value, found := annotations[DoNotDisruptAnnotation]
	if !found {
		return nil
	}
	p := &Protection{On: on, Annotation: DoNotDisruptAnnotation, Reason: value}
	if rest, found := strings.CutPrefix(value, untilPrefix); found {
		end, reason, _ := strings.Cut(rest, ": ")
		if until, err := time.Parse(time.RFC3339, end); err == nil {
			if !until.After(now) {
				return nil
			}
			p.Until, p.Reason = until, reason
		}
	}
	return p
}

// PodProtection returns the protection that a pod gives its Machine, or nil. A pod that has finished gives none.
func PodProtection(pod *corev1.Pod, now time.Time) *Protection {
	if phase := pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed ||
		pod.DeletionTimestamp != nil {
		return nil
	}
	return ProtectionOf(pod, "pod "+pod.Namespace+"/"+pod.Name, now)
}

// maxReasonShown limits the reason in a message, so that it leaves room for the rest.
const maxReasonShown = 200

// String words the protection for a message about its Machine.
func (p Protection) String() string {
	text := p.On + " has " + p.Annotation
	if !p.Until.IsZero() {
		text += " until " + p.Until.UTC().Format(time.RFC3339)
	}
	if p.Reason != "" && p.Reason != "true" {
		text += fmt.Sprintf(" (%.*s)", maxReasonShown, p.Reason)
	}
	return text
}
