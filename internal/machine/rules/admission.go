package rules

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// AwaitsLaunch reports whether Muster may still launch from the Machine's current spec: the Machine has no instance,
// and nobody has a request in flight for one. The controller applies the admission rules to such a Machine.
func (s Parsed) AwaitsLaunch() bool {
	if !s.Authority.Ours() || s.Machine.DeletionTimestamp != nil || s.failed() {
		return false
	}
	if s.Record.Stage == launchrecord.None {
		// A record that cannot be read leaves this stage too, and may hide a launch.
		return s.unmanageable == nil || !hasRecord(s.Machine)
	}
	return s.Record.Stage == launchrecord.Closed
}

func hasRecord(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, launchrecord.Annotation)
}

// WithInvalidSpec returns a copy for a Machine whose spec the admission rules refuse. That Machine then fails like any
// other whose spec cannot be launched.
func (s Parsed) WithInvalidSpec(why *cloud.Error) Parsed {
	s.invalid = why
	return s
}
