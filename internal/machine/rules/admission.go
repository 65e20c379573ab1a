package rules

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// AwaitsLaunch reports whether Muster may launch from the Machine's spec as it now reads:
// it has no instance, and nobody has a request in flight for one.
func (s Subject) AwaitsLaunch() bool {
	return s.Authority.Ours() && s.Machine.DeletionTimestamp == nil && s.phase() != machinev1.PhaseFailed &&
		(s.Intent.Stage == launchrecord.None && (s.obstacle == nil || !hasRecord(s.Machine)) ||
			s.Intent.Stage == launchrecord.Closed)
}

func hasRecord(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, launchrecord.Annotation)
}

// Refused returns the Subject of a Machine whose spec the admission rules refuse. It
// fails like any other Machine whose spec cannot be launched.
func (s Subject) Refused(why *cloud.Error) Subject {
	s.invalid = why
	return s
}
