// Package authority decides whether Muster may act on a Machine or MachineSet,
// which is the one guard that every controller asks, and how authority changes hands.
package authority

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
)

// The values of authoritativeAPI.
const (
	MachineAPI = machinev1.MachineAuthorityMachineAPI
	ClusterAPI = machinev1.MachineAuthorityClusterAPI
	Migrating  = machinev1.MachineAuthorityMigrating
)

// A Verdict says who has authority over one object.
type Verdict struct {
	// API is the value that status.authoritativeAPI must hold. It is empty only
	// under a schema without the field, because the others default the spec.
	API machinev1.MachineAuthority
}

// NewMirrorAnnotation is on a new mirror of a Cluster API Machine until the two are paired.
const NewMirrorAnnotation = "muster.dev/new-mirror"

// OfMachine returns the verdict for a Machine.
func OfMachine(m *machinev1.Machine) Verdict {
	if _, ok := m.Annotations[NewMirrorAnnotation]; ok {
		// Its twin is running, so an edit that outruns the first status is a request like any other.
		return of(ClusterAPI, m.Status.AuthoritativeAPI)
	}
	return of(m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI)
}

// OfSet returns the verdict for a MachineSet.
func OfSet(s *machinev1.MachineSet) Verdict {
	return of(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI)
}

// Status is what controllers obey. Creation cannot set it, so while it is empty
// the spec speaks for it.
func of(spec, status machinev1.MachineAuthority) Verdict {
	if status != "" {
		return Verdict{status}
	}
	//plant:spec-authority
	return Verdict{spec}
}

// Ours reports whether Machine API has authority. A value that this release does
// not know pauses, like any other.
func (v Verdict) Ours() bool {
	return v.API == "" || v.API == machinev1.MachineAuthorityMachineAPI
}

// Record writes the verdict into a status. Paused=True promises the other side
// that Muster has let go, so the caller records it only once that is true.
//
// Ready is written only as the pause begins or changes. From then on it is the
// mirror's, which copies the twin's.
func (v Verdict) Record(api *machinev1.MachineAuthority, list *[]machinev1.Condition, now time.Time) {
	if v.API == "" {
		return
	}
	*api = v.API
	message := fmt.Sprintf("status.authoritativeAPI is %s", v.API)
	if v.Ours() {
		conditions.Set(list, conditions.NotYet(conditions.Paused, "AuthoritativeAPIMachineAPI", message), now)
		return
	}
	changed := conditions.Set(list, conditions.True(conditions.Paused, "AuthoritativeAPINotMachineAPI", message), now)
	if changed || conditions.Get(*list, conditions.Ready).Type == "" {
		conditions.Set(list, conditions.Unknown(conditions.Ready, conditions.NotAuthoritative,
			message+", so Muster does not act on it"), now)
	}
}
