// Package authority says whether Muster may act on a Machine or MachineSet, or whether Cluster
// API is in charge of it. Every controller asks OfMachine or OfSet before it acts. How authority
// moves from one API to the other is in package clusterapi/handover.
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
	// API is the value that status.authoritativeAPI must have. It is empty only under
	// a CRD without that field, because a CRD with it gives spec.authoritativeAPI a default.
	API machinev1.MachineAuthority
}

// NewMirrorAnnotation is on a new mirror of a Cluster API Machine until the two are paired.
const NewMirrorAnnotation = "muster.dev/new-mirror"

// OfMachine returns the verdict for a Machine.
func OfMachine(m *machinev1.Machine) Verdict {
	if _, ok := m.Annotations[NewMirrorAnnotation]; ok {
		// A new mirror's twin is running. If the spec is edited before the first status is written, that
		// edit must start a hand-over like any other, and must not give Muster authority at once.
		return of(ClusterAPI, m.Status.AuthoritativeAPI)
	}
	return of(m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI)
}

// OfSet returns the verdict for a MachineSet.
func OfSet(s *machinev1.MachineSet) Verdict {
	return of(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI)
}

// of prefers the status, which is what controllers obey. An object cannot be created with a
// status, so the spec decides until the status has been written.
func of(spec, status machinev1.MachineAuthority) Verdict {
	if status != "" {
		return Verdict{status}
	}
	//plant:spec-authority
	return Verdict{spec}
}

// Ours reports whether Machine API has authority. Under any other value, even one that
// this release does not know, Muster does not act.
func (v Verdict) Ours() bool {
	return v.API == "" || v.API == machinev1.MachineAuthorityMachineAPI
}

// Record writes the verdict into a status. Paused=True promises Cluster API
// that Muster has stopped acting on the object, so the caller records it only once that is true.
//
// Ready is written only when the pause begins or changes. From then on, package
// clusterapi/rules writes Ready, from the twin's conditions.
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
